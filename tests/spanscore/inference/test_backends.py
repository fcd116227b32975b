"""The fast paths, against the plain ones."""

import sys
import threading

import pytest
import torch

import pan24
import uspppm
from spanscore import SpanscoreError
from spanscore.hardware import cores, onednn
from spanscore.inference import int8
from spanscore.inference.prediction import score
from spanscore.inference.runtime import Runtime
from spanscore.model import packing

import tiny
from helpers import make_examples, make_model, write_tree


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_skipping_padding_changes_no_logit_or_gradient(encoders, family, monkeypatch):
    model = make_model(encoders[family]).train()
    batch = model.collate(sorted(make_examples(7), key=lambda example: len(example.ids)))

    def run():
        model.zero_grad()
        logits = model(batch)[batch.token_labels() >= 0]
        logits.square().sum().backward()
        return logits, [parameter.grad for parameter in model.parameters()]

    assert packing.suits(model.encoder)
    packed = run()
    monkeypatch.setattr(packing, "suits", lambda *arguments: False)
    torch.testing.assert_close(packed, run(), atol=1e-4, rtol=1e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_onednn_predicts_the_same_and_stays_out_of_training(encoders, family, monkeypatch):
    def build(faster):
        monkeypatch.setattr(onednn, "is_faster", lambda: faster)
        return make_model(encoders[family])

    plain, fast, examples, calls, linear = build(False), build(True), make_examples(7), [], onednn.linear
    fast.load_state_dict(plain.state_dict())
    monkeypatch.setattr(onednn, "linear", lambda *arguments: calls.append(1) or linear(*arguments))
    items = 1 + max(span.item for example in examples for span in example.spans)
    expected = score(plain, examples, items)
    fast.train()(fast.collate(examples)).sum().backward()
    assert not calls
    assert score(fast, examples, items) == pytest.approx(expected, abs=1e-5)
    assert calls


def test_an_int8_map_is_close_even_with_a_huge_input():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 32), torch.randn(3, 50, 64)
    inputs[..., 7] *= 100
    with torch.no_grad():
        linear.weight[:, 7] /= 100
        error = int8.Int8Linear(int8.quantised(linear, inputs.abs().amax((0, 1))))(inputs) - linear(inputs)
        assert 0 < error.std() < 0.03 * linear(inputs).std()


def test_a_scale_for_each_token_spares_the_others_a_huge_one():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 32), torch.randn(50, 64)
    inputs[0] *= 100
    inputs[1] = 0
    with torch.no_grad():
        shared, own = (
            int8.Int8Linear(int8.quantised(linear, torch.ones(64)), by_token=by)(inputs) for by in (False, True)
        )
        expected = linear(inputs)[1:]
        assert (own[1:] - expected).std() < 0.03 * expected.std() < 0.1 * (shared[1:] - expected).std()


@pytest.mark.parametrize("by_token", [False, True])
def test_an_input_that_is_always_huge_costs_the_others_no_precision(by_token):
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 32), torch.randn(50, 64)
    with torch.no_grad():
        spread = linear(inputs).std()
        inputs[:, 7] *= 1000
        found = int8.Int8Linear(int8.quantised(linear, inputs.abs().amax(0)), by_token=by_token)(inputs)
        assert (found - linear(inputs)).std() < 0.03 * spread


def test_a_model_that_drifts_with_one_scale_gets_one_for_each_token(encoders, caplog):
    model = make_model(encoders["bert"]).eval()
    # One token's inputs to a map become huge.
    model.encoder.encoder.layer[0].intermediate.register_forward_hook(
        lambda module, inputs, output: torch.cat([output[:1] * 1000, output[1:]])
    )
    with caplog.at_level("DEBUG", "spanscore"):
        int8.convert(model, "bert")
    assert "with a scale for each token" in caplog.text


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_int8_on_two_threads_is_close_to_float32(encoders, family):
    model, examples = make_model(encoders[family]).eval(), make_examples(12)
    expected = score(model, examples, 18)
    torch.set_num_threads(2)
    int8.convert(model, family)
    assert 0 < abs(score(model, examples, 18, batch_tokens=30) - expected).max() < 0.03
    assert torch.get_num_threads() == 2


