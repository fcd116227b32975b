"""Copying models into a new folder: one into a bundle that needs no network, or several into a blend."""

import shutil
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from spanscore.io.outputs import new_folder
from spanscore.store.blends import labels
from spanscore.store.card import write_card
from spanscore.store.manifest import TOKENIZER, Manifest, WholeModel, carried_name
from spanscore.store.seen import TRAINED_ON, Seen, seen_by
from spanscore.systems.opened import OpenModel


def write_bundle(model: OpenModel[Any], output: Path) -> Path:
    """Copy `model`, with its base encoders, into the new folder `output`, and return that."""
    # Not at the top: the hub's client is slow to import, and `verify` and `--help` come through here.
    from spanscore.store.hub import locate_base, locate_tokenizer

    folder = model.folder
    manifest = deepcopy(model.identified())
    manifest.require_intact(folder, manifest.files)
    with new_folder(output) as target:
        sources = {name: folder / name for name in manifest.files}
        for part in manifest.trained_parts:
            if (base := part.base) and not base.folder:
                if base.tokenizer:
                    sources[f"{part.name}/{TOKENIZER}"] = locate_tokenizer(folder, manifest, part)
                    manifest.files[f"{part.name}/{TOKENIZER}"] = base.tokenizer
                    base.tokenizer = None
                snapshot = locate_base(folder, base)
                base.folder = carried_name(base.hashes)
                for name, digest in base.hashes.items():
                    sources[f"{base.folder}/{name}"] = snapshot / name
                    manifest.files[f"{base.folder}/{name}"] = digest
        for name, source in sources.items():
            _copy_file(source, target / name)
        if model.named_system:
            model.copy_system(manifest.systems[0], target / manifest.systems[0].name)
            manifest.list_files(target, manifest.systems[0].name)
            write_card(target, manifest, model.recipe_type)
        manifest.write(target)
    return output


def copy_into_blend(
    models: Sequence[OpenModel[Any]], weights: Sequence[float], fitted_on: Seen, target: Path, blend: Manifest
) -> None:
    """Copy `models` into the folder `target`, and add them to its manifest `blend`.

    Args:
        models: One that is itself a blend gives all of its models.
        weights: One for each. A model whose weight is 0 is left out.
        fitted_on: The data that the weights were fitted on.
    """
    for model, label, weight in zip(models, labels(len(models)), weights, strict=True):
        if not weight:
            continue
        source = model.folder
        manifest = model.identified()
        manifest.require_intact(source, manifest.files)
        blend.blend += [_copy(source, manifest, whole, label, weight, target, blend) for whole in manifest.models]
        for system in manifest.systems:
            blend.systems.append(copy := replace(system, name=f"{label}-{system.name}", weight=weight * system.weight))
            model.copy_system(system, target / copy.name)
            blend.list_files(target, copy.name)
        fitted_on |= seen_by(source, manifest, [])
    if fitted_on.hashes:
        fitted_on.write(target / TRAINED_ON)
        blend.list_files(target, TRAINED_ON)


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _copy(
    source: Path, manifest: Manifest, model: WholeModel, label: str, weight: float, target: Path, blend: Manifest
) -> WholeModel:
    """Copy one model's files under names that begin with `label`, and return its record with those names."""

    def renamed(name: str | None) -> Any:
        return name and f"{label}-{name}"

    copies = {model.calibration: renamed(model.calibration)} if model.calibration else {}
    for part in model.parts:
        # A carried base encoder keeps its name, so that the models share one copy.
        copies |= {
            path: renamed(path) if path.startswith(f"{part.name}/") else path for path in manifest.files_of(part)
        }
    for path, copy in copies.items():
        _copy_file(source / path, target / copy)
        blend.files[copy] = manifest.files[path]
    members = [replace(m, name=renamed(m.name), replaces=renamed(m.replaces)) for m in model.members]
    if model.weight is None:
        members = [replace(member, weight=weight * member.weight) for member in members]
    return WholeModel(
        weight=model.weight and weight * model.weight,
        recipe=model.recipe,
        members=members,
        stacker=model.stacker and replace(model.stacker, name=renamed(model.stacker.name)),
        calibration=renamed(model.calibration),
    )
