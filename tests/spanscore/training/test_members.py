"""Patent recipes with further members in each fold, and adapters stored in half precision."""

import re
import shutil
import tomllib

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.stats import pearsonr

import uspppm
from spanscore.errors import SpanscoreError
from spanscore.store.recipe_files import load_recipe
from spanscore.training.step import TrainStep
from uspppm.recipe import Recipe

import tiny
from helpers import edit_manifest, manifest, read_rows, tree, weight_hashes

PATENTS = tiny.EXAMPLES / "uspppm"
ROWS = [("hinged lid", "pivoting cover", "B65"), ("hinged lid", "rain", "B65"), ("water pump", "impeller", "F04")]


@pytest.fixture(scope="module")
def keys(encoders):
    own = tiny.settings(encoders["bert"], folds=2, batch_size=16, learning_rate=0.01, encoder_dropout=0.1)
    return own, {"encoder": str(encoders["roberta"]), "seed": 4, "lora_rank": 2, "layout": "v1"}


@pytest.fixture(scope="module")
def train(keys):
    def run(folder, start=None, **more):
        overrides = keys[0] | {"members": {"other": keys[1] | {"weight": 3}}} | more
        return uspppm.train("quick", PATENTS, folder, overrides=overrides, device="cpu", start_from=start)

    return run


@pytest.fixture(scope="module")
def models(keys, train, tmp_path_factory):
    """The model with a further member, and each of its two recipes trained alone."""
    both, own, other = (tmp_path_factory.mktemp(name) / "model" for name in ("both", "own", "other"))
    train(both)
    train(own, members="none")
    train(other, members="none", **keys[1])
    return both, own, other


def column(folder, name):
    return np.array([float(row[name]) for row in read_rows(folder / "oof.csv")])


def statuses(*arguments, **flags):
    return {check["name"]: check["status"] for check in uspppm.audit(*arguments, **flags)["checks"]}


def test_each_member_trains_as_it_would_alone(models):
    both, own, other = map(weight_hashes, models)
    assert both == own | {re.sub("^fold", "other-fold", name): digest for name, digest in other.items()}


def test_predictions_and_scores_are_of_the_weighted_mean(models):
    both, own, other = models
    assert uspppm.score(ROWS, both) == pytest.approx(
        np.average([uspppm.score(ROWS, m) for m in (own, other)], 0, [1, 3])
    )
    expected, truth, fold = (
        (column(own, "score") + 3 * column(other, "score")) / 4,
        column(own, "truth"),
        column(own, "fold"),
    )
    assert column(both, "score") == pytest.approx(expected)
    scores = manifest(both)["scores"]
    assert scores["cv"] == pytest.approx(pearsonr(truth, expected)[0])
    by_fold = {f"fold-{n}": pearsonr(truth[fold == n], expected[fold == n])[0] for n in (0, 1)}
    assert scores["ensembles"] == pytest.approx(by_fold)


def test_the_score_needs_no_stored_data(models, train, tmp_path):
    scores = train(tmp_path, store_predictions=False)
    assert scores["ensembles"] == manifest(models[0])["scores"]["ensembles"]
    assert not [name for name in tree(tmp_path) if name.endswith("oof.csv")]


def test_a_run_stopped_between_members_reports_no_blend_and_resumes(models, train, tmp_path, monkeypatch):
    original = TrainStep.step

    def stop_at_the_second_member(optimiser, *arguments, **keywords):
        if optimiser.recipe.lora_rank:
            raise KeyboardInterrupt
        return original(optimiser, *arguments, **keywords)

    monkeypatch.setattr(TrainStep, "step", stop_at_the_second_member)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    monkeypatch.undo()
    assert not manifest(tmp_path)["scores"]
    with pytest.raises(SpanscoreError, match=r"members: .* there"):
        train(tmp_path, members="none")
    assert train(tmp_path) == manifest(models[0])["scores"]


def test_every_member_trains_on(models, train, tmp_path):
    train(tmp_path / "on", models[0], extra_epochs=1)
    train(tmp_path / "whole", extra_epochs=1)
    assert weight_hashes(tmp_path / "on") == weight_hashes(tmp_path / "whole") != weight_hashes(models[0])


