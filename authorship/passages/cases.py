"""What a detector trains on: labelled documents, and comparisons drawn from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.compose.corpus import FOLDS
from authorship.compose.takeovers import MACHINE, TAKEOVER
from authorship.passages.comparisons import Comparison
from authorship.passages.detector import KNOWN_TOKENS
from authorship.passages.hypotheses import SCALES, Hypotheses, hypotheses_of
from authorship.passages.terms import Counts, Vocabulary
from evaluator.pan.corpus import Document, runs
from spanscore.seeding import derive

# The vocabulary is fitted on so many paragraphs at most.
_VOCABULARY_PARAGRAPHS = 40_000
# In tokens: the least and the most known writing, and questioned text, that a training case has.
_KNOWN_SIZES, _QUESTIONED_SIZES = (300, KNOWN_TOKENS), (100, 2000)


@dataclass
class TrainingText:
    """A training document. `rows` are its paragraphs' places in the corpus's counts, and `changes` its boundaries'."""

    rows: NDArray[np.intp]
    changes: tuple[int, ...]
    genre: str
    fold: int
    words: int
    hypotheses: Hypotheses
    document: Document


class Case(NamedTuple):
    """Some comparisons within `counts`, which are all of two authors or all of one."""

    counts: Counts
    comparisons: list[Comparison]
    two_authors: bool
    genre: str
    fold: int


class KnownCase(NamedTuple):
    """The rows of some known writing and of a questioned text, in the corpus's counts."""

    known: Sequence[int]
    questioned: Sequence[int]
    two_authors: bool
    genre: str
    fold: int


def kind_of(document: Document) -> str | None:
    """The kind of a composed document."""
    return document.origin["kind"] if document.origin else None


def group_of(document: Document) -> str:
    """A document's genre. Takeovers count as a genre more, and so do a language model's own texts."""
    if document.origin is None:
        return "all"
    return str(document.origin["kind" if kind_of(document) in (MACHINE, TAKEOVER) else "genre"])


def first_of_each(groups: Sequence[str], count: int) -> list[int]:
    """The places of the first `count` in each of the `groups`."""
    taken = Counter[str]()
    places = []
    for place, group in enumerate(groups):
        taken[group] += 1
        if taken[group] <= count:
            places.append(place)
    return places


