"""`evaluate`: tell the task from the truth, score the predictions and write the reports."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from evaluator.items import MACRO_F1, PEARSON, Sheet
from evaluator.pan import repeats
from evaluator.pan.editions import EDITIONS, result_key
from evaluator.pan.items import LevelSheet, pan_sheets
from evaluator.pan.layout import PROBLEM, TRUTH
from evaluator.patents.items import patent_sheet
from evaluator.report import pages
from evaluator.report.summary import score_frame
from evaluator.results import Masks, figures
from evaluator.tables import is_frame
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, require_ours, require_writable_file, write_text
from spanscore.io.sources import is_archive, open_source
from spanscore.recipe import Natural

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


def _check(sources: Sequence[Any], truth: Any, output: StrPath | None, html: StrPath | None, *, force: bool) -> None:
    if not sources:
        raise UsageError("Give at least one prediction.")
    for value in (truth, *(source for source in sources if not is_frame(source, "Series"))):
        if not _is_path(value) and not is_frame(value):
            raise UsageError(f"Give paths or DataFrames as predictions and truth, not {value!r:.60}.")
    inputs = [Path(path) for path in (*sources, truth) if _is_path(path)]
    if output is not None:
        if len(sources) > 1:
            raise UsageError(f"{PROTOTEXT} holds one system's scores. Give -o with one -p.")
        require_writable_file(Path(output) / PROTOTEXT, inputs)
    if html is not None:
        if Path(html).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{html}: the page's name must end in .html.")
        require_writable_file(Path(html), inputs)
        require_ours(Path(html), pages.OURS, force=force)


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
    known = repeats.seen_in((d for _, d in training), (t for own in units.values() for t in own)) if train else set()
    masks = {}
    for name, documents in texts.items():
        own = [d for level, d in training if level == name] or [d for _, d in training]
        masks[name] = repeats.fresh_pairs(documents, {p for d in own for p in pairwise(d)} if train else None, known)
    return masks, {name: {"seen": sum(text in known for text in own), "total": len(own)} for name, own in units.items()}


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
    train: StrPath | Sequence[StrPath] | None = None,
    html: StrPath | None = None,
    keep_blank_lines: bool = False,
    seed: Natural = 0,
    column: str | Sequence[str] | None = None,
    names: str | Sequence[str] | None = None,
    year: int | None = None,
    force: bool = False,
    as_frame: bool = False,
) -> Any:
    """Score one system, or compare a list of them, given as paths or frames.

    Returns what `evaluate --json` prints or, `as_frame`, a DataFrame with a row for each system.
    """
    sources, train = _listed(predictions), _listed(train)
    _check(sources, truth, output, html, force=force)
    if year is not None and year not in EDITIONS:
        raise UsageError(f"There is no edition of {year}. Choose from: {', '.join(map(str, EDITIONS))}.")
    labels = _one_each(names, "--name", len(sources))
    labels = labels or [str(s) if _is_path(s) else f"system {number}" for number, s in enumerate(sources, 1)]
    columns = _one_each(_listed(column) * (len(sources) if len(_listed(column)) == 1 else 1), "--column", len(sources))

    levels, has_texts = list[LevelSheet](), False
    if _is_path(truth):
        with open_source(truth) as entries:
            has_texts = any(PROBLEM.problem(entry.name) for entry in entries)
            if any(TRUTH.problem(entry.name) for entry in entries):
                if columns or any(is_frame(source, "Series") for source in sources):
                    raise UsageError(f"{truth} is PAN's truth; --column and a Series are for the patent task.")
                levels = pan_sheets(sources, truth, entries, split=split, level=level, subset=subset)
            elif (Path(truth).is_dir() or is_archive(Path(truth))) and not any(
                entry.name.lower().endswith((".csv", ".tsv")) for entry in entries
            ):
                raise SpanscoreError(f"{truth}: no {TRUTH.name('N')} and no CSV table in it or in any folder below it.")
    if not levels and (split or level or problems or train or year):
        raise UsageError("This is patent truth; --split, --level, --problems, --train and --year are for PAN.")
    rows = [] if levels else [patent_sheet(sources, truth, columns or [None] * len(sources), subset=subset)]
    measure, sheets = MACRO_F1 if levels else PEARSON, list[Sheet]([*levels, *rows])
    if not (scored := [sheet for sheet in sheets if len(sheet.truth)]):
        raise SpanscoreError(f"The truth has no {measure.item} that every prediction covers, so nothing can be scored.")

    texts: repeats.Texts = {}
    if problems or train or (html and has_texts and levels):
        read = [sheet for sheet in levels if len(sheet.truth)]
        texts = repeats.read_texts(problems or truth, read, split, level, keep_blank_lines=keep_blank_lines)
    masks, overlap = _memorised(texts, train, keep_blank_lines=keep_blank_lines)
    result: dict[str, Any] = figures(labels, sheets, measure, masks, seed) | ({"overlap": overlap} if train else {})
    for sheet in rows:
        for system, name in zip(result.get("systems", [result]), sheet.columns, strict=True):
            system["column"] = name
    if output is not None:
        # 2023 has one key, so it can hold only one level.
        edition = (year or levels[0].year) if len(levels) == 1 else None
        keyed = {result_key(name, edition) if levels else name: value for name, value in result["scores"].items()}
        write_text(Path(output) / PROTOTEXT, prototext(keyed))
    if html is not None:
        from evaluator.report.analysis import report

        write_text(Path(html), report(result, scored, texts))
    return score_frame(result) if as_frame else result
