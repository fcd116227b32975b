"""Several seeds, tables of runs, trackers, refitting, and ranking."""

import json
import statistics

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pan24
import uspppm
from evaluator import evaluate
from evaluator.items import PEARSON
from evaluator.patents.phrases import read_phrases
from evaluator.significance import interval, paired_p, unit_sums
from spanscore import SpanscoreError
from spanscore.inference.embedding import Embedder
from uspppm.jobs import ranking_pairs
from uspppm.summary import warn_of_weak_scores

import tiny
from helpers import manifest, weight_hashes, write_tree

PATENTS = tiny.EXAMPLES / "uspppm"
ROWS = [("hinged lid", "cover", "B65"), ("water pump", "impeller", "F04")]


@pytest.fixture
def keys(encoders):
    return tiny.settings(encoders["bert"], folds=2)


def test_each_seed_is_the_run_of_that_seed(keys, patent_model, tmp_path):
    uspppm.train("quick", PATENTS, tmp_path / "a", overrides=keys, seeds=[0, 2])
    uspppm.train("quick", PATENTS, tmp_path / "two", overrides=keys | {"seed": 2})
    assert weight_hashes(tmp_path / "a/seed-0") == weight_hashes(patent_model)
    assert weight_hashes(tmp_path / "a/seed-2") == weight_hashes(tmp_path / "two")


def test_a_folder_of_seeds_is_summed_up_as_one_system(keys, tmp_path):
    result = uspppm.train("quick", PATENTS, tmp_path / "a", overrides=keys, seeds=[0, 2])
    each = [manifest(tmp_path / f"a/seed-{seed}")["scores"]["cv"] for seed in (0, 2)]
    assert result["summary"] == {"CV": {"mean": statistics.fmean(each), "sd": statistics.stdev(each), "values": each}}
    together = evaluate(tmp_path / "a", PATENTS)
    assert together["seeds"]["pearson"] == pytest.approx(each)
    assert (
        evaluate([tmp_path / f"a/seed-{n}/oof.csv" for n in (0, 2)], PATENTS, names=["a", "a"])["seeds"]
        == together["seeds"]
    )
    with pytest.raises(SpanscoreError, match="holds a model for each seed"):
        uspppm.load(tmp_path / "a")


def test_pan_seeds_hold_out_the_same_documents_and_members_keep_seeds_of_their_own(encoders, tmp_path):
    keys = tiny.settings(encoders["bert"], held_out_share=0.5, members={"twin": {"seed": 10}})
    pan24.train("quick", tiny.PAN, tmp_path, level="hard", overrides=keys, seeds=[0, 1])
    assert len({manifest(tmp_path / f"seed-{seed}")["files"]["hard/held-out.npy"] for seed in (0, 1)}) == 1
    assert [member["recipe"]["seed"] for member in manifest(tmp_path / "seed-1")["members"]] == [1, 11]


def simulated_system(generator, truth, seeds, quality):
    """Each seed has a quality of its own, and so all of its predictions are better or worse."""
    units = np.arange(len(truth)) // 5
    runs = [truth + generator.normal(0, quality * generator.lognormal(0, 0.15), len(truth)) for _ in range(seeds)]
    return [np.stack([unit_sums(PEARSON, truth, run, units) for run in runs])]


def test_a_comparison_of_seeds_keeps_its_false_alarms_where_one_of_single_runs_does_not():
    generator, alarms, covered = np.random.default_rng(0), {1: 0, 3: 0}, 0
    for trial in range(80):
        truth = generator.normal(size=1000)
        for seeds in alarms:
            first, second = (simulated_system(generator, truth, seeds, 1) for _ in range(2))
            alarms[seeds] += paired_p(PEARSON, first, second, trial, 199) <= 0.05
        low, high = interval(PEARSON, first, trial, 200)
        covered += low < 2**-0.5 < high
    assert alarms[3] <= 8 < 24 < alarms[1]
    assert covered >= 72
    assert paired_p(PEARSON, first, simulated_system(generator, truth, 3, 2.5), 0) < 0.05


