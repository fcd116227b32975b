"""What differs between PAN's years. All of them read `problem-N.txt` and want `{"changes": [...]}`."""

from typing import NamedTuple

from evaluator.pan.layout import LEVELS


class Edition(NamedTuple):
    """`task` and `dataset`, the smoke test, are TIRA's names. None is a name that we have no source for."""

    unit: str
    task: str | None
    dataset: str | None
    # Whether a run has one level, in a flat folder.
    flat: bool = False


_TASK = "multi-author-writing-style-analysis"
EDITIONS = {
    2023: Edition("paragraph", None, None, flat=True),
    2024: Edition("paragraph", f"{_TASK}-2024", "multi-author-spot-check-20240428-training"),
    2025: Edition("sentence", f"{_TASK}-2025", "multi-author-writing-spot-check-20250503-training"),
    2026: Edition("sentence", f"{_TASK}-2026", "smoketest-20260330-training"),
}
DEFAULT_YEAR = 2024


def result_key(level: str, year: int | None) -> str:
    """The name that the organisers' evaluator gives the score of a level."""
    flat = EDITIONS[year or DEFAULT_YEAR].flat
    return "f1_score" if flat or level not in LEVELS else f"task{LEVELS.index(level) + 1}_f1_score"
