"""Paragraphs as hashed counts of their words, patterns and characters.

Stored detectors depend on these terms and buckets: never change them.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.readings import Readings

# Terms are hashed, so a model stores how rare they are and never what they are.
BUCKETS = 2**18
KINDS = (
    "tokens",
    "pattern pairs",
    "pattern triples",
    "characters",
    "content words",
    "names",
    "punctuation",
    "word pairs",
    "word triples",
    "rare words",
)
# How many of the commonest terms of these kinds get a weight of their own.
HABITS = {"tokens": 800, "pattern pairs": 900, "punctuation": 200}
# Measures of a paragraph's length, sentences, vocabulary and punctuation.
TRAITS = 14
# A word with an inverse document frequency above this was seldom or never seen, as most misspellings are.
_UNKNOWN = 9.5
# As a rare word, a word counts only by how far its inverse document frequency lies above this.
_RARE = 6.0
# The commonest words stand in patterns as themselves. Any other stands as its shape and its ending.
_FUNCTION_WORDS = 200

# A word with any apostrophe in it, a run of one mark, or a run of spaces.
_TOKEN = re.compile(r"\w+(?:['\u2019]\w+)?|([^\w\s])\1*|\s{2,}")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ly|ion|ment|ness|ous|ive|al|er|est|s)$|['\u2019]\w+$")
_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"'\u201d\u2019)]*\s+")
_AROUND_A_MARK = re.compile(r"(?=(.?[^\w\s] ?.?))")


def tokens_of(text: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(text)]


def _hashed(terms: Iterator[list[str]]) -> Any:
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(BUCKETS, input_type="string", dtype=np.float32, alternate_sign=False).transform(terms)


def _shape(token: str) -> str:
    if not token[0].isalnum():
        return token
    if token[0].isdigit():
        return "0"
    ending = _ENDING.search(token)
    return ("AA" if token.isupper() else "Aa" if token[0].isupper() else "a") + (f"-{ending[0]}" if ending else "")


def _letters_as_cases(text: str) -> str:
    return "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in text)


def _count(paragraphs: Sequence[str], function_words: NDArray[np.bool_]) -> list[Any]:
    """For each of `KINDS`, a sparse table with a row for each paragraph and a column for each bucket."""
    tokens = [tokens_of(text) for text in paragraphs]
    distinct = list({token for line in tokens for token in line} | {"."})
    is_common = dict(zip(distinct, function_words[_hashed([t.lower()] for t in distinct).indices], strict=True))
    pattern_of = {token: token if is_common[token] else _shape(token) for token in distinct}
    patterns = [["^", *map(pattern_of.__getitem__, line), "$"] for line in tokens]
    content = _hashed([t.lower() for t in line if not is_common[t] and t[0].isalpha()] for line in tokens)
    return [
        _hashed(iter(tokens)),
        _hashed([f"{a} {b}" for a, b in pairwise(line)] for line in patterns),
        _hashed([" ".join(three) for three in zip(line, line[1:], line[2:], strict=False)] for line in patterns),
        _hashed([text[start : start + 4] for start in range(len(text) - 3)] for text in paragraphs),
        content,
        _hashed([t for t in line if not is_common[t] and t[0].isalnum() and not t[0].islower()] for line in tokens),
        _hashed([_letters_as_cases(found) for found in _AROUND_A_MARK.findall(text)] for text in paragraphs),
        _hashed([f"{a} {b}".lower() for a, b in pairwise(line)] for line in tokens),
        _hashed([" ".join(three).lower() for three in zip(line, line[1:], line[2:], strict=False)] for line in tokens),
        content.copy(),
    ]


def _traits(text: str, rarity: NDArray[np.float32]) -> list[float]:
    """A paragraph's `TRAITS`. `rarity` has the inverse document frequency of each of its content words."""
    words = _WORD.findall(text) or [""]
    count = len(words)
    sentences = _SENTENCE_END.split(text)
    lengths = np.log([len(sentence.split()) + 1 for sentence in sentences])
    return [
        math.log(count),
        float(lengths.mean()),
        float(lengths.std()),
        sum(map(len, words)) / count,
        sum(len(word) > 7 for word in words) / count,
        len(set(words[:40])) / len(words[:40]),
        len(rarity) / count,
        float(rarity.mean()) if len(rarity) else 0.0,
        math.sqrt(int((rarity > _UNKNOWN).sum()) / count),
        math.sqrt(text.count(",") / count),
        math.sqrt(sum(map(text.count, ";:()-\u2013\u2014")) / count),
        math.sqrt(sum(word[:1].isupper() for word in words) / count),
        sum(sentence[:1].islower() for sentence in sentences) / len(sentences),
        math.sqrt((text.count("'") + text.count("\u2019")) / count),
    ]


