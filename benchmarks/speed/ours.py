"""One timed run of our engine, timed as peers.py times a peer: from text to result, with the model loaded."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from accelerate import Accelerator

from benchmarks.speed.peers import Job
from evaluator.patents.phrases import Key
from pan24.layouts.pairs import PairLayout
from pan24.recipe import Recipe as PanRecipe
from spanscore.hardware.devices import choose_device
from spanscore.hardware.memory import keep_freed_memory
from spanscore.inference import half
from spanscore.inference.prediction import score
from spanscore.io.files import read_json, write_json
from spanscore.model import encoders
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel
from spanscore.recipe import Recipe
from spanscore.store.tensors import read_tensors
from spanscore.training import int8 as int8_training
from spanscore.training.jobs import RunOptions
from spanscore.training.loop import fit
from uspppm.layouts import Items, Layout
from uspppm.recipe import Recipe as PatentRecipe

HEAD = "head.safetensors"


def _load(job: Job, recipe: Recipe) -> SpanModel:
    folder = Path(job["encoder"])
    model = SpanModel.pretrained(folder, encoders.load_tokenizer(folder), recipe, 0.5)
    model.head.load_state_dict(read_tensors(folder / HEAD)[0])
    return model.to(choose_device(job["device"]))


def _train(model: SpanModel, make: Callable[[], Iterable[Example]]) -> Job:
    keep_freed_memory()
    accelerator = Accelerator(mixed_precision="no")
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        examples = list(make())
        fit(
            model,
            lambda epoch: examples,
            lambda model: None,
            name="all",
            work=Path(scratch),
            accelerator=accelerator,
            options=RunOptions(),
            origin={},
        )
        return {"seconds": time.perf_counter() - started, "tokens": sum(len(example.ids) for example in examples)}


def pan(job: Job) -> Job:
    settings = {"encoder_dropout": 0.0, "batch_size": job["batch"], "micro_batch_tokens": 1024}
    recipe = PanRecipe(encoder=job["encoder"], **settings | job.get("settings", {}))
    model, pairs = _load(job, recipe), [tuple(pair) for pair in job["pairs"]]
    layout = PairLayout(model.tokenizer, recipe)
    if recipe.int8_training:
        int8_training.attach(model, list(layout.examples(pairs[:4])))
    if "labels" in job:
        return _train(model, lambda: layout.examples(pairs, job["labels"]))
    half.convert({"the twin": model}, job.get("precision", "fp32"))
    layout.score(model, pairs[: job.get("warm", 1)])
    started = time.perf_counter()
    scores = layout.score(model, pairs)
    return {"seconds": time.perf_counter() - started, "scores": scores.tolist()}


def patents(job: Job) -> Job:
    recipe = PatentRecipe.load("quick", {"encoder": job["encoder"], "epochs": 1, "batch_size": job["batch"]})
    model, keys = _load(job, recipe), [Key(*row) for row in job["rows"]]

    def layout() -> Layout:
        return Layout(Items(keys, recipe), model.tokenizer, recipe, job["titles"])

    if "labels" in job:
        labels = dict(zip(keys, job["labels"], strict=True))
        return _train(model, lambda: layout().for_training([labels[key] for key in sorted(labels)], 0))
    started = time.perf_counter()
    examples = list(layout().for_prediction(1))
    score(model, examples, len(set(keys)))
    return {"seconds": time.perf_counter() - started, "tokens": sum(len(example.ids) for example in examples)}


if __name__ == "__main__":
    given = read_json(Path(sys.argv[1]))
    write_json(Path(sys.argv[2]), (patents if "rows" in given else pan)(given))
