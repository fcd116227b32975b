"""The models inside the packages."""

import shutil

import pytest

import pan24.recipe
import uspppm.recipe
from evaluator import evaluate
from spanscore.store.audit import file_checks
from spanscore.store.manifest import Manifest

import tiny

PATENTS = tiny.EXAMPLES / "uspppm"


@pytest.mark.parametrize("task", [pan24, uspppm])
def test_the_model_is_whole_small_and_from_the_default_recipe(task):
    folder, recipe = task.recipe.SHIPPED / "default", task.recipe.Recipe
    manifest = Manifest.read(folder, task.recipe.TASK)
    assert [check.status for check in file_checks(folder, manifest)] == ["equal"]
    assert sum((folder / name).stat().st_size for name in manifest.files) < 25e6
    assert recipe.from_dict(manifest.recipe, "stored") == recipe.load("default")
    assert len(manifest.commit) == 40


@pytest.mark.hub
def test_the_patent_model_needs_no_flag_and_knows_its_task(tmp_path):
    result = evaluate(uspppm.predict(PATENTS, tmp_path), PATENTS / "test-truth.csv")
    assert result["scores"]["pearson"] > 0.8


@pytest.mark.hub
@pytest.mark.data
@pytest.mark.parametrize("backend", ["torch", "int8"])
def test_the_pan_model_needs_no_flag_and_knows_its_task(real_pan, tmp_path, backend):
    (tmp_path / "hard").mkdir()
    for path in real_pan.glob("*/hard/validation/problem-[1-3]?.txt"):
        shutil.copy(path, tmp_path / "hard")
    assert pan24.predict(tmp_path / "hard", tmp_path / "out", backend=backend) == 30
    result = evaluate(tmp_path / "out", real_pan, split="validation", level="hard", subset=True)
    # Guessing gives about 0.5.
    assert result["scores"]["hard"] > 0.65
