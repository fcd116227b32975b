"""Out-of-fold predictions: a submission that also holds each row's place, anchor, fold and truth."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from evaluator.metrics import pearson
from evaluator.phrases import PHRASE_COLUMNS
from evaluator.tables import read_table, write_table
from spanscore.manifest import Manifest

OOF = "oof.csv"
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
    ordered = sorted(rows, key=lambda row: row.row)
    names = ("id",) if len(ordered[0].name) == 1 else PHRASE_COLUMNS
    write_table(folder / OOF, [*names, *_COLUMNS], ([*row.name, *row[1:]] for row in ordered))


def read_out_of_fold(folder: Path) -> list[HeldOut]:
    table = read_table(folder / OOF, OOF, _COLUMNS, ["id", *PHRASE_COLUMNS])
    names = ("id",) if "id" in table.columns else PHRASE_COLUMNS
    return [
        HeldOut(
            tuple(cells[name] for name in names),
            float(cells["score"]),
            float(cells["truth"]),
            *(int(cells[name]) for name in _COLUMNS[2:]),
        )
        for _, cells in table.rows
    ]


def summarise(folder: Path, manifest: Manifest) -> None:
    """Record each fold's r and, from their pooled predictions, the CV score."""
    manifest.scores = {"folds": {member.name: member.scores["pearson"] for member in manifest.members}}
    if all(f"{member.name}/{OOF}" in manifest.files for member in manifest.members):
        rows = [row for member in manifest.members for row in read_out_of_fold(folder / member.name)]
        write_out_of_fold(folder, rows)
        manifest.list_files(folder, OOF)
        manifest.scores |= {"cv": pearson([r.truth for r in rows], [r.score for r in rows]), "rows": len(rows)}
