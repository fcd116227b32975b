"""Truth and predictions lined up item by item, in one form for both tasks."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evaluator import metrics
from evaluator.baselines import TRIVIAL, phrase_baselines, trivial_changes
from evaluator.metrics import Floats
from evaluator.pan.documents import Answer, read_answer
from evaluator.pan.layout import SOLUTION, TRUTH, Collection, find, partner
from evaluator.patents.phrases import Row, read_phrases, read_submission
from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry, open_source

log = logging.getLogger(__name__)

UNNAMED_LEVEL = "all"


@dataclass(frozen=True)
class Measure:
    """A score that is a function of sums of per-item rows."""

    name: str
    item: str
    unit: str
    rows: Callable[[ArrayLike, ArrayLike], Floats]
    from_sums: Callable[[Floats], Floats]

    def of(self, truth: Floats, predicted: Floats) -> float | None:
        return metrics.defined(self.from_sums(self.rows(truth, predicted).sum(axis=0))) if len(truth) else None


MACRO_F1 = Measure("Macro-F1", "pair", "document", metrics.confusion_rows, metrics.f1_from_sums)
PEARSON = Measure("Pearson r", "row", "anchor", metrics.moment_rows, metrics.r_from_sums)


@dataclass(frozen=True)
class Sheet:
    """One level, or all patent rows. `units` numbers each item's document or anchor from 0.

    `total` counts the truth's items, scored or not. `answers` and `rows` say what the items are.
    """

    name: str
    truth: Floats
    units: NDArray[np.intp]
    systems: list[Floats]
    baselines: dict[str, Floats]
    total: int
    answers: dict[str, Answer]
    rows: list[Row]


def _floats(lists: Sequence[Sequence[float]]) -> Floats:
    return np.array([value for values in lists for value in values], dtype=float)


def _read_answers(files: dict[str, Entry], faults: list[str]) -> dict[str, Answer]:
    answers = {}
    for problem, entry in files.items():
        try:
            answers[problem] = read_answer(entry)
        except SpanscoreError as error:
            faults.append(str(error))
    return answers


def _solutions(
    files: dict[str, Entry], collection: Collection, truth: dict[str, Answer], faults: list[str]
) -> dict[str, Answer]:
    if extra := [entry.where for problem, entry in files.items() if problem not in collection.files]:
        log.warning("%d solutions have no truth and are not scored:%s", len(extra), bullets(extra, 5))
    solutions = _read_answers({problem: files[problem] for problem in truth if problem in files}, faults)
    for problem, solution in solutions.items():
        if len(solution.changes) != len(truth[problem].changes):
            faults.append(
                f"{files[problem].where}: has {len(solution.changes)} changes, but its truth has "
                f"{len(truth[problem].changes)}."
            )
    return solutions


def _level_sheet(name: str, truth: dict[str, Answer], systems: Sequence[dict[str, Answer]]) -> Sheet:
    scored = {p: answer for p, answer in truth.items() if answer.changes and all(p in system for system in systems)}
    lengths = {problem: len(answer.changes) for problem, answer in scored.items()}
    return Sheet(
        name=name,
        truth=_floats([answer.changes for answer in scored.values()]),
        units=np.repeat(np.arange(len(scored)), np.array(list(lengths.values()), dtype=int)),
        systems=[_floats([system[problem].changes for problem in scored]) for system in systems],
        baselines={b: _floats([trivial_changes(b, problem, n) for problem, n in lengths.items()]) for b in TRIVIAL},
        total=sum(len(answer.changes) for answer in truth.values()),
        answers=scored,
        rows=[],
    )


def pan_sheets(
    predictions: Sequence[StrPath],
    truth: StrPath,
    entries: Sequence[Entry],
    *,
    split: str | None,
    level: str | None,
    subset: bool,
) -> list[Sheet]:
    """One sheet a level. `entries` are the files of `truth`."""
    truths = find(entries, truth, TRUTH, split=split, level=level)
    faults: list[str] = []
    missing: list[str] = []
    levels = []
    with ExitStack() as stack:
        found = [find(stack.enter_context(open_source(p)), p, SOLUTION, split=split, level=level) for p in predictions]
        for source, solutions in zip(predictions, found, strict=True):
            if all(own.level is None for own in solutions) and len(truths) > 1 and all(t.level for t in truths):
                raise SpanscoreError(f"{source}: has no level folders, but {truth} has several. Name one with --level.")
        for collection in truths:
            answers, systems = _read_answers(collection.files, faults), []
            name = collection.level or found[0][0].level or UNNAMED_LEVEL
            for source, solutions in zip(predictions, found, strict=True):
                files = partner(collection, truths, solutions)
                systems.append(_solutions(files, collection, answers, faults))
                label = f" for {collection.level}" if collection.level else ""
                missing += [
                    f"{source}: no {SOLUTION.name(p)}{label}." for p in answers if p not in files and not subset
                ]
            levels.append((name, answers, systems))
    if faults or missing:
        hint = " To score a part of the truth, use --level or --subset." if missing else ""
        raise SpanscoreError(
            f"Nothing was scored. Files malformed: {len(faults):,}; missing: {len(missing):,}.{hint}"
            f"{bullets(faults)}{bullets(missing)}"
        )
    return [_level_sheet(*parts) for parts in levels]


def patent_sheet(predictions: Sequence[StrPath], truth: StrPath, *, subset: bool) -> Sheet:
    phrases = read_phrases(truth, labelled=True)
    systems = [read_submission(source, phrases, subset=subset) for source in predictions]
    scored = [n for n in range(len(phrases.rows)) if all(system[n] is not None for system in systems)]
    rows = [phrases.rows[n] for n in scored]
    anchors = {anchor: number for number, anchor in enumerate(sorted({row.key.anchor for row in rows}))}
    return Sheet(
        name="pearson",
        truth=np.array([row.score for row in rows], dtype=float),
        units=np.array([anchors[row.key.anchor] for row in rows], dtype=np.intp),
        systems=[np.array([system[n] for n in scored], dtype=float) for system in systems],
        baselines={name: np.array(values) for name, values in phrase_baselines([row.key for row in rows]).items()},
        total=len(phrases.rows),
        answers={},
        rows=rows,
    )
