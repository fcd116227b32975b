"""Whole runs: saving, resuming, sharing a folder, and several processes."""

import json
import os
import random
import shutil
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file

import pan24
import uspppm
from pan24.jobs import LevelJob
from spanscore.errors import SpanscoreError
from spanscore.io.locks import locked
from spanscore.store import tensors
from spanscore.training.step import TrainStep

import tiny
from helpers import manifest, read_rows, tree, weight_hashes, write_tree

PATENTS, PAN = tiny.EXAMPLES / "uspppm", tiny.PAN
EVERYTHING = {"rdrop_alpha": 1, "encoder_dropout": 0.1, "awp_rate": 0.01, "micro_batch_tokens": 100, "batch_size": 16}
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(tiny.ROOT)}


def train(folder, encoder, *, folds=(0,), data=PATENTS, **keys):
    overrides = tiny.settings(encoder, **keys)
    return uspppm.train("quick", data, folder, folds=folds, overrides=overrides, device="cpu", checkpoint_minutes=0)


def command(folder, encoder, *launcher, fold=0, **keys):
    return [
        sys.executable, *launcher, "-m", "uspppm", "train", "--recipe", "quick", "--data", PATENTS, "-o", folder,
        "--fold", str(fold), "--device", "cpu", "--checkpoint-minutes", "0",
        *tiny.flags(tiny.settings(encoder, **keys)),
    ]  # fmt: skip


def without_locks(folder):
    return {name for name in tree(folder) if not name.endswith(".lock")}


def interrupt_at(monkeypatch, step):
    original, calls = TrainStep.step, []

    def counted(*arguments, **keywords):
        calls.append(keywords["adversarial"])
        if len(calls) == step:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    monkeypatch.setattr(TrainStep, "step", counted)
    return calls


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_moved_model_predicts_what_it_did_in_training(encoders, tmp_path, family, rank):
    encoder = shutil.copytree(encoders[family], tmp_path / "encoder")
    train(tmp_path / "model", encoder, lora_rank=rank, learning_rate=0.01, epochs=2, **EVERYTHING)
    shutil.rmtree(encoder)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert without_locks(moved) == {"manifest.json", *manifest(moved)["files"]}
    assert not any(str(tmp_path).encode() in content for content in tree(moved).values())
    predicted = {
        row["id"]: row["score"] for row in read_rows(uspppm.predict(PATENTS / "train.csv", tmp_path / "out", moved))
    }
    held_out = read_rows(moved / "oof.csv")
    assert len(held_out) == 16
    assert [float(predicted[row["id"]]) for row in held_out] == pytest.approx(
        [float(row["score"]) for row in held_out], abs=1e-5
    )


def test_training_learns_and_logs(encoders, tmp_path):
    train(tmp_path / "model", encoders["bert"], epochs=30, learning_rate=0.01)
    log = [json.loads(line) for line in (tmp_path / "model/fold-0/metrics.jsonl").read_text().splitlines()]
    losses = [line["loss"] for line in log if "loss" in line]
    # With soft labels the loss cannot fall below their own entropy, about 0.37 here.
    assert losses[-1] < 0.8 * losses[0]
    assert [line["running_r"] for line in log if "loss" in line][-1] > 0.5
    assert [line["epoch"] for line in log if "held_out" in line] == list(range(1, 31))


