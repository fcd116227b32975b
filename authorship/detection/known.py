"""Comparing a text with writing that is surely its author's."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from authorship.detection.methods import Method, Passages
from authorship.passages.detector import KNOWN_TOKENS
from authorship.passages.segmenting import compare_with_known
from authorship.reading.language import language_of
from authorship.reading.text import Block, Text
from spanscore.errors import SpanscoreError, UsageError

_LEAST_WORDS = 150
# A known paragraph counts as shared if the text has this share of its runs of so many words.
_SHARED_RUNS, _RUN_WORDS = 0.15, 4


def words_in(lines: Sequence[str]) -> int:
    return sum(len(line.split()) for line in lines)


def _runs(line: str) -> set[tuple[str, ...]]:
    """Each run of words in a line, without regard to case or punctuation. A short line is one run."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", line).casefold())
    return {tuple(words[start : start + _RUN_WORDS]) for start in range(max(len(words) - _RUN_WORDS, 0) + 1)}


def _without_shared(known: Sequence[str], lines: Sequence[str]) -> list[str]:
    """The `known` lines, but for those that the text of `lines` has too, whether as they are or revised.

    The text would otherwise vouch for itself, as when an earlier draft lies among the known writing.
    """
    in_the_text = _runs(" ".join(lines)).union(*map(_runs, lines))
    return [line for line in known if len((runs := _runs(line)) & in_the_text) < _SHARED_RUNS * len(runs)]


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
        known = _without_shared(self.lines, lines)
        detector = self.method.detector
        rate = self.method.false_alarms
        words = words_in(known)
        sizes = {
            "words": words,
            "words_shared": words_in(self.lines) - words,
            "missed": detector.known_missed_share(rate),
        }
        if words < _LEAST_WORDS:
            return sizes | {"p_value": None, "unlike": None, "passages": []}
        known = known[:: words // (2 * KNOWN_TOKENS) + 1]
        found = compare_with_known(detector, known + lines, len(known), changes, rate)
        passages = [
            {"start": blocks[rows[0]].start, "end": blocks[rows[-1]].end, "p_value": p_value, "unlike": unlike}
            for rows, p_value, unlike in found.passages
        ]
        return sizes | {"p_value": found.p_value, "unlike": found.p_value <= rate, "passages": passages}
