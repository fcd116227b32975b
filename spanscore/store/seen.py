"""What a model has trained on, as hashes, so that no held-out score counts data that it or an ancestor has seen.

The unit is whatever a task holds out whole: an anchor with its rows, or a document. Units are matched by
their content, and never by a file's name, its ids or its order.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanscore.io.files import atomic
from spanscore.store import repeats
from spanscore.store.manifest import Manifest, Part

# In the folder of a member or a stacker. A blend has the first at its top, for the data that its weights were fitted
# on.
TRAINED_ON = "trained-on.npy"
HELD_OUT = "held-out.npy"


class Unit(NamedTuple):
    """An anchor or a document.

    Attributes:
        whole: The hash of all of it.
        pieces: The hashes of its rows or pairs of lines, by which an edited or rearranged copy is recognised.
        lines: A document's text. A new record holds its sentences, in place of its `pieces`.
    """

    whole: int
    pieces: frozenset[int]
    lines: Sequence[str] = ()


def hash_of(text: str) -> int:
    """A 64-bit hash that is the same on every platform. Stored models depend on it: never change it."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


@dataclass(frozen=True)
class Seen:
    """A set of units.

    Attributes:
        hashes: Those of the units, and of their pieces.
        complete: False if it stands for a model that has an ancestor with no record of its training data.
    """

    hashes: frozenset[int] = frozenset()
    complete: bool = True

    @classmethod
    def of(cls, units: Iterable[Unit]) -> "Seen":
        units = list(units)
        distinct = {unit.whole: unit for unit in units}
        pieces = [piece for unit in units if not unit.lines for piece in unit.pieces]
        sentences = repeats.record_of(unit.lines for unit in distinct.values() if unit.lines)
        return cls(frozenset([*distinct, *pieces, *sentences]))

    @classmethod
    def union(cls, sets: Iterable["Seen"]) -> "Seen":
        return reduce(or_, sets, cls())

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.hashes | other.hashes, self.complete and other.complete)

    @cached_property
    def _sentences(self) -> repeats.Hashes:
        return np.sort(np.array([value for value in self.hashes if value < repeats.HASH_LIMIT], dtype=np.uint64))

    def holds(self, unit: Unit) -> bool:
        """Whether `unit` is in the set, or more than a third of its pieces are, or most of its text is."""
        if unit.whole in self.hashes or 3 * len(unit.pieces & self.hashes) > len(unit.pieces):
            return True
        return repeats.is_mostly_in(unit.lines, self._sentences)

    def write(self, path: Path) -> None:
        """Store the gaps between the sorted hashes, as eight rows of bytes from the lowest to the highest.

        Gaps are small, so the rows of high bytes are nearly all 0, and take no room in a wheel or in git.
        """
        gaps = np.diff(np.array([0, *sorted(self.hashes)], dtype="<u8"))
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.save(file, np.ascontiguousarray(gaps.view(np.uint8).reshape(-1, 8).T))


def _read(folder: Path, manifest: Manifest, path: str, *, complete: bool) -> Seen:
    if path not in manifest.files:
        return Seen(complete=False)
    manifest.require_intact(folder, [path])
    stored = np.load(folder / path, allow_pickle=False)
    # A record may also be a plain list of its hashes.
    hashes = stored if stored.ndim == 1 else np.ascontiguousarray(stored.T).view("<u8").cumsum()
    return Seen(frozenset(hashes.tolist()), complete)


def trained_on(folder: Path, manifest: Manifest, part: Part) -> Seen:
    """What a member or a stacker of the model `folder` has trained on, with all that its ancestors had seen."""
    return _read(folder, manifest, f"{part.name}/{TRAINED_ON}", complete=part.seen_complete)


def held_out_by(folder: Path, manifest: Manifest, part: Part) -> Seen:
    """What a member or a stacker of the model `folder` held out."""
    return _read(folder, manifest, f"{part.name}/{HELD_OUT}", complete=True)


def seen_by(folder: Path, manifest: Manifest, parts: Iterable[Part]) -> Seen:
    """Everything that shaped `parts` of the model `folder`, including held-out data that chose an epoch or a weight."""
    seen = Seen()
    if TRAINED_ON in manifest.files:
        seen |= _read(folder, manifest, TRAINED_ON, complete=True)
    for part in parts:
        seen |= trained_on(folder, manifest, part)
        if part.tuned_on_held_out:
            seen |= held_out_by(folder, manifest, part)
    return seen


def held_out_note(held_out: int, unseen: int, units: str, *, complete: bool) -> str | None:
    """What a reader of a held-out score must be told, or None if the score is simply held out.

    Args:
        held_out: How many units were held out.
        unseen: How many of them no model behind the score has seen. Only those are scored.
        units: Their name, in the plural.
        complete: Whether the training data of every model behind the score is known.
    """
    notes = []
    if held_out and not unseen:
        notes.append(
            f"No score: all {held_out:,} held-out {units} were seen in training, by this model or an ancestor."
        )
    elif unseen < held_out:
        notes.append(
            f"{held_out - unseen:,} of the {held_out:,} held-out {units} are left out of the score, "
            "since they were seen in training, by this model or an ancestor."
        )
    if unseen and not complete:
        notes.append("The score could not be checked for leaks: a model behind it has no record of its training data.")
    return " ".join(notes) or None
