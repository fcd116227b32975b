"""Resumed runs, fine-tuning and distillation."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file
from scipy.stats import pearsonr

import pan24
import uspppm
from spanscore import SpanscoreError
from spanscore.hardware import provenance
from spanscore.training.jobs import RunOptions
from spanscore.training.objectives.correlation import correlation_loss
from spanscore.training.step import TrainStep
from spanscore.training.teacher import TeacherScores

import tiny
from helpers import manifest, weight_hashes, write_tree

PATENTS, STORED = tiny.EXAMPLES / "uspppm", tiny.ROOT / "tests/stored/format-1"
ROWS = [("hinged lid", "cover", "B65"), ("water pump", "a rotating impeller of steel", "F04")]
TEXT = "The lid is shut.\nWho shut it?\nlol no idea"


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


@pytest.fixture
def keys(encoders):
    return tiny.settings(encoders["bert"], lora_rank=2, batch_size=24, epochs=2, learning_rate=0.01, average_share=0.5)


def test_a_run_goes_on_elsewhere_and_adds_up_its_legs(run, keys, tmp_path, monkeypatch):
    def command(folder):
        return [
            "uspppm",
            "train",
            "--recipe",
            "quick",
            "--data",
            PATENTS,
            "--fold",
            "0",
            "-o",
            folder,
            *tiny.flags(keys),
        ]

    run(*command(tmp_path / "whole"))
    assert "stopped at step 1 of" in run(*command(tmp_path / "here"), "--hours", "0").stdout
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    monkeypatch.setattr(provenance, "hardware", lambda: {"system": "Linux", "cpu": "Another", "cores": 1})
    run(*command(tmp_path / "there"), "--hours", "1")
    assert weight_hashes(tmp_path / "there") == weight_hashes(tmp_path / "whole")
    record = manifest(tmp_path / "there")["members"][0]["training"]
    assert [(train["steps"], train["hardware"]["cpu"] == "Another") for train in record["legs"]] == [
        (1, False),
        (record["steps"] - 1, True),
    ]

    run(*command(tmp_path / "small"), "--hours", "0", "--small-checkpoint")
    full, small = (load_file(tmp_path / name / ".work/fold-0/checkpoint.safetensors") for name in ("here", "small"))
    assert sum(t.nbytes for t in small.values()) < 0.4 * sum(t.nbytes for t in full.values())
    run(*command(tmp_path / "small"))
    assert uspppm.score(ROWS, tmp_path / "small") == pytest.approx(uspppm.score(ROWS, tmp_path / "whole"), abs=0.05)


def test_the_kept_weights_are_the_mean_of_the_last_steps(keys, tmp_path, monkeypatch):
    seen, original = [], TrainStep.step

    def step(self, *arguments, **keywords):
        result = original(self, *arguments, **keywords)
        seen.append(self.model.head.weight.detach().clone())
        return result

    monkeypatch.setattr(TrainStep, "step", step)
    uspppm.train("quick", PATENTS, tmp_path, folds=[0], overrides=keys)
    expected = torch.stack(seen[len(seen) // 2 :]).mean(0)
    torch.testing.assert_close(load_file(tmp_path / "fold-0/head.safetensors")["weight"], expected)


def test_the_correlation_loss_is_scipys():
    scores, labels = torch.tensor([[0.1, 0.7, 9.0], [0.4, 0.2, 0.9]]), torch.tensor([[0, 1, -1], [0.25, 0.5, 1]])
    assert correlation_loss(scores, labels).item() == pytest.approx(
        1 - pearsonr(scores[labels >= 0], labels[labels >= 0])[0], abs=1e-4
    )


def test_patents_fine_tune_at_a_third_of_the_parents_rate(tmp_path):
    uspppm.train(None, PATENTS, tmp_path / "child", init=STORED / "uspppm", overrides={"epochs": 1})
    parent, child = (uspppm.load(f).manifest.recipe["learning_rate"] for f in (STORED / "uspppm", tmp_path / "child"))
    assert child == pytest.approx(parent / 3)


@pytest.mark.parametrize("name", ["uspppm", "uspppm-companions"])
def test_fine_tuning_starts_from_the_parent_and_the_audit_follows_it(tmp_path, name):
    parent = shutil.copytree(STORED / name, tmp_path / "elsewhere/parent")
    frame = pd.read_csv(PATENTS / "train.csv", dtype=str)
    scores = uspppm.train(None, frame, tmp_path / "child", init=parent, overrides={"learning_rate": 1e-12, "epochs": 1})
    first = uspppm.load(parent)
    first.manifest.members = [member for member in first.manifest.members if member.name.endswith("fold-0")]
    assert uspppm.score(ROWS, tmp_path / "child") == pytest.approx(first.score(ROWS), abs=1e-3)
    assert list(scores["before"]) == ["fold-0"]
    assert statuses(uspppm.audit(tmp_path / "child"))["parent"] == "not checked"
    assert statuses(uspppm.audit(tmp_path / "child", parent=tmp_path / "child"))["parent"] == "failed"
    found = statuses(uspppm.audit(tmp_path / "child", PATENTS, parent=parent, retrain=True))
    assert {found[key] for key in ("parent", "fold-0: the parent's score", "fold-0: retrained")} == {"equal"}


@pytest.mark.parametrize("flat", [False, True])
def test_a_stacked_model_is_fine_tuned(run, tmp_path, flat):
    parent = shutil.copytree(STORED / "pan24-stacked", tmp_path / "parent")
    data = shutil.copytree(tiny.PAN / "hard/train", tmp_path / "mine") if flat else tiny.PAN
    printed = run(
        "pan24", "train", "--init", parent, "--data", data, "-o", tmp_path / "child", "--set", "learning_rate=1e-12"
    ).stdout
    assert [line.split(":")[0] for line in printed.splitlines()[:3]] == ["before", "all", "stacker"]
    before, after = (
        model.member_scores(model.manifest.members, [TEXT.split("\n")], [None])
        for model in map(pan24.load, (parent, tmp_path / "child"))
    )
    assert after == pytest.approx(before, abs=1e-4)
    found = statuses(pan24.audit(tmp_path / "child", data))
    assert "failed" not in found.values()
    assert (found["parent"], found["the parent's score"]) == ("equal", "equal")


def test_a_student_follows_its_teacher_and_not_the_labels(encoders, tmp_path):
    frame = pd.read_csv(PATENTS / "train.csv", dtype={"id": str})
    keys = tiny.settings(encoders["bert"], epochs=25, learning_rate=0.005, layout="v1", batch_size=8)
    uspppm.train("quick", frame.assign(score=1 - frame["score"]), tmp_path / "teacher", folds=[0], overrides=keys)
    keys |= {"teacher_weight": 1, "teacher_copies": 1, "encoder_layers": 1}
    uspppm.train(
        "quick",
        frame,
        tmp_path / "student",
        folds=[0],
        overrides=keys,
        teacher=tmp_path / "teacher",
        unlabelled=PATENTS,
    )
    taught, learnt = (uspppm.score(frame, tmp_path / name) for name in ("teacher", "student"))
    assert np.corrcoef(taught, learnt)[0, 1] > 0.6 > 0 > np.corrcoef(frame["score"], learnt)[0, 1]
    assert {"teacher", "unlabelled"} <= manifest(tmp_path / "student")["data"].keys()
    assert json.loads((tmp_path / "student/fold-0/config.json").read_text())["num_hidden_layers"] == 1
    with pytest.raises(SpanscoreError, match="--teacher"):
        uspppm.train("quick", frame, tmp_path / "other", overrides=keys)


@pytest.mark.parametrize("layout", ["pairs", "paragraphs", "windows"])
def test_a_pan_student_of_two_members_is_retrained_by_the_audit(encoders, tmp_path, layout):
    keys = {"layout": layout, "pooling": "contrast", "truncation": "starts", "per_level": False, "teacher_copies": 2}
    keys = tiny.settings(encoders["bert"], members={"twin": {"seed": 1, "weight": 2}}, **keys)
    teacher = STORED / "pan24-stacked"
    assert list(pan24.train("quick", tiny.PAN, tmp_path, overrides=keys, teacher=teacher)) == ["all", "twin-all"]
    found = statuses(pan24.audit(tmp_path, tiny.PAN, retrain=True, encoder=encoders["bert"], parent=teacher))
    assert {found[name] for name in ("teacher", "all: retrained", "twin-all: retrained")} == {"equal"}


@pytest.mark.parametrize("task", [pan24, uspppm])
def test_a_teacher_stops_in_time_and_scores_nothing_twice(encoders, tmp_path, monkeypatch, task):
    asked, original = [], TeacherScores.of

    def noted(self, inputs, score):
        return original(self, inputs, lambda some: asked.extend(some) or score(some))

    monkeypatch.setattr(TeacherScores, "of", noted)
    monkeypatch.setattr("spanscore.training.teacher._PART", 2)
    keys = tiny.settings(encoders["bert"], teacher_copies=1, **({"per_level": False} if task is pan24 else {}))
    data, more = (tiny.PAN, {}) if task is pan24 else (PATENTS, {"folds": [0]})
    task.train("quick", data, tmp_path / "teacher", overrides=keys | {"teacher_copies": 0}, **more)

    def train(name, **limit):
        return task.train("quick", data, tmp_path / name, overrides=keys, teacher=tmp_path / "teacher", **more, **limit)

    train("whole")
    at_once = asked.copy()
    asked.clear()
    for count in (2, 4):
        assert f"teacher stopped at {count} of" in train("legs", hours=0)["paused"]
        assert len(asked) == count
    train("legs")
    assert asked == at_once
    assert weight_hashes(tmp_path / "legs") == weight_hashes(tmp_path / "whole")


def test_a_process_scores_its_own_share_and_then_what_the_others_have_left(tmp_path, monkeypatch):
    asked = []

    def halves(numbers):
        def score(part):
            asked.append(part)
            return [[number / 2] for number in part]

        return TeacherScores(tmp_path, "hash", RunOptions(hours=0)).of(numbers, score)

    halves([0])
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert halves([0, 1, 2, 3, 4, 1]) == [[0], [0.5], [1], [1.5], [2], [0.5]]
    assert asked == [[0], [1, 3], [4, 2]]


def test_a_finished_member_and_its_stacker_are_reused(encoders, tmp_path, monkeypatch):
    stacker = {"topic_encoder": str(encoders["bert"]), "stacker_epochs": 1, "per_level": False, "held_out_share": 0.4}
    keys = tiny.settings(encoders["bert"], **stacker)
    pan24.train("quick", tiny.PAN, tmp_path / "whole", overrides=keys)
    for part in (["stacker"], ["all"], []):
        pan24.train("quick", tiny.PAN, tmp_path / "apart", overrides=keys, members=part)
    monkeypatch.setattr(TrainStep, "step", None)
    monkeypatch.setattr("pan24.stacker.training.mix", None)
    pan24.train("quick", tiny.PAN, tmp_path / "again", overrides=keys, reuse=[tmp_path / "whole"])
    assert weight_hashes(tmp_path / "whole") == weight_hashes(tmp_path / "apart") == weight_hashes(tmp_path / "again")


def odd_encoder(encoders, folder, config):
    torch.manual_seed(0)
    config.vocab_size, config.initializer_range = 2000, 0.5
    config.architectures = ["FunnelModel"] if config.model_type == "funnel" else None
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    shutil.copy(encoders["bert"] / "tokenizer.json", folder)
    return folder


def test_an_encoder_that_sees_its_padding_reads_texts_alone(encoders, tmp_path):
    config = transformers.FunnelConfig(
        block_sizes=[1, 1], num_decoder_layers=1, d_model=16, n_head=2, d_head=8, d_inner=16
    )
    keys = tiny.settings(odd_encoder(encoders, tmp_path / "funnel", config))
    uspppm.train("quick", PATENTS, tmp_path / "model", folds=[0], overrides=keys)
    model = uspppm.load(tmp_path / "model")
    assert model.score(ROWS)[0] == pytest.approx(model.score(ROWS[:1])[0], abs=1e-6)
    with pytest.raises(SpanscoreError, match="no gradient checkpointing"):
        uspppm.train("quick", PATENTS, tmp_path / "other", overrides=keys | {"gradient_checkpointing": True})


def test_a_config_with_no_model_type_is_named(encoders, tmp_path):
    folder = write_tree(shutil.copytree(encoders["bert"], tmp_path / "encoder"), {"config.json": {"hidden_size": 16}})
    with pytest.raises(SpanscoreError, match=r'config\.json: has no "model_type"'):
        uspppm.train("quick", PATENTS, tmp_path / "model", overrides=tiny.settings(folder))
