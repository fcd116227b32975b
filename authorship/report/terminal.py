"""The results of `detect` for a terminal."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from authorship.detection.authors import NOTE, ONE, SEVERAL
from authorship.report import wording

_COLOURS = ("cyan", "yellow", "green", "magenta", "blue", "red")


def terminal_lines(results: Sequence[wording.Result]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line with the arguments of `click.style`, so that the caller can make it printable first."""
    for result in results:
        yield wording.heading(result), {"bold": True}
        yield from ((remark, {}) for remark in wording.remarks(result))
        for passage in result["known"]["passages"] if result["known"] else ():
            if passage["unlike"]:
                where = (
                    f"characters {passage['start']} to {passage['end']}, from {wording.place(result, passage['start'])}"
                )
                yield f"  Unlike it: {where} ({wording.p_words(passage['p_value'])})", {}
        if result["verdict"] == ONE:
            yield "The likeliest places of a change:", {}
            for suspect in result["suspects"]:
                yield f"  before {wording.place(result, suspect['at'])} ({wording.p_words(suspect['p_value'])})", {}
        for segment in result["segments"] if result["verdict"] == SEVERAL else ():
            colour = _COLOURS[(segment["author"] - 1) % len(_COLOURS)]
            start = segment["start"]
            end = segment["end"]
            yield f"\nAuthor {segment['author']}, characters {start} to {end}", {"fg": colour, "bold": True}
            yield from ((f"  {wording.habit(habit)}", {"dim": True}) for habit in segment["habits"])
            yield re.sub(r"\r\n?", "\n", result["text"][start:end]), {"fg": colour}
        yield "", {}
    yield NOTE, {}
