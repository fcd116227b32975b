"""`evaluate`: tell the task from the truth, score the predictions and write the reports."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from evaluator.items import MACRO_F1, PEARSON, ScoredItems
from evaluator.pan import repeats
from evaluator.pan.editions import EDITIONS, result_key
from evaluator.pan.items import LevelItems, pan_items
from evaluator.pan.layout import PROBLEM, TRUTH
from evaluator.patents.items import patent_items
from evaluator.patents.repeats import fresh_rows
from evaluator.report import pages
from evaluator.report.summary import score_frame
from evaluator.results import Masks, System, figures
from evaluator.tables import is_frame, is_table_name
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, write_text
from spanscore.io.outputs import require_writable_file
from spanscore.io.sources import is_archive, open_source
from spanscore.settings import Natural, Share
from spanscore.store.folders import seed_folders
from spanscore.store.manifest import MANIFEST

PROTOTEXT = "evaluation.prototext"


def prototext(scores: Mapping[str, float | None]) -> str:
    """PAN's own format, unrounded."""
    return "".join(
        f'measure{{\n  key: "{key}"\n  value: "{"nan" if value is None else value}"\n}}\n'
        for key, value in scores.items()
    )


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(value: Any) -> list[Any]:
    one = _is_path(value) or is_frame(value) or is_frame(value, "Series") or not hasattr(value, "__iter__")
    return [] if value is None else [value] if one else list(value)


def _runs_of(source: Any) -> list[Any]:
    """One system's predictions: one for each seed if it is a list, or a folder of `seed-N` folders."""
    if isinstance(source, list | tuple) and source and not all(isinstance(value, int | float) for value in source):
        return list(source)
    if not _is_path(source):
        return [source]
    return [_out_of_fold_or(folder) for folder in seed_folders(Path(source))] or [_out_of_fold_or(source)]


def _out_of_fold_or(source: Any) -> Any:
    """A patent model's folder stands for its out-of-fold predictions."""
    table = Path(source, "oof.csv")
    return table if table.is_file() and Path(source, MANIFEST).is_file() else source


def _check(
    runs: Sequence[Any], truth: Any, others: Sequence[Any], output: StrPath | None, html: StrPath | None, *, force: bool
) -> None:
    """Refuse wrong kinds of input, and outputs that cannot be written. `others` are the further inputs."""
    if not runs:
        raise UsageError("Give at least one prediction.")
    for value in (truth, *(run for run in runs if not is_frame(run, "Series"))):
        if not _is_path(value) and not is_frame(value):
            raise UsageError(f"Give paths or DataFrames as predictions and truth, not {value!r:.60}.")
    inputs = [path for path in (*runs, truth, *others) if _is_path(path) and Path(path).is_file()]
    if output is not None:
        # The name is ours and PAN's, and the official evaluator's old result must be replaced too.
        require_writable_file(Path(output) / PROTOTEXT, inputs, force=True)
    if html is not None:
        if Path(html).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{html}: the page's name must end in .html.")
        require_writable_file(Path(html), inputs, force=force)


def _one_each(values: Any, flag: str, systems: int) -> list[str]:
    if len(given := _listed(values)) not in (0, systems):
        raise UsageError(f"There are {systems} predictions but {len(given)} of {flag}. Give one for each.")
    return given


def _memorised(
    texts: repeats.Texts, train: Sequence[StrPath], *, keep_blank_lines: bool
) -> tuple[Masks, dict[str, dict[str, int]]]:
    """Each level's masks, and how many of its paragraphs or sentences the training text holds."""
    training = [
        d for source in train for d in repeats.read_unlabelled(source, "train", keep_blank_lines=keep_blank_lines)
    ]
    units = {name: [text for document in documents.values() for text in document] for name, documents in texts.items()}
    known = (
        repeats.seen_in((d for _, d in training), (t for texts in units.values() for t in texts)) if train else set()
    )
    masks = {}
    for name, documents in texts.items():
        of_level = [d for level, d in training if level == name] or [d for _, d in training]
        masks[name] = repeats.fresh_pairs(
            documents, {p for d in of_level for p in pairwise(d)} if train else None, known
        )
    return masks, {
        name: {"seen": sum(text in known for text in texts), "total": len(texts)} for name, texts in units.items()
    }


