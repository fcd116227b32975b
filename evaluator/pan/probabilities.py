"""The table of `--probabilities`: a row for each boundary."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.pan.layout import LEVELS, SOLUTION
from evaluator.tables import as_text, from_text, number, read_table, write_table
from spanscore.errors import SpanscoreError
from spanscore.io.sources import Entry, held

COLUMNS = ("level", "problem", "boundary", "probability")
OURS = re.compile(",".join(COLUMNS).encode() + b"\n")
# A boundary is a change where that is the likelier class, unless a model or the user has a better cut.
THRESHOLD = 0.5

# By level, which may be None, and problem.
Probabilities = dict[tuple[str | None, str], list[float]]


def read_probabilities(source: Any) -> Probabilities:
    table = read_table(source, "probabilities.csv", COLUMNS[1:], COLUMNS[:1])
    found: dict[tuple[str | None, str], dict[int, float]] = defaultdict(dict)
    for place, cells in table.rows:
        level, problem, value = (
            cells.get("level", "").lower(),
            from_text(cells["problem"]),
            number(cells["probability"]),
        )
        own, where = found[level or None, problem], f"{table.where}, {place}"
        if level not in ("", *LEVELS):
            raise SpanscoreError(f"{where}: '{level}' is not one of the levels {', '.join(LEVELS)}.")
        if not re.fullmatch(r"[^/\\]+", problem):
            raise SpanscoreError(f"{where}: '{problem}' is not the N of a problem-N.txt.")
        if not cells["boundary"].isdecimal() or int(cells["boundary"]) in own:
            raise SpanscoreError(f"{where}: the boundary '{cells['boundary']}' is not a new whole number.")
        if value is None or not 0 <= value <= 1:
            raise SpanscoreError(f"{where}: the probability '{cells['probability']}' is not a number from 0 to 1.")
        own[int(cells["boundary"])] = value
    if not found:
        raise SpanscoreError(f"{table.where}: has a header but no rows.")
    for (_, problem), own in found.items():
        if gaps := sorted(set(range(len(own))) - own.keys()):
            raise SpanscoreError(f"{table.where}: problem {problem} has no boundary {gaps[0]}. They count from 0.")
    return {name: [own[boundary] for boundary in sorted(own)] for name, own in found.items()}


def write_probabilities(path: Path, probabilities: Mapping[tuple[str | None, str], Sequence[float]]) -> None:
    rows = (
        [level or "", as_text(problem), boundary, f"{value:.6f}"]
        for (level, problem), values in probabilities.items()
        for boundary, value in enumerate(values)
    )
    write_table(path, COLUMNS, rows)


def solution_text(changes: Sequence[int]) -> str:
    return json.dumps({"changes": changes}) + "\n"


def as_solutions(source: Any) -> list[Entry]:
    """The files that the table would give, cut at `THRESHOLD`."""
    return [
        held(
            (*filter(None, [level]), SOLUTION.name(problem)),
            solution_text([int(p > THRESHOLD) for p in values]).encode(),
        )
        for (level, problem), values in read_probabilities(source).items()
    ]
