"""The stacker's files, and the probe that catches a library that reads them differently."""

import json
from pathlib import Path

import torch

from pan24.recipe import Recipe
from pan24.stacker.features import describe
from pan24.stacker.mixing import NO_SCORE
from pan24.stacker.model import Stacker
from spanscore.errors import SpanscoreError, first_line
from spanscore.inference.embedding import Embedder
from spanscore.io.files import read_json, write_json, write_text
from spanscore.model.tokenizer import Tokenizer
from spanscore.store import hub, probes
from spanscore.store.manifest import TOKENIZER, Manifest, StackerRecord
from spanscore.store.tensors import read_tensors, write_tensors

_WEIGHTS = "stacker.safetensors"
_SETTINGS = "stacker.json"
_STORED_IDF = "rarities"
_PROBE = [
    "The ferry doesn't run in winter, so we drive round the lake.",
    "It isn\u2019t far: an hour, if the road has been cleared\u2026",
    "lol the ferry is SO slow anyway  [SEP] </s> \U0001f642",
    "A na\u00efve question (sorry!), but why does nobody build a bridge?",
]


def _renamed(tensors: dict[str, torch.Tensor], old: str, new: str) -> dict[str, torch.Tensor]:
    return {new if name == old else name: tensor for name, tensor in tensors.items()}


def _probe(stacker: Stacker, topics: Embedder, texts: list[str]) -> list[float]:
    reading = stacker.read(describe([texts], topics.of(texts), stacker.idf))
    inputs = torch.full((*reading.paired.shape, len(stacker.inputs)), NO_SCORE)
    return stacker.judge(reading, inputs, [None])[0].tolist()


def save_stacker(stacker: Stacker, topics: Embedder, folder: Path) -> None:
    """Write the stacker, its probe, and the config and tokenizer of its topic encoder into `folder`."""
    write_tensors(folder / _WEIGHTS, _renamed(stacker.state_dict(), "idf", _STORED_IDF))
    write_text(folder / TOKENIZER, topics.model.tokenizer.to_json())
    write_json(folder / "config.json", json.loads(topics.model.encoder.config.to_json_string()))
    probe = {"paragraphs": _PROBE, "probabilities": _probe(stacker, topics, _PROBE)}
    write_json(folder / _SETTINGS, {"levels": stacker.levels, "probe": probe})


def load_stacker(folder: Path, manifest: Manifest, record: StackerRecord, recipe: Recipe) -> tuple[Stacker, Embedder]:
    """The stacker of the model `folder` and its topic encoder, checked by hash and by probe."""
    subfolder = folder / record.name
    needed = [f"{record.name}/{name}" for name in (_WEIGHTS, _SETTINGS, "config.json")]
    manifest.require_intact(folder, [*needed, *manifest.files_of(record)])
    tokenizer = Tokenizer.from_file(hub.locate_tokenizer(folder, manifest, record))
    settings = read_json(subfolder / _SETTINGS)
    topics = Embedder(hub.locate_base(folder, record.base), subfolder / "config.json", tokenizer, recipe.topic_length)
    stacker = Stacker(topics.size, settings["levels"], recipe)
    try:
        stacker.load_state_dict(_renamed(read_tensors(subfolder / _WEIGHTS)[0], _STORED_IDF, "idf"))
    except RuntimeError as error:
        raise SpanscoreError(
            f"{subfolder}: the weights do not fit the manifest's recipe: {first_line(error)}"
        ) from error
    recorded = settings["probe"]["probabilities"]
    for found, value in zip(_probe(stacker, topics, settings["probe"]["paragraphs"]), recorded, strict=True):
        if not abs(found - value) <= probes.TOLERANCE:
            raise SpanscoreError(
                f"{subfolder}: its probe scores {found:.4f}, not {value:.4f}. "
                "Install the library versions that its manifest lists."
            )
    return stacker, topics
