"""Saving and loading one trained network of a model folder."""

import json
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


def save_member(model: SpanModel, folder: Path, pretrained: Path) -> None:
    """Write `model`, which was built from the encoder in `pretrained`, and round it to what was written."""
    write_text(folder / "tokenizer.json", model.tokenizer.to_json())
    write_tensors(folder / _HEAD, model.head.state_dict())
    if model.recipe.lora_rank:
        # The base's own config: its embedding table has not grown for the marker yet.
        config = encoders.read_config(pretrained / "config.json", model.recipe)
        dtype = torch.float16 if model.recipe.adapter_precision == "fp16" else torch.float32
        write_tensors(folder / _ADAPTER, {name: t.to(dtype) for name, t in lora.extract(model.encoder).items()})
        restore_member(model, folder)
    else:
        config = model.encoder.config
        write_tensors(folder / _WEIGHTS, model.encoder.state_dict())
    write_json(folder / "config.json", json.loads(config.to_json_string()))


def restore_member(model: SpanModel, folder: Path) -> None:
    """Undo `save_member` into a `model` of the same recipe, whose adapter stays apart and trainable."""
    model.head.load_state_dict(read_tensors(folder / _HEAD)[0])
    if not model.recipe.lora_rank:
        model.encoder.load_state_dict(read_tensors(folder / _WEIGHTS)[0])
        return
    adapter = read_tensors(folder / _ADAPTER)[0]
    for name, parameter in lora.extract(model.encoder).items():
        parameter.data.copy_(adapter[name])


def load_member(folder: Path, manifest: Manifest, member: Member, recipe: Recipe, device: torch.device) -> SpanModel:
    """Load `member` for prediction, after checking its files' hashes, and check its probes."""
    own = folder / member.name
    needed = ["config.json", "tokenizer.json", _HEAD, _ADAPTER if member.base else _WEIGHTS]
    manifest.require_intact(folder, [*(f"{member.name}/{name}" for name in needed), *manifest.files_of(member)])
    tokenizer = Tokenizer.from_file(own / "tokenizer.json")
    weights = hub.locate_base(folder, member.base) if member.base else own
    encoder = encoders.load_encoder(weights, encoders.read_config(own / "config.json"))
    try:
        if member.base:
            encoders.add_marker(encoder, tokenizer)
            lora.merge(encoder, read_tensors(own / _ADAPTER)[0], recipe)
        model = SpanModel(encoder, tokenizer, recipe)
        model.head.load_state_dict(read_tensors(own / _HEAD)[0])
    except (KeyError, RuntimeError, ZeroDivisionError) as error:
        raise SpanscoreError(f"{own}: the weights do not fit the manifest's recipe: {first_line(error)}") from error
    model.to(device).eval()
    probes.check(model, member.probes, str(own))
    return model
