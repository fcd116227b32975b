import json
import shutil

import pytest

import pan24
import uspppm
from spanscore.io.files import sha256

import tiny
from helpers import edit_manifest, write_tree

PATENTS, PAN = tiny.EXAMPLES / "uspppm", tiny.EXAMPLES / "pan24"


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


def failures(report):
    return [name for name, status in statuses(report).items() if status == "failed"]


def test_a_patent_model_is_recomputed_and_retrained(run, patent_model, encoders):
    flags = ["--data", PATENTS, "--retrain", "--encoder", encoders["bert"], "--json", "--device", "cpu"]
    found = statuses(json.loads(run("uspppm", "audit", patent_model, *flags).stdout))
    for name in (
        "files",
        "training data",
        "folds",
        "anchors in two folds",
        "fold-1: score",
        "CV score",
        "fold-0: retrained",
    ):
        assert found[name] == "equal"


def test_a_pan_model_is_recomputed_and_retrained(pan_model, encoders):
    report = pan24.audit(pan_model, PAN, retrain=True, encoder=encoders["bert"], device="cpu")
    found = statuses(report)
    assert report["passed"]
    assert [found[name] for name in ("data: easy/train", "medium: score", "hard: retrained")] == ["equal"] * 3
    assert found["hard: held-out pairs that training repeats"] == "counted"


def test_what_needs_absent_data_is_not_checked(run, pan_model):
    assert run("pan24", "audit", pan_model).stdout.endswith("Passed, with 3 not checked\n")
    found = statuses(pan24.audit(pan_model, PAN / "hard"))
    assert (found["data: easy/train"], found["easy: score"], found["hard: score"]) == (
        "not checked",
        "not checked",
        "equal",
    )


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        (lambda v: v["scores"].update(cv=0.99), "CV score"),
        (lambda v: v["scores"]["folds"].update({"fold-1": 0.99}), "fold-1: score in the summary"),
        (lambda v: v["members"][0]["scores"].update(pearson=0.99), "fold-0: score"),
        (lambda v: v["members"][0]["probes"][0].update(score=0.0), "fold-0: probes"),
        (lambda v: v["data"].update(train="0"), "training data"),
        (lambda v: v["files"].pop("README.md"), "files"),
    ],
)
def test_a_false_record_fails(run, patent_model, tmp_path, change, failed):
    model = shutil.copytree(patent_model, tmp_path / "model")
    edit_manifest(model, change)
    assert failures(json.loads(run("uspppm", "audit", model, "--data", PATENTS, "--json", code=1).stdout)) == [failed]


def test_a_false_pan_score_or_other_data_fails(pan_model, tmp_path):
    model, data = shutil.copytree(pan_model, tmp_path / "model"), shutil.copytree(PAN, tmp_path / "data")
    edit_manifest(model, lambda v: v["members"][1]["scores"].update(macro_f1=0.987))
    assert failures(pan24.audit(model, data)) == ["hard: score"]
    with (data / "easy/train/problem-1.txt").open("a") as file:
        file.write("!")
    assert failures(pan24.audit(pan_model, data)) == ["data: easy/train"]


def test_an_anchor_in_two_folds_fails(patent_model, tmp_path):
    model = shutil.copytree(patent_model, tmp_path / "model")
    header, first, *rest = (model / "oof.csv").read_text().splitlines()
    cells = first.split(",")
    cells[3] = str(1 - int(cells[3]))
    write_tree(model, {"oof.csv": "\n".join([header, ",".join(cells), *rest])})
    edit_manifest(model, lambda v: v["files"].update({"oof.csv": sha256(model / "oof.csv")}))
    assert failures(uspppm.audit(model, PATENTS)) == ["anchors in two folds"]


def test_a_recipe_that_does_not_give_the_model_fails(patent_model, encoders, tmp_path):
    model = shutil.copytree(patent_model, tmp_path / "model")
    edit_manifest(model, lambda v: v["recipe"].update(seed=1))
    assert "fold-0: retrained" in failures(uspppm.audit(model, PATENTS, retrain=True, encoder=encoders["bert"]))
