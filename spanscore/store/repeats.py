"""Recognising text that a model has trained on, however it has since been cut into lines, ordered or repeated.

A record holds a hash of each sentence of the training text. Another text is searched for those at every word and
in every length, so its own lines and sentences need not be the same. Stored models depend on these hashes: never
change them.
"""

import re
import statistics
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

# In words. A longer sentence is recorded in pieces, and a shorter one, which anybody might write, with its neighbour.
_SHORTEST, _LONGEST = 4, 20
# Boilerplate stands in at least so many documents, and in so many times as many as the usual sentence does.
_BOILERPLATE_USES = 10
# A hash has 40 bits, which keeps a record small. One more, the lowest, marks boilerplate.
_DROPPED_BITS = 24
_BOILERPLATE = np.uint64(1)
HASH_LIMIT = 2**41
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_WORD, _SENTENCE_END = re.compile(r"\w+"), re.compile(r"[.!?]\W*\s")


def _words(text: str) -> list[int]:
    """Case, spaces and punctuation are ignored."""
    return [zlib.crc32(word.encode()) for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold())]


def _run_hashes(words: Sequence[int]) -> Hashes:
    """[_LONGEST, words]: at `[n - 1, i]`, the hash of the `n` words from `i` on. Runs past the end match nothing."""
    padded = np.array([*words, *[0] * _LONGEST], dtype=np.uint64) + np.uint64(1)
    running = np.zeros(len(words), dtype=np.uint64)
    rows = []
    for length in range(_LONGEST):
        running = (running ^ (running >> np.uint64(32)) ^ padded[length : length + len(words)]) * _MULTIPLIER
        rows.append(running)
    return np.asarray(np.stack(rows) >> np.uint64(_DROPPED_BITS) << np.uint64(1))


def _pieces(line: str) -> Iterator[list[int]]:
    """The words of each sentence of a line."""
    sentences: list[list[int]] = []
    for words in filter(None, map(_words, _SENTENCE_END.split(line))):
        if sentences and min(len(sentences[-1]), len(words)) < _SHORTEST:
            sentences[-1] += words
        else:
            sentences.append(words)
    for words in sentences:
        count = -(-len(words) // _LONGEST)
        yield from (words[a:b] for a, b in pairwise(len(words) * n // count for n in range(count + 1)))


def record_of(documents: Iterable[Sequence[str]]) -> set[int]:
    """The hashes by which the text of `documents`, each given as its lines, is recognised."""
    uses = Counter[int]()
    for lines in documents:
        pieces = [piece for line in lines for piece in _pieces(line)]
        sizes = np.array([len(piece) for piece in pieces], dtype=np.intp)
        hashes = _run_hashes([word for piece in pieces for word in piece])
        uses.update(set(hashes[sizes - 1, sizes.cumsum() - sizes].tolist()))
    # Where all text is used many times, as in documents composed from a small corpus, none of it is boilerplate.
    often = _BOILERPLATE_USES * statistics.median_low(uses.values() or [1])
    return {value | int(count >= often) for value, count in uses.items()}


def is_mostly_in(lines: Sequence[str], record: Hashes) -> bool:
    """Whether the sorted `record` holds most of a document, not counting boilerplate, or else all of it."""
    by_line = [_words(line) for line in lines]
    if not len(record) or not any(by_line):
        return False
    hashes = _run_hashes([word for words in by_line for word in words])
    counts = np.zeros(hashes.shape, dtype=bool)
    counts[_SHORTEST - 1 :] = True
    sizes = np.array([len(words) for words in by_line if words])
    counts[np.minimum(sizes, _SHORTEST) - 1, sizes.cumsum() - sizes] = True

    def covered(values: Hashes) -> NDArray[np.bool_]:
        found = record[np.searchsorted(record, values).clip(max=len(record) - 1)] == values
        mask = np.zeros(hashes.shape[1], dtype=bool)
        for row, start in zip(*np.nonzero(found & counts), strict=True):
            mask[start : start + row + 1] = True
        return mask

    boilerplate = covered(hashes | _BOILERPLATE)
    seen = covered(hashes) & ~boilerplate
    return bool(seen.sum() > (~seen & ~boilerplate).sum() or boilerplate.all())
