"""Documents like those of PAN 2026: a few authors' long sentences, put in a new order by their similarity."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from authorship.compose.corpus import Source
from authorship.compose.joins import Stretch

SHORTEST_SENTENCE = 100
_SENTENCES, _AUTHORS = (15, 150), (2, 4)


def reordered_document(
    sources: Sequence[Source], vectors: Mapping[str, NDArray[np.float32]], level: str, generator: np.random.Generator
) -> list[Stretch] | None:
    """One document, or None if `sources` have too few authors.

    Args:
        sources: Those of one genre and one fold or split, as their long sentences.
        vectors: A unit vector for each sentence.
        level: On `easy`, a sentence is followed by a very similar one of its author or a dissimilar one of another.
            On `medium`, each author's sentences stay together. On `hard`, one of the most similar follows, whoever
            wrote it.
        generator: The source of all random choices.
    """
    by_author = {sources[place].author: sources[place] for place in generator.permutation(len(sources))}
    # About one boundary in a hundred is a change on medium, so its documents are long and have few authors.
    authors = (
        int(generator.choice([2, 2, 2, 3]))
        if level == "medium"
        else int(generator.integers(_AUTHORS[0], _AUTHORS[1] + 1))
    )
    chosen = list(by_author.values())[:authors]
    if len(chosen) < 2:
        return None
    total = generator.integers(4 * _SENTENCES[0] if level == "medium" else _SENTENCES[0], _SENTENCES[1] + 1)
    owners: list[int] = []
    lines: list[str] = []
    for number, (source, share) in enumerate(zip(chosen, generator.dirichlet([4] * len(chosen)), strict=True)):
        size = min(len(source.paragraphs), max(2, round(share * total)))
        start = int(generator.integers(0, len(source.paragraphs) - size + 1))
        lines += source.paragraphs[start : start + size]
        owners += [number] * size
    table = np.stack([vectors[line] for line in lines])
    order = _order(table @ table.T, np.array(owners), level, generator)
    return [Stretch(chosen[owners[place]], [lines[place]]) for place in order]


def _order(
    similarity: NDArray[np.float32], owners: NDArray[np.int_], level: str, generator: np.random.Generator
) -> list[int]:
    same_author = owners[:, None] == owners
    nearest_own = np.where(same_author & ~np.eye(len(owners), dtype=bool), similarity, -1).max(axis=1)
    # What counts as very similar differs between documents, so that a model does not learn one exact threshold.
    very_similar = np.median(nearest_own) * generator.uniform(0.65, 0.95)
    order = [int(generator.integers(len(owners)))]
    left = np.ones(len(owners), dtype=bool)
    left[order[0]] = False
    while left.any():
        row = similarity[order[-1]]
        by_the_author = left & same_author[order[-1]]
        others = left & ~by_the_author
        if level == "hard":
            candidates = np.flatnonzero(left)[np.argsort(-row[left])[:2]]
        elif by_the_author.any() and (level == "medium" or row[by_the_author].max() >= very_similar):
            candidates = np.flatnonzero(by_the_author)[np.argsort(-row[by_the_author])[:1]]
        elif level == "medium":
            candidates = np.flatnonzero(others)
        elif others.any():
            candidates = np.flatnonzero(others)[np.argsort(row[others])[:2]]
        else:
            break  # only dissimilar sentences of the same author are left
        order.append(int(generator.choice(candidates)))
        left[order[-1]] = False
    return order
