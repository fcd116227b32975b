"""One timed run of our engine, timed as peers.py times a peer: from text to result, with the model loaded."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from accelerate import Accelerator

import pan24
from benchmarks.speed.peers import Job
from evaluator.patents.phrases import Key
from pan24.layouts.pairs import PairLayout
from pan24.recipe import Recipe as PanRecipe
from spanscore.hardware.devices import choose_device, origin
from spanscore.hardware.memory import keep_freed_memory
from spanscore.inference import half
from spanscore.inference.prediction import score
from spanscore.io.files import content_hash, read_json, write_json
from spanscore.model import encoders
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import Group, plan_members
from spanscore.recipe import Recipe
from spanscore.store.recipe_files import load_recipe
from spanscore.store.seen import Seen, Unit
from spanscore.store.tensors import read_tensors
from spanscore.training import int8 as int8_training
from spanscore.training import jobs
from spanscore.training.loop import Fitting
from uspppm.layouts import Items, Label, Layout
from uspppm.recipe import Recipe as PatentRecipe

HEAD = "head.safetensors"


def _load(job: Job, recipe: Recipe) -> SpanModel:
    folder = Path(job["encoder"])
    model = SpanModel.pretrained(folder, encoders.load_tokenizer(folder), recipe, 0.5)
    model.head.load_state_dict(read_tensors(folder / HEAD)[0])
    return model.to(choose_device(job["device"]))


@dataclass
class _FixedExamples(jobs.Job[Recipe]):
    """One epoch of given examples, with nothing held out."""

    given: list[Example]

    def examples(self, tokenizer: Tokenizer, epoch: int) -> list[Example]:
        return self.given

    def data_hash(self) -> str:
        return content_hash(example.ids for example in self.given)

    def training_data(self) -> Seen:
        return Seen(complete=False)

    def held_out_units(self) -> list[Unit]:
        return []

    def characters(self) -> int:
        return sum(len(example.ids) for example in self.given)

    def validate(self, model: SpanModel) -> None:
        return None

    def finish(self, model: SpanModel, kept_score: float | None, folder: Path) -> dict[str, float]:
        return {}


def _train(model: SpanModel, make: Callable[[], Iterable[Example]]) -> Job:
    keep_freed_memory()
    accelerator = Accelerator(mixed_precision="no")
    (spec,) = plan_members(model.recipe, [Group("all")])
    here = origin(model.device, 1)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        examples = list(make())
        Fitting(model, _FixedExamples(spec, examples), Path(scratch), accelerator, jobs.RunOptions(), here).fit()
        return {"seconds": time.perf_counter() - started, "tokens": sum(len(example.ids) for example in examples)}


def pan(job: Job) -> Job:
    settings = {"encoder_dropout": 0.0, "batch_size": job["batch"], "micro_batch_tokens": 1024}
    recipe = PanRecipe(encoder=job["encoder"], **settings | job.get("settings", {}))
    model = _load(job, recipe)
    pairs = [tuple(pair) for pair in job["pairs"]]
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


def classifier(job: Job) -> Job:
    model = pan24.load(job["encoder"], device=job["device"], precision=job["precision"])
    documents = ["\n".join(pair) for pair in job["pairs"]]
    model.score(documents[: job["warm"]])
    started = time.perf_counter()
    model.score(documents)
    return {"seconds": time.perf_counter() - started}


def patents(job: Job) -> Job:
    recipe = load_recipe(PatentRecipe, "quick", {"encoder": job["encoder"], "epochs": 1, "batch_size": job["batch"]})
    model = _load(job, recipe)
    keys = [Key(*row) for row in job["rows"]]

    def layout() -> Layout:
        return Layout(Items(keys, recipe), model.tokenizer, recipe, job["titles"])

    if "labels" in job:
        labels = dict(zip(keys, job["labels"], strict=True))
        return _train(model, lambda: layout().for_training([Label(labels[key]) for key in sorted(labels)], 0))
    started = time.perf_counter()
    examples = list(layout().for_prediction(1))
    score(model, examples, len(set(keys)))
    return {"seconds": time.perf_counter() - started, "tokens": sum(len(example.ids) for example in examples)}


if __name__ == "__main__":
    given = read_json(Path(sys.argv[1]))
    write_json(Path(sys.argv[2]), (patents if "rows" in given else classifier if "classifier" in given else pan)(given))
