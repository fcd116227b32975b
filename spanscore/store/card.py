"""The model card, a `README.md` generated from the manifest."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spanscore.io.files import write_text
from spanscore.store.manifest import Manifest, Member, Stage

CARD = "README.md"


def _cell(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return f"{value:.4f}" if isinstance(value, float) else "none" if value is None else str(value)


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _leg(leg: Mapping[str, Any]) -> str:
    machine = leg["hardware"]
    device = f"{machine['cpu']}, {machine['threads']} threads" if machine["device"] == "cpu" else machine["device"]
    if machine["processes"] > 1:
        device += f", in each of {machine['processes']} processes"
    return f"{leg['seconds'] / 60:.1f} min on {device}"


def _row(part: Member | Stage) -> list[Any]:
    time = "; then ".join(map(_leg, part.training.get("legs", [part.training])))
    if isinstance(part, Stage):
        return [part.name, None, part.base.name, "a last stage; the encoder is frozen", None, time]
    form = f"LoRA, rank {part.recipe['lora_rank']}" if part.base else "all weights"
    return [part.name, part.weight, part.recipe["encoder"], form, part.training["kept_epoch"], time]


def recipes_of(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """The recipes that the card shows, by heading."""
    if manifest.recipe:
        return {"Recipe": manifest.recipe}
    return {f"Recipe of {part.name}": part.recipe for part in manifest.parts if part.recipe}


def recipes_on(card: str) -> dict[str, dict[str, Any]]:
    return {
        title: tomllib.loads(text) for title, text in re.findall(r"## (Recipe.*)\n\n```toml\n((?:.+\n)+?)```", card)
    }


def pooled_label(scores: Mapping[str, Any]) -> str:
    """What the score `cv` is: cross-validation only once every fold is trained."""
    done, folds = scores.get("cv_folds", (0, 0))
    return "CV" if done == folds else f"Held out, {done} of {folds} folds"


def write_card(folder: Path, manifest: Manifest) -> None:
    from huggingface_hub import ModelCard, ModelCardData

    bases = sorted({part.base.name for part in manifest.parts if part.base and part.base.revision})
    names = {"cv": "cv" if pooled_label(manifest.scores) == "CV" else pooled_label(manifest.scores)}
    card = ModelCard.from_template(
        ModelCardData(library_name="spanscore", base_model=bases or None, tags=[manifest.task]),
        template_path=str(Path(__file__).with_name("card.md")),
        manifest=manifest,
        scores={names.get(key, key): value for key, value in manifest.scores.items() if key != "cv_folds"},
        members=map(_row, manifest.parts),
        recipes=recipes_of(manifest),
        cell=_cell,
        toml=_toml,
    )
    write_text(folder / CARD, str(card).rstrip() + "\n")
    manifest.list_files(folder, CARD)
