"""Joining a paragraph's lines into one text, with the words that were broken between them."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN = re.compile(r"([^\W\d_]{1,40})[-\u2010]$")
_TO_AMERICAN = [
    (r"(?<=..)our", "or"),
    (r"(?<=..[iy])s(?=e|ing|ation|able)", "z"),
    (r"(?<=[tb])re(?=s?$)", "er"),
    (r"ll(?=ed|ing|er|or|ous)", "l"),
    (r"enc(?=e)", "ens"),
    (r"[ao]e", "e"),
]
_SOFT_HYPHEN = "\u00ad"


@cache
def _dictionary() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker(language="en")


def _is_a_word(word: str) -> bool:
    """In American spelling, which the dictionary has, or in British."""
    return any(form in _dictionary() for form in (word, *(re.sub(*rule, word) for rule in _TO_AMERICAN)))


class LineJoiner:
    """Tells a word that was broken, as `com-mittee`, from one with a hyphen of its own, as `well-known`.

    The spelling elsewhere in `document` decides, and else an English dictionary.
    """

    def __init__(self, document: str) -> None:
        self._words = set(_WORD.findall(document.lower()))

    def _keeps_its_hyphen(self, first: str, second: str) -> bool:
        if second[:1].isupper() and not first.isupper():
            return True
        first, second = first.lower(), second.lower()
        if f"{first}-{second}" in self._words:
            return True
        if first + second in self._words or _is_a_word(first + second):
            return False
        return _is_a_word(first) and _is_a_word(second)

    def join(self, lines: Iterable[str]) -> str:
        parts: list[str] = []
        for line in filter(None, map(str.strip, lines)):
            last = parts[-1] if parts else ""
            if last.endswith(_SOFT_HYPHEN):
                parts[-1] = last[:-1]
            elif broken := _BROKEN.search(last[-41:]):
                rest = re.match(r"[^\W\d_]*", line)
                if rest and rest[0] and not self._keeps_its_hyphen(broken[1], rest[0]):
                    parts[-1] = last[:-1]
            elif last and not re.search(r"\S[\u2013\u2014]$", last[-2:]):
                parts.append(" ")
            parts.append(line)
        return "".join(parts)
