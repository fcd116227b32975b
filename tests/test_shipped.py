"""The models inside the packages."""

import pytest

import uspppm
from evaluator import evaluate
from spanscore.audit import file_checks
from spanscore.manifest import Manifest
from uspppm.prediction import SHIPPED
from uspppm.recipe import Recipe

import tiny

PATENTS = tiny.EXAMPLES / "uspppm"


def test_the_patent_model_is_whole_small_and_from_the_default_recipe():
    manifest = Manifest.read(SHIPPED, "uspppm")
    assert [check.status for check in file_checks(SHIPPED, manifest)] == ["equal"]
    assert sum((SHIPPED / name).stat().st_size for name in manifest.files) < 25e6
    assert Recipe.from_dict(manifest.recipe, "stored") == Recipe.load("default")
    assert len(manifest.commit) == 40


@pytest.mark.hub
def test_the_patent_model_needs_no_flag_and_knows_its_task(tmp_path):
    result = evaluate(uspppm.predict(PATENTS, tmp_path), PATENTS / "test-truth.csv")
    assert result["scores"]["pearson"] > 0.8


def test_pan24_says_that_it_needs_a_model(run, tmp_path):
    result = run("pan24", "-i", tiny.EXAMPLES / "pan24", "-o", tmp_path / "out", "--split", "train", code=2)
    assert "Train one with `pan24 train`" in result.stderr
