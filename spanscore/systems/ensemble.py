"""A model opened for prediction: loading its members, and the weighted mean of their scores."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from spanscore.io.files import content_hash
from spanscore.model.cost import work_per_token
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import serving
from spanscore.recipe import R
from spanscore.store.manifest import Member, TrainedPart
from spanscore.systems.base import Floats
from spanscore.systems.opened import OpenModel

if TYPE_CHECKING:
    import torch

    from spanscore.model.network import SpanModel


class Ensemble(OpenModel[R]):
    """The base of each task's model class, which names the task and adds its ways to score.

    No weights are read until they are needed. Until `load` is called, only one base encoder is in memory at a
    time, and none stays there.
    """

    @cached_property
    def _loaded(self) -> dict[str, "SpanModel"]:
        return {}

    def tokenizer_and_cost(self, part: TrainedPart) -> tuple[Tokenizer, int]:
        """The tokenizer of a member or a stacker, and its encoder's `work_per_token`, without loading any weights."""
        from spanscore.store.hub import locate_tokenizer

        tokenizer = Tokenizer.from_file(locate_tokenizer(self.folder, self.manifest, part))
        return tokenizer, work_per_token(self.folder / part.name / "config.json")

    def load(self) -> Self:
        for _, system in self.systems():
            system.load()
        return self.load_members()

    def load_members(self) -> Self:
        """Load and check every member that serves some input now, and keep it."""
        if not self._loaded:
            members = {
                member.name: member
                for model in self.manifest.models
                for level in dict.fromkeys([None, *(member.level for member in model.members)])
                for member in serving(model.members, level)
            }
            self._loaded.update({member.name: network for member, network in self.networks(list(members.values()))})
        return self

    def networks(self, members: Sequence[Member]) -> Iterator[tuple[Member, "SpanModel"]]:
        """Yield each of `members` with its network. Delete a network before asking for the next, to free its memory."""
        from spanscore.store.networks import sharing_a_base

        yield from ((member, self._loaded[member.name]) for member in members if member.name in self._loaded)
        members = [member for member in members if member.name not in self._loaded]
        if self.runtime.backend == "int8":
            # That back end converts merged weights, which members cannot share.
            groups = [[member] for member in members]
        else:
            groups = sharing_a_base(self.folder, self.manifest, members)
        for group in groups:
            networks = self.runtime.load(
                partial(self._in_int8 if self.runtime.backend == "int8" else self._in_floats, group)
            )
            yield from zip(group, networks, strict=True)
            del networks

    def _read(self, members: Sequence[Member], device: "torch.device", *, bare: bool = False) -> list["SpanModel"]:
        from spanscore.store.networks import load_members

        described = [(member, self.recipe_of(member)) for member in members]
        return load_members(self.folder, self.manifest, described, device, bare=bare)

    def _in_floats(self, members: Sequence[Member], device: "torch.device") -> list["SpanModel"]:
        networks = self._read(members, device)
        self.runtime.prepare({str(self.folder / m.name): network for m, network in zip(members, networks, strict=True)})
        return networks

    def _in_int8(self, members: Sequence[Member], device: "torch.device") -> list["SpanModel"]:
        from spanscore.inference import int8

        (member,) = members
        files = sorted(self.manifest.hashes_of(member).items())
        cache = int8.cache_path(content_hash([files, member.base and member.base.hashes, member.recipe, member.probes]))
        where = str(self.folder / member.name)
        cached = int8.is_intact(cache)
        (network,) = self._read(members, device, bare=cached)
        if cached:
            int8.restore(network, where, cache)
        else:
            int8.convert(network, where, cache)
        network.accelerator = self.runtime.accelerator
        return [network]


def served_by(members: Sequence[Member], levels: Sequence[str | None]) -> dict[str, list[int]]:
    """For each of one model's `members` that has any, the places of the inputs that it serves.

    `levels` has the inputs'.
    """
    serving_level = {level: serving(members, level) for level in set(levels)}
    places: dict[str, list[int]] = {}
    for place, level in enumerate(levels):
        for member in serving_level[level]:
            places.setdefault(member.name, []).append(place)
    return places


def weighted_mean(members: Sequence[Member], levels: Sequence[str | None], scores: Mapping[str, Floats]) -> Floats:
    """Combine the scores of one model's members.

    Args:
        members: The members.
        levels: The level of each item, or None.
        scores: By a member's name, its scores of the items that it serves, in their order.
    """
    totals = np.zeros(len(levels))
    weights = np.zeros(len(levels))
    places = served_by(members, levels)
    for member in members:
        if member.name in places:
            totals[places[member.name]] += member.weight * scores[member.name]
            weights[places[member.name]] += member.weight
    return totals / weights