@checked
def evaluate(
    predictions: Any,
    truth: Any,
    output: StrPath | None = None,
    *,
    split: str | None = None,
    level: str | None = None,
    subset: bool = False,
    problems: StrPath | None = None,
    train: Any = None,
    html: StrPath | None = None,
    keep_blank_lines: bool = False,
    seed: Natural = 0,
    column: str | Sequence[str] | None = None,
    names: str | Sequence[str] | None = None,
    year: int | None = None,
    force: bool = False,
    as_frame: bool = False,
    threshold: Share | None = None,
) -> Any:
    """Score one system or compare several, beside the baselines. The truth tells the task.

    Args:
        predictions: A system, or a list of them. Each is a path, a DataFrame or a Series or, for its several seeds,
            a list of those or a folder of `seed-N` folders.
        truth: PAN's truth files, or a table of scored phrases.
        output: A folder for `evaluation.prototext`.
        split: The split to use, where a PAN folder has several.
        level: Picks one PAN level, or names the level of flat files.
        subset: Allows predictions that cover only a part of the truth.
        problems: PAN's documents, to score without boilerplate too.
        train: Training data, to score without what it holds too.
        html: A page for the error analysis.
        keep_blank_lines: Counts every line feed in PAN's documents as a boundary.
        seed: The seed of the intervals and tests.
        column: The column of the patent predictions: one name, or one for each system.
        names: What to call each system. Predictions with the same name are the seeds of one system.
        year: PAN's edition, for the keys in `output`.
        force: Allows `html` to replace a file that is not an earlier output.
        as_frame: Returns a DataFrame with a row for each system.
        threshold: Replaces the thresholds in tables of PAN probabilities.

    Returns:
        What `evaluate --json` prints.
    """
    sources, train = _listed(predictions), _listed(train)
    labels = _one_each(names, "--name", len(sources))
    columns = _one_each(_listed(column) * (len(sources) if len(_listed(column)) == 1 else 1), "--column", len(sources))
    runs: list[Any] = []
    run_columns: list[str | None] = []
    systems: dict[object, System] = {}
    for number, source in enumerate(sources):
        name = labels[number] if labels else str(source) if _is_path(source) else f"system {number + 1}"
        system = systems.setdefault(name if labels else number, System(name, []))
        for run in _runs_of(source):
            system.runs.append(len(runs))
            runs.append(run)
            run_columns.append(columns[number] if columns else None)
    _check(runs, truth, [problems, *train], output, html, force=force)
    if output is not None and len(systems) > 1:
        raise UsageError(f"{PROTOTEXT} holds one system's scores. Give -o with one -p.")
    if year is not None and year not in EDITIONS:
        raise UsageError(f"There is no edition of {year}. Choose from: {', '.join(map(str, EDITIONS))}.")

    levels = list[LevelItems]()
    has_texts = False
    if _is_path(truth):
        with open_source(truth) as entries:
            has_texts = any(PROBLEM.problem(entry.name) for entry in entries)
            if any(TRUTH.problem(entry.name) for entry in entries):
                if columns or any(is_frame(run, "Series") for run in runs):
                    raise UsageError(f"{truth} is PAN's truth; --column and a Series are for the patent task.")
                levels = pan_items(runs, truth, entries, split=split, level=level, subset=subset, threshold=threshold)
            elif (Path(truth).is_dir() or is_archive(Path(truth))) and not any(is_table_name(e.name) for e in entries):
                raise SpanscoreError(f"{truth}: no {TRUTH.name('N')} and no CSV table in it or in any folder below it.")
    if not levels and (split or level or problems or year or threshold is not None):
        raise UsageError("This is patent truth; --split, --level, --problems, --threshold and --year are for PAN.")
    rows = None if levels else patent_items(runs, truth, run_columns, subset=subset)
    measure, item_sets = (PEARSON, [rows]) if rows else (MACRO_F1, list[ScoredItems](levels))
    if not (scored := [items for items in item_sets if len(items.truth)]):
        raise SpanscoreError(f"The truth has no {measure.item} that every prediction covers, so nothing can be scored.")

    texts: repeats.Texts = {}
    masks: Masks = {}
    overlap = {}
    if rows and train:
        masks = {rows.name: fresh_rows(rows.rows, train)}
        overlap = {
            rows.name: {"seen": int((~masks[rows.name]["without training anchors"]).sum()), "total": len(rows.rows)}
        }
    elif levels and (problems or train or (html and has_texts)):
        read = [items for items in levels if len(items.truth)]
        texts = repeats.read_texts(problems or truth, read, split, level, keep_blank_lines=keep_blank_lines)
        masks, overlap = _memorised(texts, train, keep_blank_lines=keep_blank_lines)
    result = figures(list(systems.values()), item_sets, measure, masks, seed)
    if train:
        result["overlap"] = overlap
    if rows:
        for figures_of_system, system in zip(result.get("systems", [result]), systems.values(), strict=True):
            figures_of_system["column"] = rows.columns[system.runs[0]]
    if output is not None:
        # 2023 has one key, so it can hold only one level.
        edition = (year or levels[0].year) if len(levels) == 1 else None
        keyed = {result_key(name, edition) if levels else name: value for name, value in result["scores"].items()}
        write_text(Path(output) / PROTOTEXT, prototext(keyed))
    if html is not None:
        from evaluator.report.analysis import report

        pages.write_page(Path(html), report(result, list(systems.values()), scored, texts))
    return score_frame(result) if as_frame else result
