"""A result of `detect` in sentences, for the terminal and the page alike."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from authorship.detection.authors import LEAST_WORDS, ONE, OTHER_LANGUAGE, TOO_LITTLE

Result = Mapping[str, Any]


def p_words(p_value: float | None) -> str:
    if p_value is None:
        return "no p-value"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def heading(result: Result) -> str:
    verdict = {
        TOO_LITTLE: f"too little text. It takes two {result['unit']}s of prose, and {LEAST_WORDS} words.",
        OTHER_LANGUAGE: f"no verdict. Its language seems to be '{result['language']}', which the model never saw.",
        ONE: f"no change of author found ({p_words(result['p_value'])})",
    }.get(result["verdict"], f"{result['authors']} authors ({p_words(result['p_value'])})")
    return f"{result['file']}: {verdict}"


def remarks(result: Result) -> Iterator[str]:
    """What was read, and how far the verdict can be trusted."""
    words = result["words"]
    reasons = Counter(stretch["why"] for stretch in result["left_out"])
    why = f" ({', '.join(reason for reason, _ in reasons.most_common())})" if reasons else ""
    yield f"Words read: {words['read']:,}. Left out: {words['left_out']:,}{why}."
    if pages := result["pages_without_text"]:
        yield f"Not read, for lack of a text layer: page {', '.join(map(str, pages))}."
    if result["verdict"] == ONE and result["missed"] is not None:
        yield (
            f"Another author's text that was pasted into one of this length is missed {result['missed']:.0%} of the "
            "time. Where people wrote a text together, a change is missed more often."
        )
    elif result["verdict"] == ONE:
        yield "This model does not record how often it misses a second author."
    elif result["authors"] and result["false_alarms"]:
        yield f"Up to {100 * result['false_alarms']:g}% of one author's texts get such a verdict too."
    if result["resembles"] == []:
        yield "This text is unlike the genres that the model learnt from, so errors may be more frequent than that."
    if known := result["known"]:
        yield _known_remark(known)
        if known["unlike"] is not None and known["words_shared"]:
            yield f"Another {known['words_shared']:,} known words were left out, since this text has them too."
        if known["unlike"] is False and known["missed"] is not None:
            yield f"Another author's held-out text passed as the known author's {known['missed']:.0%} of the time."


def _known_remark(known: Result) -> str:
    if known["unlike"] is None:
        return "Not compared with the known writing, since nearly all of that stands in this text."
    writing = f"the {known['words']:,} known words ({p_words(known['p_value'])})"
    passages = known["passages"]
    if not known["unlike"]:
        return f"No passage was found to be unlike {writing}."
    unlike = sum(passage["unlike"] for passage in passages)
    return f"{'All of the text is' if unlike == len(passages) else 'Some of the text is'} unlike {writing}."


def place(result: Result, at: int) -> str:
    """The first words at a place, by which a reader finds it."""
    return f"\u201c{textwrap.shorten(result['text'][at : at + 200], 60, placeholder=' ...')}\u201d"


def habit(difference: Result) -> str:
    return f"{difference['habit']}: {difference['before']:g} before, {difference['after']:g} after"
