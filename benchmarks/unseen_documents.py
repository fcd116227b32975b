"""A study of `detect` on text unlike its training data: other genres, takeovers, and documents with real co-authors."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pan24
from authorship.compose.takeovers import MACHINE, TAKEOVER
from authorship.model import DetectorModel
from authorship.passages.cases import first_of_each, group_of, kind_of
from authorship.passages.detector import Detector
from authorship.passages.fitting import fit_detector
from authorship.passages.language_model import LanguageModel
from authorship.passages.rates import FEWEST_WORDS
from authorship.passages.recipe import DetectorRecipe
from authorship.passages.segmenting import find_in_each
from evaluator.pan.corpus import Document, read_corpus
from evaluator.report.summary import Grid
from spanscore.inference.runtime import Runtime
from spanscore.io.sources import open_source
from spanscore.store import hub
from spanscore.store.recipe_files import load_recipe

_RATE, _GENRE_FOLDS = 0.05, 3
# Validation documents of each genre, of students' essays, and of each kind with a language model's text.
_OF_A_GENRE, _ESSAYS, _WITH_A_MACHINE = 16, 100, 50
# In words: the most that an excerpt of a real document has on either side of a change, and the least.
_LONGEST_SIDE, _SHORTEST_SIDE = 1500, 300

Lines = Sequence[str]


class Sample(NamedTuple):
    """Texts by one author, and texts with a change."""

    alone: list[Lines]
    changed: list[Lines]


def _words(lines: Lines) -> int:
    return sum(len(line.split()) for line in lines)


def _first(lines: Lines, words: int) -> list[str]:
    """As many whole lines as have at most so many `words`."""
    ends = np.cumsum([_words([line]) for line in lines])
    return list(lines[: int(np.searchsorted(ends, words, side="right"))])


def real_excerpts(folder: Path) -> Sample:
    """The start of each long enough turn of one author, and the text around each change between two such turns."""
    sample = Sample([], [])
    for record in (json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.open(encoding="utf-8")):
        by_author = groupby(zip(record["authors"], record["paragraphs"], strict=True), lambda pair: pair[0])
        turns = [[line for _, line in turn] for _, turn in by_author]
        starts = (_first(turn, 2 * _LONGEST_SIDE) for turn in turns)
        sample.alone.extend(lines for lines in starts if lines[1:] and _words(lines) >= 2 * _SHORTEST_SIDE)
        for before, after in pairwise(turns):
            sides = _first(before[::-1], _LONGEST_SIDE)[::-1], _first(after, _LONGEST_SIDE)
            if min(map(_words, sides)) >= _SHORTEST_SIDE:
                sample.changed.append(sides[0] + sides[1])
    return sample


def _sample(documents: Sequence[Document], alone: Sequence[str], changed: Sequence[str]) -> Sample:
    long = [document for document in documents if _words(document.paragraphs) >= FEWEST_WORDS]
    return Sample(
        [d.paragraphs for d in long if kind_of(d) in alone], [d.paragraphs for d in long if kind_of(d) in changed]
    )


def _composed(data: Path, folder: Path) -> Iterator[list[Document]]:
    """The training documents of `authors`, and then its validation documents."""
    if not folder.exists():
        pan24.compose(
            [data / name for name in ("prose", "genres", "machine")], folder, difficulty="hard", documents=400
        )
    with open_source(folder) as entries:
        yield from (read_corpus(entries, folder, split=split, level=None) for split in ("train", "validation"))


def _alarms(detector: Detector, sample: Sample) -> list[list[bool]]:
    return [[bool(found.changes) for found in find_in_each(detector, texts, _RATE)] for texts in sample]


def _row(label: str, sample: Sample, alarms: list[list[bool]], quick: Detector) -> list[str]:
    shares = [f"{np.mean(each):.1%}" if each else "" for each in (*alarms, *_alarms(quick, sample))]
    return [label, *(str(len(texts) or "") for texts in sample), *shares]


def unseen(data: Path, runs: Path) -> Grid:
    """The recipe `authors` beside `prose`. To leave genres out, it trains on two thirds of them in turn."""
    training, validation = _composed(data, runs / "composed-genres")
    quick, recipe = DetectorModel("prose").detector, load_recipe(DetectorRecipe, "authors", {"detector_known_cases": 0})
    weights = hub.locate(recipe.language_model, recipe.language_model_revision)
    model = LanguageModel(weights, Runtime())
    model.keep_readings_in(runs / "readings.sqlite")
    groups = [group_of(document) for document in validation]

    def some(group: str, count: int) -> list[Document]:
        return [validation[place] for place in first_of_each(groups, count) if groups[place] == group]

    genres = sorted(set(groups) - {MACHINE, TAKEOVER})
    whole = Sample([], [])
    alarms = [list[bool](), list[bool]()]
    for fold in range(_GENRE_FOLDS):
        left_out = genres[fold::_GENRE_FOLDS]
        others = [d for d in training if d.origin and d.origin["genre"] not in left_out]
        detector = fit_detector(others, recipe, ["en"], model)
        sample = _sample([d for genre in left_out for d in some(genre, _OF_A_GENRE)], ["one"], ["join"])
        for side, (texts, found) in enumerate(zip(sample, _alarms(detector, sample), strict=True)):
            whole[side].extend(texts)
            alarms[side] += found
    header = ["By one author", "With a change", "False alarms", "Found", "prose: false alarms", "prose: found"]
    grid = [["Texts", *header], _row("Joins in a genre left out", whole, alarms, quick)]
    essays = some("essays", _ESSAYS) + some(MACHINE, _WITH_A_MACHINE) + some(TAKEOVER, _WITH_A_MACHINE)
    known_genres = [document for genre in genres for document in some(genre, _OF_A_GENRE)]
    pan24.train("authors", runs / "composed-genres", runs / "authors")
    trained = replace(DetectorModel(runs / "authors").detector, language_model=model)
    samples = {
        "Essays that a language model takes over": _sample(essays, ["one", MACHINE], [TAKEOVER]),
        "Excerpts of real documents": real_excerpts(data / "real"),
        "Joins in the training genres": _sample(known_genres, ["one"], ["join"]),
        "Two works of one author": _sample(known_genres, ["works"], []),
    }
    return grid + [_row(label, sample, _alarms(trained, sample), quick) for label, sample in samples.items()]
