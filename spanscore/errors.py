"""The error that users see, and helpers to word it."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 15


class SpanscoreError(Exception):
    """Bad data or a failed check. The message names the place, the cause and the fix."""


class UsageError(SpanscoreError):
    """A wrong argument, as opposed to a wrong file."""


class AbsentError(SpanscoreError):
    """Something that is not on this machine and cannot be fetched."""


class Paused(Exception):  # not an error: the same command goes on
    """Training has used its hours, and its checkpoint is written."""


def bullets(lines: Iterable[str], limit: int = 20) -> str:
    """Indent `lines` under a message, counting those past `limit`."""
    items = list(lines)
    shown = items[:limit]
    if len(items) > limit:
        shown.append(f"... and {len(items) - limit:,} more")
    return "".join(f"\n  {line}" for line in shown)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Name the nearest of `known`. When none is near, name all of a few, or the three nearest of many."""
    names = sorted(known)
    if near := get_close_matches(word, names, n=1):
        return f"Did you mean '{near[0]}'?"
    if len(names) > _MOST_LISTED:
        return f"The nearest are: {', '.join(get_close_matches(word, names, n=3, cutoff=0))}."
    return f"Choose from: {', '.join(names)}."


def first_line(error: BaseException) -> str:
    """A library's message without the essay that often follows it."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
