"""Documents made of whole stretches of text: by one author, joined, with a passage put in, or with a return."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from authorship.compose.corpus import Source
from authorship.compose.editing import with_the_names_of, with_uniform_typography

# The share of each kind among the documents. In a `sequel` one text follows another, as chapters and speeches do.
# `works` is the same with two texts of one author, so that only the style tells the two kinds apart.
KINDS = {"one": 0.3, "join": 0.22, "sequel": 0.2, "insert": 0.05, "return": 0.03, "works": 0.2}
# The second author's text is one of so many that are nearest in subject. None is any.
NEAREST = {"easy": None, "medium": 40, "hard": 8}
# In a small corpus, those would be all of its texts. So they are at most this share.
_NEAREST_SHARE = {"medium": 0.5, "hard": 0.25}
# This share of the texts is shortened, so that a model meets short texts of every genre.
_SHORTENED_SHARE = 0.2


class Stretch(NamedTuple):
    """Consecutive lines from one source."""

    source: Source
    lines: Sequence[str]


class Pool:
    """The `sources` of one genre and one fold or split, whose `paragraphs` may be sentences, to make documents from."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self._authors = np.array([source.author for source in sources])
        self._works = np.array([source.work for source in sources])

    @cached_property
    def _subjects(self) -> Any:
        return subjects_of(self.sources)

    def _partner(self, first: int, allowed: Any, level: str, generator: np.random.Generator) -> Source | None:
        candidates = np.flatnonzero(allowed)
        if not len(candidates):
            return None
        if nearest := NEAREST[level]:
            nearest = min(nearest, math.ceil(_NEAREST_SHARE[level] * len(candidates)))
            similarity = (self._subjects @ self._subjects[first].T).toarray()[candidates, 0]
            candidates = candidates[np.argsort(-similarity, kind="stable")[:nearest]]
        return self.sources[int(generator.choice(candidates))]

    def document(self, first: int, kind: str, level: str, generator: np.random.Generator) -> list[Stretch] | None:
        """A document of `kind` that opens with the source number `first`, or None if the texts do not allow one."""
        source = self.sources[first]
        share = generator.uniform(0.25, 0.8) if generator.random() < _SHORTENED_SHARE else 1.0
        lines = _a_part(source.paragraphs, share, generator)
        if len(lines) < 2:
            return None
        if kind == "one":
            return [Stretch(source, lines)]
        same_author = self._authors == source.author
        allowed = same_author & (self._works != source.work) if kind == "works" else ~same_author
        if (partner := self._partner(first, allowed, level, generator)) is None:
            return None
        other = _a_part(partner.paragraphs, share, generator)
        if kind == "join":
            return joined(Stretch(source, lines), Stretch(partner, other), generator)
        if kind in ("sequel", "works"):
            return _in_sequence(source, partner, share, generator)
        if kind == "insert":
            size, before = int(generator.integers(1, 3)), int(generator.integers(0, len(lines) + 1))
            start = int(generator.integers(0, max(len(other) - size, 0) + 1))
            parts = [(source, lines[:before]), (partner, other[start : start + size]), (source, lines[before:])]
            # The passage may also open or close the text, as another's introduction or conclusion does.
            return [Stretch(*part) for part in parts if part[1]]
        low, high = generator.uniform(0.2, 0.4), generator.uniform(0.6, 0.8)
        middle = other[_line_at(other, low) : max(_line_at(other, high), _line_at(other, low) + 1)]
        return [
            Stretch(source, lines[: _line_at(lines, low)]),
            Stretch(partner, middle),
            Stretch(source, lines[_line_at(lines, high) :]),
        ]


def subjects_of(sources: Sequence[Source]) -> Any:
    """A sparse unit vector for each text, whose products say how near their subjects are."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [" ".join(source.paragraphs) for source in sources]
    return TfidfVectorizer(sublinear_tf=True, token_pattern=r"\S*\w\S*|\S").fit_transform(texts)


def joined(first: Stretch, second: Stretch, generator: np.random.Generator) -> list[Stretch]:
    """The start of one text, and the other from the same place on."""
    place = generator.uniform(0.25, 0.75)
    start = first.lines[: _line_at(first.lines, place)]
    rest = second.lines[_line_at(second.lines, place) :]
    return [Stretch(first.source, start), Stretch(second.source, rest)]


def _in_sequence(first: Source, second: Source, share: float, generator: np.random.Generator) -> list[Stretch]:
    """The end of one text and the start of the other, edited into one. Together they have about `share` of a text."""
    place = generator.uniform(0.25, 0.75)
    end = first.paragraphs[_line_at(first.paragraphs, 1 - share * place) :]
    start = second.paragraphs[: max(_line_at(second.paragraphs, share * (1 - place)), 1)]
    sides = [(first, end), (second, with_the_names_of(end, start))]
    return [Stretch(source, [with_uniform_typography(line) for line in lines]) for source, lines in sides]


def _a_part(lines: Sequence[str], share: float, generator: np.random.Generator) -> Sequence[str]:
    size = min(len(lines), max(2, round(share * len(lines))))
    start = int(generator.integers(0, len(lines) - size + 1))
    return lines[start : start + size]


def _line_at(lines: Sequence[str], share: float) -> int:
    """The boundary that is nearest to this `share` of the characters, and inside the text if it has two lines."""
    if len(lines) < 2:
        return 0
    ends = np.cumsum([len(line) for line in lines])
    return int(np.abs(ends[:-1] - share * ends[-1]).argmin()) + 1
