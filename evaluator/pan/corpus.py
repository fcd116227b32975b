"""PAN's documents joined with their truth."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise

from evaluator.pan.documents import DocumentReader, Origin, read_answer, require_agreement
from evaluator.pan.layout import PROBLEM, TRUTH, find, partner
from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import Entry
from spanscore.store.seen import Unit, hash_of

Pair = tuple[str, str]

_NOT_A_LETTER = re.compile(r"\W+")
# A pair that stands in this many different documents, as a moderator's notices do, identifies none of them.
_BOILERPLATE_USES = 10


@dataclass(frozen=True, slots=True)
class Document:
    """A problem with its truth. `problem` is the N of its file's name, and `paragraphs` may be sentences."""

    level: str | None
    problem: str
    paragraphs: list[str]
    changes: list[int]
    authors: int | None = None
    origin: Origin | None = None

    def pairs(self) -> list[Pair]:
        return list(pairwise(self.paragraphs))


def runs(paragraphs: Sequence[str], changes: Sequence[int]) -> list[list[str]]:
    """The stretches by one author."""
    numbered = zip([0, *accumulate(changes)], paragraphs, strict=True)
    return [[text for _, text in run] for _, run in groupby(numbered, lambda pair: pair[0])]


def read_corpus(
    entries: Sequence[Entry], source: StrPath, *, split: str | None, level: str | None, keep_blank_lines: bool = False
) -> list[Document]:
    """Every document of a split. Any that is unreadable, or at odds with its truth, is an error."""
    problems = find(entries, source, PROBLEM, split=split, level=level)
    truths = find(entries, source, TRUTH, split=split, level=level)
    reader = DocumentReader(keep_blank_lines)
    documents, faults = [], []
    for collection in truths:
        texts = partner(collection, truths, problems)
        faults += [f"{e.where}: has no {PROBLEM.name(n)}" for n, e in collection.files.items() if n not in texts]
    for collection in problems:
        answers = partner(collection, problems, truths)
        for problem, entry in collection.files.items():
            try:
                if problem not in answers:
                    raise SpanscoreError(f"{entry.where}: has no {TRUTH.name(problem)}")
                paragraphs = reader.read(entry)
                answer = read_answer(answers[problem])
                require_agreement(entry, paragraphs, answers[problem], answer)
            except SpanscoreError as error:
                faults.append(str(error))
            else:
                documents.append(Document(collection.level, problem, paragraphs, *answer))
    reader.warn()
    if faults:
        raise SpanscoreError(f"{source}: {len(faults):,} of the documents cannot be used:{bullets(faults)}")
    return documents


def corpus_hash(documents: Sequence[Document]) -> str:
    """A hash of the documents' names, text and truth, in their order."""
    return content_hash((document.problem, document.paragraphs, document.changes) for document in documents)


def document_units(documents: Iterable[Sequence[str]]) -> list[Unit]:
    """How a model's record of what it has seen knows each document, given as its lines.

    Case, spaces and punctuation are ignored. Records that hold no sentences know a document by its pairs of
    neighbours, in either order. Stored models depend on these hashes: never change them.
    """
    texts = list(documents)
    bare = [tuple(_NOT_A_LETTER.sub("", line.casefold()) or line for line in lines) for lines in texts]
    pairs = {lines: {hash_of("\n".join(sorted(pair))) for pair in pairwise(lines)} for lines in bare}
    uses = Counter(chain.from_iterable(pairs.values()))
    return [
        Unit(hash_of("".join(lines)), frozenset(p for p in pairs[lines] if uses[p] < _BOILERPLATE_USES), text)
        for lines, text in zip(bare, texts, strict=True)
    ]
