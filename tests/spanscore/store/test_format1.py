"""What users stored with format 1 opens, scores as it did, and trains on."""

import json
import shutil

import pytest
import torch

import pan24
import uspppm
from spanscore import SpanscoreError
from spanscore.store.recipe_files import load_recipe

import tiny
from helpers import count_steps, manifest, weight_hashes

STORED, PATENTS = tiny.ROOT / "tests/stored/format-1", tiny.EXAMPLES / "uspppm"
EXPECTED = json.loads((STORED / "expected-ensembles.json").read_text(encoding="utf-8"))
TEXT, ROWS = EXPECTED["text"], EXPECTED["rows"]


@pytest.fixture(autouse=True)
def _beside_the_stored_encoder(monkeypatch):
    monkeypatch.chdir(STORED)


@pytest.mark.parametrize("name", EXPECTED["pan24"])
def test_pan_models_score_as_they_did_also_in_a_bundle_and_a_new_blend(name, tmp_path):
    pan24.blend([STORED / name] * 2, tmp_path / "blend")
    for folder in (STORED / name, pan24.bundle(STORED / name, tmp_path / "bundle"), tmp_path / "blend"):
        model = pan24.load(folder)
        for level, expected in EXPECTED["pan24"][name].items():
            assert model.score([TEXT], level=None if level == "none" else level)[0] == pytest.approx(expected, abs=1e-5)
        assert pan24.audit(folder)["passed"]


@pytest.mark.parametrize("name", EXPECTED["uspppm"])
def test_patent_models_score_as_they_did(name):
    assert uspppm.score(ROWS, STORED / name) == pytest.approx(EXPECTED["uspppm"][name], abs=1e-5)
    assert uspppm.audit(STORED / name, PATENTS)["passed"]


def test_a_calibrated_model_detects_as_it_did():
    found = pan24.load(STORED / "pan24-calibrated").detect(TEXT)["segments"]
    for segment, expected in zip(found, EXPECTED["detect"]["pan24-calibrated"], strict=True):
        assert expected.items() <= segment.items()


def test_a_fine_tuned_model_finds_its_parent_and_its_scores():
    checks = {
        check["name"]: check["status"]
        for check in pan24.audit(STORED / "pan24-fine-tuned", tiny.PAN, parent=STORED / "pan24-specialists")["checks"]
    }
    assert {checks[name] for name in ("parent", "the parent's score", "hard: score")} == {"equal"}


def test_a_paused_patent_run_resumes_where_it_stopped(tmp_path, monkeypatch):
    folder, calls = shutil.copytree(STORED / "uspppm-paused", tmp_path / "model"), count_steps(monkeypatch)
    with pytest.raises(SpanscoreError, match="training has not finished; it lacks adapter-fold-0"):
        uspppm.score(ROWS, folder)
    assert set(uspppm.train("recipes/uspppm.toml", PATENTS, folder)["ensembles"]) == {"fold-0", "fold-1"}
    # One member was finished, and another had made one step.
    steps = [member["training"]["steps"] for member in manifest(folder)["members"] if member["name"] != "fold-0"]
    assert len(calls) == sum(steps) - 1
    assert uspppm.score(ROWS, folder) == pytest.approx(EXPECTED["resumed"]["uspppm-paused"], abs=1e-3)
    assert uspppm.audit(folder, PATENTS)["passed"]


def test_a_paused_pan_run_resumes_to_its_stacker(tmp_path, caplog):
    caplog.set_level("INFO")
    folder = shutil.copytree(STORED / "pan24-paused", tmp_path / "model")
    pan24.train("recipes/pan24.toml", tiny.PAN, folder)
    assert "hard: resuming at step 1" in caplog.text
    model, expected = pan24.load(folder), EXPECTED["resumed"]
    assert pan24.audit(folder)["passed"]
    torch.manual_seed(1)
    if torch.nn.functional.dropout(torch.ones(10), 0.5).tolist() != [2, 2, 2, 2, 0, 2, 2, 0, 0, 2]:
        pytest.skip("this torch draws other dropout masks than the one that recorded the resumed run's scores")
    (members,) = model.predictions([TEXT.split("\n")], ["hard"], stacker=False)
    assert members.probabilities == pytest.approx(expected["pan24-paused, members alone"], abs=1e-3)
    # Fitted on so few documents, the stacker magnifies the rounding of another processor or library.
    assert model.score([TEXT], level="hard")[0] == pytest.approx(expected["pan24-paused"], abs=0.05)


def test_its_members_are_reused_and_trained_on_only_for_the_same_training(tmp_path, monkeypatch):
    calls, earlier = count_steps(monkeypatch), STORED / "pan24-calibrated"
    pan24.train("recipes/pan24.toml", tiny.PAN, tmp_path / "same", reuse=[earlier])
    assert (len(calls), weight_hashes(tmp_path / "same")) == (0, weight_hashes(earlier))
    pan24.train("recipes/pan24.toml", tiny.PAN, tmp_path / "on", start_from=earlier, overrides={"extra_epochs": 1})
    assert "earlier" in manifest(tmp_path / "on")["members"][0]["training"]
    pan24.train("recipes/pan24.toml", tiny.PAN, tmp_path / "other", reuse=[earlier], overrides={"seed": 1})
    assert weight_hashes(tmp_path / "other")["hard/head.safetensors"] != weight_hashes(earlier)["hard/head.safetensors"]


def test_a_figure_over_a_parent_with_no_record_says_that_it_is_unchecked(tmp_path):
    scores = uspppm.train(None, PATENTS, tmp_path, init=STORED / "uspppm", overrides={"epochs": 1})
    assert "could not be checked" in scores["notes"]["fold-0"]


@pytest.mark.parametrize("task", [pan24, uspppm])
def test_a_recipe_that_extends_a_retired_one_has_the_same_keys(task, tmp_path):
    for name, expected in EXPECTED["extended"][task.__name__].items():
        (tmp_path / "mine.toml").write_text(f'extends = "{name}"')
        found = load_recipe(task.recipe.Recipe, tmp_path / "mine.toml").stored()
        assert found.pop("members") == expected["companions"]
        assert {key: found[key] for key in expected if key != "companions"}.items() <= expected.items()
        with pytest.raises(SpanscoreError, match="neither a recipe file nor a built-in"):
            load_recipe(task.recipe.Recipe, name)


def test_its_name_for_members_is_no_longer_a_key_to_set():
    with pytest.raises(SpanscoreError, match="unknown key 'companions'"):
        load_recipe(uspppm.recipe.Recipe, "default", {"companions": "none"})


@pytest.mark.parametrize("name", ["default", "fast", "pairs"])
def test_a_run_goes_on_with_the_keys_that_its_built_in_recipe_had(name, encoders, tmp_path):
    settings = tiny.settings(encoders["roberta"], topic_encoder=str(encoders["bert"]), epochs=2, calibrate=False)
    old = pan24.recipe.Recipe.built_in / "format-1" / f"{name}.toml"
    if name == "fast":  # its `extends` means today's `default` to a new run
        keys = old.read_text().replace('"default"', json.dumps(str(old.with_stem("default"))))
        (old := tmp_path / "fast.toml").write_text(keys)
    assert "paused" in pan24.train(old, tiny.PAN, tmp_path / "run", overrides=settings, hours=0)
    begun = manifest(tmp_path / "run")["recipe"]
    assert "paused" not in pan24.train(name, tiny.PAN, tmp_path / "run", overrides=settings)
    assert manifest(tmp_path / "run")["recipe"] == begun
    assert begun["stacker_inputs"] == "mean"
