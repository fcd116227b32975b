"""A task that is neither of ours, as docs/architecture.md builds it: is a word in a line a number?"""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanscore import recipe
from spanscore.inference.ensemble import Ensemble
from spanscore.inference.prediction import score
from spanscore.model.examples import UNLABELLED, Example, Span
from spanscore.training.jobs import Job, RunOptions
from spanscore.training.runs import train_members

LINES = [f"{a} lid {b} pump" if (a + b) % 2 else f"valve {a} {b} cover" for a in range(10) for b in range(10)]


@dataclass(frozen=True, kw_only=True)
class Recipe(recipe.Recipe):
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


def word_scores(network, lines):
    return score(network, examples(lines, network.tokenizer, labelled=False), len(" ".join(lines).split()))


@dataclass
class Words(Job):
    measure = "accuracy"

    def examples(self, tokenizer, epoch):
        return list(examples(LINES[10:], tokenizer, labelled=True))

    def validate(self, model):
        truth = [word.isdigit() for line in LINES[:10] for word in line.split()]
        return float(np.mean((word_scores(model, LINES[:10]) > 0.5) == truth))

    def finish(self, model, kept_score, folder):
        return {"accuracy": kept_score}


class Model(Ensemble):
    task, shipped, recipe_type = "numbers", Path("no models"), Recipe

    def score(self, line):
        return self.average([None] * len(line.split()), lambda member, network, served: word_scores(network, [line]))


def summarise(folder, manifest):
    manifest.scores = {member.name: member.scores for member in manifest.members}


def test_a_third_task_trains_an_ensemble_and_predicts(encoders, tmp_path):
    keys = {"encoder": encoders["bert"], "max_length": 32, "epochs": 8, "learning_rate": 0.02, "encoder_dropout": 0}
    settings = Recipe.from_dict(keys | {"members": {"other": {"encoder": encoders["roberta"]}}}, "the test")
    jobs = [Words(part, "all", None) for part in settings.parts()]
    manifest = train_members(tmp_path, "numbers", settings, {}, jobs, summarise, RunOptions("cpu"))
    assert manifest.scores == {"all": {"accuracy": 1.0}, "other-all": {"accuracy": 1.0}}
    assert (Model(tmp_path).load().score("pump 7 lid 3") > 0.5).tolist() == [False, True, False, True]


def test_it_needs_neither_task_nor_the_evaluator():
    code = (
        f"import runpy, sys; runpy.run_path({__file__!r}); print({{'pan24', 'uspppm', 'evaluator'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
