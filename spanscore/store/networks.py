"""Saving and loading one trained network of a model folder."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from spanscore.errors import SpanscoreError, first_line
from spanscore.io.files import content_hash, read_json, write_json, write_text
from spanscore.model import encoders, lora
from spanscore.model.examples import Grade
from spanscore.model.heads import GradedHead
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe
from spanscore.store import hub, probes
from spanscore.store.manifest import TOKENIZER, Manifest, Member
from spanscore.store.tensors import read_tensors, write_tensors

ADAPTER = "adapter.safetensors"
HEAD = "head.safetensors"
WEIGHTS = "model.safetensors"


def save_member(model: SpanModel, folder: Path, base_config: Path) -> None:
    """Write `model`, which was built from an encoder of `base_config`, and round it to what was written."""
    write_text(folder / TOKENIZER, model.tokenizer.to_json())
    grades = json.dumps(model.head.grades) if isinstance(model.head, GradedHead) else None
    write_tensors(folder / HEAD, model.head.state_dict(), grades)
    if model.recipe.lora_rank:
        # The base's own config: its embedding table has not grown for the marker yet.
        config = encoders.read_config(base_config, model.recipe)
        dtype = torch.float16 if model.recipe.adapter_precision == "fp16" else torch.float32
        write_tensors(folder / ADAPTER, {name: t.to(dtype) for name, t in lora.extract(model.encoder).items()})
        restore_member(model, folder)
    else:
        config = model.encoder.config
        write_tensors(folder / WEIGHTS, model.encoder.state_dict())
    write_json(folder / "config.json", json.loads(config.to_json_string()))


def restore_member(model: SpanModel, folder: Path, saved: Recipe | None = None) -> None:
    """Load the weights that `save_member` wrote into a trainable `model`.

    Args:
        model: Built on the member's base encoder or, if all of the member's weights were trained, on those.
        folder: The member's subfolder.
        saved: The member's recipe, if it is not the model's. A head of another kind of pooling is not loaded.
    """
    saved = saved or model.recipe
    if saved.pooling == model.recipe.pooling:
        _restore_head(model, folder)
    if saved.lora_rank and model.recipe.lora_rank:
        adapter = read_tensors(folder / ADAPTER)[0]
        for name, parameter in lora.extract(model.encoder).items():
            parameter.data.copy_(adapter[name])
    elif saved.lora_rank:
        lora.merge(model.encoder, read_tensors(folder / ADAPTER)[0], saved)
    elif not model.recipe.lora_rank:
        model.encoder.load_state_dict(read_tensors(folder / WEIGHTS)[0])


def _restore_head(model: SpanModel, folder: Path) -> None:
    """The stored head decides the grades, since new ones would lose what it has learnt."""
    tensors, note = read_tensors(folder / HEAD)
    if note and not isinstance(model.head, GradedHead):
        grades = [Grade(*grade) for grade in json.loads(note)]
        model.head = GradedHead(model.head.in_features, grades).to(model.device)
    model.head.load_state_dict(tensors)


def network_files(member: Member) -> list[str]:
    """The names of the files that `save_member` wrote for `member`, apart from its tokenizer."""
    return ["config.json", HEAD, ADAPTER if member.base else WEIGHTS]


def _own_files(manifest: Manifest, member: Member) -> list[str]:
    needed = [f"{member.name}/{name}" for name in network_files(member)]
    return needed + [path for path in manifest.files if path.startswith(f"{member.name}/")]


def weights_folder(folder: Path, manifest: Manifest, member: Member) -> Path:
    """Where the encoder of `member` lies, once its files have their recorded hashes."""
    manifest.require_intact(folder, [*_own_files(manifest, member), *manifest.files_of(member)])
    return hub.locate_base(folder, member.base) if member.base else folder / member.name


def sharing_a_base(folder: Path, manifest: Manifest, members: Iterable[Member]) -> list[list[Member]]:
    """Group the adapters that can share one frozen encoder in memory. Any other member is a group by itself."""
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        encoder = member.name
        if member.base:
            manifest.require_intact(folder, [f"{member.name}/config.json"])
            # Dropout is off in prediction, so members that trained with different rates share a base too.
            config = {k: v for k, v in read_json(folder / member.name / "config.json").items() if "dropout" not in k}
            encoder = content_hash([member.base.hashes, config, manifest.hashes_of(member).get(TOKENIZER)])
        groups[encoder].append(member)
    return list(groups.values())


def load_members(
    folder: Path,
    manifest: Manifest,
    members: Sequence[tuple[Member, Recipe]],
    device: torch.device,
    *,
    bare: bool = False,
) -> list[SpanModel]:
    """Load members for prediction, and check their hashes and probes.

    Args:
        folder: The model folder.
        manifest: Its manifest.
        members: One group of `sharing_a_base`, each with its recipe.
        device: Where they are to run.
        bare: Leaves the adapter unmerged and the probes unscored, for a caller that replaces the linear layers.
    """
    first = members[0][0]
    weights = weights_folder(folder, manifest, first)
    manifest.require_intact(folder, (path for member, _ in members[1:] for path in _own_files(manifest, member)))
    tokenizer = Tokenizer.from_file(hub.locate_tokenizer(folder, manifest, first))
    encoder = encoders.load_encoder(weights, encoders.read_config(folder / first.name / "config.json"))
    if first.base:
        encoders.alias_marker(encoder, tokenizer)
    if len(members) > 1:
        encoder.to(device)
    models = []
    for member, recipe in members:
        subfolder = folder / member.name
        try:
            adapter = read_tensors(subfolder / ADAPTER)[0] if member.base else None
            if adapter and len(members) == 1 and not bare:
                lora.merge(encoder, adapter, recipe)
            model = SpanModel(
                lora.over(encoder, adapter, recipe) if adapter and len(members) > 1 else encoder, tokenizer, recipe
            )
            _restore_head(model, subfolder)
        except (KeyError, RuntimeError, ZeroDivisionError) as error:
            raise SpanscoreError(
                f"{subfolder}: the weights do not fit the manifest's recipe: {first_line(error)}"
            ) from error
        probes.check(model.to(device), member.probes, str(subfolder), scored=not bare)
        models.append(model)
    return models
