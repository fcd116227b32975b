import csv
import json
import zipfile

import torch

from spanscore.model.encoders import load_tokenizer
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel
from spanscore.recipe import Recipe
from spanscore.training.step import TrainStep

from tiny import WINDOW


def write_tree(folder, files):
    """Write {relative path: text, bytes or a JSON value} and return the folder."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def tree(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def changes(folder):
    return {name: json.loads(data)["changes"] for name, data in tree(folder).items()}


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text(encoding="utf-8"))


def edit_manifest(folder, change):
    values = manifest(folder)
    change(values)
    (folder / "manifest.json").write_text(json.dumps(values))


def weight_hashes(folder):
    return {name: digest for name, digest in manifest(folder)["files"].items() if name.endswith(".safetensors")}


def count_steps(monkeypatch):
    """A list that grows by one with every step of training."""
    original, calls = TrainStep.step, []
    monkeypatch.setattr(TrainStep, "step", lambda *a, **k: calls.append(None) or original(*a, **k))
    return calls


def make_model(encoder, **keys):
    torch.manual_seed(0)
    recipe = Recipe(**{"encoder": str(encoder), "max_length": WINDOW, "encoder_dropout": 0.0, **keys})
    return SpanModel.pretrained(encoder, load_tokenizer(encoder), recipe, 0.5)


def make_examples(count):
    """Sequences of uneven length, with one or two spans each and an item a span."""
    examples, item = [], 0
    for number in range(count):
        ids = [1, *(10 + (7 * number + 3 * place) % 50 for place in range(6 + 5 * (number % 4))), 2]
        spans = [Span(1, 3, item, number % 5 / 4), Span(4, 7, item + 1, 1 - number % 2)][: 1 + number % 2]
        examples.append(Example(ids, 3, tuple(spans)))
        item += len(spans)
    return examples


def fail_above(model, tokens):
    """Make `model` run out of memory on any pass of more than `tokens`."""

    def hook(module, arguments):
        if arguments[0].ids.numel() > tokens:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(hook)
    return model
