"""A stacker that weighs each member by itself, and sends the cross-encoder only the boundaries that are in doubt."""

import random
from itertools import pairwise

import numpy as np
import pytest
import torch

import pan24
from evaluator import evaluate
from evaluator.pan.corpus import Document
from evaluator.pan.held_out import f1_by_level
from pan24.layouts.pairs import PairLayout
from pan24.model import Model
from pan24.recipe import Recipe
from pan24.stacker.crf import RUN
from pan24.stacker.features import describe
from pan24.stacker.fitting import fit_mixing
from pan24.stacker.model import Stacker
from spanscore import SpanscoreError
from spanscore.store.recipe_files import load_recipe

import tiny
from helpers import manifest, weight_hashes, write_tree

CASCADE = 0.1


def sentence(generator):
    return " ".join(generator.choices(tiny.WORDS, k=6))


def untrained(**keys):
    """A stacker whose networks say nothing, its recipe, and its reading of documents with random changes."""
    generator, recipe = random.Random(0), load_recipe(Recipe, "default", {"stacker_networks": 1, **keys})
    documents = [
        Document("hard", str(n), [sentence(generator) for _ in range(5)], generator.choices([0, 1], k=4), None)
        for n in range(150)
    ]
    stacker = Stacker(2, ["hard"], recipe)
    reading = stacker.read(describe([d.paragraphs for d in documents], torch.zeros(750, 2), stacker.idf))
    silent = {"cases": torch.zeros_like(reading.cases), "counts": torch.zeros_like(reading.counts)}
    return stacker, recipe, reading._replace(**silent), documents


def noisy(documents, *strengths):
    """For each strength, an input whose logits lie that many standard deviations on the right side."""
    signs = 2 * torch.tensor([change for d in documents for change in d.changes]) - 1
    noise = torch.randn(len(signs), len(strengths), generator=torch.Generator().manual_seed(0))
    inputs = torch.full((len(signs), RUN, len(strengths)), 0.5, dtype=torch.float64)
    inputs[:, 0] = (signs[:, None] * torch.tensor(strengths) + noise).sigmoid()
    return inputs


def test_a_weak_member_does_not_drag_a_strong_one_down():
    stacker, recipe, reading, documents = untrained(stacker_cascade=0)
    inputs = noisy(documents, 0.0, 1.3)
    # The strong one alone is right in 90% of the cases: the normal distribution below 1.3.
    weighed = f1_by_level(documents, fit_mixing(stacker, reading, inputs, documents, recipe))["hard"]
    assert weighed > 0.88
    pooled, recipe, _, _ = untrained(stacker_cascade=0, stacker_inputs="mean")
    predictions = fit_mixing(pooled, reading, inputs.mean(2, keepdim=True), documents, recipe)
    assert f1_by_level(documents, predictions)["hard"] < weighed - 0.03


@pytest.fixture
def cascade():
    stacker, recipe, reading, documents = untrained(stacker_cascade=CASCADE)
    inputs = noisy(documents, 1.0, 1.0)
    fit_mixing(stacker, reading, inputs, documents, recipe)
    return stacker, reading, inputs, ["hard"] * len(documents)


def test_settled_boundaries_ignore_the_cross_encoder(cascade):
    stacker, reading, inputs, levels = cascade
    first, weight = stacker.first_stage(reading, inputs, levels)
    settled = torch.minimum(first, 1 - first) <= CASCADE
    assert 0.2 < settled.double().mean() < 0.8
    assert torch.equal(weight == 0, settled)

    found, _ = stacker.judge(reading, inputs, levels)
    assert torch.equal(found[settled], first[settled])
    assert (found - first)[weight == 1].abs().mean() > 0.1
    spoilt = inputs.clone()
    spoilt[settled, 0, 1] = 0.999
    assert torch.equal(stacker.judge(reading, spoilt, levels)[0], found)


def test_no_probability_jumps_at_the_limit(cascade):
    stacker, reading, inputs, levels = cascade
    first, weight = stacker.first_stage(reading, inputs, levels)
    on_the_limit = float(torch.minimum(first, 1 - first)[weight > 0].min())
    sides = []
    for stacker.limits in ([on_the_limit - 1e-6], [on_the_limit + 1e-6]):
        sent = (stacker.first_stage(reading, inputs, levels)[1] > 0).sum()
        sides.append((sent, stacker.judge(reading, inputs, levels)[0]))
    assert sides[0][0] == sides[1][0] + 1
    assert (sides[0][1] - sides[1][1]).abs().max() < 1e-3


