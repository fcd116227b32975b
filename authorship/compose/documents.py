"""`compose`: labelled documents in PAN's layout, from texts by known authors."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from authorship.compose.corpus import FOLDS, SPLITS, Source, divided, read_sources
from authorship.compose.joins import KINDS, Pool, Stretch
from authorship.compose.orderings import SHORTEST_SENTENCE, reordered_document
from authorship.compose.samples import sampled_document
from authorship.compose.takeovers import MACHINE, takeovers
from authorship.reading.sentences import split_sentences
from evaluator.pan.corpus import Document, read_corpus, runs
from evaluator.pan.layout import LEVELS, PROBLEM, TRUTH, survey
from evaluator.tables import number
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, content_hash, write_text
from spanscore.io.outputs import new_folder
from spanscore.io.sources import open_source
from spanscore.seeding import derive
from spanscore.settings import Count, Natural

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# The validation split has this share of the training split's number of documents.
_VALIDATION_SHARE = 0.25
# A genre has failed to give documents after so many tries for each one that was asked for.
_TRIES = 30
_ONE_AUTHOR = {"one", "works", MACHINE}


class Composed(NamedTuple):
    """A document, with what its truth records besides the changes."""

    stretches: list[Stretch]
    genre: str
    kind: str
    fold: int


@checked
def compose(
    corpus: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    unit: Literal["paragraph", "sentence"] = "paragraph",
    difficulty: Literal["easy", "medium", "hard"] | None = None,
    documents: Count = 1000,
    kinds: Sequence[str] = (),
    reorder: bool = False,
    encoder: StrPath = SENTENCE_ENCODER,
    seed: Natural = 0,
    device: str = "auto",
) -> dict[str, int]:
    """Write `LEVEL/train/` and `LEVEL/validation/`, with no author in both, and return how many documents each has.

    Args:
        corpus: One or more of: JSON Lines with `author` and `paragraphs` or `text`; a folder or an archive of those,
            or with a folder of documents for each author; a data set in PAN's layout.
        output: A new or empty folder.
        unit: What a line of a document is.
        difficulty: The one level to write. By default, all three. The harder, the nearer the authors' subjects.
        documents: How many training documents a level gets of each genre. Validation gets a quarter as many.
        kinds: Only these kinds of document: `one`, `join`, `insert`, `return` or `works`. They come equally
            often, unless each has its share, as `one=0.6`.
        reorder: Makes documents like PAN 2026's instead, of long sentences in a new order.
        encoder: The sentence encoder by whose similarities `reorder` orders them.
        seed: The same seed and corpus give the same documents.
        device: Where that encoder runs.
    """
    shares = _shares(kinds)
    if reorder and (unit != "sentence" or kinds):
        raise UsageError("--reorder needs --unit sentence, and has no kinds.")
    with new_folder(Path(output)) as folder:
        sources, labelled = _read([corpus] if isinstance(corpus, str | os.PathLike) else corpus, unit, seed)
        vectors = None
        if reorder:
            sources = _long_sentences(sources)
            vectors = _vectors(sources, str(encoder), device)
        machines, people = ([source for source in sources if source.machine == wanted] for wanted in (True, False))
        pools = _pools(people)
        written = {}
        for level in [difficulty] if difficulty else LEVELS:
            for split in SPLITS:
                count = documents if split == "train" else max(1, round(_VALIDATION_SHARE * documents))
                made: list[Composed] = []
                for genre, of_genre in pools[split].items():
                    generator = np.random.default_rng(derive(seed, level, split, genre))
                    made += islice(_from_pools(of_genre, shares, level, vectors, count, generator), count)
                if not reorder:
                    generator = np.random.default_rng(derive(seed, level, split))
                    made += islice(_from_labelled(labelled[split], shares, count, generator), count)
                    generator = np.random.default_rng(derive(seed, level, split, "machine"))
                    sides = [[source for source in side if source.split == split] for side in (machines, people)]
                    found = takeovers(sides[0], sides[1], generator)
                    made += (Composed(parts, near.genre, kind, near.fold) for parts, kind, near in islice(found, count))
                _write(folder / level / split, made)
                written[f"{level}/{split}"] = len(made)
                has_change = any(document.kind not in _ONE_AUTHOR for document in made) or set(shares) <= _ONE_AUTHOR
                if (pools[split] or labelled[split]) and split == "train" and not (made and has_change):
                    raise SpanscoreError(
                        "The corpus needs texts of two lines or more, by two authors or more in one genre."
                    )
    return written


def _shares(kinds: Sequence[str]) -> Mapping[str, float]:
    shares = {}
    for kind, _, share in (text.partition("=") for text in kinds):
        if kind not in KINDS:
            raise UsageError(f"'{kind}' is not a kind of document. {suggestion(kind, KINDS)}")
        shares[kind] = number(share or "1") or 0.0
        if not 0 < shares[kind] < math.inf:
            raise UsageError(f"The share of '{kind}' must be a number above 0, not '{share}'.")
    return shares or KINDS


def _read(corpora: Sequence[StrPath], unit: str, seed: int) -> tuple[list[Source], dict[str, list[Document]]]:
    """The texts by known authors, with their splits, and by split the documents of any data set in PAN's layout."""
    sources: list[Source] = []
    labelled: dict[str, list[Document]] = {split: [] for split in SPLITS}
    for corpus in corpora:
        with open_source(corpus) as entries:
            if splits := {found.split or "train" for found in survey(entries, corpus, TRUTH)}:
                for split in splits & set(SPLITS):
                    labelled[split] += read_corpus(entries, corpus, split=split, level=None)
            else:
                sources += read_sources(entries, corpus)
    if unit == "sentence":
        sources = [
            replace(s, paragraphs=tuple(x for text in s.paragraphs for x in split_sentences(text))) for s in sources
        ]
    return divided(sources, seed), labelled


