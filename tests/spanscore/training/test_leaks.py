"""With random labels, every honest held-out score is near chance, whatever a model descends from."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest

import pan24
import uspppm
from evaluator import evaluate
from spanscore import SpanscoreError
from spanscore.io.files import sha256

import tiny
from helpers import edit_manifest, manifest, read_rows, write_tree

GRADES = [0, 0.25, 0.5, 0.75, 1]


def random_rows(seed, anchors):
    """A target's label is random, but the same in all of its anchor's rows, so that a tiny model can memorise it."""
    generator, rows = random.Random(seed), []
    for _ in range(anchors):
        anchor, score = " ".join(generator.sample(tiny.WORDS, 3)), generator.choice(GRADES)
        rows += [(anchor, target, "A01", score) for target in generator.sample(tiny.WORDS, 2)]
    return pd.DataFrame(rows, columns=["anchor", "target", "context", "score"])


ROWS, FRESH = random_rows(0, 60), random_rows(1, 60)


@pytest.fixture(scope="module")
def train(encoders):
    def run(folder, data=ROWS, keys=None, **flags):
        own = tiny.settings(encoders["bert"], folds=2, epochs=30, learning_rate=0.01, batch_size=128, orders=1)
        return uspppm.train("quick", data, folder, overrides=own | {"score_epochs": "last"} | (keys or {}), **flags)

    return run


@pytest.fixture(scope="module")
def parent(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks") / "parent"
    train(folder)
    # The tests below mean something only if the model has memorised its rows.
    assert np.corrcoef(uspppm.score(ROWS, folder), ROWS["score"])[0, 1] > 0.5
    return folder


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_a_teacher_that_saw_the_fold_leaves_no_figure(train, parent, tmp_path):
    scores = train(tmp_path, keys={"epochs": 1}, teacher=parent, unlabelled=ROWS)
    assert scores["folds"] == {"fold-0": None, "fold-1": None}
    assert "cv" not in scores
    assert "No score: all 30 held-out anchors were seen" in scores["notes"]["fold-0"]
    assert not list(tmp_path.rglob("oof.csv"))


def test_a_teacher_that_held_out_the_fold_does_not_label_it(train, tmp_path):
    train(tmp_path / "teacher", keys={"epochs": 1}, folds=[0])
    scores = train(tmp_path / "student", keys={"epochs": 1}, folds=[0], teacher=tmp_path / "teacher", unlabelled=ROWS)
    assert (scores["rows"], "notes" in scores) == (60, False)


def test_a_child_of_the_same_folds_keeps_its_figure_but_its_parent_has_none(train, parent, tmp_path):
    scores = train(tmp_path, keys={"epochs": 1}, init=parent)
    assert (scores["rows"], scores["before"]) == (120, {"fold-0": None, "fold-1": None})


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rows: rows.iloc[1:].assign(id=range(len(rows) - 1)).sample(frac=1, random_state=0),
        lambda rows: rows.assign(anchor=rows["anchor"].str.upper().str.replace(" ", "-"), context="B65"),
        lambda rows: rows.rename(columns={"anchor": "target", "target": "anchor"}),
    ],
    ids=["less one row", "respelt", "swapped"],
)
def test_a_parents_rows_are_known_by_their_content(train, tmp_path, disguise):
    train(tmp_path / "parent", keys={"epochs": 1}, refit=True)
    train(tmp_path / "teacher", FRESH, {"epochs": 1}, folds=[0], init=tmp_path / "parent")
    data = saved(disguise(ROWS), tmp_path / "mine.csv")
    scores = train(
        tmp_path / "child", data, {"epochs": 1}, teacher=tmp_path / "teacher", init=tmp_path / "parent", refit=True
    )
    assert manifest(tmp_path / "child")["members"][0]["scores"]["rows"] == 0
    assert scores.get("rows", 0) <= 60
    assert not uspppm.audit(tmp_path / "parent", against=data)["passed"]


def test_only_the_unseen_anchors_are_scored_and_the_audit_catches_a_record_that_hides_the_rest(train, parent, tmp_path):
    data, child = saved(pd.concat([ROWS, FRESH]), tmp_path / "mine.csv"), tmp_path / "child"
    scores = train(child, data, {"epochs": 1}, teacher=parent)
    assert {row["anchor"] for row in read_rows(child / "oof.csv")} == set(FRESH["anchor"])
    assert "are left out of the score" in scores["notes"]["fold-0"]
    assert uspppm.audit(child, data, parent=parent)["passed"]

    train(tmp_path / "plain", data, {"epochs": 1})
    record = shutil.copy(tmp_path / "plain/fold-0/trained-on.npy", child / "fold-0")
    edit_manifest(child, lambda values: values["files"].update({"fold-0/trained-on.npy": sha256(child / record)}))
    failed = [c["name"] for c in uspppm.audit(child, parent=parent)["checks"] if c["status"] == "failed"]
    assert failed == ["what the teacher has seen"]


def test_a_blend_is_not_fitted_or_scored_on_a_models_training_rows(parent, tmp_path):
    with pytest.raises(SpanscoreError, match="a model has seen all of its anchors"):
        uspppm.blend([parent, parent], tmp_path / "fitted", truth=ROWS)
    fixed = uspppm.blend([parent, parent], tmp_path / "fixed", truth=ROWS, weights=[1, 1])
    assert "pearson" not in fixed
    assert "No score" in fixed["note"]
    assert (
        uspppm.blend([parent, parent], tmp_path / "mixed", truth=pd.concat([ROWS, FRESH]), weights=[1, 1])["rows"]
        == 120
    )


def test_an_auditor_finds_training_rows_among_predictions(parent, tmp_path):
    both = pd.concat([ROWS, FRESH], ignore_index=True)
    result = evaluate(uspppm.score(both, parent), both, train=saved(ROWS, tmp_path / "train.csv"))
    assert result["overlap"] == {"pearson": {"seen": 120, "total": 240}}
    expected = np.corrcoef(uspppm.score(FRESH, parent), FRESH["score"])[0, 1]
    assert result["slices"]["without training anchors"]["pearson"]["score"] == pytest.approx(expected, abs=1e-4)
    assert uspppm.audit(parent, against=saved(FRESH, tmp_path / "fresh.csv"))["passed"]
    assert not uspppm.audit(parent, against=saved(both, tmp_path / "both.csv"))["passed"]


@pytest.mark.parametrize("seed", range(3))
def test_no_chain_of_parents_teachers_reuse_and_blends_scores_above_chance(train, parent, tmp_path, seed):
    generator, models, figures = random.Random(seed), [parent], []
    everything = pd.concat([ROWS, FRESH, random_rows(2, 60)], ignore_index=True)
    for step in range(5):
        folder, how = tmp_path / str(step), generator.choice(["init", "teacher", "reuse", "blend"])
        data = everything.head(180 + 45 * step).sample(frac=0.97, random_state=step)
        if how == "blend":
            scores = uspppm.blend([models[-1], generator.choice(models)], folder, truth=data, weights=[1, 1])
        else:
            keys = {"fold_seed": generator.randrange(3), "epochs": 12, "teacher_weight": 1}
            source = {how: models if how == "reuse" else models[-1]}
            scores = train(folder, data, keys, **source, **({"unlabelled": data} if how == "teacher" else {}))
        figures += [(scores[key], scores["rows"]) for key in ("cv", "pearson") if scores.get(key) is not None]
        models.append(folder)
    assert figures
    # An anchor's two rows share a label, so they count as one. By chance, r has a deviation of 1 / sqrt(anchors).
    assert [(r, rows) for r, rows in figures if r > 3 / (rows / 2) ** 0.5] == []


def pan_files(seed, count, change=lambda lines: lines):
    generator, files = random.Random(seed), {}
    for number in range(count):
        lines = change([" ".join(generator.sample(tiny.WORDS, 5)) for _ in range(4)])
        files[f"hard/train/problem-{seed}{number}.txt"] = "\n".join(lines)
        files[f"hard/train/truth-problem-{seed}{number}.json"] = {"changes": [number % 2, 1, 0][: len(lines) - 1]}
    return files


@pytest.mark.parametrize("how", ["init", "teacher"])
@pytest.mark.parametrize(
    "change",
    [lambda lines: lines[1:], lambda lines: [line.upper() + "." for line in reversed(lines)]],
    ids=["cut", "mixed"],
)
def test_pan_documents_are_known_when_edited_and_when_they_only_chose_an_epoch(encoders, tmp_path, how, change):
    keys = tiny.settings(encoders["bert"], held_out_share=0.5)
    pan24.train(
        "quick", write_tree(tmp_path / "a", pan_files(1, 20)), tmp_path / "first", overrides=keys | {"epochs": 2}
    )
    again = write_tree(tmp_path / "b", pan_files(1, 20, change))
    scores = pan24.train("quick", again, tmp_path / "second", overrides=keys, **{how: tmp_path / "first"})
    assert {own["macro_f1"] for own in scores.values()} == {None}
    assert "No score" in scores["hard"]["note"]
    assert pan24.audit(tmp_path / "second", again)["passed"]
    assert not pan24.audit(tmp_path / "first", against=again)["passed"]
    with pytest.raises(SpanscoreError, match="a model has seen all of its documents"):
        pan24.blend([tmp_path / "first"] * 2, tmp_path / "blend", truth=again)


def test_a_document_that_stands_twice_in_the_data_is_not_scored(encoders, tmp_path):
    files = pan_files(1, 10)
    data = write_tree(
        tmp_path / "data", files | {name.replace("train", "validation"): own for name, own in files.items()}
    )
    scores = pan24.train(
        "quick", data, tmp_path / "model", overrides=tiny.settings(encoders["bert"], held_out="validation")
    )
    assert scores["hard"]["macro_f1"] is None