class Counts(NamedTuple):
    """What comparisons read of some paragraphs. Each table is sparse, with a row for each paragraph.

    Attributes:
        sizes: Each one's number of tokens.
        traits: Its `TRAITS`, which are not sparse.
        habits: Its counts of the commonest terms.
        vectors: For each kind of term, its TF-IDF vector, of length 1.
        readings: A language model's, if one has read the paragraphs as a text.
    """

    sizes: NDArray[np.float32]
    traits: NDArray[np.float32]
    habits: Any
    vectors: list[Any]
    readings: Readings | None = None

    def of(self, rows: Any) -> "Counts":
        readings = self.readings.of(rows) if self.readings and isinstance(rows, slice) else None
        vectors = [table[rows] for table in self.vectors]
        return Counts(self.sizes[rows], self.traits[rows], self.habits[rows], vectors, readings)


@dataclass
class Vocabulary:
    """What a detector knows of its language, by bucket.

    Attributes:
        function_words: Whether a bucket of lower-case words is one of the commonest.
        idf: [kinds, buckets]: the inverse document frequency.
        habits: The buckets of the commonest terms, for each kind in `HABITS` in turn.
    """

    function_words: NDArray[np.bool_]
    idf: NDArray[np.float32]
    habits: NDArray[np.int32]

    @classmethod
    def fit(cls, paragraphs: Sequence[str], weights: NDArray[np.float64]) -> "Vocabulary":
        """From a sample of `paragraphs`, whose `weights` let each genre count equally."""

        def shares(table: Any) -> NDArray[np.float64]:
            return np.asarray((table > 0).T @ weights / weights.sum())

        words = shares(
            _hashed([token.lower() for token in tokens_of(text) if token[0].isalpha()] for text in paragraphs)
        )
        function_words = np.zeros(BUCKETS, dtype=bool)
        function_words[np.argsort(-words, kind="stable")[:_FUNCTION_WORDS]] = True
        frequencies = dict(zip(KINDS, map(shares, _count(paragraphs, function_words)), strict=True))
        idf = -np.log(np.stack(list(frequencies.values())) + 1 / len(paragraphs)) + 0.1
        idf[KINDS.index("rare words")] -= _RARE
        habits = [np.argsort(-frequencies[kind], kind="stable")[:count] for kind, count in HABITS.items()]
        # Rounded as they are stored, so that training reads what prediction will.
        rounded = idf.clip(min=0.1).round(1).astype(np.float16).astype(np.float32)
        return cls(function_words, rounded, np.concatenate(habits).astype(np.int32))

    def count(self, paragraphs: Sequence[str]) -> Counts:
        from scipy import sparse
        from sklearn.preprocessing import normalize

        tables = dict(zip(KINDS, _count(paragraphs, self.function_words), strict=True))
        sizes = np.asarray(tables["tokens"].sum(axis=1), dtype=np.float32).ravel().clip(min=1)
        columns = np.split(self.habits, np.cumsum(list(HABITS.values()))[:-1])
        habits = sparse.hstack([tables[kind][:, buckets] for kind, buckets in zip(HABITS, columns, strict=True)], "csr")
        content = tables["content words"]
        rarity = self.idf[KINDS.index("content words")]
        rarities = np.split(rarity[content.indices], content.indptr[1:-1])
        traits = np.array(
            [_traits(*described) for described in zip(paragraphs, rarities, strict=True)], dtype=np.float32
        )
        for table, idf in zip(tables.values(), self.idf, strict=True):
            table.data = (1 + np.log(table.data)) * idf[table.indices]
        return Counts(sizes, traits, habits, [normalize(table, copy=False) for table in tables.values()])