def _long_sentences(sources: Sequence[Source]) -> list[Source]:
    long = [replace(s, paragraphs=tuple(x for x in s.paragraphs if len(x) >= SHORTEST_SENTENCE)) for s in sources]
    if not (long := [source for source in long if source.paragraphs[1:]]):
        raise SpanscoreError(f"No text has two sentences of {SHORTEST_SENTENCE} characters or more.")
    return long


def _vectors(sources: Sequence[Source], encoder: str, device: str) -> dict[str, Any]:
    from spanscore.inference.embedding import sentence_encoder

    lines = sorted({line for source in sources for line in source.paragraphs})
    # In float32, so that the order does not depend on the processor.
    embedder = sentence_encoder(encoder, 128, Runtime(device, precision="fp32"))
    return dict(zip(lines, embedder.of(lines).numpy(), strict=True))


def _pools(sources: Sequence[Source]) -> dict[str, dict[str, list[Pool]]]:
    """By split and genre, a pool for each fold."""
    groups = defaultdict(list)
    for source in sources:
        groups[str(source.split), source.genre, source.fold].append(source)
    pools: dict[str, dict[str, list[Pool]]] = {split: {} for split in SPLITS}
    for (split, genre, _), texts in sorted(groups.items()):
        pools[split].setdefault(genre, []).append(Pool(texts))
    return pools


def _kind(shares: Mapping[str, float], generator: np.random.Generator) -> str:
    return str(generator.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values())))


def _from_pools(
    pools: Sequence[Pool],
    shares: Mapping[str, float],
    level: str,
    vectors: Mapping[str, Any] | None,
    count: int,
    generator: np.random.Generator,
) -> Iterator[Composed]:
    """Documents of one genre. Every text opens one before any opens a second."""
    texts = [(pool, place) for pool in pools for place in range(len(pool.sources))]
    order = np.concatenate([generator.permutation(len(texts)) for _ in range(_TRIES * count // len(texts) + 1)])
    for pool, first in (texts[place] for place in order):
        if vectors is None:
            kind = _kind(shares, generator)
            stretches = pool.document(first, kind, level, generator)
        else:
            kind = "reordered"
            stretches = reordered_document(pool.sources, vectors, level, generator)
        if stretches:
            yield Composed(stretches, pool.sources[first].genre, kind, pool.sources[first].fold)


def _from_labelled(
    documents: Sequence[Document], shares: Mapping[str, float], count: int, generator: np.random.Generator
) -> Iterator[Composed]:
    uses = Counter(line for document in documents for line in set(document.paragraphs))
    lengths = [len(run) for d in documents if d.changes for run in runs(d.paragraphs, d.changes) if len(run) >= 3]
    if not lengths or set(shares) == {"works"}:
        return
    kind = None
    for place in generator.integers(len(documents), size=_TRIES * count):
        # A kind is tried until a document gives it, since few have a long run by one author.
        kind = kind or ("one" if _kind(shares, generator) == "one" else "several")
        # On PAN's hard level, a change stands between the most similar paragraphs, as it does in no real text.
        if kind != "one" and documents[place].level == "hard":
            continue
        if stretches := sampled_document(documents[place], uses, lengths, kind, generator):
            yield Composed(stretches, "pan", kind, int(place) % FOLDS)
            kind = None


def _write(folder: Path, documents: Sequence[Composed]) -> None:
    for problem, document in enumerate(documents, 1):
        lines = [(stretch.source, line) for stretch in document.stretches for line in stretch.lines]
        # As hashes, so that the documents can be shared without the authors' names.
        sources = [
            {"author": content_hash([author])[:12], "work": content_hash([author, work])[:12], "lines": len(list(run))}
            for (author, work), run in groupby(lines, lambda pair: (pair[0].author, pair[0].work))
        ]
        truth = {
            "authors": len({source.author for source, _ in lines}),
            "changes": [int(a.author != b.author) for (a, _), (b, _) in pairwise(lines)],
            "origin": {"genre": document.genre, "kind": document.kind, "fold": document.fold, "sources": sources},
        }
        write_text(folder / PROBLEM.name(str(problem)), "\n".join(line for _, line in lines), durable=False)
        write_text(folder / TRUTH.name(str(problem)), json.dumps(truth) + "\n", durable=False)
