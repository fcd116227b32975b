"""The model card, a `README.md` generated from the manifest."""

import json
from collections.abc import Iterable, Mapping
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
    return json.dumps(value)


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *([_cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _row(member: Member | Stage) -> list[Any]:
    training, machine = member.training, member.training["hardware"]
    device = f"{machine['cpu']}, {machine['threads']} threads" if machine["device"] == "cpu" else machine["device"]
    if machine["processes"] > 1:
        device += f", in each of {machine['processes']} processes"
    time = f"{training['seconds'] / 60:.1f} min on {device}"
    if isinstance(member, Stage):
        return [member.name, None, member.base.name, "a last stage; the encoder is frozen", None, time]
    form = f"LoRA, rank {member.recipe['lora_rank']}" if member.base else "all weights"
    return [member.name, member.weight, member.recipe["encoder"], form, training["kept_epoch"], time]


def write_card(folder: Path, manifest: Manifest) -> None:
    task = manifest.task
    sections = [
        f"# A spanscore model for {task}",
        f"Run it with `{task} predict -m THIS_FOLDER -i INPUT -o OUTPUT`. "
        "`manifest.json` has the full record, with every file's hash. "
        "The encoder's own licence and limits apply to this model too.",
        "## Scores",
        _table(["Measure", "Value"], manifest.scores.items()),
        "## Members",
        _table(["Member", "Weight", "Encoder", "Trained", "Epoch kept", "Training"], map(_row, manifest.parts)),
        "## Origin",
        f"Commit: {_cell(manifest.commit)}. Libraries: {_cell(manifest.versions)}.",
        _table(["Input", "SHA-256 of its content"], manifest.data.items()),
    ]
    if manifest.recipe:
        recipe = "\n".join(f"{key} = {_toml(value)}" for key, value in manifest.recipe.items())
        sections += ["## Recipe", f"```toml\n{recipe}\n```"]
    write_text(folder / CARD, "\n\n".join(sections) + "\n")
    manifest.list_files(folder, CARD)
