"""Taking up a finished model's training, for more epochs or as it stands."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from spanscore.errors import SpanscoreError, bullets
from spanscore.model.network import SpanModel
from spanscore.recipe import Recipe
from spanscore.store.manifest import MANIFEST, Member, open_model
from spanscore.store.networks import restore_member
from spanscore.training.checkpoints import RunState
from spanscore.training.loop import METRICS
from spanscore.training.workspace import differences


class Earlier:
    """A model that `recipe` passes through on its way, with the members `names`."""

    def __init__(self, folder: Path, task: str, recipe: Recipe, data: Mapping[str, str], names: Iterable[str]) -> None:
        self.folder, self.manifest = folder, open_model(folder, task)
        if self.manifest.recipe is None:
            raise SpanscoreError(f"{folder}: a blend cannot be trained further. Give one of its models to --from.")
        done = type(recipe).from_dict(self.manifest.recipe, str(folder / MANIFEST)).extra_epochs
        self.members = {member.name: member for member in self.manifest.members}
        faults = differences(folder, self.manifest, replace(recipe, extra_epochs=done), data)
        faults += [f"{name}: not trained there" for name in names if name not in self.members]
        if recipe.extra_epochs <= done:
            faults.append(f"extra_epochs: {done} there, so use --set extra_epochs={done + 1} or more")
        if faults:
            raise SpanscoreError(f"{folder}: --from needs a model of the same recipe and data.{bullets(faults)}")
        self.manifest.require_intact(folder, self.manifest.files)

    def restore(self, model: SpanModel, name: str) -> RunState:
        """Give the untrained `model` the member's weights, and return where its run ended."""
        restore_member(model, self.folder / name)
        lines = (self.folder / name / METRICS).read_text(encoding="utf-8").splitlines()
        record = self.members[name].training
        legs = record.get("legs", [{key: record[key] for key in ("steps", "seconds", "hardware", "commit")}])
        return RunState(
            record["steps"], record["seconds"], log=list(map(json.loads, lines)), earlier=record, legs=list(legs)
        )


def find_trained(
    folders: Iterable[Path],
    task: str,
    recipe: Recipe,
    seed_name: str,
    data: Mapping[str, str],
    seed: int,
    start: list[str] | None,
) -> tuple[Path, Member] | None:
    """A finished member that training `recipe` on `data` would only make again, and its folder.

    A specialist must have started from the same weights, whose hashes are `start`.
    """

    def inputs(hashes: Mapping[str, str]) -> dict[str, str]:
        # Those hashes cover all of a folder's encoders; the member's own is in its recipe.
        return {key: value for key, value in hashes.items() if not key.endswith("encoder")}

    for folder in folders:
        manifest = open_model(folder, task)
        # A task may draw its held-out data with the folder's seed, which is not always the member's.
        alike = inputs(manifest.data) == inputs(data) and ("folds" in data or manifest.seed == seed)
        for member in manifest.members if alike else ():
            stored = type(recipe).from_dict(member.recipe, str(folder / MANIFEST))
            same_start = not start or manifest.weights_of(member.generalist) == start
            if same_start and member.name.endswith(seed_name) and stored.of_training() == recipe.of_training():
                manifest.require_intact(folder, manifest.files_of(member))
                return folder / member.name, member
    return None
