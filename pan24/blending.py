"""The files that a style change blend reads and writes: tables of probabilities, and folders of solutions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from evaluator.pan.corpus import Document
from evaluator.pan.documents import boundaries, read_answer
from evaluator.pan.layout import SOLUTION, find
from evaluator.pan.probabilities import (
    THRESHOLD,
    Prediction,
    Probabilities,
    read_probabilities,
    solution_text,
    write_probabilities,
)
from evaluator.pan.task import DocumentTask, items_of
from evaluator.tables import is_table, names_a_table
from pan24.model import Model
from pan24.solutions import read_problems, write_solutions
from spanscore.errors import SpanscoreError
from spanscore.io.files import StrPath, write_text
from spanscore.io.sources import open_source
from spanscore.task import Column, Items


def holds_solutions(path: StrPath) -> bool:
    with suppress(SpanscoreError), open_source(path) as entries:
        return any(SOLUTION.problem(entry.name) for entry in entries)
    return False


def read_predictions(path: StrPath, level: str | None) -> Probabilities:
    """A table of probabilities, or solutions, which count as probabilities of 0 and 1."""
    if is_table(path):
        return read_probabilities(path)
    with open_source(path) as entries:
        return {
            (collection.level, problem): Prediction(list(map(float, read_answer(entry).changes)), THRESHOLD)
            for collection in find(entries, path, SOLUTION, level=level)
            for problem, entry in collection.files.items()
        }


def file_column(path: StrPath, items: Items, level: str | None) -> Column:
    predictions = read_predictions(path, level)
    scores = list[float]()
    thresholds = list[float]()
    for document in items.source:
        wanted = len(document.changes)
        found = predictions.get((document.level, document.problem), Prediction([np.nan] * wanted, THRESHOLD))
        if len(found.probabilities) != wanted:
            raise SpanscoreError(
                f"{path}: has {len(found.probabilities)} probabilities for problem {document.problem} of "
                f"{document.level or 'no level'}, not {wanted}."
            )
        scores += found.probabilities
        thresholds += [found.threshold] * wanted
    return Column(np.array(scores), np.array(thresholds))


def write_blend(
    flags: DocumentTask[Model],
    source: StrPath | None,
    files: Sequence[StrPath],
    predict: Callable[[Items], Column],
    target: Path,
) -> None:
    """Write a table or solutions, for the problems in `source` or else for all that `files` name."""
    as_table = names_a_table(target)
    problems = None
    if source is None:
        # Only the number of each document's lines is known, and needed.
        named = [pair for file in files for pair in read_predictions(file, flags.level).items()]
        texts = {name: [""] * (len(found.probabilities) + 1) for name, found in named}
    else:
        problems = read_problems(
            source,
            target.parent if as_table else target,
            split=flags.split,
            level=flags.level,
            keep_blank_lines=flags.keep_blank_lines,
            keep_going=False,
        )
        if as_table and problems.faults:
            raise SpanscoreError(problems.faults[0])
        texts = {problem.key: problem.paragraphs for problem in problems.readable}
    items = items_of(
        [Document(*name, lines, [0] * boundaries(lines)) for name, lines in texts.items()], str(source or files[0])
    )
    ends = np.cumsum([boundaries(lines) for lines in texts.values()])[:-1]
    blended = {
        name: Prediction(scores.tolist(), float(thresholds[0]) if len(thresholds) else THRESHOLD)
        for name, scores, thresholds in zip(texts, *(np.split(values, ends) for values in predict(items)), strict=True)
    }
    if as_table:
        write_probabilities(target, blended)
    elif problems:
        write_solutions(problems, (prediction.changes for prediction in blended.values()), target)
    else:
        for (level, problem), prediction in blended.items():
            write_text(
                target / (level or "") / SOLUTION.name(problem), solution_text(prediction.changes), durable=False
            )