def test_with_much_data_the_test_over_seeds_is_welchs():
    generator, truth = np.random.default_rng(1), np.random.default_rng(2).normal(size=40_000)
    systems = [simulated_system(generator, truth, 4, quality) for quality in (1, 1.2)]
    scores = [PEARSON.from_sums(system[0].sum(axis=1)) for system in systems]
    assert paired_p(PEARSON, *systems, 0) == pytest.approx(ttest_ind(*scores, equal_var=False).pvalue, rel=0.05)


def test_the_mean_over_levels_has_an_interval_and_a_test(tmp_path):
    for answer in (0, 1):
        pan24.baseline(tiny.PAN, tmp_path / str(answer), answer, split="train")
    result = evaluate([tmp_path / "0", tmp_path / "1"], tiny.PAN, split="train")
    first, second = result["systems"]
    low, high = first["mean_interval"]
    assert low < first["mean"] < high
    assert high - low < statistics.fmean(b - a for a, b in first["intervals"].values())
    assert (result["comparisons"][-1]["score"], result["comparisons"][-1]["difference"]) == (
        "mean",
        first["mean"] - second["mean"],
    )


def test_the_table_of_runs_shows_only_the_keys_that_differ(run, keys, patent_model, tmp_path):
    uspppm.train("quick", PATENTS, tmp_path / "longer", overrides=keys | {"epochs": 2})
    uspppm.train("quick", PATENTS, tmp_path / "paused", overrides=keys | {"batch_size": 8}, hours=0)
    rows = uspppm.models([patent_model, tmp_path / "longer", tmp_path / "paused"])
    assert [row["differences"] for row in rows] == [
        {"epochs": e, "batch_size": b} for e, b in ((1, 96), (2, 96), (1, 8))
    ]
    assert rows[1]["scores"] == {"CV": manifest(tmp_path / "longer")["scores"]["cv"]}
    header, _, paused = run("uspppm", "models", tmp_path / "longer", tmp_path / "paused").stdout.splitlines()
    assert (header.split(), "(unfinished)" in paused) == (["Model", "CV", "Minutes", "epochs", "batch_size"], True)


def test_tensorboard_gets_the_metrics_and_nothing_is_tracked_unasked(keys, tmp_path):
    uspppm.train("quick", PATENTS, tmp_path / "plain", overrides=keys, folds=[0])
    uspppm.train("quick", PATENTS, tmp_path / "model", overrides=keys | {"epochs": 3}, folds=[0], track="tensorboard")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model-logs", "plain"]
    events = EventAccumulator(str(tmp_path / "model-logs/fold-0")).Reload()
    lines = [json.loads(line) for line in (tmp_path / "model/fold-0/metrics.jsonl").read_text().splitlines()]
    for name in ("loss", "held_out"):
        expected = [(line["step"], pytest.approx(line[name])) for line in lines if name in line]
        assert [(event.step, event.value) for event in events.Scalars(name)] == expected


def test_a_refit_trains_on_everything_predicts_alone_and_has_no_score(run, keys, patent_model, tmp_path):
    printed = run(
        "uspppm", "train", "--recipe", "quick", "--data", PATENTS, "-o", tmp_path, "--refit", *tiny.flags(keys)
    ).stdout
    assert "all: Trained on all of the data, so it has no held-out score." in printed
    assert manifest(tmp_path)["scores"]["cv"] == manifest(patent_model)["scores"]["cv"]
    model = uspppm.load(tmp_path)
    expected = model.score(ROWS)
    model.manifest.members = [member for member in model.manifest.members if member.name == "all"]
    assert model.score(ROWS) == expected != uspppm.score(ROWS, patent_model)
    report = uspppm.audit(tmp_path, PATENTS, retrain=True, encoder=keys["encoder"], against=PATENTS / "train.csv")
    assert [(c["detail"][:6]) for c in report["checks"] if c["status"] == "failed"] == ["8 of 8"]


