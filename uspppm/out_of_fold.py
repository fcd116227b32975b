"""Out-of-fold predictions: a submission that also holds each row's place, anchor, fold and truth."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import PHRASE_COLUMNS
from evaluator.tables import as_text, from_text, read_table, write_table
from spanscore.io.files import read_json
from spanscore.store.manifest import Manifest, Member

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
    ordered = sorted(rows, key=lambda row: row.row)
    names = ("id",) if len(ordered[0].name) == 1 else PHRASE_COLUMNS[: len(ordered[0].name)]
    write_table(folder / OOF, [*names, *_COLUMNS], ([*map(as_text, row.name), *row[1:]] for row in ordered))


def read_out_of_fold(folder: Path) -> list[HeldOut]:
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


def fold_number(member: Member) -> int:
    return int(member.name.rpartition("fold-")[2])


def whole_folds(manifest: Manifest) -> dict[int, list[Member]]:
    """The members of each fold that has all of them."""
    folds = defaultdict(list)
    for member in manifest.members:
        folds[fold_number(member)].append(member)
    size = 1 + len((manifest.recipe or {}).get("companions", {}))
    return {number: members for number, members in sorted(folds.items()) if len(members) >= size}


def weighted(members: Sequence[Member], scores: Sequence[ArrayLike]) -> Floats:
    return np.average(np.array(scores), axis=0, weights=[member.weight for member in members])


def summarise(
    truth: Mapping[int, Sequence[float]], before: Mapping[str, float | None], folder: Path, manifest: Manifest
) -> None:
    """Record each member's r, each fold's with all its members and, from the pooled predictions, the CV score."""
    before = {**manifest.scores.get("before", {}), **before}
    manifest.scores = {"folds": {member.name: member.scores["pearson"] for member in manifest.members}}
    manifest.scores |= {"before": before} if before else {}
    blends, rows = {}, list[HeldOut]()
    for number, members in whole_folds(manifest).items():
        if len(members) > 1:
            scores = weighted(members, [read_json(folder / member.name / SCORES) for member in members])
            blends[f"fold-{number}"] = pearson(truth[number], scores)
        if all(f"{member.name}/{OOF}" in manifest.files for member in members):
            tables = [read_out_of_fold(folder / member.name) for member in members]
            scores = weighted(members, [[row.score for row in table] for table in tables])
            rows += [row._replace(score=score) for row, score in zip(tables[0], scores.tolist(), strict=True)]
    if blends:
        manifest.scores["with_companions"] = blends
    if rows:
        write_out_of_fold(folder, rows)
        manifest.list_files(folder, OOF)
        manifest.scores |= {"cv": pearson([r.truth for r in rows], [r.score for r in rows]), "rows": len(rows)}
        if (done := len({row.fold for row in rows})) < len(truth):
            manifest.scores["cv_folds"] = [done, len(truth)]
