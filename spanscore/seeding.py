"""Every random draw has its own seed, derived from the recipe's seed and the draw's purpose.

No generator's state outlives a step, so a resumed run needs none to repeat an unbroken one.
Stored models depend on these functions for the order of targets: never change their values.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def derive(*purpose: str | int) -> int:
    """A 63-bit seed that is the same on every platform."""
    return int.from_bytes(hashlib.sha256(json.dumps(purpose).encode()).digest()[:8]) >> 1


def uniform(*purpose: str | int) -> float:
    """A number in [0, 1)."""
    return (derive(*purpose) >> 10) / 2**53


def shuffled(items: Iterable[T], *purpose: str | int) -> list[T]:
    """A permutation that, unlike `random.shuffle`, no Python release can change."""
    seed = derive(*purpose)
    return [item for _, item in sorted(enumerate(items), key=lambda pair: derive(seed, pair[0]))]