def test_scoring_only_the_last_epoch_changes_no_weight(encoders, tmp_path):
    for which in ("all", "last"):
        train(tmp_path / which, encoders["bert"], epochs=3, score_epochs=which)
    log = [json.loads(line) for line in (tmp_path / "last/fold-0/metrics.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in log if "held_out" in line] == [3]
    assert weight_hashes(tmp_path / "last") == weight_hashes(tmp_path / "all")


def test_the_seed_alone_decides_the_weights(encoders, tmp_path):
    header, *rows = (PATENTS / "train.csv").read_text().splitlines()
    write_tree(tmp_path, {"reversed.csv": "\n".join([header, *reversed(rows)])})
    train(tmp_path / "a", encoders["bert"], **EVERYTHING)
    train(tmp_path / "b", encoders["bert"], data=tmp_path / "reversed.csv", **EVERYTHING)
    train(tmp_path / "c", encoders["bert"], seed=1, **EVERYTHING)
    assert weight_hashes(tmp_path / "a") == weight_hashes(tmp_path / "b") != weight_hashes(tmp_path / "c")


@pytest.mark.parametrize("keys", [{}, {"lora_rank": 2}, {"precision": "fp16"}])
@pytest.mark.parametrize("step", [2, 4, 6])
def test_a_resumed_run_gives_the_same_bytes(encoders, tmp_path, monkeypatch, step, keys):
    keys = EVERYTHING | keys | {"epochs": 2, "awp_from_epoch": 2}
    train(tmp_path / "whole", encoders["bert"], **keys)
    calls = interrupt_at(monkeypatch, step)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", encoders["bert"], **keys)
    with pytest.raises(SpanscoreError, match="training has not finished"):
        uspppm.score([("a", "b", "A01")], tmp_path / "broken")
    train(tmp_path / "broken", encoders["bert"], **keys)
    del calls[step - 1]
    assert calls == [False] * 3 + [True] * 3
    assert weight_hashes(tmp_path / "broken") == weight_hashes(tmp_path / "whole")


def test_a_run_killed_at_a_random_moment_gives_the_same_bytes(encoders, tmp_path):
    keys = EVERYTHING | {"epochs": 12}
    train(tmp_path / "whole", encoders["bert"], **keys)
    folder = tmp_path / "killed"
    with subprocess.Popen(command(folder, encoders["bert"], **keys), env=ONE_THREAD) as process:
        while not (folder / ".work/fold-0/checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        time.sleep(random.Random(0).uniform(0, 0.2))
        process.kill()
    assert not manifest(folder)["members"]
    train(folder, encoders["bert"], **keys)
    assert weight_hashes(folder) == weight_hashes(tmp_path / "whole")
    assert without_locks(folder) == {"manifest.json", *manifest(folder)["files"]}


def test_a_full_disk_spoils_no_checkpoint(encoders, tmp_path, monkeypatch):
    train(tmp_path / "whole", encoders["bert"], batch_size=16)
    original, saved = tensors.save_file, []

    def fill_up(values, path, metadata):
        if saved:
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        original(values, path, metadata)
        saved.append(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(tensors, "save_file", fill_up)
        with pytest.raises(SpanscoreError, match=r"checkpoint\.safetensors: cannot be written: No space"):
            train(tmp_path / "model", encoders["bert"], batch_size=16)
    work = tree(tmp_path / "model/.work/fold-0")
    assert set(work) == {"checkpoint.safetensors", "metrics.jsonl"}
    assert work["checkpoint.safetensors"] == saved[0]
    train(tmp_path / "model", encoders["bert"], batch_size=16)
    assert weight_hashes(tmp_path / "model") == weight_hashes(tmp_path / "whole")


@pytest.mark.parametrize("stop", [0, 3])
def test_the_best_epoch_is_kept_across_a_resume(encoders, tmp_path, monkeypatch, stop):
    heads, scores = [], iter([0.0, 0.9, 0.5])

    def validate(self, model):
        heads.append(model.head.weight.detach().clone())
        return next(scores)

    def go():
        overrides = tiny.settings(encoders["roberta"], epochs=3)
        return pan24.train("paper", PAN, tmp_path, level="hard", overrides=overrides, device="cpu")

    monkeypatch.setattr(LevelJob, "validate", validate)
    if stop:
        interrupt_at(monkeypatch, stop)
        with pytest.raises(KeyboardInterrupt):
            go()
    assert go()["hard"]["macro_f1"] == 0.9
    assert torch.equal(load_file(tmp_path / "hard/head.safetensors")["weight"], heads[1])
    assert not torch.equal(heads[1], heads[2])


def test_finished_folds_are_skipped_and_others_added(encoders, tmp_path, monkeypatch):
    train(tmp_path, encoders["bert"], folds=[1])
    before = tree(tmp_path / "fold-1")
    calls = interrupt_at(monkeypatch, 0)
    scores = train(tmp_path, encoders["bert"], folds=None)
    assert (len(calls), len(scores["folds"]), scores["rows"]) == (3, 4, 64)
    assert tree(tmp_path / "fold-1") == before


def test_nothing_else_is_overwritten(encoders, tmp_path):
    train(tmp_path / "model", encoders["bert"])
    write_tree(tmp_path, {"notes/mine.txt": "keep", "less.csv": (PATENTS / "train.csv").read_text().rsplit("\n", 2)[0]})
    before = tree(tmp_path)
    with pytest.raises(SpanscoreError, match="epochs: 1 there, 2 here"):
        train(tmp_path / "model", encoders["bert"], epochs=2)
    with pytest.raises(SpanscoreError, match="train: different content"):
        train(tmp_path / "model", encoders["bert"], data=tmp_path / "less.csv")
    with pytest.raises(SpanscoreError, match="holds files but no model"):
        train(tmp_path / "notes", encoders["bert"])
    with pytest.raises(SpanscoreError, match="a model for uspppm, not for pan24"):
        pan24.train("quick", PAN, tmp_path / "model")
    assert tree(tmp_path) == before


def test_a_recipe_that_cannot_start_does_not_take_the_folder(encoders, tmp_path):
    with pytest.raises(SpanscoreError, match="max_length"):
        train(tmp_path, encoders["bert"], max_length=999)
    assert list(train(tmp_path, encoders["bert"])["folds"]) == ["fold-0"]


def test_divergence_stops_the_run(encoders, tmp_path):
    with pytest.raises(SpanscoreError, match=r"fold-0: training stopped at step 2 of 3 because the loss is nan"):
        train(tmp_path, encoders["bert"], learning_rate=1e30, batch_size=16)
    assert not manifest(tmp_path)["members"]


def test_one_member_has_one_trainer(encoders, tmp_path):
    with locked(tmp_path / ".work/fold-0.lock"), pytest.raises(SpanscoreError, match="another process is training"):
        train(tmp_path, encoders["bert"])


def test_folds_train_side_by_side_into_one_folder(encoders, tmp_path, patent_model):
    jobs = [subprocess.Popen(command(tmp_path, encoders["bert"], fold=n, folds=2), env=ONE_THREAD) for n in (0, 1)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert weight_hashes(tmp_path) == weight_hashes(patent_model)
    assert manifest(tmp_path)["scores"] == manifest(patent_model)["scores"]
    assert without_locks(tmp_path) == {"manifest.json", *manifest(tmp_path)["files"]}


def test_two_processes_make_the_updates_of_one(encoders, tmp_path):
    # Six sequences in updates of five and one: uneven shares, then a process with nothing to do.
    # The dropout is too rare to occur, as each process draws its own masks. A large Adam epsilon
    # makes the step follow the gradient's size.
    keys = {"rdrop_alpha": 1, "head_dropout": 1e-12, "awp_rate": 0.05, "awp_epsilon": 0.1, "epochs": 2}
    keys |= {"batch_unit": "sequences", "batch_size": 5, "learning_rate": 0.1, "adam_epsilon": 1, "max_grad_norm": 0}
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = ONE_THREAD | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    subprocess.run(command(tmp_path / "two", encoders["bert"], *launcher, **keys), env=environment, check=True)
    train(tmp_path / "one", encoders["bert"], **keys)
    one, two = (load_file(tmp_path / name / "fold-0/model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)
    name = "encoder.layer.0.output.dense.weight"
    assert (one[name] - load_file(encoders["bert"] / "model.safetensors")[name]).abs().max() > 1e-3
    assert manifest(tmp_path / "two")["members"][0]["training"]["hardware"]["processes"] == 2


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_model_trained_on_a_gpu_scores_alike_on_a_cpu(encoders, tmp_path, family, precision):
    overrides = tiny.settings(encoders[family], epochs=4, precision=precision, **EVERYTHING)
    uspppm.train("quick", PATENTS, tmp_path, folds=[0], overrides=overrides, device="cuda")
    rows = [("hinged lid", "cover", "B65"), ("hinged lid", "eyelid", "B65")]
    assert uspppm.score(rows, tmp_path, device="cuda") == pytest.approx(
        uspppm.score(rows, tmp_path, device="cpu"), abs=1e-4
    )
