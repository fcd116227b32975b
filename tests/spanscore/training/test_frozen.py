"""LoRA training with 8-bit and bf16 products, against peft's float32."""

from types import SimpleNamespace

import pytest
import torch
from accelerate import Accelerator

import uspppm
from spanscore.inference.prediction import score
from spanscore.model.lora import adapted_maps
from spanscore.plan import Group, plan_members
from spanscore.training import frozen
from spanscore.training import int8 as int8_training
from spanscore.training.jobs import RunOptions
from spanscore.training.loop import Fitting
from spanscore.training.step import TrainStep

import tiny
from helpers import make_examples, make_model, weight_hashes

EXAMPLES = make_examples(7)


def adapted(encoder, **keys):
    model = make_model(encoder, lora_rank=2, lora_alpha=6, **keys)
    with torch.no_grad():
        for name, parameter in model.trainable().items():
            if "lora_B" in name:
                parameter.normal_(std=0.05)
    return model


def logits_and_gradients(model):
    model.zero_grad()
    batch = model.collate(EXAMPLES)
    logits = model(batch)[batch.token_labels() >= 0]
    logits.sum().backward()
    gradients = [torch.cat([p.grad.flatten() for n, p in model.trainable().items() if f"lora_{k}" in n]) for k in "AB"]
    return logits.detach(), *gradients


@pytest.mark.parametrize("keys", [{}, {"lora_layers": 1}, {"gradient_checkpointing": True}])
@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("vnni", [False, True])
def test_training_is_close_and_prediction_is_exact(encoders, vnni, family, keys, monkeypatch):
    if not (vnni or torch.backends.mkldnn.is_available()):
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: vnni)
    plain, model = adapted(encoders[family], **keys), adapted(encoders[family], **keys)
    int8_training.attach(model, EXAMPLES[:3])
    for found, expected in zip(logits_and_gradients(model.train()), logits_and_gradients(plain.train()), strict=True):
        assert 0 < (found - expected).norm() < 0.05 * expected.norm()
    torch.testing.assert_close(logits_and_gradients(model.eval()), logits_and_gradients(plain.eval()), atol=0, rtol=0)


@pytest.mark.parametrize("keys", [{}, {"gradient_checkpointing": True}])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_bf16_training_is_close_and_prediction_is_exact(encoders, family, keys):
    plain, model = adapted(encoders[family], **keys), adapted(encoders[family], **keys)
    frozen.attach_bf16(model.encoder)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = logits_and_gradients(model.train())
    for found, expected in zip(rounded, logits_and_gradients(plain.train()), strict=True):
        assert 0 < (found - expected).norm() < 0.05 * expected.norm()
    torch.testing.assert_close(logits_and_gradients(model.eval()), logits_and_gradients(plain.eval()), atol=0, rtol=0)


def test_bf16_products_keep_their_shape_from_batch_to_batch(encoders):
    model, shapes = adapted(encoders["bert"]), set()
    for module in adapted_maps(model.encoder):
        module.register_forward_pre_hook(lambda _, inputs: shapes.add(len(inputs[0])))
    with torch.autocast("cpu", torch.bfloat16):
        for count in range(1, len(EXAMPLES)):
            model(model.collate(EXAMPLES[:count]))
    assert {rows % 64 for rows in shapes} == {0}


def train(folder, encoder, **keys):
    overrides = tiny.settings(encoder, lora_rank=2, batch_size=16, **keys)
    data = tiny.EXAMPLES / "uspppm"
    uspppm.train("quick", data, folder, folds=[0], overrides=overrides, device="cpu", checkpoint_minutes=0)
    return weight_hashes(folder)


def test_a_resumed_run_gives_the_same_bytes(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr(int8_training, "is_fast_on", lambda device: True)
    encoder, step = encoders["bert"], TrainStep.step

    def stop_at_the_second(optimiser, *arguments, **keywords):
        if optimiser.adam.state:
            raise KeyboardInterrupt
        return step(optimiser, *arguments, **keywords)

    whole = train(tmp_path / "whole", encoder, int8_training=True)
    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "step", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "broken", encoder, int8_training=True)
    assert train(tmp_path / "broken", encoder, int8_training=True) == whole != train(tmp_path / "plain", encoder)


def test_other_hardware_says_that_it_trains_in_floats(encoders, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(int8_training, "is_fast_on", lambda device: False)
    assert train(tmp_path / "a", encoders["bert"], int8_training=True) == train(tmp_path / "b", encoders["bert"])
    assert "so it is not used here" in caplog.text


@pytest.mark.parametrize(("keep", "expected"), [("last", [True, False]), ("best", [False, False])])
def test_an_epoch_that_may_be_kept_is_scored_in_float32(encoders, tmp_path, keep, expected):
    model, examples, found = adapted(encoders["roberta"], precision="bf16", epochs=2, keep=keep), make_examples(4), []

    def validate(model):
        plain = adapted(encoders["roberta"])
        plain.load_state_dict(model.state_dict())
        scores = score(model, examples, 6)
        with torch.autocast("cpu", enabled=False):
            exact = score(plain, examples, 6)
        assert scores == pytest.approx(exact, abs=0.02)
        found.append(bool((scores != exact).any()))

    (spec,) = plan_members(model.recipe, [Group("all")])
    job = SimpleNamespace(name="all", spec=spec, recipe=spec.recipe, examples=lambda *_: examples, validate=validate)
    Fitting(model, job, tmp_path, Accelerator(), RunOptions(), {"hardware": {}, "commit": None}).fit()
    assert found == expected