def test_a_model_that_drifts_is_refused(run, patent_model, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "SAFE_WEIGHT_STEPS", 1)
    arguments = ["predict", "-i", tiny.EXAMPLES / "uspppm", "-o", tmp_path / "out", "-m", patent_model]
    assert "drifts in int8" in run("uspppm", *arguments, "--backend", "int8", code=1).stderr
    assert not (tmp_path / "out/submission.csv").exists()


def test_both_tasks_take_the_back_end(pan_model, patent_model):
    rows, texts = [("hinged lid", "cover", "B65"), ("pad", "hub", "B65")], ["One lid.\nTwo covers.\nthree"]
    for call in (
        lambda **how: uspppm.score(rows, patent_model, **how),
        lambda **how: pan24.score(texts, pan_model, level="hard", **how)[0],
    ):
        assert call() != call(backend="int8") == pytest.approx(call(), abs=0.03)
        with pytest.raises(SpanscoreError, match="runs on the CPU"):
            call(backend="int8", device="cuda")
        with pytest.raises(SpanscoreError, match="not a back end"):
            call(backend="onnx")


def test_the_missing_extra_is_named(patent_model, monkeypatch):
    monkeypatch.delitem(sys.modules, "spanscore.inference.int8")
    monkeypatch.delattr("spanscore.inference.int8")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SpanscoreError, match=r"needs onnxruntime.*spanscore\[int8\]"):
        uspppm.score([("lid", "cover", "B65")], patent_model, backend="int8")


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 3),
        ({"cpu.max": "800000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({}, 3),
    ],
)
def test_threads_follow_the_quota_unless_the_user_set_them(files, threads, tmp_path, monkeypatch):
    torch.set_num_threads(3)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with cores.within_quota(write_tree(tmp_path, files)):
        assert torch.get_num_threads() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    with cores.within_quota(tmp_path):
        assert torch.get_num_threads() == threads
    assert torch.get_num_threads() == 3


def test_passes_run_at_once_and_come_back_in_order():
    torch.set_num_threads(2)
    both = threading.Barrier(2, timeout=60)

    def work(item):
        both.wait()
        return item, torch.get_num_threads()

    assert list(cores.parallel_map(work, range(4))) == [(item, 1) for item in range(4)]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_threads_that_take_whole_passes_give_the_same_scores(encoders, family):
    model, examples = make_model(encoders[family]), make_examples(30)
    items = 1 + max(span.item for example in examples for span in example.spans)
    expected, readers = score(model, examples, items, 64), set()
    Runtime("cpu", precision="fp32").prepare({family: model})
    model.head.register_forward_hook(lambda *_: readers.add(threading.current_thread()))
    torch.set_num_threads(3)
    assert score(model, examples, items, 64) == pytest.approx(expected, abs=1e-6)
    assert readers
    assert threading.current_thread() not in readers


@pytest.mark.parametrize(("items", "threads_each"), [(1, 4), (2, 2), (3, 1), (9, 1)])
def test_few_passes_share_out_the_threads(items, threads_each):
    torch.set_num_threads(4)
    assert list(cores.parallel_map(lambda _: torch.get_num_threads(), range(items))) == [threads_each] * items
    assert torch.get_num_threads() == 4


def test_a_second_start_takes_the_conversion_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    model, rows = tiny.ROOT / "tests/stored/format-1/uspppm-companions", [("hinged lid", "cover", "B65")]
    first = uspppm.score(rows, model, backend="int8")
    monkeypatch.setattr(int8, "quantised", None)
    assert uspppm.score(rows, model, backend="int8") == first