def test_a_further_members_missing_encoder_is_found_before_any_training(train, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SpanscoreError, match="empty"):
        train(tmp_path / "model", members={"other": {"encoder": str(tmp_path / "empty")}})
    assert not (tmp_path / "model").exists()


def test_the_audit_recomputes_the_blend(models, tmp_path):
    model = shutil.copytree(models[0], tmp_path / "model")
    found = statuses(model, PATENTS)
    assert {found["fold-1: score of its members together"], found["CV score"]} <= {"equal", "within tolerance"}
    assert "failed" not in found.values()
    edit_manifest(model, lambda values: values["scores"]["ensembles"].update({"fold-1": 0.99}))
    assert [name for name, status in statuses(model, PATENTS).items() if status == "failed"] == [
        "fold-1: score of its members together"
    ]


def test_the_audit_retrains_every_member(train, keys, tmp_path):
    train(tmp_path, members={"twin": {"seed": 1}})
    found = statuses(tmp_path, PATENTS, retrain=True, encoder=keys[0]["encoder"])
    assert [status for name, status in found.items() if name.endswith("retrained")] == ["equal"] * 4


def test_the_card_holds_the_recipe_as_toml_and_no_path(models):
    card = (models[0] / "README.md").read_text()
    values = tomllib.loads(card.split("```toml")[1].strip("`\n"))
    kind = uspppm.recipe.Recipe
    assert kind.from_dict(values, "the card") == kind.from_dict(manifest(models[0])["recipe"], "the manifest")
    assert values["members"]["other"]["encoder"] == "roberta"


def test_a_later_key_holds_for_every_member(tmp_path):
    (tmp_path / "a.toml").write_text('encoder = "x"\nepochs = 5\n[members.b]\nepochs = 2\nseed = 7\norders = 9\n')
    (tmp_path / "c.toml").write_text('extends = "a.toml"\norders = 1\n')

    def parts(name, **overrides):
        recipe = load_recipe(Recipe, tmp_path / name, overrides)
        return [(name, weight, own.epochs, own.seed, own.orders) for name, (weight, own) in recipe.tables().items()]

    assert parts("a.toml") == [("", 1, 5, 0, 4), ("b", 1, 2, 7, 9)]
    assert parts("c.toml", epochs="3") == [("", 1, 3, 0, 1), ("b", 1, 3, 7, 1)]
    assert parts("c.toml", members="none") == [("", 1, 5, 0, 1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("members = 2", r"must be \[members.NAME\] tables"),
        ("[members]\nseed = 1", r"must be \[members.NAME\] tables"),
        ('[members."../b"]', "a name starts with a-z"),
        ("[members.b]\nweight = 0", "member 'b': weight must be a number, above 0"),
        ("[members.b]\nweight = true", "weight must be a number"),
        ("[members.b]\nepoch = 2", "member 'b': unknown key 'epoch'.*epochs"),
        ("[members.b]\nfolds = 3", "folds holds for all members"),
        ("[members.b]\nlora_layers = 2", "In member 'b', lora_layers needs a lora_rank"),
        ('adapter_precision = "fp16"', "needs a lora_rank"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(f'encoder = "x"\n{text}\n')
    with pytest.raises(SpanscoreError, match=f"bad.toml.*{cause}"):
        load_recipe(Recipe, tmp_path / "bad.toml")


def test_a_half_precision_adapter_is_the_full_one_rounded(models, train, keys, tmp_path):
    train(tmp_path, members="none", adapter_precision="fp16", **keys[1])
    full, half = (load_file(folder / "fold-0/adapter.safetensors") for folder in (models[2], tmp_path))
    torch.testing.assert_close(half, {name: tensor.half() for name, tensor in full.items()}, rtol=0, atol=0)
    assert uspppm.score(ROWS, tmp_path) == pytest.approx(uspppm.score(ROWS, models[2]), abs=1e-3)
    assert uspppm.audit(tmp_path, PATENTS)["passed"]
