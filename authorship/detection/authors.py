"""From texts to what `detect --json` prints."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from authorship.detection.habits import differing_habits
from authorship.detection.known import KnownWriting, words_in
from authorship.detection.methods import Method
from authorship.passages.segmenting import Findings
from authorship.reading.files import failing_by_name
from authorship.reading.language import language_of
from authorship.reading.sentences import sentences_of
from authorship.reading.text import Block, Text
from spanscore.errors import SpanscoreError
from spanscore.io import limits

NOTE = (
    "A result is a lead, and no proof against a person. A change of subject or of register can look like one of author."
)
LEAST_WORDS = 50
ONE, SEVERAL, TOO_LITTLE, OTHER_LANGUAGE = "one author", "several authors", "too little text", "unknown language"
_SUSPECTS = 3
# Habits are compared over so many lines on either side of a place, at most.
_HABIT_LINES = 40


def blocks_of(text: Text, unit: str) -> list[Block]:
    """The paragraphs or the sentences of the prose."""
    with failing_by_name(text.file):
        blocks = list(sentences_of(text)) if unit == "sentence" else text.paragraphs
    if len(blocks) > limits.DOCUMENT_PARAGRAPHS:
        raise SpanscoreError(
            f"{text.file or 'The text'}: has more than the limit of {limits.DOCUMENT_PARAGRAPHS:,} {unit}s. Split it."
        )
    return blocks


def find_authors(
    texts: Sequence[tuple[Text, list[Block]]], unit: str, method: Method, known: KnownWriting | None = None
) -> list[dict[str, Any]]:
    """A result for each of `texts`, which come with their `blocks_of`."""
    results = [_without_a_verdict(text, unit, method) for text, _ in texts]
    readable = [n for n, result in enumerate(results) if result["language"] and result["verdict"] != OTHER_LANGUAGE]
    judged = [number for number in readable if len(texts[number][1]) > 1]
    findings = dict(zip(judged, method.find([[block.text for block in texts[n][1]] for n in judged]), strict=True))
    for number in readable:
        result = results[number]
        blocks = texts[number][1]
        found = findings.get(number)
        if found:
            result |= _verdict(blocks, found) | {"missed": method.missed_share(result["words"]["read"])}
        if known:
            result["known"] = known.compare(blocks, found.changes if found else [])
    return results


def _without_a_verdict(text: Text, unit: str, method: Method) -> dict[str, Any]:
    """All the keys, as they are for a text that cannot be judged."""
    lines = [block.text for block in text.paragraphs]
    words = {"read": words_in(lines), "left_out": words_in([block.text for block in text.left_out])}
    # By characters too, since some languages put no spaces between words.
    language = language_of(lines) if words["read"] >= LEAST_WORDS or sum(map(len, lines)) >= 8 * LEAST_WORDS else None
    is_unknown = language and method.languages is not None and language not in method.languages
    return {
        "file": text.file,
        "authors": None,
        "verdict": OTHER_LANGUAGE if is_unknown else TOO_LITTLE,
        "p_value": None,
        "false_alarms": method.false_alarms,
        "missed": None,
        "resembles": None,
        "model": method.model,
        "unit": unit,
        "language": language,
        "words": words,
        "segments": [],
        "suspects": [],
        "boundaries": [],
        "known": None,
        "paragraphs": [{"start": block.start, "end": block.end, "text": block.text} for block in text.paragraphs],
        "left_out": [{"start": block.start, "end": block.end, "why": block.why} for block in text.left_out],
        "pages_without_text": list(text.pages_without_text),
        "text": text.content,
        "note": NOTE,
    }


def _verdict(blocks: Sequence[Block], found: Findings) -> dict[str, Any]:
    lines = [block.text for block in blocks]
    ends = [0, *(boundary + 1 for boundary in found.changes), len(blocks)]

    def habits_at(place: int) -> list[dict[str, Any]]:
        first = max(ends[np.searchsorted(ends, place) - 1], place - _HABIT_LINES)
        last = min(ends[np.searchsorted(ends, place, side="right")], place + _HABIT_LINES)
        return differing_habits(lines[first:place], lines[place:last])

    segments = [
        {
            "start": blocks[first].start,
            "end": blocks[last - 1].end,
            "author": author,
            "probability": float(found.probabilities[first - 1]) if first else None,
            "habits": habits_at(first) if first else [],
        }
        for (first, last), author in zip(pairwise(ends), found.authors, strict=True)
    ]
    p_values = [None] * len(found.probabilities) if found.p_values is None else found.p_values.tolist()
    boundaries = [
        {"at": block.start, "probability": probability, "p_value": p_value}
        for block, probability, p_value in zip(blocks[1:], found.probabilities.tolist(), p_values, strict=True)
    ]
    likeliest = sorted(range(len(boundaries)), key=lambda n: (p_values[n] or 0, -found.probabilities[n]))[:_SUSPECTS]
    return {
        "authors": max(found.authors),
        "verdict": SEVERAL if found.changes else ONE,
        "p_value": found.p_value,
        "resembles": found.genres,
        "segments": segments,
        "suspects": [
            {"at": boundaries[n]["at"], "p_value": p_values[n], "habits": habits_at(n + 1)} for n in likeliest
        ],
        "boundaries": boundaries,
    }
