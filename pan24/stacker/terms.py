"""Hashed counts of words and of four-character strings.

Stored stackers depend on these buckets: never change them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

# Terms are hashed, so a model stores how rare they are and never what they are.
BUCKETS = 2**17
TERM_KINDS: tuple[dict[str, Any], ...] = ({}, {"analyzer": "char", "ngram_range": (4, 4), "lowercase": False})


def term_counts(texts: Sequence[str]) -> list[Any]:
    """For each kind of term, a sparse table with a row for each text and a column for each bucket."""
    from sklearn.feature_extraction.text import HashingVectorizer

    plain = {"n_features": BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    return [HashingVectorizer(**plain, **kind).transform(texts) for kind in TERM_KINDS]
