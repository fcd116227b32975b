"""What users stored with format 2 opens, scores as it did, and trains on."""

import json
import shutil

import pytest

import pan24
import uspppm
from evaluator import evaluate

import tiny
from helpers import count_steps, manifest, weight_hashes

STORED, PATENTS = tiny.ROOT / "tests/stored/format-2", tiny.EXAMPLES / "uspppm"
EXPECTED = json.loads((STORED / "expected.json").read_text(encoding="utf-8"))
TEXT, ROWS, OVERRIDES = EXPECTED["text"], EXPECTED["rows"], EXPECTED["overrides"]


@pytest.fixture(autouse=True)
def _beside_the_stored_models(monkeypatch):
    """The stored runs name their encoder by a path from here."""
    monkeypatch.chdir(STORED)


@pytest.mark.parametrize("name", EXPECTED["pan24"])
@pytest.mark.parametrize("bundled", [False, True])
def test_a_pan_model_scores_as_it_did(name, bundled, tmp_path):
    model = pan24.load(pan24.bundle(name, tmp_path / "bundle") if bundled else name)
    for level, expected in EXPECTED["pan24"][name].items():
        assert model.score([TEXT], level=None if level == "none" else level)[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", EXPECTED["uspppm"])
def test_a_patent_model_scores_as_it_did(name):
    assert uspppm.score(ROWS, name) == pytest.approx(EXPECTED["uspppm"][name], abs=1e-5)


@pytest.mark.parametrize("name", EXPECTED["detect"])
def test_a_model_detects_as_it_did(name):
    expected = EXPECTED["detect"][name]
    known = EXPECTED["known"] if expected["known"] else None
    found = pan24.load(name).detect(EXPECTED["two authors"], known=known)
    assert found["authors"] == expected["authors"]
    assert found["p_value"] == pytest.approx(expected["p_value"], rel=1e-2)
    assert [place["probability"] for place in found["boundaries"]] == pytest.approx(expected["probabilities"], abs=1e-4)
    if known:
        assert found["known"]["p_value"] == pytest.approx(expected["known"], rel=1e-2)


@pytest.mark.parametrize(
    ("task", "name", "data"),
    [
        (pan24, "pan24-cascade", tiny.PAN),
        (pan24, "pan24-blend", None),
        (pan24, "pan24-detector", None),
        *((uspppm, name, PATENTS) for name in EXPECTED["uspppm"]),
    ],
)
def test_a_model_passes_its_audit(task, name, data):
    report = task.audit(name, data, parent="uspppm-seeds/seed-1" if name == "uspppm-fine-tuned" else None)
    failed = [check["name"] for check in report["checks"] if check["status"] == "failed"]
    # These tiny documents do share their sentences, which a record of format 2 could not show.
    assert [name for name in failed if task is uspppm or not name.endswith("scored data that training has seen")] == []
    if data:
        assert "not checked" not in {check["status"] for check in report["checks"] if check["name"].endswith("score")}


def test_a_folder_of_seeds_is_listed_and_evaluated():
    assert [row["differences"] for row in uspppm.models(["uspppm-seeds"])] == [{"seed": 0}, {"seed": 1}]
    scores = [manifest(STORED / f"uspppm-seeds/seed-{seed}")["scores"]["cv"] for seed in (0, 1)]
    assert evaluate("uspppm-seeds", PATENTS, subset=True)["scores"]["pearson"] == pytest.approx(sum(scores) / 2)


def test_a_paused_patent_run_resumes_with_the_command_that_began_it(tmp_path, monkeypatch):
    folder, calls = shutil.copytree("uspppm-paused", tmp_path / "model"), count_steps(monkeypatch)
    uspppm.train("quick", PATENTS, folder, overrides=OVERRIDES["uspppm"])
    # It had made one step.
    assert len(calls) == sum(member["training"]["steps"] for member in manifest(folder)["members"]) - 1
    assert uspppm.score(ROWS, folder) == pytest.approx(EXPECTED["resumed"]["uspppm-paused"], abs=1e-3)


def test_a_paused_pan_run_resumes_to_its_stacker(tmp_path, caplog):
    caplog.set_level("INFO")
    folder = shutil.copytree("pan24-paused", tmp_path / "model")
    pan24.train("default", tiny.PAN, folder, overrides=OVERRIDES["pan24"])
    assert "pairs-all: resuming at step 1" in caplog.text
    model, expected = pan24.load(folder), EXPECTED["resumed"]
    (members,) = model.predictions([TEXT.split("\n")], ["hard"], stacker=False)
    assert members.probabilities == pytest.approx(expected["pan24-paused, members alone"], abs=1e-3)
    # Fitted on so few documents, the stacker magnifies the rounding of another processor or library.
    assert model.score([TEXT], level="hard")[0] == pytest.approx(expected["pan24-paused"], abs=0.05)


def test_its_members_and_its_stacker_are_reused(tmp_path, monkeypatch):
    calls, recipe = count_steps(monkeypatch), manifest(STORED / "pan24-cascade")["recipe"]
    card = (STORED / "pan24-cascade/README.md").read_text(encoding="utf-8")
    (tmp_path / "card.toml").write_text(card.split("```toml")[1].split("```")[0], encoding="utf-8")
    encoders = {key: OVERRIDES["pan24"][key] for key in recipe if key.endswith("encoder")}
    pan24.train(tmp_path / "card.toml", tiny.PAN, tmp_path / "same", overrides=encoders, reuse=["pan24-cascade"])
    assert not calls
    assert weight_hashes(tmp_path / "same") == weight_hashes(STORED / "pan24-cascade")
