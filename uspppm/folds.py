"""Folds that keep each anchor whole and balance the five scores."""

import numpy as np
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

from evaluator.patents.phrases import Phrases
from spanscore.errors import SpanscoreError

_GRADES = 5


def assign_folds(phrases: Phrases, folds: int, seed: int) -> dict[str, int]:
    """The fold of each anchor, whatever the order of the rows."""
    anchors = sorted({row.key.anchor for row in phrases.rows})
    if len(anchors) < folds:
        raise SpanscoreError(f"{phrases.where}: {len(anchors)} anchors cannot fill {folds} folds. Use --set folds=N.")
    index = {anchor: number for number, anchor in enumerate(anchors)}
    counts = np.zeros((len(anchors), _GRADES), dtype=int)
    for row in phrases.rows:
        counts[index[row.key.anchor], round((row.score or 0) * (_GRADES - 1))] += 1
    # The splitter reads its labels as booleans: it balances which scores an anchor has, not how many.
    splits = MultilabelStratifiedKFold(folds, shuffle=True, random_state=seed).split(counts, counts > 0)
    assigned = {anchors[number]: fold for fold, (_, held_out) in enumerate(splits) for number in held_out}
    if len(set(assigned.values())) < folds:
        raise SpanscoreError(f"{phrases.where}: too few anchors to stratify {folds} folds. Use --set folds=N.")
    return assigned
