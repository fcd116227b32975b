"""Folds that keep each anchor whole and balance the five scores."""

import numpy as np
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

from evaluator.patents.phrases import Phrases, Row
from evaluator.tables import number
from spanscore.errors import SpanscoreError

_GRADES = 5


def given_folds(phrases: Phrases) -> dict[str, int] | None:
    """The fold of each anchor by the table's own column `fold`, counted from 0 in order, or None if it has none."""
    if phrases.rows[0].fold is None:
        return None
    first_rows: dict[str, Row] = {}
    labels = {}
    for row in phrases.rows:
        if not row.fold:
            raise SpanscoreError(f"{phrases.where}, {row.place}: the fold is empty. Fill it in, or remove the column.")
        # By value, so that 10 follows 9, and 1.0 is 1.
        labels[row.fold] = (0, value, "") if (value := number(row.fold)) is not None else (1, 0.0, row.fold)
        first = first_rows.setdefault(row.key.anchor, row)
        if labels[row.fold] != labels[str(first.fold)]:
            raise SpanscoreError(
                f"{phrases.where}: the anchor '{row.key.anchor}' is in fold {first.fold} on {first.place} and in fold "
                f"{row.fold} on {row.place}, which would overstate r. "
                "Keep each anchor in one fold, or remove the column."
            )
    if len(ordered := sorted(set(labels.values()))) < 2:
        raise SpanscoreError(f"{phrases.where}: the column fold has only one value. Give two or more, or remove it.")
    return {anchor: ordered.index(labels[str(row.fold)]) for anchor, row in first_rows.items()}


def assign_folds(phrases: Phrases, folds: int, seed: int) -> dict[str, int]:
    """The fold of each anchor, whatever the order of the rows."""
    anchors = sorted({row.key.anchor for row in phrases.rows})
    if len(anchors) < folds:
        raise SpanscoreError(f"{phrases.where}: {len(anchors)} anchors cannot fill {folds} folds. Use --set folds=N.")
    index = {anchor: place for place, anchor in enumerate(anchors)}
    counts = np.zeros((len(anchors), _GRADES), dtype=int)
    for row in phrases.rows:
        counts[index[row.key.anchor], round((row.score or 0) * (_GRADES - 1))] += 1
    # The splitter reads its labels as booleans: it balances which scores an anchor has, not how many.
    splits = MultilabelStratifiedKFold(folds, shuffle=True, random_state=seed).split(counts, counts > 0)
    assigned = {anchors[place]: fold for fold, (_, held_out) in enumerate(splits) for place in held_out}
    if len(set(assigned.values())) < folds:
        raise SpanscoreError(f"{phrases.where}: too few anchors to stratify {folds} folds. Use --set folds=N.")
    return assigned
