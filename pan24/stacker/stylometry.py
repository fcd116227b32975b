"""Stylometry: a paragraph's habits of punctuation, casing and wording, as numbers.

Stored stackers depend on these values and their order: never change them.
"""

import math
import re

_APOSTROPHE = "['\u2019]"
_MARKS = [
    *map(re.escape, ["'", "\u2019", '"', "...", "\u2026", "!", "?", ",", ";", ":", "(", " - ", "--", "/", "&"]),
    *map(re.escape, ["%", "$", "*", "\\", "  ", "\xa0"]),
    *["[\u201c\u201d]", "[\u2013\u2014]", r"[\[\]]", r"\d", r"\w-\w", r"\.\.(?!\.)", "[?!]{2}", "[^\x00-\u2fff]"],
]
_SPACING = [
    *[r"[.!?]  ", r" [,.!?]", r"[,.][A-Za-z]", r"\s$", r"[^.]$", '[!?"\u201d)]\\.$', '[.,]["\u201d]', '["\u201d][.,]'],
    *[r", and\b", r", but\b", r"\w but\b"],
]
_CASING = [
    *[r"\bi\b", r"\bI\b", r"\b[A-Z]{2,}\b", r"\b[A-Z]{4,}\b", r"[.!?] +[a-z]", r"[.!?] +[A-Z]", r"^[a-z]"],
    *[r"[a-z,] [A-Z][a-z]", r"\bU\.S", r"\bUS\b"],
    r"\b(?:america|biden|china|democrat|europe|gop|putin|republican|russia|trump|ukrain)",
    r"\b(?:America|Biden|China|Democrat|Europe|GOP|Putin|Republican|Russia|Trump|Ukrain)",
]
_ENDINGS = [f"n{_APOSTROPHE}t\\b", r"ly\b", r"ing\b", r"\w\w(?:our|ise|ised|ising|isation)\b"]
_OPENINGS = [
    r"(?i)^(?:and|but|so|also|or|then|now|however|plus)\b",
    r"(?i)^(?:yes|no|yeah|yep|exactly|well|lol|oh|true|agreed|i agree)\b",
    r"(?i)^edit",
]
_PHRASES = [
    r"(?i)\b(?:do|does|did|is|are|will|would|can) ?not\b",
    r"(?i)\b(?:it|that|there) is\b",
    "(?i)fuck|shit|damn",
]
_PATTERNS = [re.compile(pattern) for pattern in _MARKS + _SPACING + _CASING + _ENDINGS + _OPENINGS + _PHRASES]
_WORD_GROUPS = [
    frozenset(group.split())
    for group in [
        "dont cant wont didnt doesnt isnt im thats ive theyre youre wouldnt",
        "lol lmao imo tbh idk btw af",
        "gonna wanna gotta kinda yeah ya cuz dude",
        *["you your yourself", "we our us", "they their them", "he she his her him", "my me", "the", "a an", "and"],
        *["of in to for with on", "was were had", "would could should might", "etc"],
    ]
]
_WORD = re.compile(rf"\w+(?:{_APOSTROPHE}\w+)?")
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)")
_SYLLABLE = re.compile("[aeiouy]+")

STYLE_FEATURES = 9 + len(_PATTERNS) + len(_WORD_GROUPS)


def stylometry(text: str) -> list[float]:
    lower = text.lower()
    words = _WORD.findall(lower) or [""]
    sentences = max(1, len(_SENTENCE_END.findall(text)))
    shape = [
        *map(math.log, [len(text) + 1, len(words), sentences, len(words) / sentences]),
        sum(map(len, words)) / len(words),
        len(_SYLLABLE.findall(lower)) / len(words),
        sum(len(word) > 6 for word in words) / len(words),
        len(set(words)) / len(words),
        math.sqrt(sum(map(str.isupper, text)) / (len(text) + 1)),
    ]
    counts = [len(pattern.findall(text)) for pattern in _PATTERNS]
    counts += [sum(map(group.__contains__, words)) for group in _WORD_GROUPS]
    # The root lets a habit's presence count for more than its rate.
    return shape + [math.sqrt(count / (len(words) + 10)) for count in counts]
