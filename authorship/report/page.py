"""The results of `detect` as a page."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from authorship.detection.authors import NOTE
from authorship.report import wording
from authorship.report.wording import Result
from evaluator.report import pages


class Piece(NamedTuple):
    """A stretch of the text that is shown in one way. `why` it was left out is None for prose."""

    text: str
    why: str | None
    unlike: bool


def _covering(stretches: Sequence[Result], size: int) -> Any:
    """For each character, the number of the stretch that holds it, or -1."""
    numbers = np.full(size, -1, dtype=np.int32)
    for number, stretch in enumerate(stretches):
        numbers[stretch["start"] : stretch["end"]] = number
    return numbers


def _sections(result: Result) -> Iterator[tuple[Result | None, list[Piece]]]:
    """All of the text: each segment, with what follows it up to the next. A text with no verdict has no segment."""
    text, segments = result["text"], result["segments"]
    left_out = _covering(result["left_out"], len(text))
    passages = result["known"]["passages"] if result["known"] else []
    unlike = _covering([passage for passage in passages if passage["unlike"]], len(text)) >= 0
    ends = [0, *(segment["start"] for segment in segments[1:]), len(text)]
    for segment, (start, end) in zip(segments or [None], pairwise(ends), strict=True):
        differs = np.diff(left_out[start:end]).astype(bool) | np.diff(unlike[start:end])
        cuts = [start, *(start + 1 + np.flatnonzero(differs)).tolist(), end]
        yield (
            segment,
            [
                Piece(text[a:b], result["left_out"][left_out[a]]["why"] if left_out[a] >= 0 else None, bool(unlike[a]))
                for a, b in pairwise(cuts)
                if a < b
            ],
        )


def _curve(result: Result) -> pages.Curve | None:
    if not result["boundaries"]:
        return None
    size = len(result["text"])
    return pages.Curve(
        [(0, 0), *((boundary["at"] / size, boundary["probability"]) for boundary in result["boundaries"]), (1, 0)],
        "Place in the text",
        "Probability of a change",
        "The model's score at each boundary. A dashed line is a change that was found.",
        [segment["start"] / size for segment in result["segments"][1:]],
        ("start", "25%", "50%", "75%", "end"),
    )


def _suspects(result: Result) -> list[list[str]]:
    rows = [
        [
            wording.place(result, suspect["at"]),
            wording.p_words(suspect["p_value"]),
            "; ".join(map(wording.habit, suspect["habits"][:3])),
        ]
        for suspect in result["suspects"]
    ]
    return [["Likeliest places of a change", "Evidence", "Habits that differ"], *rows] if rows else []


def page(results: Sequence[Result]) -> str:
    """`results` may include those of files that could not be read."""
    documents = [
        {
            "heading": wording.heading(result),
            "remarks": list(wording.remarks(result)),
            "curve": _curve(result),
            "suspects": _suspects(result),
            "sections": list(_sections(result)),
        }
        for result in results
        if "error" not in result
    ]
    errors = [result["error"] for result in results if "error" in result]
    return pages.render(
        "authors",
        "Changes of author",
        package="authorship.report",
        note=NOTE,
        documents=documents,
        errors=errors,
        bar=pages.bar,
    )