def test_each_level_has_its_limit_and_an_unknown_level_their_weighted_mean():
    _, recipe, _, documents = untrained(stacker_cascade=0.1, easy_cascade=0.02, medium_cascade=0)
    stacker = Stacker(2, ["easy", "medium"], recipe)
    reading = stacker.read(describe([d.paragraphs for d in documents], torch.zeros(750, 2), stacker.idf))
    reading = reading._replace(level_shares=torch.tensor([[0.75, 0.25]] * len(documents), dtype=torch.float64))
    stacker.first_mixing[:, 1] = -2.0  # the bi-encoder's logit counts against staying in a run
    for level, limit in (("easy", 0.02), ("medium", 0.1), (None, 0.04)):
        first, weight = stacker.first_stage(reading, noisy(documents, 1.0, 1.0), [level] * len(documents))
        doubt = torch.minimum(first, 1 - first)
        assert 0.1 < (weight > 0).double().mean() < 0.9
        assert torch.equal(weight > 0, doubt > limit)
        assert torch.equal(weight == 1, doubt >= 2 * limit)
    assert Stacker(2, ["easy"], recipe.changed(stacker_cascade=0)).deferred == []


def test_a_child_without_the_cross_encoder_starts_from_the_first_stage():
    parent, recipe, reading, documents = untrained(stacker_cascade=CASCADE)
    inputs, levels = noisy(documents, 1.0, 1.0), ["hard"] * len(documents)
    fit_mixing(parent, reading, inputs, documents, recipe)
    for keys, expected in (({"members": "none"}, parent.first_stage), ({"stacker_cascade": CASCADE}, parent.judge)):
        child = untrained(**keys)[0]
        child.reset_mixing(parent)
        found, _ = child.judge(reading, inputs[..., : len(child.inputs)], levels)
        assert found.tolist() == pytest.approx(expected(reading, inputs, levels)[0].tolist(), abs=1e-6)


def test_a_cascade_needs_each_members_score():
    with pytest.raises(SpanscoreError, match='stacker_cascade needs stacker_inputs = "members"'):
        load_recipe(Recipe, "default", {"stacker_inputs": "mean"})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Some changes are plain to see, since the second author shouts. The others are random."""
    generator, files = random.Random(1), {}
    for number in range(120):
        changes = [1, *generator.choices([0, 1], k=2)]
        lines = [sentence(generator), *(sentence(generator).upper() for _ in changes)]
        files[f"hard/train/problem-{number}.txt"] = "\n".join(lines)
        files[f"hard/train/truth-problem-{number}.json"] = {"changes": changes}
    return write_tree(tmp_path_factory.mktemp("cascade"), files)


@pytest.fixture(scope="module")
def folder(data, encoders, tmp_path_factory):
    """Has a model with a `cascade`, and one that reuses its members and reads the `whole` document."""
    folder = tmp_path_factory.mktemp("models")
    small = {"stacker_networks": 1, "stacker_batch": 16, "held_out_share": 0.3, "calibrate": False}
    settings = tiny.settings(encoders["bert"], topic_encoder=str(encoders["bert"]), stacker_cascade=CASCADE, **small)
    pan24.train("default", data, folder / "cascade", overrides=settings)
    pan24.train(
        "default", data, folder / "whole", overrides=settings | {"stacker_cascade": 0}, reuse=[folder / "cascade"]
    )
    return folder


def test_another_cascade_refits_the_stacker_and_no_member(folder):
    first, refitted = (weight_hashes(folder / name) for name in ("cascade", "whole"))
    assert [path for path in first if first[path] != refitted[path]] == ["stacker/stacker.safetensors"]


def test_another_cascade_is_another_key_and_another_fingerprint(folder):
    first, refitted = (Model(folder / name) for name in ("cascade", "whole"))
    assert first.manifest.stacker.networks_key == refitted.manifest.stacker.networks_key
    assert first.manifest.stacker.key != refitted.manifest.stacker.key
    assert first.fingerprint() != refitted.fingerprint()


def test_a_refitted_stacker_keeps_the_record_of_its_networks(folder):
    first, refitted = (manifest(folder / name)["stacker"]["training"] for name in ("cascade", "whole"))
    assert refitted["legs"][0] == {key: first[key] for key in ("seconds", "hardware", "commit", "code")}
    assert refitted["seconds"] == first["seconds"] + refitted["legs"][1]["seconds"]


def test_a_cascade_passes_its_audit(folder, data):
    assert pan24.audit(folder / "cascade", data)["passed"]


def test_the_held_out_table_gives_the_recorded_score(folder, data):
    found = evaluate(folder / "cascade/held-out.csv", data, subset=True)["scores"]["hard"]
    assert found == pytest.approx(manifest(folder / "cascade")["scores"]["stacker"]["macro_f1"])


def test_the_cross_encoder_reads_only_what_is_in_doubt(folder, monkeypatch):
    models, read, original = [pan24.load(folder / name) for name in ("cascade", "whole")], [], PairLayout.score

    def noted(self, model, documents, batch_tokens=None):
        read.extend(pair for document in documents for pair in pairwise(document))
        return original(self, model, documents, batch_tokens)

    monkeypatch.setattr(PairLayout, "score", noted)
    generator = random.Random(2)
    lines = [sentence(generator), *(sentence(generator).upper() for _ in range(3))]
    for model, expected in zip(models, (lines[1:], lines), strict=True):
        read.clear()
        (found,) = model.score(["\n".join(lines)], level="hard")
        assert read == list(pairwise(expected))
        assert np.argmax(found) == 0
