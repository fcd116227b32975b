"""A model that was pushed to the hub loads by its name, here from a cache that the test lays out."""

import shutil

import pytest

import uspppm
from spanscore import SpanscoreError

import tiny
from helpers import write_tree

PAIRS = [("hinged lid", "flap cover"), ("pump", "impeller")]
COMMIT = "a" * 40


@pytest.fixture
def push(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def copy(folder):
        repository = write_tree(tmp_path / "hub/models--someone--mine", {"refs/main": COMMIT})
        shutil.copytree(folder, repository / "snapshots" / COMMIT)

    return copy


def test_a_model_folder(push, patent_model):
    push(patent_model)
    assert uspppm.score(PAIRS, "someone/mine") == uspppm.score(PAIRS, patent_model)


def test_a_classifier(push, encoders, tmp_path):
    push(folder := tiny.classifier(encoders["bert"], tmp_path / "classifier"))
    assert uspppm.score(PAIRS, "someone/mine") == uspppm.score(PAIRS, folder)


def test_its_code_does_not_run_for_its_name_alone(push, tmp_path):
    write_tree(tmp_path, {"script/system.py": "def score(rows):\n    return [0.5] * len(rows)"})
    push(uspppm.bundle(tmp_path / "script", tmp_path / "bundle"))
    with pytest.raises(SpanscoreError, match="trust"):
        uspppm.score(PAIRS, "someone/mine")
    assert uspppm.score(PAIRS, "someone/mine", trust_code=True) == [0.5, 0.5]
