"""Fitting a blend's weights and thresholds, on truth and on held-out files, and what a blend takes as input."""

import random

import numpy as np
import pytest
from sklearn.metrics import f1_score

import pan24
import uspppm
from evaluator import evaluate
from pan24.task import StyleChange
from spanscore import SpanscoreError

import tiny
from helpers import changes, read_rows, write_tree

SEEDS = tiny.ROOT / "tests/stored/format-2/uspppm-seeds"
HALVED = (
    "def score(documents, level):\n    return [[0.45 if line.isupper() else 0.05 for line in d[1:]] for d in documents]"
)


@pytest.fixture
def data(tmp_path):
    """A new author shouts."""
    generator, files = random.Random(0), {}
    for number in range(30):
        truth = generator.choices([0, 1], k=3)
        lines = [" ".join(generator.sample(tiny.WORDS, 6)) for _ in range(4)]
        files[f"hard/problem-{number}.txt"] = "\n".join(
            t.upper() if c else t for t, c in zip(lines, [0, *truth], strict=True)
        )
        files[f"hard/truth-problem-{number}.json"] = {"changes": truth}
    return write_tree(tmp_path / "data", files)


@pytest.mark.parametrize("seed", range(3))
def test_the_fitted_threshold_is_the_best_by_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    truth = generator.integers(2, size=60).astype(float)
    scores = (truth / 4 + generator.random(60) / 2).round(2)
    best = max(f1_score(truth, scores > value, average="macro") for value in scores)
    threshold = StyleChange().fit_threshold(truth, scores, 0.5)
    assert f1_score(truth, scores > threshold, average="macro") == pytest.approx(best)


@pytest.mark.parametrize("weights", [None, [1, 1]])
def test_halved_probabilities_get_a_threshold_that_the_blend_keeps(data, tmp_path, weights):
    system = write_tree(tmp_path / "mine", {"system.py": HALVED})
    scores = pan24.blend([system, system], tmp_path / "blend", truth=data, weights=weights)
    assert (scores["macro_f1"], scores["models"]["model1"] < 0.4) == (1, True)
    assert "could not be checked for leaks" in scores["note"]
    pan24.blend([tmp_path / "blend"] * 2, tmp_path / "outer", trust_code=True)
    for model in ("blend", "outer"):
        pan24.predict(data, tmp_path / f"out-{model}", tmp_path / model, trust_code=True)
        assert evaluate(tmp_path / f"out-{model}", data)["scores"]["hard"] == 1


def test_what_fitted_the_threshold_counts_as_seen(pan_model, data, tmp_path):
    pan24.blend([pan_model, pan_model], tmp_path / "blend", truth=data, weights=[1, 1])
    assert not pan24.audit(tmp_path / "blend", against=data)["passed"]


def test_folders_of_solutions_vote(tmp_path):
    for name, answer in (("a", [1, 1, 0]), ("b", [1, 0, 0]), ("c", [0, 1, 1])):
        write_tree(tmp_path / name, {"easy/solution-problem-7.json": {"changes": answer}})
    folders = [tmp_path / name for name in "abc"]
    pan24.blend(folders, tmp_path / "out")
    assert changes(tmp_path / "out") == {"easy/solution-problem-7.json": [1, 1, 0]}
    with pytest.raises(SpanscoreError, match="is also an input"):
        pan24.blend(folders, tmp_path / "a")


def test_weights_from_out_of_fold_files_are_applied_to_the_test_files(tmp_path):
    generator = np.random.default_rng(0)
    a, b = generator.random((2, 40))
    rows = {"truth": 0.75 * a + 0.25 * b, "a-oof": a, "b-oof": b}
    files = {f"{name}.csv": "id,score\n" + "".join(f"r{n},{v}\n" for n, v in enumerate(rows[name])) for name in rows}
    files["truth.csv"] = "id,anchor,target,score\n" + "".join(f"r{n},a{n},t,{v}\n" for n, v in enumerate(rows["truth"]))
    write_tree(tmp_path, files | {"a.csv": "id,score\nx,1\ny,0\n", "b.csv": "id,score\ny,1\nx,0\n"})
    stand_ins = [tmp_path / "a-oof.csv", tmp_path / "b-oof.csv"]
    uspppm.blend(
        [tmp_path / "a.csv", tmp_path / "b.csv"], tmp_path / "out.csv", truth=tmp_path / "truth.csv", fit_on=stand_ins
    )
    assert {row["id"]: float(row["score"]) for row in read_rows(tmp_path / "out.csv")} == {"x": 0.75, "y": 0.25}


def test_a_trained_pan_model_stands_for_its_held_out_table(encoders, data, tmp_path):
    keys = tiny.settings(encoders["bert"], held_out_share=0.5)
    trained = pan24.train("quick", data, tmp_path / "ours", overrides=keys)
    system = write_tree(tmp_path / "mine", {"system.py": HALVED})
    pan24.predict(data, tmp_path / "out", system, probabilities=tmp_path / "mine.csv")
    stand_ins = [tmp_path / "ours", tmp_path / "mine.csv"]
    scores = pan24.blend([tmp_path / "ours", system], tmp_path / "blend", truth=data, fit_on=stand_ins)
    assert (scores["pairs"], scores["models"]["model1"]) == (45, pytest.approx(trained["hard"]["macro_f1"]))
    assert scores["weights"]["model2"] > 0.99


def test_a_folder_of_seeds_is_blended_as_its_seeds(run, tmp_path):
    assert "seed-1: weight 0.500" in run("uspppm", "blend", SEEDS, "-o", tmp_path, "--weights", "1").stdout
    rows = [("lid", "cover", "B65")]
    each = [uspppm.score(rows, SEEDS / f"seed-{seed}")[0] for seed in (0, 1)]
    assert uspppm.score(rows, tmp_path) == [pytest.approx(np.mean(each))]


def test_a_folder_of_seeds_predicts_into_a_folder_for_each(tmp_path):
    source = tiny.EXAMPLES / "uspppm"
    assert uspppm.predict(source, tmp_path / "all", SEEDS) == tmp_path / "all"
    alone = uspppm.predict(source, tmp_path / "one", SEEDS / "seed-1")
    assert read_rows(tmp_path / "all/seed-1/submission.csv") == read_rows(alone)
    assert read_rows(tmp_path / "all/seed-0/submission.csv") != read_rows(alone)


def test_a_table_may_name_its_problems_after_their_files(tmp_path):
    table = "level,problem,boundary,probability\nhard,problem-1,0,0.9\nhard,problem-2.txt,0,0.1\n"
    truth = {f"truth/hard/truth-problem-{n}.json": {"changes": [2 - n]} for n in (1, 2)}
    write_tree(tmp_path, truth | {"p.csv": table})
    assert evaluate(tmp_path / "p.csv", tmp_path / "truth")["scores"]["hard"] == 1
