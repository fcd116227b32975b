"""The loaded model: a folder's members, and the weighted mean of what they say."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Self

import numpy as np
from numpy.typing import NDArray

from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, content_hash
from spanscore.recipe import R
from spanscore.store.card import CARD
from spanscore.store.catalogue import model_folder
from spanscore.store.manifest import MANIFEST, Member, Stage, open_model, serving

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


class Ensemble(Generic[R]):
    """A task's subclass names the task and adds its ways to score. No weights are read until they are needed.

    Until `load` is called, only one base encoder is in memory at a time, and none stays.
    """

    task: ClassVar[str]
    shipped: ClassVar[Path]
    recipe_type: type[R]

    def __init__(self, model: StrPath, runtime: Runtime | None = None) -> None:
        self.folder = model_folder(model, self.shipped)
        self.manifest = open_model(self.folder, self.task)
        self.runtime = runtime or Runtime()
        self._kept: dict[str, SpanModel] = {}

    def __repr__(self) -> str:
        return f"<{self.task} model {self.folder}: {', '.join(part.name for part in self.manifest.parts)}>"

    @property
    def card(self) -> str:
        """The model card, in Markdown."""
        return (self.folder / CARD).read_text(encoding="utf-8")

    def recipe_of(self, part: Member | Stage) -> R:
        return self.recipe_type.from_dict(part.recipe or self.manifest.recipe or {}, str(self.folder / MANIFEST))

    def load(self) -> Self:
        """Load and check every member now, and keep it."""
        self._kept = self._kept or {member.name: network for member, network in self.networks(self.manifest.members)}
        return self

    def networks(self, members: Sequence[Member]) -> Iterator[tuple[Member, "SpanModel"]]:
        if self._kept:
            yield from ((member, self._kept[member.name]) for member in members)
            return
        from spanscore.store.networks import sharing_a_base

        # The int8 back end converts merged weights, which members cannot share.
        apart = self.runtime.backend == "int8"
        for group in [[member] for member in members] if apart else sharing_a_base(self.manifest, members):
            with self.runtime.loading():
                networks = self._in_int8(group[0]) if apart else self._in_floats(group)
            yield from zip(group, networks, strict=True)
            del networks

    def _read(self, members: Sequence[Member], *, bare: bool = False) -> list["SpanModel"]:
        from spanscore.store.networks import load_members

        described = [(member, self.recipe_of(member)) for member in members]
        return load_members(self.folder, self.manifest, described, self.runtime.device, bare=bare)

    def _in_floats(self, members: Sequence[Member]) -> list["SpanModel"]:
        networks = self._read(members)
        self.runtime.prepare({str(self.folder / m.name): network for m, network in zip(members, networks, strict=True)})
        return networks

    def _in_int8(self, member: Member) -> list["SpanModel"]:
        from spanscore.inference import int8

        files = [
            self.manifest.files[path] for path in self.manifest.files_of(member) if path.startswith(f"{member.name}/")
        ]
        cache = int8.cache_path(content_hash([files, member.base and member.base.hashes, member.recipe, member.probes]))
        networks = self._read([member], bare=(cached := cache.exists()))
        (int8.restore if cached else int8.convert)(networks[0], str(self.folder / member.name), cache)
        return networks

    def average(
        self,
        routes: Sequence[str | None],
        score: Callable[[Member, "SpanModel", Sequence[int]], NDArray[np.float64]],
        members: Sequence[Member] | None = None,
    ) -> NDArray[np.float64]:
        """Score one input for each of `routes`. A member with no route serves them all.

        `score` is given a member and the numbers of the inputs that it serves.
        """
        members = self.manifest.members if members is None else members
        names = {route: {member.name for member in serving(members, route)} for route in set(routes)}
        served = {m.name: [number for number, route in enumerate(routes) if m.name in names[route]] for m in members}
        totals, weights = np.zeros(len(routes)), np.zeros(len(routes))
        for member, network in self.networks([member for member in members if served[member.name]]):
            totals[served[member.name]] += member.weight * score(member, network, served[member.name])
            weights[served[member.name]] += member.weight
            del network
        if not weights.all():
            raise SpanscoreError(f"{self.folder}: no member serves '{routes[int(weights.argmin())]}'.")
        return totals / weights
