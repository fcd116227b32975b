"""The losses and AWP, against values worked out without the code under test."""

import math

import pytest
import torch
from scipy.special import expit
from scipy.stats import entropy

from spanscore.training.objectives.awp import perturbed
from spanscore.training.objectives.bce import masked_bce
from spanscore.training.objectives.rdrop import rdrop_loss

LN3 = math.log(3)


def test_masked_bce_by_hand():
    # The sigmoids are 1/2, 3/4 and 1/4; the 9 is masked.
    logits = torch.tensor([[0.0, LN3], [9.0, -LN3]], requires_grad=True)
    loss = masked_bce(logits, torch.tensor([[1.0, 0.5], [-1.0, 0.0]]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2) - (math.log(0.75) + math.log(0.25)) / 2 - math.log(0.75))
    assert logits.grad.flatten().tolist() == pytest.approx([-0.5, 0.25, 0, 0.25])


def test_rdrop_by_hand():
    # p1 = 1/2 and p2 = 3/4, so KL(p1||p2) = ln(4/3) / 2 and KL(p2||p1) = 3/4 ln(3/2) + 1/4 ln(1/2).
    divergence = math.log(4 / 3) / 2 + 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    loss = rdrop_loss(torch.tensor([0.0, 5.0]), torch.tensor([LN3, -5.0]), torch.tensor([1.0, -1.0]), alpha=5)
    assert loss.item() == pytest.approx(math.log(2) + math.log(4 / 3) + 5 * divergence)


def test_rdrop_equals_the_two_way_softmax_form():
    first, second, labels = [0.3, -2.0, 4.0], [1.1, 0.5, 3.0], [0, 1, 1]
    expected = 0
    for a, b, label in zip(first, second, labels, strict=True):
        p, q = [1 - expit(a), expit(a)], [1 - expit(b), expit(b)]
        expected += -math.log(p[label]) - math.log(q[label]) + 2 * (entropy(p, q) + entropy(q, p))
    loss = rdrop_loss(torch.tensor(first), torch.tensor(second), torch.tensor(labels).float(), alpha=2)
    assert loss.item() == pytest.approx(expected)


def test_rdrop_is_finite_for_extreme_half_precision_logits():
    first, second = torch.tensor([60000.0]).half(), torch.tensor([-60000.0]).half()
    assert rdrop_loss(first, second, torch.ones(1), alpha=1).item() == pytest.approx(180_000)


def parameter(values, gradient):
    tensor = torch.nn.Parameter(torch.tensor(values))
    tensor.grad = gradient and torch.tensor(gradient)
    return tensor


@pytest.mark.parametrize("scale", [1.0, 65536.0])
@pytest.mark.parametrize(
    ("epsilon", "expected"), [(1.0, [3.4, -4.3, 0]), (0.1, [3.3, -4.3, 0]), (0.01, [3.03, -4.04, 0])]
)
def test_awp_step_by_hand(epsilon, expected, scale):
    # |w| = 5 and g/|g| = (4, -3, 12)/13, so a rate of 0.26 moves by (0.4, -0.3, 1.2) before the clamp.
    weight = parameter([3.0, -4.0, 0.0], [4 * scale, -3 * scale, 12 * scale])
    with perturbed({"weight": weight}, rate=0.26, epsilon=epsilon):
        assert weight.tolist() == pytest.approx(expected)
    assert weight.tolist() == [3, -4, 0]


def test_awp_restores_exactly_after_an_error():
    weight = parameter([0.1, 0.7], [1.0, 2.0])
    before = weight.detach().clone()
    with pytest.raises(KeyboardInterrupt), perturbed({"weight": weight}, rate=0.3, epsilon=0.3):
        raise KeyboardInterrupt
    assert torch.equal(weight, before)


@pytest.mark.parametrize(
    ("name", "gradient"),
    [("bias", [1.0]), ("weight", None), ("weight", [0.0]), ("weight", [math.inf]), ("weight", [math.nan])],
)
def test_awp_leaves_biases_and_unusable_gradients(name, gradient):
    weight = parameter([2.0], gradient)
    with perturbed({name: weight}, rate=1, epsilon=1):
        assert weight.item() == 2
