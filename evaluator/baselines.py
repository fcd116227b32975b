"""Answers that need no model."""

import re
from collections.abc import Sequence

from spanscore.seeding import uniform

TRIVIAL = ("all-0", "all-1", "random")


def trivial_changes(name: str, problem: str, count: int, seed: int = 0) -> list[int]:
    """`random` is a fair coin that depends only on the seed, the problem and the boundary."""
    if name == "random":
        return [int(uniform(seed, problem, boundary) < 0.5) for boundary in range(count)]
    return [{"all-0": 0, "all-1": 1}[name]] * count


def word_overlap(key: Sequence[str]) -> float:
    """The share of the two phrases' words that both have (Jaccard)."""
    anchor, target = (set(re.findall(r"\w+", phrase)) for phrase in key[:2])
    return len(anchor & target) / max(len(anchor | target), 1)


def phrase_baselines(keys: Sequence[Sequence[str]]) -> dict[str, list[float]]:
    """Of (anchor, target, context) rows."""
    return {
        "all-0": [0.0] * len(keys),
        "all-1": [1.0] * len(keys),
        "random": [uniform(0, *key) for key in keys],
        "word-overlap": [word_overlap(key) for key in keys],
    }