def test_train_says_when_a_model_has_learnt_nothing_or_its_folds_do_not_pool(encoders, patent_model, tmp_path, caplog):
    keys = tiny.settings(encoders["bert"], head_init="prior", learning_rate=1e-12, held_out_share=0.5)
    pan24.train("quick", tiny.PAN, tmp_path, level="hard", overrides=keys)
    assert "hard is no better than a constant answer" in caplog.text
    record = uspppm.load(patent_model).manifest
    for pooled, warned in ((0.78, False), (0.4, True)):
        caplog.clear()
        for member in record.members:
            member.scores["pearson"] = 0.8
        record.scores = {"folds": {"fold-0": 0.8, "fold-1": 0.8}, "cv": pooled}
        warn_of_weak_scores(record)
        assert ("lies far below" in caplog.text, "constant" in caplog.text) == (warned, False)


def test_a_candidates_score_does_not_depend_on_the_others(patent_model):
    model = uspppm.load(patent_model)
    (alone,) = model.rank("hinged lid", ["cover"])
    (among,) = (row for row in model.rank("hinged lid", ["cover", *tiny.WORDS[:20]], top=None) if row["index"] == 0)
    assert among["score"] == pytest.approx(alone["score"], abs=1e-6)


def test_rank_keeps_other_columns_and_every_row_of_a_repeated_phrase(run, patent_model, tmp_path):
    write_tree(tmp_path, {"t.csv": "patent,Target,score\n0012,Cover,a\n=7,lid,b\n99,COVER,c\n"})
    found = json.loads(
        run("uspppm", "rank", "cap", "top", "--targets", tmp_path / "t.csv", "-m", patent_model, "--json").stdout
    )
    assert [row["anchor"] for row in found] == ["cap"] * 3 + ["top"] * 3
    assert {(row["target"], row["patent"], row["input_score"]) for row in found} == {
        ("Cover", "0012", "a"),
        ("COVER", "99", "c"),
        ("lid", "=7", "b"),
    }
    printed = run("uspppm", "rank", "cap", "--targets", tmp_path / "t.csv", "-m", patent_model).stdout
    assert printed.startswith("target,score,patent,input_score\n")
    assert ",'=7,b" in printed


def test_rank_keeps_two_columns_of_one_name_in_a_folders_table_and_in_a_frame(patent_model, tmp_path):
    write_tree(tmp_path, {"t.csv": "note,target,note\nfirst,lid,second\n"})
    frame = pd.DataFrame([["first", "lid", "second"]], columns=["note", "target", "note"])
    for (found,) in (uspppm.rank("cap", tmp_path, patent_model), uspppm.load(patent_model).rank("cap", frame)):
        assert (found["target"], found["note"], found["note.1"]) == ("lid", "first", "second")


def test_candidates_are_embedded_once(patent_model, encoders, monkeypatch):
    embedded, original = [], Embedder.of
    monkeypatch.setattr(Embedder, "of", lambda self, texts, *a: embedded.extend(texts) or original(self, texts, *a))
    model = uspppm.load(patent_model)
    for anchor in (["a lid", "a pump"], "a valve"):
        model.rank(anchor, tiny.WORDS[:30], 2, shortlist=5, first_stage=encoders["bert"])
    assert sorted(embedded) == sorted([*tiny.WORDS[:30], "a lid", "a pump", "a valve"])


def test_pairs_for_ranking_keep_true_labels_and_call_only_unlabelled_pairs_unrelated():
    rows = read_phrases(PATENTS, labelled=True).rows
    labels, (keys, given) = {row.key[:2]: row.score for row in rows}, ranking_pairs(rows, 1, 0)
    assert [label.score for label in given] == [labels.get(key[:2], 0) for key in keys]
    assert {(key[:2] in labels, bool(key.context)) for key in keys} == {
        (a, b) for a in (True, False) for b in (True, False)
    }
