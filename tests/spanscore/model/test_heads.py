"""The head over a label's classes, against values worked by hand and torch's own cross-entropy."""

import math

import pytest
import torch

import uspppm
from spanscore.model.examples import Example, Grade, Span
from spanscore.model.heads import GradedHead
from spanscore.training.objectives.grades import grade_loss

import tiny
from helpers import manifest, read_rows

GRADES = [Grade("antonym", 0.25), Grade("part", 0.25), Grade("synonym", 0.75)]
PATENTS = tiny.EXAMPLES / "uspppm"


def test_the_score_is_the_expected_score_of_the_grades():
    head = GradedHead(1, GRADES)
    head.load_state_dict({"weight": torch.zeros(3, 1), "bias": torch.tensor([0.1, 0.2, 0.7]).log()})
    assert head(torch.zeros(1)).sigmoid().item() == pytest.approx(0.3 * 0.25 + 0.7 * 0.75)


def test_a_new_head_starts_with_about_the_scores_of_the_one_that_it_replaces():
    linear = torch.nn.Linear(1, 1)
    linear.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    head = GradedHead.replacing(linear, [Grade("", n / 4) for n in range(5)] + [Grade("other", 0.25)] * 3)
    logits = torch.linspace(-4, 4, 33)[:, None]
    assert (head(logits).sigmoid() - logits.sigmoid()).abs().max() < 0.05


def test_the_loss_is_the_cross_entropy_of_the_rating_or_else_of_all_ratings_with_that_score():
    spans = [Span(0, 1, 0, grade=grade) for grade in (GRADES[1], Grade("", 0.25), Grade("", 0.5), None)]
    right = GradedHead(1, GRADES).right_grades([Example([0], 1, tuple(spans))])
    logits = torch.tensor([0.1, 0.2, 0.7]).log().expand(1, 4, 3)
    assert grade_loss(logits, right).item() == pytest.approx(-math.log(0.2) - math.log(0.3))


@pytest.fixture(scope="module")
def rated(encoders, tmp_path_factory):
    """A model that has trained on two ratings of each score."""
    folder = tmp_path_factory.mktemp("rated")
    lines = (PATENTS / "train.csv").read_text().splitlines()
    rows = [f"{line},{'ab'[number % 2]}" for number, line in enumerate(lines[1:])]
    (folder / "train.csv").write_text("\n".join([f"{lines[0]},rating", *rows]))
    keys = tiny.settings(encoders["bert"], folds=2, rating_weight=0.5, rdrop_alpha=1, head_dropout=0.1)
    uspppm.train("quick", folder / "train.csv", folder / "model", overrides=keys, folds=[0])
    return folder


def ratings_of(folder):
    model = uspppm.load(folder)
    ((_, network),) = model.networks(model.manifest.members[:1])
    return {grade.rating for grade in network.head.grades}


def test_the_ratings_are_the_classes_and_a_part_of_the_audited_data(rated):
    assert ratings_of(rated / "model") == {"a", "b"}
    assert uspppm.audit(rated / "model", rated / "train.csv")["passed"]
    (other := rated / "other.csv").write_text((rated / "train.csv").read_text().replace(",a\n", ",b\n"))
    assert not uspppm.audit(rated / "model", other)["passed"]


def test_without_ratings_the_scores_are_the_classes(encoders, tmp_path):
    uspppm.train("quick", PATENTS, tmp_path, overrides=tiny.settings(encoders["bert"], folds=2, rating_weight=0.5))
    assert ratings_of(tmp_path) == {""}
    assert "ratings" not in manifest(tmp_path)["data"]


def test_prediction_never_reads_a_rating(rated, tmp_path):
    with_ratings = uspppm.predict(rated / "train.csv", tmp_path / "a.csv", rated / "model")
    without = uspppm.predict(PATENTS / "train.csv", tmp_path / "b.csv", rated / "model")
    assert read_rows(with_ratings) == read_rows(without)


def test_fine_tuning_on_scores_alone_keeps_the_ratings_and_starts_from_the_parents_scores(rated, tmp_path):
    uspppm.train(None, PATENTS, tmp_path, init=rated / "model", overrides={"learning_rate": 1e-12})
    rows = [("hinged lid", "cover", "B65"), ("water pump", "impeller", "F04")]
    assert ratings_of(tmp_path) == {"a", "b"}
    assert uspppm.score(rows, tmp_path) == pytest.approx(uspppm.score(rows, rated / "model"), abs=1e-5)
