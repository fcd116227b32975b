"""Editing texts by different hands into one document, so that neither their marks nor their names tell them apart."""

import re
from collections import Counter
from collections.abc import Sequence

# An editor or a word processor sets these marks, and not the author.
_PLAIN_MARKS = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."})
# A hyphen within a word, or an en dash within a range of numbers, is no dash.
_DASH = re.compile(r"\s*(?:\u2014|(?<!-)--(?!-))\s*|\s+[-\u2013]\s+")
_WORD = re.compile(r"\w+")
# A capital after a small letter and a space does not open a sentence.
_CAPITALISED_WITHIN = re.compile(r"(?<=[a-z,;] )[A-Z]\w{2,}")


def with_plain_marks(line: str) -> str:
    """With straight quotation marks, three dots for an ellipsis, and single spaces."""
    return " ".join(line.translate(_PLAIN_MARKS).split())


def with_uniform_typography(line: str) -> str:
    """With plain marks, and with one kind of dash."""
    return _DASH.sub("\u2014", with_plain_marks(line))


def _names(lines: Sequence[str]) -> dict[str, int]:
    """How often each word that is always capitalised occurs, the commonest first."""
    text = "\n".join(lines)
    uses = Counter(_WORD.findall(text))
    names = dict.fromkeys(word for word in _CAPITALISED_WITHIN.findall(text) if word.lower() not in uses)
    return dict(Counter({name: uses[name] for name in names}).most_common())


def with_the_names_of(earlier: Sequence[str], lines: Sequence[str]) -> list[str]:
    """`lines` with their own recurring names replaced by those of the `earlier` lines, rank by rank."""
    theirs, own = _names(earlier), _names(lines)
    recurring = [name for name, uses in own.items() if uses > 1 and name not in theirs]
    replacements = dict(zip(recurring, (name for name in theirs if name not in own), strict=False))
    return [_WORD.sub(lambda word: replacements.get(word[0], word[0]), line) for line in lines]
