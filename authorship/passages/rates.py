"""How often a method of `detect` is right about labelled documents, by genre."""

from collections import defaultdict
from collections.abc import Sequence

from authorship.passages.segmenting import Findings
from evaluator.pan.corpus import Document

# A composed text counts from this many words on.
FEWEST_WORDS = 300
# What it means that a change is found, by the kind of composed document.
_NAMES = {"one": "false alarms", "join": "joins found", "insert": "inserts found", "return": "returns found"}
_NAMES |= {"works": "two works taken for two authors", "sequel": "sequels found"}
_NAMES |= {"several": "found", "reordered": "found"}
_NAMES |= {"takeover": "takeovers found", "machine": "false alarms in a language model's text"}
EXACT = "exact place"


def rates_by_genre(
    documents: Sequence[Document], findings: Sequence[Findings], *, pooled: bool = False
) -> dict[str, dict[str, float]]:
    """For each genre and kind of document, the share in which a change is found. If `pooled`, the genre is `all`.

    The exact place is the share of the joins found in which the true change, and no other, is named.
    """
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for document, found in zip(documents, findings, strict=True):
        genre = "all"
        kind = "several" if any(document.changes) else "one"
        if document.origin:
            genre, kind = document.origin["genre"], document.origin["kind"]
        # PAN's own documents are short, and count at any length.
        if genre not in ("all", "pan") and sum(len(line.split()) for line in document.paragraphs) < FEWEST_WORDS:
            continue
        genre = "all" if pooled else genre
        outcomes[genre][_NAMES[kind]].append(bool(found.changes))
        if kind == "join" and found.changes:
            outcomes[genre][EXACT].append(found.changes == [document.changes.index(1)])
    return {
        genre: {name: round(sum(results) / len(results), 4) for name, results in sorted(outcomes[genre].items())}
        for genre in sorted(outcomes)
    }