class Corpus:
    """The training documents, counted once.

    Args:
        documents: Those documents.
        seed: Draws the paragraphs that the vocabulary is fitted on.
        folds_of_genres: Makes each fold some whole genres, and not some authors of each.
    """

    def __init__(self, documents: Sequence[Document], seed: int, *, folds_of_genres: bool = False) -> None:
        self.documents = [document for document in documents if document.changes]
        described = list(_described(self.documents))
        genres = sorted({genre for _, _, genre, *_ in described})
        # With fewer genres, each fold would be trained on too little.
        is_by_genre = folds_of_genres and len(genres) >= FOLDS
        self._genre_folds = {genre: number % FOLDS for number, genre in enumerate(genres)} if is_by_genre else {}
        genre_of = {line: genre for lines, _, genre, *_ in described for line in lines}
        paragraphs = list(genre_of)
        sizes = Counter(genre_of.values())
        order = np.random.default_rng(derive(seed, "vocabulary")).permutation(len(paragraphs))
        self.sample = [paragraphs[place] for place in order[:_VOCABULARY_PARAGRAPHS]]
        self.vocabulary = Vocabulary.fit(self.sample, np.array([1 / sizes[genre_of[line]] for line in self.sample]))
        self.lines = paragraphs
        self.counts = self.vocabulary.count(paragraphs)
        self._row_of = {line: row for row, line in enumerate(paragraphs)}
        self.texts = []
        for lines, changes, genre, fold, document in described:
            rows = np.array([self._row_of[line] for line in lines])
            words = sum(len(line.split()) for line in lines)
            boundaries = tuple(np.flatnonzero(changes).tolist())
            fold = self._genre_folds.get(genre, fold)
            self.texts.append(
                TrainingText(rows, boundaries, genre, fold, words, hypotheses_of(self.counts.sizes[rows]), document)
            )

    def lines_of(self, rows: Iterable[int]) -> list[str]:
        return [self.lines[row] for row in rows]

    def within_cases(self, generator: np.random.Generator) -> Iterator[Case]:
        """From each text, the comparisons across its true changes or, if it has one author, some at random."""
        for text in self.texts:
            hypotheses = text.hypotheses
            count = text.hypotheses.boundaries
            if text.changes:
                places = [text.changes[0]]
                if text.changes in (changes := hypotheses.changes()):
                    number = changes.index(text.changes)
                    places.append(count + number if number < count else (SCALES - 1) * count + number)
            else:
                places = [
                    int(generator.integers(count)),
                    count + int(generator.integers(count // 4, count - count // 4)),
                ]
                if hypotheses.inserts and generator.random() < 0.5:
                    places.append(SCALES * count + int(generator.integers(len(hypotheses.inserts))))
            chosen = [hypotheses.comparisons[place] for place in places]
            yield Case(self.counts.of(text.rows), chosen, bool(text.changes), text.genre, text.fold)

    def _works(self) -> dict[tuple[str, int], dict[str, dict[str, list[int]]]]:
        """By genre and fold, each author's works as the rows of their paragraphs. Only composed documents name them."""
        works: dict[tuple[str, int], dict[str, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(dict))
        seen = set()
        # Whole texts first, so that a work's paragraphs stand in their order.
        for document in sorted(self.documents, key=lambda candidate: sum(candidate.changes)):
            lines = iter(document.paragraphs)
            for source in document.origin["sources"] if document.origin else ():
                rows = [self._row_of[line] for _, line in zip(range(source["lines"]), lines, strict=False)]
                if document.origin and (new := [row for row in rows if row not in seen]):
                    group = works[document.origin["genre"], document.origin["fold"]]
                    group[source["author"]].setdefault(source["work"], []).extend(new)
                    seen.update(new)
        return works

    def known_cases(self, count: int, generator: np.random.Generator) -> Iterator[KnownCase]:
        """`count` pairs of cases a genre: an author's writing against another work of theirs, and against another's."""

        def some(rows: Sequence[int], tokens: float) -> Sequence[int]:
            ends = np.cumsum(self.counts.sizes[list(rows)])
            start = int(generator.integers(np.searchsorted(ends, ends[-1] - tokens) + 1))
            return rows[start : int(np.searchsorted(ends, (ends[start - 1] if start else 0) + tokens)) + 1]

        choices: dict[str, list[Any]] = defaultdict(list)
        for (genre, fold), authors in self._works().items():
            choices[genre] += [
                (fold, authors, name) for name, works in authors.items() if len(works) > 1 and len(authors) > 1
            ]
        for genre, candidates in choices.items():
            for place in generator.integers(len(candidates), size=count) if candidates else ():
                fold, authors, name = candidates[place]
                works = [list(authors[name].values())[n] for n in generator.permutation(len(authors[name]))[:12]]
                others = list(authors[str(generator.choice([other for other in authors if other != name]))].values())
                known_size, size = (
                    np.exp(generator.uniform(*np.log(ends))) for ends in (_KNOWN_SIZES, _QUESTIONED_SIZES)
                )
                known = some([row for work in works[1:] for row in work], known_size)
                for work, two_authors in ((works[0], False), (others[generator.integers(len(others))], True)):
                    yield KnownCase(known, some(work, size), two_authors, genre, self._genre_folds.get(genre, fold))


def _described(documents: Sequence[Document]) -> Iterator[tuple[Sequence[str], Sequence[int], str, int, Document]]:
    """Each text's lines, changes, genre, fold and document.

    Where no document has one author, as in PAN's data, runs stand in.
    """
    lacks_one_author = all(any(document.changes) for document in documents)
    for number, document in enumerate(documents):
        genre, fold = (
            (document.origin["genre"], document.origin["fold"]) if document.origin else ("all", number % FOLDS)
        )
        yield document.paragraphs, document.changes, genre, fold, document
        if lacks_one_author:
            for run in runs(document.paragraphs, document.changes):
                if len(run) > 1:
                    yield run, [0] * (len(run) - 1), genre, fold, document
