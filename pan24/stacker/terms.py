"""Hashed term counts, equal to those of scikit-learn's `HashingVectorizer`, whose import alone takes a second.

Stored stackers depend on these buckets: never change them.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Terms are hashed, so a model stores how rare they are and never what they are.
BUCKETS = 2**17
_WORD = re.compile(r"\b\w\w+\b")
_SPACES = re.compile(r"\s\s+")
# Memory does not grow with the input.
_TEXTS_AT_ONCE = 256


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def four_grams(text: str) -> list[str]:
    text = _SPACES.sub(" ", text)
    return [text[start : start + 4] for start in range(len(text) - 3)]


def _scrambled(block: NDArray[np.uint32]) -> NDArray[np.uint32]:
    block = block * np.uint32(0xCC9E2D51)
    return (block << 15 | block >> 17) * np.uint32(0x1B873593)


def murmur3(terms: Sequence[str]) -> NDArray[np.int32]:
    """Appleby's 32-bit MurmurHash3 of each term's UTF-8, with seed 0."""
    encoded = [term.encode() for term in terms]
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    starts, data = sizes.cumsum() - sizes, b"".join([*encoded, bytes(4)])
    # The four bytes from every offset on.
    blocks: NDArray[np.uint32] = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    state, longer, offset = np.zeros(len(terms), np.uint32), np.arange(len(terms)), 0
    while len(longer := longer[sizes[longer] >= offset + 4]):
        mixed = state[longer] ^ _scrambled(blocks[starts[longer] + offset])
        state[longer] = (mixed << 13 | mixed >> 19) * np.uint32(5) + np.uint32(0xE6546B64)
        offset += 4
    rest = sizes % 4
    tails = blocks[starts + sizes - rest] & ((1 << 8 * rest) - 1).astype(np.uint32)
    state ^= _scrambled(tails) ^ sizes.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * np.uint32(factor)
    return state.view(np.int32)


def term_counts(texts: Sequence[str], split: Callable[[str], list[str]]) -> Any:
    """A sparse table with a row for each text and a column for each bucket."""
    parts = []
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        terms = [split(text) for text in texts[start : start + _TEXTS_AT_ONCE]]
        buckets = np.abs(murmur3([term for own in terms for term in own])) % BUCKETS
        rows = np.arange(len(terms), dtype=np.int32).repeat([len(own) for own in terms])
        parts.append(sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, buckets)), (len(terms), BUCKETS)))
    return sparse.vstack(parts, "csr")
