"""A task that is neither of ours, as docs/architecture.md builds it: is a word in a line a number?"""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spanscore import recipe
from spanscore.systems.ensemble import Ensemble, weighted_mean
from spanscore.inference.prediction import score
from spanscore.io.files import content_hash
from spanscore.model.examples import UNLABELLED, Example, Span
from spanscore.plan import Group, plan_members
from spanscore.store.seen import Seen, Unit, hash_of
from spanscore.training.jobs import Job, RunOptions
from spanscore.training.runs import Run
from spanscore.training.workspace import SCORES_STEP, Workspace

LINES = [f"{a} lid {b} pump" if (a + b) % 2 else f"valve {a} {b} cover" for a in range(10) for b in range(10)]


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


def units(lines):
    return [Unit(hash_of(line), frozenset()) for line in lines]


def word_scores(network, lines):
    return score(network, examples(lines, network.tokenizer, labelled=False), len(" ".join(lines).split()))


@dataclass
class Words(Job):
    measure = "accuracy"

    def data_hash(self):
        return content_hash(LINES)

    def training_data(self):
        return Seen.of(units(LINES[10:]))

    def held_out_units(self):
        return units(LINES[:10])

    def characters(self):
        return len("".join(LINES[10:]))

    def examples(self, tokenizer, epoch):
        return list(examples(LINES[10:], tokenizer, labelled=True))

    def validate(self, model):
        lines = [
            line for line, unit in zip(LINES[:10], self.held_out_units(), strict=True) if not self.seen.holds(unit)
        ]
        truth = [word.isdigit() for line in lines for word in line.split()]
        return float(np.mean((word_scores(model, lines) > 0.5) == truth))

    def finish(self, model, kept_score, folder):
        return {"accuracy": kept_score}


class Model(Ensemble):
    task, shipped, recipe_type = "numbers", Path("no models"), Recipe

    def score(self, line):
        members = self.manifest.members
        scores = {member.name: word_scores(network, [line]) for member, network in self.networks(members)}
        return weighted_mean(members, [None] * len(line.split()), scores)


def test_a_third_task_trains_an_ensemble_and_predicts(encoders, tmp_path):
    keys = {"encoder": encoders["bert"], "max_length": 32, "epochs": 8, "learning_rate": 0.02, "encoder_dropout": 0}
    settings = Recipe.from_dict(keys | {"members": {"other": {"encoder": encoders["roberta"]}}}, "the test")
    workspace, jobs = Workspace(tmp_path, "numbers"), [Words(spec) for spec in plan_members(settings, [Group("all")])]
    Run(workspace, settings, {"lines": content_hash(LINES)}, jobs, RunOptions("cpu")).train_members()
    with workspace.editing(completes=SCORES_STEP) as manifest:
        manifest.scores = {member.name: member.scores for member in manifest.members}
    assert manifest.scores == {"all": {"accuracy": 1.0}, "other-all": {"accuracy": 1.0}}
    assert (Model(tmp_path).load().score("pump 7 lid 3") > 0.5).tolist() == [False, True, False, True]


def test_it_needs_neither_task_nor_the_evaluator():
    code = (
        f"import runpy, sys; runpy.run_path({__file__!r}); print({{'pan24', 'uspppm', 'evaluator'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
