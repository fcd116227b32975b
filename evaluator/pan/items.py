"""PAN's truth and solutions, lined up boundary by boundary."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluator.baselines import TRIVIAL, trivial_changes
from evaluator.items import UNNAMED_LEVEL, ScoredItems
from evaluator.metrics import Floats
from evaluator.pan.documents import Answer, read_answer
from evaluator.pan.layout import SOLUTION, TRUTH, Collection, find, partner
from evaluator.pan.probabilities import Probabilities, as_solutions, read_probabilities
from evaluator.tables import is_frame, is_table
from spanscore.errors import SpanscoreError, UsageError, bullets
from spanscore.io.files import StrPath
from spanscore.io.sources import Entry, open_source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LevelItems(ScoredItems):
    """`answers` has the scored documents' truth, and `probabilities` each run's, if it was given as a table."""

    answers: dict[str, Answer]
    year: int | None
    probabilities: list[Floats | None]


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


def _probabilities(table: Probabilities, level: str, problems: Sequence[str]) -> Floats:
    if not any(its_level == level for its_level, _ in table):  # flat files, on one side or the other
        table = {(level, problem): prediction for (_, problem), prediction in table.items()}
    return _floats([table[level, problem].probabilities for problem in problems])


def _level_items(
    name: str,
    truth: dict[str, Answer],
    systems: Sequence[dict[str, Answer]],
    year: int | None,
    tables: Sequence[Probabilities | None],
) -> LevelItems:
    scored = {p: answer for p, answer in truth.items() if answer.changes and all(p in system for system in systems)}
    lengths = {problem: len(answer.changes) for problem, answer in scored.items()}
    return LevelItems(
        name=name,
        truth=_floats([answer.changes for answer in scored.values()]),
        units=np.repeat(np.arange(len(scored)), np.array(list(lengths.values()), dtype=int)),
        predictions=[_floats([system[problem].changes for problem in scored]) for system in systems],
        baselines={b: _floats([trivial_changes(b, problem, n) for problem, n in lengths.items()]) for b in TRIVIAL},
        total=sum(len(answer.changes) for answer in truth.values()),
        answers=scored,
        year=year,
        probabilities=[_probabilities(table, name, list(scored)) if table else None for table in tables],
    )


def pan_items(
    predictions: Sequence[Any],
    truth: StrPath,
    entries: Sequence[Entry],
    *,
    split: str | None,
    level: str | None,
    subset: bool,
    threshold: float | None = None,
) -> list[LevelItems]:
    """The items of each level. `entries` are the files of `truth`."""
    truths = find(entries, truth, TRUTH, split=split, level=level)
    faults: list[str] = []
    missing: list[str] = []
    levels = []
    with ExitStack() as stack:
        tables = [read_probabilities(source) if is_table(source) else None for source in predictions]
        if threshold is not None and not any(tables):
            raise UsageError(
                "--threshold is for a table of probabilities. Write one with `pan24 predict --probabilities`."
            )
        listed = [
            as_solutions(table, threshold) if table else stack.enter_context(open_source(source))
            for table, source in zip(tables, predictions, strict=True)
        ]
        predictions = ["The DataFrame" if is_frame(p) else p for p in predictions]
        found = [
            find(files, p, SOLUTION, split=split, level=level) for files, p in zip(listed, predictions, strict=True)
        ]
        for source, solutions in zip(predictions, found, strict=True):
            if deep := [
                collection
                for collection in solutions
                if collection.nested and collection.folder[-1] != collection.level
            ]:
                log.warning(
                    "%s: PAN's evaluator looks in %s/ and would not find the solutions in %s/. Move them.",
                    *(source, deep[0].level, "/".join(deep[0].folder)),
                )
            if (
                all(collection.level is None for collection in solutions)
                and len(truths) > 1
                and all(t.level for t in truths)
            ):
                raise SpanscoreError(f"{source}: has no level folders, but {truth} has several. Name one with --level.")
        for collection in truths:
            answers = _read_answers(collection.files, faults)
            systems = []
            name = collection.level or found[0][0].level or UNNAMED_LEVEL
            for source, solutions in zip(predictions, found, strict=True):
                files = partner(collection, truths, solutions)
                systems.append(_solutions(files, collection, answers, faults))
                label = f" for {collection.level}" if collection.level else ""
                missing += [
                    f"{source}: no {SOLUTION.name(p)}{label}." for p in answers if p not in files and not subset
                ]
            levels.append((name, answers, systems, collection.year))
    if faults or missing:
        hint = " To score a part of the truth, use --level or --subset." if missing else ""
        raise SpanscoreError(
            f"Nothing was scored. Files malformed: {len(faults):,}; missing: {len(missing):,}.{hint}"
            f"{bullets(faults)}{bullets(missing)}"
        )
    return [_level_items(*parts, tables) for parts in levels]
