import json
import shutil

import pytest

import pan24
import uspppm
from spanscore.io.files import sha256
from spanscore.seeding import shuffled

import tiny
from helpers import edit_manifest, write_tree

PATENTS, PAN = tiny.EXAMPLES / "uspppm", tiny.PAN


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

    def forge(values):
        for holder in (values, values["recipe"], *(member["recipe"] for member in values["members"])):
            holder["seed"] = 1
        write_tree(model, {"README.md": (model / "README.md").read_text().replace("\nseed = 0", "\nseed = 1")})
        values["files"]["README.md"] = sha256(model / "README.md")

    edit_manifest(model, forge)
    assert "fold-0: retrained" in failures(uspppm.audit(model, PATENTS, retrain=True, encoder=encoders["bert"]))


@pytest.mark.parametrize("data", [None, PATENTS])
@pytest.mark.parametrize(
    "change",
    [
        lambda v: v["recipe"].update(layout="v1"),
        lambda v: v["members"][0]["recipe"].update(layout="v1"),
        lambda v: [holder["recipe"].update(orders=1) for holder in (v, *v["members"])],
        lambda v: v["recipe"].update(layout=7),
        lambda v: v["recipe"].pop("encoder"),
        lambda v: v["members"][0].update(weight=5),
        lambda v: v.update(seed=3),
    ],
)
def test_an_edited_recipe_fails(patent_model, tmp_path, change, data):
    model = shutil.copytree(patent_model, tmp_path / "model")
    edit_manifest(model, change)
    assert "recipe" in failures(uspppm.audit(model, data))


@pytest.mark.parametrize("change", [lambda v: v.update(scores={}), lambda v: v["members"][0].update(scores={"x": []})])
def test_an_incomplete_record_fails_without_a_traceback(patent_model, pan_model, tmp_path, change):
    for task, folder, data in ((uspppm, patent_model, PATENTS), (pan24, pan_model, PAN)):
        model = shutil.copytree(folder, tmp_path / task.__name__)
        edit_manifest(model, change)
        assert not task.audit(model, data)["passed"]


@pytest.mark.parametrize(("rotate", "count"), [(False, "1 of 5"), (True, "4 of 5")])
def test_the_repeats_are_counted_over_every_epoch(encoders, tmp_path, rotate, count):
    # Each pair is in one other document. The first document is held out, and the others are read one an epoch.
    order = shuffled(range(5), 0, "documents")
    texts = ["a\nb\nc\nd\ne\nMost of the words of this one are new.", "a\nb", "b\nc", "c\nd", "d\ne"]
    for number, text in zip(order, texts, strict=True):
        truth = {"changes": [1] * text.count("\n")}
        write_tree(tmp_path / "in/hard", {f"problem-{number}.txt": text, f"truth-problem-{number}.json": truth})
    keys = tiny.settings(encoders["bert"], epochs=4, hard_share=0.25, rotate_shares=rotate, keep="last")
    pan24.train("quick", tmp_path / "in", tmp_path / "model", overrides=keys)
    other = write_tree(tmp_path / "other", {"problem-1.txt": "c\nnew\nb"})
    details = [
        c["detail"]
        for c in pan24.audit(tmp_path / "model", tmp_path / "in", against=other)["checks"]
        if c["status"] == "counted"
    ]
    assert details == [count, "2 of 3"]


def test_litter_is_neither_listed_nor_a_fault(encoders, tmp_path):
    def train(fold):
        uspppm.train("quick", PATENTS, tmp_path, folds=[fold], overrides=tiny.settings(encoders["bert"], lora_rank=2))

    train(0)
    (base,) = tmp_path.glob("base-*")
    write_tree(base, {".DS_Store": "x", ".model.safetensors.0123abcd.partial": "x"})
    train(1)
    assert uspppm.audit(tmp_path)["passed"]
