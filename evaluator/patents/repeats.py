"""Which scored patent rows a model could have memorised from its training data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluator.patents.phrases import Row, anchor_units, read_phrases
from spanscore.store.seen import Seen


def fresh_rows(rows: Sequence[Row], training: Sequence[Any]) -> dict[str, NDArray[np.bool_]]:
    """Masks of the `rows` whose pair, in either order, or whose anchor is not in the `training` tables."""
    keys = [row.key for source in training for row in read_phrases(source, labelled=False, preferred="train.csv").rows]
    seen = Seen.of(anchor_units(keys).values())
    units = anchor_units(row.key for row in rows)
    new_pair = np.array([anchor_units([row.key])[row.key.anchor].pieces.isdisjoint(seen.hashes) for row in rows])
    new_anchor = np.array([not seen.holds(units[row.key.anchor]) for row in rows])
    return {"without training pairs": new_pair, "without training anchors": new_pair & new_anchor}
