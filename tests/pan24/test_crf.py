"""The stacker's sums over all answers, against listing those answers."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from pan24.stacker import crf
from pan24.stacker.mixing import ChangeScores, best_threshold, fit_weights, weight_count

WEIGHTS = weight_count(inputs=1)


def listed(cases, counts):
    """{answers: probability}, with run lengths read off the answers as text."""
    weights = {}
    for answers in itertools.product((0, 1), repeat=len(cases)):
        text = "".join(map(str, answers))
        runs = [min(len(text[:b].rpartition("1")[2]), crf.RUN - 1) for b in range(len(text))]
        total = sum(cases[b][y][r] for b, (y, r) in enumerate(zip(answers, runs, strict=True)))
        weights[answers] = math.exp(total + counts[min(sum(answers), crf.COUNTS - 1)])
    whole = sum(weights.values())
    return {answers: weight / whole for answers, weight in weights.items()}


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=9), min_size=1, max_size=3), st.integers(0, 99))
def test_probabilities_equal_those_from_listing_every_answer(truths, seed):
    torch.manual_seed(seed)
    lengths = torch.tensor([len(truth) for truth in truths])
    cases, counts = torch.randn(int(lengths.sum()), 2, crf.RUN), torch.randn(len(truths), crf.COUNTS)
    tables = [listed(c.tolist(), n.tolist()) for c, n in zip(cases.split(lengths.tolist()), counts, strict=True)]
    expected = [sum(p * a[b] for a, p in t.items()) for t, n in zip(tables, lengths, strict=True) for b in range(n)]
    assert crf.change_probabilities(cases, counts, lengths).tolist() == pytest.approx(expected)
    path = torch.tensor([step for truth in truths for step in crf.path_of(truth)])
    likelihood = sum(math.log(table[tuple(truth)]) for table, truth in zip(tables, truths, strict=True))
    assert float(crf.log_likelihood(cases, counts, lengths, path)) == pytest.approx(likelihood, abs=1e-4)


def test_a_long_sure_document_does_not_overflow():
    cases = torch.zeros(1500, 2, crf.RUN)
    cases[:, 1] = torch.tensor([60.0, -60.0, 0.0]).repeat(500)[:, None]
    found = crf.change_probabilities(cases, torch.zeros(1, crf.COUNTS), torch.tensor([1500]))
    assert found.tolist() == pytest.approx([1, 0, 0.5] * 500)


def test_mixing_finds_the_weight_that_made_the_labels():
    torch.manual_seed(0)
    count, signal = 3000, torch.randn(3000)
    terms = torch.zeros(count, crf.RUN, WEIGHTS - 1)
    terms[:, :, 0] = signal[:, None]
    evidence = ChangeScores(
        torch.zeros(count, 2, crf.RUN), torch.zeros(count, crf.COUNTS), terms, torch.ones(count, dtype=torch.long)
    )
    labels = torch.bernoulli((2 * signal).sigmoid()).long()
    weights = fit_weights(evidence, torch.stack([labels, torch.zeros_like(labels)], 1), torch.zeros(WEIGHTS), 1.0)
    assert weights.tolist() == pytest.approx([0, -2, *[0] * (WEIGHTS - 2)], abs=0.2)


def test_the_threshold_is_the_one_that_true_labels_would_choose():
    generator = np.random.default_rng(0)
    probabilities = generator.beta(6, 1, 20_000)
    truth = generator.random(len(probabilities)) < probabilities

    def f1(cut):
        return f1_score(truth, probabilities > cut, average="macro")

    assert f1(best_threshold(probabilities)) > max(map(f1, np.arange(0.3, 0.95, 0.05))) - 0.005 > f1(0.5) + 0.05
