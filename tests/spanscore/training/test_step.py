import copy
import math

import pytest
import torch
from accelerate import Accelerator

from spanscore.errors import SpanscoreError
from spanscore.model.batching import shard_by_tokens, under_budget, updates
from spanscore.recipe import Recipe
from spanscore.training.step import TrainStep, rate_factor

from helpers import fail_above, make_examples, make_model

EXAMPLES = make_examples(7)


def gradients(model):
    return {name: parameter.grad.clone() for name, parameter in model.trainable().items()}


def stepped(model, *, adversarial=False):
    result = TrainStep(model, Accelerator()).step(EXAMPLES, 0, 1.0, adversarial=adversarial)
    return result.loss, gradients(model)


def plain_gradient(model):
    """The mean token loss, one unpadded sequence at a time, with none of our batching or losses."""
    model.zero_grad()
    terms = []
    for example in EXAMPLES:
        types = [int(place >= example.second_segment) for place in range(len(example.ids))]
        hidden = model.encoder(torch.tensor([example.ids]), token_type_ids=torch.tensor([types])).last_hidden_state[0]
        for start, end, _, label, *_ in example.spans:
            p = model.head(hidden[start:end]).sigmoid()
            terms.append(-label * p.log() - (1 - label) * (1 - p).log())
    loss = torch.cat(terms).mean()
    loss.backward()
    return loss.item(), gradients(model)


@pytest.mark.parametrize(
    "keys", [{"micro_batch_tokens": 1}, {"micro_batch_tokens": 50}, {"gradient_checkpointing": True}]
)
def test_an_update_does_not_depend_on_how_it_is_cut_up(encoders, keys):
    loss, found = stepped(make_model(encoders["bert"], max_grad_norm=0, **keys))
    expected_loss, expected = plain_gradient(make_model(encoders["bert"]))
    assert loss == pytest.approx(expected_loss, abs=1e-6)
    torch.testing.assert_close(found, expected)


def test_awp_steps_from_the_original_weights_with_the_perturbed_gradient(encoders):
    model = make_model(
        encoders["bert"], awp_rate=0.05, awp_epsilon=0.1, micro_batch_tokens=30, max_grad_norm=0, weight_decay=0
    )
    reference, before = copy.deepcopy(model.state_dict()), make_model(encoders["bert"])
    _, clean = plain_gradient(before)
    with torch.no_grad():
        for name, w in before.named_parameters():
            if name.endswith("weight"):
                move = 0.05 * w.norm() * clean[name] / clean[name].norm()
                w += torch.maximum(torch.minimum(move, 0.1 * w.abs()), -0.1 * w.abs())
    _, expected = plain_gradient(before)
    _, found = stepped(model, adversarial=True)
    torch.testing.assert_close(found, expected)
    assert not torch.allclose(found["head.weight"], clean["head.weight"], atol=1e-3)
    # Adam's first step is the learning rate times the gradient's sign.
    torch.testing.assert_close(
        model.head.weight, reference["head.weight"] - 1e-5 * found["head.weight"].sign(), atol=1e-7, rtol=0
    )


def test_processes_get_about_as_many_tokens_each():
    assert [len(example.ids) for example in EXAMPLES] == [8, 13, 18, 23, 8, 13, 18]
    for ranks, tokens in ((2, [49, 52]), (4, [23, 26, 26, 26])):
        shares = shard_by_tokens(EXAMPLES, ranks)
        assert sorted(sum(len(example.ids) for example in share) for share in shares) == tokens
        assert sorted((example for share in shares for example in share), key=EXAMPLES.index) == EXAMPLES


def test_rdrop_sees_two_different_dropout_masks(encoders):
    losses = [stepped(make_model(encoders["bert"], head_dropout=0.5, rdrop_alpha=alpha))[0] for alpha in (1, 2, 3)]
    assert losses[1] - losses[0] > 0.01
    assert losses[2] - losses[1] == pytest.approx(losses[1] - losses[0], rel=1e-3)


def test_clipping_bounds_the_gradient(encoders):
    _, found = stepped(make_model(encoders["bert"], max_grad_norm=0.01))
    assert math.hypot(*(gradient.norm() for gradient in found.values())) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_gives_nearly_the_float32_gradient(encoders, precision):
    keys = {"awp_rate": 0.01, "max_grad_norm": 0}
    _, expected = stepped(make_model(encoders["bert"], **keys), adversarial=True)
    model = make_model(encoders["bert"], precision=precision, **keys)
    optimiser = TrainStep(model, Accelerator())
    for _ in range(8):
        optimiser.step(EXAMPLES, 0, 0.0, adversarial=True)
    torch.testing.assert_close(model.head.weight.grad, expected["head.weight"], atol=0.02, rtol=0)
    assert not torch.equal(model.head.weight.grad, expected["head.weight"])


def test_lora_trains_only_the_top_adapters_and_the_head(encoders):
    _, found = stepped(make_model(encoders["deberta"], lora_rank=2, lora_layers=1, gradient_checkpointing=True))
    assert all(name.startswith("head.") or (".layer.1." in name and ".lora_" in name) for name in found)
    assert sum(bool(gradient.any()) for name, gradient in found.items() if "lora_B" in name) == 6


def test_out_of_memory_halves_the_pass_and_keeps_the_update(encoders, caplog):
    _, expected = stepped(make_model(encoders["bert"]))
    _, found = stepped(fail_above(make_model(encoders["bert"]), 40))
    torch.testing.assert_close(found, expected)
    assert "going on with 32 tokens" in caplog.text


def test_out_of_memory_on_one_sequence_names_the_fix(encoders):
    with pytest.raises(SpanscoreError, match=r"one sequence of 23 tokens.*gradient_checkpointing"):
        stepped(fail_above(make_model(encoders["bert"]), 5))


@pytest.mark.parametrize(
    ("schedule", "tail"), [("constant", [1, 1, 1]), ("linear", [1, 2 / 3, 1 / 3]), ("cosine", [1, 0.75, 0.25])]
)
def test_schedules(schedule, tail):
    recipe = Recipe(encoder="x", schedule=schedule, warmup=0.4)
    assert [rate_factor(recipe, step, 5) for step in range(5)] == pytest.approx([0.5, 1, *tail])


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("unit", ["sequences", "items"])
def test_an_epoch_holds_every_example_once(unit, grouped):
    examples = make_examples(301)
    recipe = Recipe(encoder="x", batch_size=4, batch_unit=unit, group_by_length=grouped)
    plan = updates(examples, recipe, seed=1)
    assert sorted(e.spans[0].item for update in plan for e in update) == [e.spans[0].item for e in examples]
    sizes = sorted(sum(len(e.spans) if unit == "items" else 1 for e in update) for update in plan)
    assert set(sizes[1:]) <= ({4, 5} if unit == "items" else {4})
    assert plan == updates(examples, recipe, seed=1) != updates(examples, recipe, seed=2)


def test_passes_are_sorted_and_within_the_budget():
    batches = under_budget(make_examples(8), 40)
    assert [[len(e.ids) for e in batch] for batch in batches] == [[23], [23], [18, 18], [13, 13, 8], [8]]
