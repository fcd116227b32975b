"""The figures and the table that go into a paper."""

import json

import pytest
from sklearn.metrics import precision_score, recall_score

import evaluator

from helpers import write_tree

TRUTH, GOOD, POOR = [1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 1, 0, 0]


@pytest.fixture
def folder(tmp_path):
    files = {"truth/truth-problem-1.json": TRUTH, "good/solution-problem-1.json": GOOD}
    files["poor/solution-problem-1.json"] = POOR
    return write_tree(tmp_path, {name: json.dumps({"changes": changes}) for name, changes in files.items()})


def test_precision_and_recall_are_scikit_learns(folder):
    result = evaluator.evaluate(folder / "good", folder / "truth")
    assert list(result["precision"].values()) == [precision_score(TRUTH, GOOD)]
    assert list(result["recall"].values()) == [recall_score(TRUTH, GOOD)]


def test_latex_is_booktabs_with_the_best_score_in_bold_and_details_indented(run, folder):
    flags = "-p", folder / "poor", "-p", folder / "good", "-t", folder / "truth", "--format", "latex"
    lines = run("evaluate", *flags).stdout.splitlines()
    assert [lines[1], lines[3]] == [r"\toprule", r"\midrule"]
    # The F1 of changes is 4/5, and that of the others 8/9.
    (bold,) = (line for line in lines if "textbf" in line)
    assert r"good & \textbf{0.8444}" in bold
    assert lines[lines.index(bold) + 2] == r"\quad recall of changes & 0.6667 \\"
