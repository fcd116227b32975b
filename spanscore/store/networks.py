"""Saving and loading one trained network of a model folder."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from spanscore.errors import SpanscoreError, first_line
from spanscore.io.files import write_json, write_text
from spanscore.model import encoders, lora
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe
from spanscore.store import hub, probes
from spanscore.store.manifest import Manifest, Member
from spanscore.store.tensors import read_tensors, write_tensors

_ADAPTER = "adapter.safetensors"
_HEAD = "head.safetensors"
_WEIGHTS = "model.safetensors"


def save_member(model: SpanModel, folder: Path, base_config: Path) -> None:
    """Write `model`, which was built from an encoder of `base_config`, and round it to what was written."""
    write_text(folder / "tokenizer.json", model.tokenizer.to_json())
    write_tensors(folder / _HEAD, model.head.state_dict())
    if model.recipe.lora_rank:
        # The base's own config: its embedding table has not grown for the marker yet.
        config = encoders.read_config(base_config, model.recipe)
        dtype = torch.float16 if model.recipe.adapter_precision == "fp16" else torch.float32
        write_tensors(folder / _ADAPTER, {name: t.to(dtype) for name, t in lora.extract(model.encoder).items()})
        restore_member(model, folder)
    else:
        config = model.encoder.config
        write_tensors(folder / _WEIGHTS, model.encoder.state_dict())
    write_json(folder / "config.json", json.loads(config.to_json_string()))


def restore_member(model: SpanModel, folder: Path, saved: Recipe | None = None) -> None:
    """Undo `save_member` into a trainable `model`. `saved` is the member's recipe, if it is not the model's."""
    saved = saved or model.recipe
    if saved.pooling == model.recipe.pooling:
        model.head.load_state_dict(read_tensors(folder / _HEAD)[0])
    if saved.lora_rank and model.recipe.lora_rank:
        adapter = read_tensors(folder / _ADAPTER)[0]
        for name, parameter in lora.extract(model.encoder).items():
            parameter.data.copy_(adapter[name])
    elif saved.lora_rank:
        lora.merge(model.encoder, read_tensors(folder / _ADAPTER)[0], saved)
    elif not model.recipe.lora_rank:
        model.encoder.load_state_dict(read_tensors(folder / _WEIGHTS)[0])


def _own_files(manifest: Manifest, member: Member) -> list[str]:
    needed = ["config.json", "tokenizer.json", _HEAD, _ADAPTER if member.base else _WEIGHTS]
    return [f"{member.name}/{name}" for name in needed] + [p for p in manifest.files if p.startswith(f"{member.name}/")]


def weights_folder(folder: Path, manifest: Manifest, member: Member) -> Path:
    """Where the encoder of `member` lies, once its files have their recorded hashes."""
    manifest.require_intact(folder, [*_own_files(manifest, member), *manifest.files_of(member)])
    return hub.locate_base(folder, member.base) if member.base else folder / member.name


def sharing_a_base(manifest: Manifest, members: Iterable[Member]) -> list[list[Member]]:
    """`members` in the groups that `load_members` takes."""
    groups: dict[object, list[Member]] = defaultdict(list)
    for member in members:
        files = (manifest.files.get(f"{member.name}/{name}") for name in ("config.json", "tokenizer.json"))
        groups[(*member.base.hashes.values(), *files) if member.base else member.name].append(member)
    return list(groups.values())


def load_members(
    folder: Path,
    manifest: Manifest,
    members: Sequence[tuple[Member, Recipe]],
    device: torch.device,
    *,
    bare: bool = False,
) -> list[SpanModel]:
    """Load `members`, which share one copy of their base, for prediction, and check their hashes and probes.

    `bare` leaves the linear maps unread and the probes unscored, for a caller that replaces them.
    """
    first = members[0][0]
    weights = weights_folder(folder, manifest, first)
    manifest.require_intact(folder, (path for member, _ in members[1:] for path in _own_files(manifest, member)))
    tokenizer = Tokenizer.from_file(folder / first.name / "tokenizer.json")
    encoder = encoders.load_encoder(weights, encoders.read_config(folder / first.name / "config.json"))
    if first.base:
        encoders.alias_marker(encoder, tokenizer)
    if len(members) > 1:
        encoder.to(device)
    models = []
    for member, recipe in members:
        own = folder / member.name
        try:
            adapter = read_tensors(own / _ADAPTER)[0] if member.base else None
            if adapter and len(members) == 1 and not bare:
                lora.merge(encoder, adapter, recipe)
            model = SpanModel(
                lora.over(encoder, adapter, recipe) if adapter and len(members) > 1 else encoder, tokenizer, recipe
            )
            model.head.load_state_dict(read_tensors(own / _HEAD)[0])
        except (KeyError, RuntimeError, ZeroDivisionError) as error:
            raise SpanscoreError(f"{own}: the weights do not fit the manifest's recipe: {first_line(error)}") from error
        probes.check(model.to(device), member.probes, str(own), scored=not bare)
        models.append(model)
    return models
