"""Extra epochs, and training them on from a finished model."""

import json

import pytest

import uspppm
from spanscore.errors import SpanscoreError
from spanscore.training.step import TrainStep

import tiny
from helpers import manifest, weight_hashes, write_tree

PATENTS = tiny.EXAMPLES / "uspppm"
# Three steps an epoch.
KEYS = {"epochs": 2, "batch_size": 16, "learning_rate": 0.006, "schedule": "linear", "warmup": 0}


@pytest.fixture
def train(encoders, tmp_path):
    def run(name, start=None, *, data=PATENTS, fold=0, **keys):
        overrides = tiny.settings(encoders["bert"], **KEYS | keys)
        flags = {"folds": [fold], "device": "cpu", "checkpoint_minutes": 0, "start_from": start}
        uspppm.train("quick", data, tmp_path / name, overrides=overrides, **flags)
        return tmp_path / name

    return run


def count_steps(monkeypatch, stop=None):
    original, calls = TrainStep.step, []

    def counted(*arguments, **keywords):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    monkeypatch.setattr(TrainStep, "step", counted)
    return calls


def log_of(folder, key):
    lines = map(json.loads, (folder / "fold-0/metrics.jsonl").read_text().splitlines())
    return [line for line in lines if key in line]


def test_each_extra_epoch_has_a_schedule_and_a_score_of_its_own(train):
    folder = train("model", extra_epochs=2, score_epochs="last")
    rates = [1000 * line["rate"] for line in log_of(folder, "rate")]
    assert rates == pytest.approx([6, 5, 4, 3, 2, 1, 6, 4, 2, 6, 4, 2])
    assert [line["epoch"] for line in log_of(folder, "held_out")] == [2, 3, 4]


@pytest.mark.parametrize(
    "keys", [{}, {"lora_rank": 2, "encoder_dropout": 0.1}, {"precision": "fp16"}, {"average_share": 0.5}]
)
def test_going_on_from_a_model_gives_the_bytes_of_one_run(train, monkeypatch, keys):
    whole, first = train("whole", extra_epochs=2, **keys), train("first", **keys)
    calls = count_steps(monkeypatch)
    second = train("second", first, extra_epochs=1, **keys)
    third = train("third", second, extra_epochs=2, **keys)
    assert len(calls) == 6
    assert weight_hashes(third) == weight_hashes(whole) != weight_hashes(second)
    assert [line["loss"] for line in log_of(third, "loss")] == [line["loss"] for line in log_of(whole, "loss")]
    assert manifest(third)["members"][0]["training"]["earlier"] == manifest(second)["members"][0]["training"]


def test_a_stopped_continuation_resumes_and_keeps_its_origin(train, monkeypatch):
    whole, first = train("whole", extra_epochs=1), train("first")
    calls = count_steps(monkeypatch, stop=2)
    with pytest.raises(KeyboardInterrupt):
        train("second", first, extra_epochs=1)
    second = train("second", extra_epochs=1)
    assert len(calls) == 4
    assert weight_hashes(second) == weight_hashes(whole)
    assert manifest(second)["members"][0]["training"]["earlier"]["steps"] == 6


def test_a_model_that_the_recipe_does_not_pass_through_is_refused(train, tmp_path):
    first = train("first")
    write_tree(tmp_path, {"fewer.csv": "\n".join((PATENTS / "train.csv").read_text().splitlines()[:-1])})
    for keys, cause in [
        ({"extra_epochs": 0}, "use --set extra_epochs=1 or more"),
        ({"seed": 1}, "seed: 0 there, 1 here"),
        ({"fold": 1}, "fold-1: not trained there"),
        ({"data": tmp_path / "fewer.csv"}, "train: different content"),
    ]:
        with pytest.raises(SpanscoreError, match=f"(?s)first: --from needs.*{cause}"):
            train("second", first, **{"extra_epochs": 1} | keys)
    uspppm.blend([first, train("other", seed=1)], tmp_path / "blend", weights=[1, 1])
    with pytest.raises(SpanscoreError, match="a blend cannot be trained further"):
        train("second", tmp_path / "blend", extra_epochs=1)
    (first / "fold-0/head.safetensors").write_bytes(b"")
    with pytest.raises(SpanscoreError, match="differs from its recorded hash"):
        train("second", first, extra_epochs=1)
    assert not (tmp_path / "second").exists()


def test_the_flag_takes_the_shipped_model_by_name(run, encoders, tmp_path):
    settings = tiny.flags(tiny.settings(encoders["bert"], extra_epochs=1))
    flags = ["--recipe", "quick", "--data", PATENTS, "-o", tmp_path / "out", "--from", "default", *settings]
    assert "encoder: 'MoritzLaurer/" in run("uspppm", "train", *flags, code=1).stderr
