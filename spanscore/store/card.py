"""The model card, a `README.md` generated from the manifest."""

import json
import re
import tomllib
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from spanscore.io.files import write_text
from spanscore.settings import Settings
from spanscore.store.folders import upgrade_recipe, what_is_missing
from spanscore.store.manifest import MANIFEST, DetectorRecord, Manifest, Member, Part, SystemRecord, runs_in

CARD = "README.md"


def cell(value: object) -> str:
    if isinstance(value, Mapping) and "on" in value:
        return held_out_sentence(value)
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return "none" if value is None else str(value)


def held_out_sentence(scores: Mapping[str, Any]) -> str:
    """The scores of one member of a classifier, in words."""
    if scores["macro_f1"] is None:
        return str(scores.get("note", "trained, with nothing held out"))
    sentence = f"macro-F1 {scores['macro_f1']:.4f} on {scores['on']}"
    if scores["chose_the_epoch"]:
        sentence += ", which also chose the epoch"
    if "by_level" in scores:
        sentence += f" ({cell(scores['by_level'])})"
    for genre, rates in scores.get("by_genre", {}).items():
        sentence += f". {genre}: {', '.join(f'{name} {rate:.1%}' for name, rate in rates.items())}"
    return f"{sentence}. {scores['note']}" if "note" in scores else sentence


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def training_time(*records: Mapping[str, Any]) -> str:
    """The time of all the runs in some parts' `training` records, as minutes of one core or one GPU."""
    minutes: dict[str, float] = {}
    for run in chain.from_iterable(map(runs_in, records)):
        machine = run["hardware"]
        unit = f"min on {machine['device']}"
        cores = 1
        if machine["device"] == "cpu":
            unit = "CPU core-min"
            cores = machine["threads"]
        minutes[unit] = minutes.get(unit, 0) + run["seconds"] / 60 * cores * machine["processes"]
    return " and ".join(f"{value:,.0f} {unit}" for unit, value in minutes.items())


def _row(part: Part) -> list[Any]:
    if isinstance(part, SystemRecord):
        return [part.name, part.weight, None, f"elsewhere: a user's {part.kind}", None, None, None]
    time = training_time(part.training)
    # A part that was reused from another model keeps the commits that trained it.
    commits = list(dict.fromkeys(_short(run.get("commit")) for run in runs_in(part.training)))
    if isinstance(part, DetectorRecord):
        return [part.name, None, part.base and part.base.name, "a detector", None, time, commits]
    if not isinstance(part, Member):
        return [part.name, None, part.base.name, "a last stage; the encoder is frozen", None, time, commits]
    form = f"LoRA, rank {part.recipe['lora_rank']}" if part.base else "all weights"
    return [part.name, part.weight, part.recipe["encoder"], form, part.training["kept_epoch"], time, commits]


def _short(commit: str | None) -> str | None:
    return commit and commit[:7] + commit[40:]


def recipes_of(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """The recipes that the card shows, by heading."""
    if manifest.recipe:
        return {"Recipe": manifest.recipe}
    recipes = {f"Recipe of {member.name}": member.recipe for member in manifest.all_members}
    return recipes | {f"Recipe of {model.stacker.name}": model.recipe for model in manifest.blend if model.stacker}


def recipes_on(card: str, kind: type[Settings]) -> dict[str, dict[str, Any]]:
    """The recipes in the text of a card, by heading."""
    found = re.findall(r"## (Recipe.*)\n\n```toml\n((?:.+\n)+?)```", card)
    return {title: upgrade_recipe(kind, tomllib.loads(text))[0] for title, text in found}


def pooled_label(scores: Mapping[str, Any]) -> str:
    """What to call the score `cv`, which is cross-validation only once every fold is trained."""
    done, folds = scores.get("cv_folds", (0, 0))
    return "CV" if done == folds else f"Held out, {done} of {folds} folds"


def write_card(folder: Path, manifest: Manifest, kind: type[Settings]) -> None:
    """Write the card of the model `folder`, whose recipes are of `kind`, and list it in `manifest`."""
    write_text(folder / CARD, card_text(manifest, kind))
    manifest.list_files(folder, CARD)


def card_text(manifest: Manifest, kind: type[Settings]) -> str:
    from huggingface_hub import ModelCard, ModelCardData

    bases = sorted({part.base.name for part in manifest.parts if part.base and part.base.revision})
    labels = {"cv": pooled_label(manifest.scores), "ensembles": "each fold's members together"}
    card = ModelCard.from_template(
        ModelCardData(library_name="spanscore", base_model=bases or None, tags=[manifest.task]),
        template_path=str(Path(__file__).with_name("card.md")),
        manifest=manifest,
        missing=None if manifest.finished else what_is_missing(manifest),
        scores={labels.get(key, key): value for key, value in manifest.scores.items() if key != "cv_folds"},
        members=map(_row, manifest.parts),
        recipes={title: kind.from_dict(keys, MANIFEST).shown() for title, keys in recipes_of(manifest).items()},
        credits=dict.fromkeys(filter(None, (recipe.get("credits") for recipe in recipes_of(manifest).values()))),
        cell=cell,
        toml=_toml,
    )
    return str(card).rstrip() + "\n"
