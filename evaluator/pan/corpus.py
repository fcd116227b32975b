"""PAN's documents joined with their truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from evaluator.pan.documents import DocumentReader, read_answer, require_agreement
from evaluator.pan.layout import PROBLEM, TRUTH, find, partner
from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import StrPath, content_hash
from spanscore.io.sources import Entry

Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Document:
    level: str | None
    problem: str
    paragraphs: list[str]
    changes: list[int]
    authors: int | None = None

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
                paragraphs, answer = reader.read(entry), read_answer(answers[problem])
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
    return content_hash((document.problem, document.paragraphs, document.changes) for document in documents)
