"""Telling which language a text is in."""

from collections import Counter
from collections.abc import Sequence

# So many characters of a text, so many texts of a corpus, and the share of them that a language needs to count.
_CHARACTERS, _TEXTS, _LEAST_SHARE = 20_000, 500, 0.03


def language_of(lines: Sequence[str]) -> str:
    """The ISO 639 code of the language that most of a text is in, judged by lines from all over it."""
    import py3langid

    step = sum(map(len, lines)) // _CHARACTERS + 1
    return str(py3langid.classify(" ".join(lines[::step])[:_CHARACTERS])[0])


def languages_of(documents: Sequence[Sequence[str]]) -> list[str]:
    """The languages that a model learns from `documents`."""
    counts = Counter(map(language_of, documents[:: len(documents) // _TEXTS + 1]))
    return sorted(language for language, count in counts.items() if count >= _LEAST_SHARE * counts.total())
