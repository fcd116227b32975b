"""`evaluate`: tell the task from the truth, score the predictions and write the reports."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.pan import repeats
from evaluator.pan.layout import LEVELS, PROBLEM, TRUTH
from evaluator.results import Masks, figures
from evaluator.sheets import MACRO_F1, PEARSON, UNNAMED_LEVEL, pan_sheets, patent_sheet
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.files import StrPath, require_writable_file, write_text
from spanscore.io.sources import is_archive, open_source

PROTOTEXT = "evaluation.prototext"
_KEYS = {level: f"task{number}_f1_score" for number, level in enumerate(LEVELS, 1)} | {UNNAMED_LEVEL: "f1_score"}


def prototext(scores: Mapping[str, float | None]) -> str:
    """PAN's own format and keys, unrounded."""
    return "".join(
        f'measure{{\n  key: "{_KEYS.get(name, name)}"\n  value: "{"nan" if value is None else value}"\n}}\n'
        for name, value in scores.items()
    )


def _check_outputs(sources: Sequence[StrPath], truth: StrPath, output: StrPath | None, html: StrPath | None) -> None:
    inputs = [Path(path) for path in (*sources, truth)]
    if output is not None:
        if len(sources) > 1:
            raise UsageError(f"{PROTOTEXT} holds one system's scores. Give -o with one -p.")
        require_writable_file(Path(output) / PROTOTEXT, inputs)
    if html is not None:
        if Path(html).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{html}: the page's name must end in .html.")
        require_writable_file(Path(html), inputs)


def evaluate(
    predictions: StrPath | Sequence[StrPath],
    truth: StrPath,
    output: StrPath | None = None,
    *,
    split: str | None = None,
    level: str | None = None,
    subset: bool = False,
    problems: StrPath | None = None,
    train: StrPath | None = None,
    html: StrPath | None = None,
    keep_blank_lines: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Score one system, or compare several. Returns what `evaluate --json` prints."""
    sources = [predictions] if isinstance(predictions, str | os.PathLike) else list(predictions)
    if not sources:
        raise UsageError("Give at least one prediction.")
    _check_outputs(sources, truth, output, html)
    with open_source(truth) as entries:
        has_tables = any(entry.name.lower().endswith((".csv", ".tsv")) for entry in entries)
        lone_file = not Path(truth).is_dir() and not is_archive(Path(truth))
        has_texts = any(PROBLEM.problem(entry.name) for entry in entries)
        if any(TRUTH.problem(entry.name) for entry in entries):
            measure, sheets = MACRO_F1, pan_sheets(sources, truth, entries, split=split, level=level, subset=subset)
        elif not has_tables and not lone_file:
            raise SpanscoreError(f"{truth}: no {TRUTH.name('N')} and no CSV table in it or in any folder below it.")
        elif split or level or problems or train:
            raise UsageError(f"{truth} is patent truth; --split, --level, --problems and --train are for PAN.")
        else:
            measure, sheets = PEARSON, [patent_sheet(sources, truth, subset=subset)]
    scored = [sheet for sheet in sheets if len(sheet.truth)]
    if not scored:
        raise SpanscoreError(f"{truth}: has no {measure.item} that every prediction covers, so nothing can be scored.")

    texts: repeats.Texts = {}
    masks: Masks = {}
    if problems or train or (html and has_texts and measure is MACRO_F1):
        texts = repeats.read_texts(problems or truth, scored, split, level, keep_blank_lines=keep_blank_lines)
        seen = repeats.training_pairs(train, scored, level, keep_blank_lines=keep_blank_lines) if train else {}
        masks = {name: repeats.fresh_pairs(documents, seen.get(name)) for name, documents in texts.items()}

    result = figures([str(source) for source in sources], sheets, measure, masks, seed)
    if output is not None:
        write_text(Path(output) / PROTOTEXT, prototext(result["scores"]))
    if html is not None:
        from evaluator.report.analysis import report

        write_text(Path(html), report(result, scored, texts))
    return result
