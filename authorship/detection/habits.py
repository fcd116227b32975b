"""The habits in which two passages differ most, in terms that a reader can check."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

_SHOWN, _SHOWN_WORDS = 6, 4
# In standard errors. Smaller differences are as common within one author's text.
_LEAST_DEVIATION = 1.5
_WORD = re.compile(r"\w+(?:['\u2019]\w+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"'\u201d\u2019)]*\s+")
_MARKS = {
    "commas": ",",
    "semicolons": ";",
    "colons": ":",
    "dashes": r"[\u2013\u2014]|--| - ",
    "brackets": r"\(",
    "question marks": r"\?",
    "exclamation marks": "!",
    "ellipses": r"\.\.\.|\u2026",
    "straight apostrophes": r"\w'\w",
    "curly apostrophes": r"\w\u2019\w",
    "double spaces": r"\S  \S",
    "sentences that start in lower case": r"[.!?] +[a-z]",
}

# How far the two passages differ, in standard errors, with the habit's name and its value in each.
Difference = tuple[float, str, float, float]


def _rate(name: str, counts: Sequence[int], words: Sequence[int]) -> Difference:
    total = sum(counts)
    share = words[0] / sum(words)
    deviation = abs(counts[0] - total * share) / math.sqrt(total * share * (1 - share) + 0.5)
    return deviation, f"{name} in 1,000 words", 1000 * counts[0] / words[0], 1000 * counts[1] / words[1]


def _mean(name: str, first: Sequence[int], second: Sequence[int]) -> Difference:
    before, after = statistics.fmean(first), statistics.fmean(second)
    error = statistics.pstdev([*first, *second]) * math.sqrt(1 / len(first) + 1 / len(second))
    return abs(before - after) / error if error else 0.0, name, before, after


def _differences(sides: Sequence[Sequence[str]]) -> Iterator[Difference]:
    texts = ["\n".join(side) for side in sides]
    words = [_WORD.findall(text.lower()) for text in texts]
    if not all(words):
        return
    sizes, counts = list(map(len, words)), list(map(Counter, words))
    sentences = [
        [len(sentence.split()) for line in side for sentence in _SENTENCE_END.split(line) if sentence] for side in sides
    ]
    yield _mean("words in a sentence", *sentences)
    yield _mean("letters in a word", *([len(word) for word in side_words] for side_words in words))
    for name, pattern in _MARKS.items():
        yield _rate(name, [len(re.findall(pattern, text)) for text in texts], sizes)
    rates = (
        _rate(f"\u201c{word}\u201d", [counter[word] for counter in counts], sizes) for word in counts[0] + counts[1]
    )
    yield from sorted(rates, reverse=True)[:_SHOWN_WORDS]


def differing_habits(before: Sequence[str], after: Sequence[str]) -> list[dict[str, Any]]:
    """Each `habit`, with its value in the lines `before` and `after` a place, the clearest difference first."""
    return [
        {"habit": name, "before": round(first, 1), "after": round(second, 1)}
        for deviation, name, first, second in sorted(_differences([before, after]), reverse=True)[:_SHOWN]
        if deviation >= _LEAST_DEVIATION
    ]
