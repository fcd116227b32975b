"""What a GPU needs of the engine. All but the marked tests check it on a CPU."""

import warnings
from collections import Counter

import pytest
import torch
from accelerate import Accelerator
from torch.overrides import TorchFunctionMode

import pan24
from spanscore import SpanscoreError
from spanscore.inference import drift, half
from spanscore.inference.prediction import score
from spanscore.model import lora, packing
from spanscore.model.examples import Example, Span
from spanscore.training.step import TrainStep

import tiny
from helpers import make_examples, make_model

EXAMPLES = make_examples(7)
EVERYTHING = {"rdrop_alpha": 1.0, "head_dropout": 0.1, "awp_rate": 0.01, "correlation_weight": 1.0}


class Calls(TorchFunctionMode):
    """Counts the calls that make a host wait for a GPU."""

    def __init__(self):
        super().__init__()
        self.reads = Counter()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name = function.__name__
        masks = name == "__getitem__" and getattr(arguments[1], "dtype", None) == torch.bool
        if masks or name in ("item", "tolist", "__bool__", "__float__", "__int__", "nonzero", "cpu"):
            self.reads[name] += 1
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("pooling", ["tokens", "ordered"])
@pytest.mark.parametrize("family", ["roberta", "deberta"])
def test_a_step_reads_from_the_device_once(encoders, monkeypatch, family, pooling):
    monkeypatch.setattr(packing, "packed", lambda *arguments: packing.padded(*arguments[:4]))
    model = make_model(encoders[family], micro_batch_tokens=60, pooling=pooling, **EVERYTHING)
    optimiser, parted = (
        TrainStep(model, Accelerator()),
        Example([0, 9, 2, 0, 2], 5, (Span(0, 3, 0, 1, (3, 5)),), (3, 2)),
    )
    with Calls() as calls:
        optimiser.step([*EXAMPLES, parted], 0, 1.0, adversarial=True)
    assert calls.reads == {"tolist": 1}
    assert len(optimiser.adam.param_groups) == 2


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_padded_pass_has_the_librarys_vectors_and_gradients(encoders, family, device):
    model = make_model(encoders[family]).eval().to(device)
    batch, encoder = model.collate(EXAMPLES), model.encoder
    types = batch.second_segment.long() * (family in ("bert", "electra"))

    def outcome(hidden):
        vectors = hidden[batch.mask]
        return vectors, torch.autograd.grad(vectors.sin().mean(), list(encoder.encoder.parameters()))

    expected = encoder(batch.ids, attention_mask=batch.mask.long(), token_type_ids=types).last_hidden_state
    torch.testing.assert_close(outcome(packing.padded(encoder, batch.ids, types, batch.mask)), outcome(expected))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_merging_each_step_gives_pefts_gradients(encoders, family):
    def gradients(merged):
        model = make_model(encoders[family], lora_rank=2)
        for tensor in lora.extract(model.encoder).values():
            torch.nn.init.normal_(tensor, std=0.05)
        if merged:
            lora.merge_each_step(model.encoder)
        model(model.collate(EXAMPLES)).square().mean().backward()
        return [parameter.grad for parameter in model.trainable().values()]

    torch.testing.assert_close(gradients(merged=True), gradients(merged=False), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_half_precision_scores_nearly_the_same(encoders, family, precision):
    model = make_model(encoders[family])
    expected = score(model, EXAMPLES, 10)
    half.convert({family: model}, precision)
    assert 0 < abs(score(model, EXAMPLES, 10) - expected).max() < 0.02


def test_a_model_that_drifts_is_refused_or_stays_in_float32(encoders, monkeypatch, caplog):
    monkeypatch.setattr(drift, "VECTOR_DRIFT", 1e-9)
    monkeypatch.setattr(half, "choose_precision", lambda *arguments, training: "bf16")
    model = make_model(encoders["bert"])
    expected = score(model, EXAMPLES, 10)
    half.convert({"bert": model}, "auto")
    assert "so it runs in fp32" in caplog.text
    assert (score(model, EXAMPLES, 10) == expected).all()
    with pytest.raises(SpanscoreError, match=r"drifts in bf16.*--precision fp32"):
        half.convert({"bert": model}, "bf16")


@pytest.mark.gpu
def test_cuda_itself_sees_one_wait_a_step(encoders):
    model = make_model(encoders["roberta"], micro_batch_tokens=60, lora_rank=2, **EVERYTHING).cuda()
    lora.merge_each_step(model.encoder)
    optimiser = TrainStep(model, Accelerator())
    optimiser.step(EXAMPLES, 0, 1.0, adversarial=True)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            optimiser.step(EXAMPLES, 1, 1.0, adversarial=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len([w for w in seen if "called a synchronizing" in str(w.message)]) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["roberta", "deberta"])
@pytest.mark.parametrize("layout", ["pairs", "paragraphs", "windows"])
def test_a_stacked_model_trains_on_cuda_and_predicts_as_on_the_cpu(encoders, tmp_path, family, layout):
    keys = {"layout": layout, "pooling": "contrast", "truncation": "starts", "per_level": False, "keep": "last"}
    stacker = {"topic_encoder": str(encoders["bert"]), "stacker_epochs": 1, "held_out_share": 0.3}
    overrides = tiny.settings(encoders[family], lora_rank=2, average_share=0.5, **keys, **stacker)
    pan24.train("quick", tiny.PAN, tmp_path, overrides=overrides, device="cuda")
    text = ["The lid is shut.\nWho shut it?\nlol no idea"]
    assert pan24.score(text, tmp_path, device="cuda")[0] == pytest.approx(
        pan24.score(text, tmp_path, device="cpu")[0], abs=1e-3
    )
