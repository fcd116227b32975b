"""Telling the entries of a bibliography from prose that names people and years."""

import re

HEADING = re.compile(
    r"[\d.#* ]*(?:references?(?: list| cited)?|(?:select(?:ed)? )?bibliography|(?:works?|literature|sources) cited"
    r"|works consulted|sources|citations|further reading)[:*]*",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d[a-z]?\b|\bn\.d\.|https?://")
# `Alder, A. (2001)`, `Alder, Ann. Title.` or `[1] `
_OPENING = re.compile(r"[A-Z][\w'\u2019-]+, (?:[A-Z]\.[ ,&(A-Z-]|[A-Z][a-z]+(?: [A-Z])?\. [\"\u201cA-Z])|\[\d+\]:? ")
# `[1] Alder, A.` or `[1] A. Alder`
_NUMBERED = re.compile(r"\[\d+\] ?(?:[A-Z][\w'\u2019-]+,? [A-Z]{1,2}[.,]|[A-Z]\. ?[A-Z])")
# What an entry has and a sentence has not: a year by itself, a volume with its number, or an address at the end.
_PUBLICATION = re.compile(
    r"(?:\.|, [A-Z]{1,2}) \((?:\d{4}|n\.d\.)|[.,] \d{4}[a-z]?[.;:]|\(\d{4}\)\.$|\d ?\(\d+\)[,:]|\bdoi\b|https?://\S+$"
)
_LONGEST_WORDS, _SENTENCE_WORDS, _LOWER_CASE_SHARE = 70, 8, 0.6


def reads_as_prose(text: str) -> bool:
    """Whether a block is plainly no entry, whatever heading it stands under."""
    words = text.split()
    is_a_sentence = len(words) >= _SENTENCE_WORDS and sum(map(str.islower, words)) > _LOWER_CASE_SHARE * len(words)
    return is_a_sentence and (len(words) >= _LONGEST_WORDS or not (_PUBLICATION.search(text) or text[0] == "["))


def is_an_entry(text: str) -> bool:
    """Whether a block is plainly one, even with no heading above it."""
    opens_as_one = _NUMBERED.match(text) or (_OPENING.match(text) and _YEAR.search(text))
    return bool(opens_as_one) and len(text.split()) < _LONGEST_WORDS and not reads_as_prose(text)
