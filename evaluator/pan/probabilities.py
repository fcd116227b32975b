"""The table of `--probabilities`: a row for each boundary."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.pan.layout import LEVELS, SOLUTION
from evaluator.tables import from_text, number, read_table, write_table
from spanscore.errors import SpanscoreError
from spanscore.io.outputs import remember_output
from spanscore.io.sources import Entry, in_memory

COLUMNS = ("level", "problem", "boundary", "probability", "threshold")
# A boundary is a change where that is the likelier class, unless a model or the user has a better threshold.
THRESHOLD = 0.5
# People name a problem after its file, and not only by its N.
_FILE_NAME = re.compile(r"^(?:truth-|solution-)?problem-(.+?)(?:\.txt|\.json)?$", re.IGNORECASE)


class Prediction(NamedTuple):
    """The probability of a change at each boundary of a document, and the threshold above which one is predicted."""

    probabilities: list[float]
    threshold: float

    @property
    def changes(self) -> list[int]:
        return [int(value > self.threshold) for value in self.probabilities]


# A document's level, which may be None, and its problem.
DocumentName = tuple[str | None, str]
Probabilities = dict[DocumentName, Prediction]


def _share(cells: Mapping[str, str], column: str, where: str) -> float:
    if (value := number(cells[column])) is None or not 0 <= value <= 1:
        raise SpanscoreError(f"{where}: the {column} '{cells[column]}' is not a number from 0 to 1.")
    return value


def read_probabilities(source: Any) -> Probabilities:
    """Read a table, from a path or a DataFrame. One with no column `threshold` gets 0.5."""
    table = read_table(source, "probabilities.csv", ["problem", "boundary", "probability"], ["level", "threshold"])
    found: dict[DocumentName, dict[int, float]] = defaultdict(dict)
    thresholds: dict[DocumentName, float] = {}
    for place, cells in table.rows:
        level = cells.get("level", "").lower()
        problem = from_text(cells["problem"])
        where = f"{table.where}, {place}"
        problem = _FILE_NAME.sub(r"\1", problem)
        by_boundary = found[level or None, problem]
        if level not in ("", *LEVELS):
            raise SpanscoreError(f"{where}: '{level}' is not one of the levels {', '.join(LEVELS)}.")
        if not re.fullmatch(r"[^/\\]+", problem):
            raise SpanscoreError(f"{where}: '{problem}' is not the N of a problem-N.txt.")
        if not cells["boundary"].isdecimal() or int(cells["boundary"]) in by_boundary:
            raise SpanscoreError(f"{where}: the boundary '{cells['boundary']}' is not a new whole number.")
        by_boundary[int(cells["boundary"])] = _share(cells, "probability", where)
        threshold = _share(cells, "threshold", where) if "threshold" in cells else THRESHOLD
        if thresholds.setdefault((level or None, problem), threshold) != threshold:
            raise SpanscoreError(f"{where}: problem {problem} has another threshold in an earlier row.")
    if not found:
        raise SpanscoreError(f"{table.where}: has a header but no rows.")
    for (_, problem), by_boundary in found.items():
        if gaps := sorted(set(range(len(by_boundary))) - by_boundary.keys()):
            raise SpanscoreError(f"{table.where}: problem {problem} has no boundary {gaps[0]}. They count from 0.")
    return {
        name: Prediction([by_boundary[place] for place in sorted(by_boundary)], thresholds[name])
        for name, by_boundary in found.items()
    }


def write_probabilities(path: Path, predictions: Mapping[DocumentName, Prediction]) -> None:
    """Write the table, unrounded, so that it gives exactly the model's answers."""
    rows = (
        [level or "", problem, boundary, value, prediction.threshold]
        for (level, problem), prediction in predictions.items()
        for boundary, value in enumerate(prediction.probabilities)
    )
    write_table(path, COLUMNS, rows, users_text=["problem"])
    remember_output(path)


def solution_text(changes: Sequence[int]) -> str:
    """The content of a solution file."""
    return json.dumps({"changes": changes}) + "\n"


def as_solutions(predictions: Probabilities, threshold: float | None) -> list[Entry]:
    """The solution files that a table stands for, with its own thresholds unless `threshold` is given."""
    entries = []
    for (level, problem), prediction in predictions.items():
        changes = prediction.changes if threshold is None else prediction._replace(threshold=threshold).changes
        parts = (level, SOLUTION.name(problem)) if level else (SOLUTION.name(problem),)
        entries.append(in_memory(parts, solution_text(changes).encode()))
    return entries
