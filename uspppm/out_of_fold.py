"""Out-of-fold predictions: a submission that also holds each row's place, anchor, fold and truth."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from evaluator.patents.phrases import PHRASE_COLUMNS
from evaluator.tables import from_text, read_table, write_table

OOF = "oof.csv"
# With several members a fold, each member's held-out scores. Unlike `OOF`, this holds nothing of the data.
SCORES = "held-out-scores.json"
_COLUMNS = ("score", "truth", "fold", "row", "anchor_number")


class HeldOut(NamedTuple):
    """`name` is the row's id, or its three phrases. `row` and `anchor_number` count in sorted data."""

    name: tuple[str, ...]
    score: float
    truth: float
    fold: int
    row: int
    anchor_number: int


def write_out_of_fold(folder: Path, rows: Iterable[HeldOut]) -> None:
    """Write `rows` as the `oof.csv` of a model's or a member's `folder`."""
    ordered = sorted(rows, key=lambda row: row.row)
    names = ("id",) if len(ordered[0].name) == 1 else PHRASE_COLUMNS[: len(ordered[0].name)]
    write_table(folder / OOF, [*names, *_COLUMNS], ([*row.name, *row[1:]] for row in ordered), users_text=names)


def read_out_of_fold(folder: Path) -> list[HeldOut]:
    """The rows of the `oof.csv` in a model's or a member's `folder`."""
    table = read_table(folder / OOF, OOF, _COLUMNS, ["id", *PHRASE_COLUMNS])
    names = ("id",) if "id" in table.columns else [name for name in PHRASE_COLUMNS if name in table.columns]
    return [
        HeldOut(
            tuple(from_text(cells[name]) for name in names),
            float(cells["score"]),
            float(cells["truth"]),
            *(int(cells[name]) for name in _COLUMNS[2:]),
        )
        for _, cells in table.rows
    ]
