"""Comparing a text with writing that is surely its author's."""

from collections.abc import Sequence
from typing import Any

from authorship.detection.methods import Method, Passages
from authorship.passages.detector import KNOWN_TOKENS
from authorship.passages.segmenting import compare_with_known
from authorship.reading.language import language_of
from authorship.reading.text import Block, Text
from spanscore.errors import SpanscoreError, UsageError

_LEAST_WORDS = 150


def words_in(lines: Sequence[str]) -> int:
    return sum(len(line.split()) for line in lines)


class KnownWriting:
    """The prose of `texts`, which `where` names in errors."""

    def __init__(self, texts: Sequence[Text], where: str, method: Method) -> None:
        if not isinstance(method, Passages) or not method.detector.compares_with_known:
            raise UsageError(
                f"{method.model} cannot compare a text with known writing. "
                "Use -m prose, or train that recipe on authors who have several works."
            )
        self.method, self.where = method, where
        self.lines = list(dict.fromkeys(block.text for text in texts for block in text.paragraphs))
        if (words := words_in(self.lines)) < _LEAST_WORDS:
            raise SpanscoreError(f"{where}: has {words} words of prose, and known writing needs {_LEAST_WORDS}.")
        if (language := language_of(self.lines)) not in method.detector.languages:
            raise SpanscoreError(f"{where}: seems to be in the language '{language}', which {method.model} never saw.")

    def compare(self, blocks: Sequence[Block], changes: Sequence[int]) -> dict[str, Any]:
        """The JSON's `known`, for a text of `blocks` with `changes` of author."""
        lines = [block.text for block in blocks]
        # The text would otherwise vouch for itself, as when it lies in the folder of known writing.
        shared = set(lines)
        known = [line for line in self.lines if line not in shared]
        if (words := words_in(known)) < _LEAST_WORDS:
            return {"words": words, "p_value": None, "unlike": None, "passages": []}
        known = known[:: words // (2 * KNOWN_TOKENS) + 1]
        detector, rate = self.method.detector, self.method.false_alarms
        found = compare_with_known(detector, detector.vocabulary.count(known + lines), len(known), changes, rate)
        passages = [
            {"start": blocks[rows[0]].start, "end": blocks[rows[-1]].end, "p_value": p_value, "unlike": unlike}
            for rows, p_value, unlike in found.passages
        ]
        return {"words": words, "p_value": found.p_value, "unlike": found.p_value <= rate, "passages": passages}
