"""The window layout, and the keys that choose training pairs."""

from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pan24.layouts import layout_of
from pan24.layouts.base import Labelled
from pan24.layouts.windows import windows
from pan24.recipe import Recipe
from spanscore.model.encoders import load_tokenizer
from spanscore.model.network import SpanModel
from spanscore.store.recipe_files import load_recipe


@given(st.lists(st.integers(1, 10), max_size=30), st.integers(1, 6), st.none() | st.integers(2, 9))
def test_windows_fit_and_cover_every_boundary(sizes, overlap, first):
    found = list(windows(sizes, 20, overlap, first))
    assert all(len(run) > 1 and sum(sizes[run.start : run.stop]) <= 20 for run in found)
    assert {pair for run in found for pair in pairwise(run)} == set(pairwise(range(len(sizes))))


def test_a_window_scores_each_boundary_from_its_two_sides(encoders):
    recipe = Recipe(encoder="x", max_length=64, layout="windows", pooling="ordered", span="all")
    model = SpanModel.pretrained(encoders["bert"], load_tokenizer(encoders["bert"]), recipe, 0.5).eval()
    layout = layout_of(model.tokenizer, recipe)
    (example,) = layout.for_training([Labelled(["a b", "c", "d e f"], [0, 1])])
    assert [(s.start, s.end, s.versus, s.label) for s in example.spans] == [(0, 3, (3, 5), 0), (3, 5, (5, 9), 1)]
    with torch.no_grad():
        hidden = model.encoder(torch.tensor([example.ids])).last_hidden_state[0]
        left, right = hidden[3:5].mean(0), hidden[5:9].mean(0)
        distance = ((left - right).square().mean() / (1 / 2 + 1 / 4) ** 0.5).log()
        expected = model.head(torch.cat([left, right, distance[None]])).sigmoid().item()
    scores = layout.score(model, [["one"], [], ["a b", "c", "d e f"], ["x " * 500] * 9])
    assert (len(scores), scores[1], layout.cut) == (10, pytest.approx(expected, abs=1e-5), 9)


def test_max_repeats_keeps_some_copies_of_a_pair(encoders):
    layout = layout_of(load_tokenizer(encoders["bert"]), Recipe(encoder="x", max_repeats=2))
    documents = [Labelled(["a", "b"], [0])] * 5 + [Labelled(["a", "b"], [1])]
    assert [example.spans[0].label for example in layout.for_training(documents)] == [0, 0, 1]


def test_softened_labels_keep_the_pairs_that_the_truth_decides(encoders):
    layout = layout_of(load_tokenizer(encoders["bert"]), load_recipe(Recipe, "default"))

    def labels(changes):
        (example,) = layout.for_training([Labelled(list("abcde"), changes)])
        return {(span.start, span.versus): span.label for span in example.spans}

    hard, soft = labels([0, 0, 1, 1]), labels([0.4, 0.3, 0.9, 0.6])
    assert {pair: round(label) for pair, label in soft.items()} == hard
    assert list(soft.values()) == [0.4, 0.4, 0.9, 0.3, 0.9, 0.9, 0.6]
