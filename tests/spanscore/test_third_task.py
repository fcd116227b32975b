"""A task that is neither of ours, as docs/architecture.md builds it: is a word in a line a number?"""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from spanscore import recipe
from spanscore.inference.prediction import score
from spanscore.io.files import content_hash
from spanscore.model.examples import UNLABELLED, Example, Span
from spanscore.plan import Group, plan_members
from spanscore.store.seen import Seen, Unit, hash_of
from spanscore.systems.ensemble import Ensemble, weighted_mean
from spanscore.task import Column, Items, Task
from spanscore.training.jobs import Job
from spanscore.workflows.audit import audit
from spanscore.workflows.blend import blend
from spanscore.workflows.export import export
from spanscore.workflows.models import compare_runs
from spanscore.workflows.train import Request, train

LINES = [f"{a} lid {b} pump" if (a + b) % 2 else f"valve {a} {b} cover" for a in range(10) for b in range(10)]


class Recipe(recipe.Recipe):
    task = "numbers"
    built_in = Path(__file__).parent


def examples(lines, tokenizer, *, labelled):
    item = 0
    for line in lines:
        ids, spans = list(tokenizer.prefix), []
        for word in line.split():
            tokens = tokenizer.encode(word)
            spans.append(Span(len(ids), len(ids) + len(tokens), item, word.isdigit() if labelled else UNLABELLED))
            ids, item = ids + tokens, item + 1
        yield Example(ids + tokenizer.suffix, len(ids), tuple(spans))


def units(lines):
    return [Unit(hash_of(line), frozenset()) for line in lines]


def truth_of(lines):
    return np.array([word.isdigit() for line in lines for word in line.split()], dtype=float)


def word_scores(network, lines):
    return score(network, examples(lines, network.tokenizer, labelled=False), len(truth_of(lines)))


@dataclass
class Lines:
    training: list
    held_out: list

    @property
    def hashes(self):
        return {"lines": content_hash([self.training, self.held_out])}


@dataclass
class Words(Job):
    measure = "accuracy"

    data: Lines

    def data_hash(self):
        return self.data.hashes["lines"]

    def training_data(self):
        return Seen.of(units(self.data.training))

    def held_out_units(self):
        return units(self.data.held_out)

    def characters(self):
        return len("".join(self.data.training))

    def examples(self, tokenizer, epoch):
        return list(examples(self.data.training, tokenizer, labelled=True))

    def validate(self, model):
        lines = [line for line in self.data.held_out if not self.seen.holds(*units([line]))]
        return float(np.mean((word_scores(model, lines) > 0.5) == truth_of(lines)))

    def finish(self, model, kept_score, folder):
        return {"accuracy": kept_score}


class Model(Ensemble):
    shipped = Path("no models")
    recipe_type = Recipe

    def score(self, lines):
        scores = {
            member.name: word_scores(network, lines) for member, network in self.networks(self.manifest.all_members)
        }
        each = [weighted_mean(model.members, [None] * len(truth_of(lines)), scores) for model in self.manifest.models]
        return np.average(each, axis=0, weights=[model.weight for model in self.manifest.models])


class Numbers(Task):
    model_type = Model
    measure, items, units = "accuracy", "words", "lines"

    def read(self, source, recipe, parent, begun):
        return Lines(source[10:], source[:10])

    def jobs(self, data, recipe, teacher):
        return [Words(spec, data) for spec in plan_members(recipe, [Group("all")])]

    def labelled_items(self, truth):
        owners = np.repeat(np.arange(len(truth)), [len(line.split()) for line in truth])
        return Items("the lines", truth, truth_of(truth), owners, units(truth))

    def model_column(self, model, items, wanted):
        return Column(model.score(items.source), np.full(len(wanted), 0.5))

    def score(self, items, chosen, margins):
        return float(np.mean((margins > 0) == items.truth[chosen]))


@pytest.fixture(scope="module")
def runs(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    (folder / "recipe.toml").write_text("max_length = 32\nepochs = 8\nlearning_rate = 0.02\nencoder_dropout = 0")
    further = {"members": {"other": {"encoder": encoders["roberta"]}}}
    for name, keys in (("ensemble", further), ("single", {"seed": 1})):
        train(Numbers(), Request(folder / "recipe.toml", LINES, folder / name, {"encoder": encoders["bert"], **keys}))
    return folder


def test_it_trains_an_ensemble_that_predicts(runs):
    model = Model(runs / "ensemble").load()
    assert model.manifest.scores == {"all": {"accuracy": 1.0}, "other-all": {"accuracy": 1.0}}
    assert (model.score(["pump 7 lid 3"]) > 0.5).tolist() == [False, True, False, True]


def test_it_is_audited_down_to_its_weights(runs, encoders):
    report = audit(Numbers(), runs / "single", LINES, retrain=True, encoder=encoders["bert"])
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert [statuses[name] for name in ("data: lines", "all: score", "all: retrained")] == ["equal"] * 3
    assert not audit(Numbers(), runs / "single", LINES[::-1])["passed"]


def test_it_is_blended_on_the_lines_that_no_model_has_seen(runs, tmp_path):
    scores = blend(Numbers(), [runs / "ensemble", runs / "single"], tmp_path, truth=LINES)
    assert (scores["accuracy"], scores["words"], scores["fitted"]) == (1.0, 40, True)
    assert (Model(tmp_path).score(["pump 7"]) > 0.5).tolist() == [False, True]


def test_its_runs_are_compared(runs):
    rows = compare_runs([(Numbers(), runs / name) for name in ("ensemble", "single")])
    assert [(row["differences"]["seed"], row["scores"]["all"]) for row in rows] == [(0, 1.0), (1, 1.0)]


def test_it_is_exported(runs, tmp_path):
    assert (export(Numbers(), runs / "ensemble", tmp_path, "transformers") / "other-all/model.safetensors").is_file()


def test_it_needs_neither_task_nor_the_evaluator():
    code = (
        f"import runpy, sys; runpy.run_path({__file__!r}); print({{'pan24', 'uspppm', 'evaluator'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
