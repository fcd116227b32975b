"""From texts to their segments and authors, as data, for a terminal and as a page."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import click

from evaluator.pan.corpus import runs
from evaluator.report import pages
from pan24.detection.calibration import Calibration, Scorer, distances, each, linked
from pan24.detection.reading import Text, sentences

NOTE = "The shipped models learnt from English Reddit comments. A result is a lead, and no proof against a person."
_LEAST_WORDS = 50
_COLOURS = ("cyan", "yellow", "green", "magenta", "blue", "red")
# A terminal would obey these.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def find_authors(texts: Sequence[Text], unit: str, score: Scorer, calibration: Calibration) -> list[dict[str, Any]]:
    blocks = [list(sentences(text)) if unit == "sentence" else text.paragraphs for text in texts]
    blocks = [own if len(own) > 1 and sum(len(b.prose.split()) for b in own) >= _LEAST_WORDS else [] for own in blocks]
    lines = [[block.prose for block in own] for own in blocks]
    scores = each(score, lines)
    changes = [calibration.changes(own) for own in scores]
    apart = distances(score, [runs(own, cuts) if own else [] for own, cuts in zip(lines, changes, strict=True)])
    results = []
    for text, own, values, cuts, far in zip(texts, blocks, scores, changes, apart, strict=True):
        starts = [0, *(number for number, cut in enumerate(cuts, 1) if cut)] if own else []
        authors = linked(len(starts), far, calibration.link)
        segments = [
            {
                "start": own[a].start,
                "end": own[b - 1].end,
                "author": author,
                "probability": float(values[a - 1]) if a else None,
            }
            for (a, b), author in zip(pairwise([*starts, len(own)]), authors, strict=True)
        ]
        count = max(authors, default=None)
        verdict = {None: "too little text", 1: "one author"}.get(count, "several authors")
        found = {"file": text.file, "authors": count, "verdict": verdict, "unit": unit, "segments": segments}
        results.append(found | {"text": text.content, "note": NOTE})
    return results


def _heading(result: Mapping[str, Any]) -> str:
    if result["authors"] is None:
        return f"{result['file']}: too little text. It takes two {result['unit']}s of prose, and {_LEAST_WORDS} words."
    return f"{result['file']}: " + ("one author" if result["authors"] == 1 else f"{result['authors']} authors")


def _passage(result: Mapping[str, Any], segment: Mapping[str, Any]) -> str:
    return str(result["text"][segment["start"] : segment["end"]])


def for_terminal(results: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for result in results:
        yield click.style(_CONTROL.sub("?", _heading(result)), bold=True)
        for segment in result["segments"] if result["verdict"] == "several authors" else ():
            colour = _COLOURS[(segment["author"] - 1) % len(_COLOURS)]
            yield click.style(
                f"\nAuthor {segment['author']}, characters {segment['start']} to {segment['end']}", colour, bold=True
            )
            yield click.style(_CONTROL.sub("?", re.sub(r"\r\n?", "\n", _passage(result, segment))), colour)
        yield ""
    yield NOTE


def page(results: Sequence[Mapping[str, Any]]) -> str:
    documents = [
        (
            _heading(r),
            [(s["author"], s["probability"] and pages.bar(s["probability"]), _passage(r, s)) for s in r["segments"]],
        )
        for r in results
    ]
    return pages.render(
        "authors", "Who wrote what", note=f"{NOTE} A bar is the model's score for a change.", documents=documents
    )
