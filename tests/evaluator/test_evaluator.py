import json
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

import pan24
from evaluator import evaluate, macro_f1, pearson
from evaluator.items import MACRO_F1, PEARSON
from evaluator.significance import holm, interval, paired_p, unit_sums
from spanscore.errors import SpanscoreError

import tiny
from helpers import write_tree

TRUTH = {
    "easy/val/truth-problem-1.json": [1, 0, 1],
    "easy/val/truth-problem-2.json": [1],
    "hard/val/truth-problem-1.json": [0, 1],
}
GUESS = {
    "easy/solution-problem-1.json": [1, 0, 0],
    "easy/solution-problem-2.json": [1],
    "hard/solution-problem-1.json": [0, 1],
}
PHRASES = """id,anchor,target,context,score
a,red lid,red lid,A01,1
b,red lid,lid,A01,0.25
c,pin,<i>hub,B65,0.5
d,pin,axle,B65,0
"""


def answers(folder, files):
    return write_tree(folder, {name: {"changes": values} for name, values in files.items()})


@pytest.fixture
def pan(tmp_path):
    return answers(tmp_path / "guess", GUESS), answers(tmp_path / "truth", TRUTH)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1))
def test_macro_f1_is_scikit_learns(pairs):
    truth, predicted = zip(*pairs, strict=True)
    assert macro_f1(truth, predicted) == pytest.approx(
        f1_score(truth, predicted, labels=[0, 1], average="macro", zero_division=0)
    )


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1000)), min_size=1), st.sampled_from([1e-3, 1e-9]))
def test_pearson_is_scipys_or_undefined(pairs, scale):
    truth, predicted = np.array(pairs).T
    found = pearson(truth / 4, 0.1 + predicted * scale)
    assert found == (
        pytest.approx(stats.pearsonr(truth, predicted)[0], abs=1e-6) if np.ptp(truth) and np.ptp(predicted) else None
    )


@pytest.mark.parametrize(("truth", "predicted"), [([0, 1], [1]), ([0, 1], [0.2, 0.9]), ([0, 1], [-1, 1]), ([], [])])
def test_macro_f1_refuses_what_it_would_misread(truth, predicted):
    with pytest.raises(SpanscoreError):
        macro_f1(truth, predicted)


def test_pan_scores_and_prototext_by_hand(run, pan, tmp_path):
    # Easy pools to F1 = 2/3 for label 0 and 4/5 for label 1.
    for _ in range(2):
        result = json.loads(
            run("evaluate", "--predictions", pan[0], "--truth", pan[1], "--output", tmp_path, "--json").stdout
        )
    easy = (2 / 3 + 4 / 5) / 2
    assert result["scores"] == {"easy": easy, "hard": 1.0}
    assert result["baselines"]["all-1"] == pytest.approx({"easy": 3 / 7, "hard": 1 / 3})
    assert (tmp_path / "evaluation.prototext").read_text() == (
        f'measure{{\n  key: "task1_f1_score"\n  value: "{easy}"\n}}\n'
        'measure{\n  key: "task3_f1_score"\n  value: "1.0"\n}\n'
    )


def test_faulty_solutions_are_all_listed_and_nothing_is_scored(run, pan, tmp_path):
    write_tree(pan[0], {"easy/solution-problem-1.json": {"changes": [1]}, "hard/solution-problem-1.json": "{"})
    (pan[0] / "easy/solution-problem-2.json").unlink()
    result = run("evaluate", "-p", pan[0], "-t", pan[1], "-o", tmp_path / "out", code=1)
    for part in (
        "solution-problem-1.json: has 1 changes, but its truth has 3",
        "not valid JSON",
        "no solution-problem-2.json for easy",
    ):
        assert part in result.stderr
    assert not result.stdout
    assert not (tmp_path / "out").exists()
    run("evaluate", "-p", pan[0], "-t", pan[1], "--subset", code=1)


def test_a_subset_shows_its_coverage(run, pan, tmp_path):
    part = answers(tmp_path / "part", {"easy/solution-problem-1.json": [1, 0, 1]})
    assert "easy 3 of 4, hard 0 of 2" in run("evaluate", "-p", part, "-t", pan[1], "--subset").stdout
    assert evaluate(part, pan[1], subset=True)["scores"] == {"easy": 1.0}


@pytest.mark.parametrize("flags", [[], ["--subset"]])
def test_flat_solutions_are_not_matched_to_one_of_several_levels(run, pan, tmp_path, flags):
    flat = answers(tmp_path / "flat", {"solution-problem-1.json": [0, 1]})
    assert f"{flat}: has no level folders" in run("evaluate", "-p", flat, "-t", pan[1], *flags, code=1).stderr


def test_flat_and_nested_folders_meet(pan, tmp_path):
    flat = answers(tmp_path / "flat", {"truth-problem-1.json": [0, 1], "solution-problem-1.json": [0, 1]})
    assert evaluate(flat, flat)["scores"] == {"all": 1.0}
    for predictions, truth, level in [(flat, flat, "hard"), (flat, pan[1], "hard"), (pan[0], pan[1] / "hard", None)]:
        assert evaluate(predictions, truth, level=level)["scores"] == {"hard": 1.0}
    with pytest.raises(SpanscoreError, match=r"no solution-problem-1\.json for hard"):
        evaluate(pan[0] / "easy", pan[1] / "hard")


@pytest.mark.parametrize(("answer", "name"), [(0, "all-0"), (1, "all-1"), ("random", "random")])
def test_written_baselines_score_as_the_shown_ones(tmp_path, answer, name):
    pan24.baseline(tiny.PAN, tmp_path, answer, split="train")
    result = evaluate(tmp_path, tiny.PAN, split="train")
    assert result["scores"] == result["baselines"][name]


def test_patent_rows_join_by_id(run, tmp_path):
    write_tree(tmp_path, {"t.csv": PHRASES, "p.csv": "id,score\nd,0.1\nc,0.3\nb,0.4\na,0.9"})
    result = evaluate(tmp_path / "p.csv", tmp_path / "t.csv")
    truth = [1, 0.25, 0.5, 0]
    assert result["scores"]["pearson"] == pytest.approx(stats.pearsonr(truth, [0.9, 0.4, 0.3, 0.1])[0])
    assert result["baselines"]["word-overlap"]["pearson"] == pytest.approx(stats.pearsonr(truth, [1, 0.5, 0, 0])[0])
    assert result["baselines"]["all-0"] == {"pearson": None}
    assert result["baseline_mse"]["all-0"] == (1 + 0.0625 + 0.25) / 4


def test_a_constant_submission_is_undefined_not_zero(run, tmp_path):
    write_tree(tmp_path, {"t.csv": PHRASES, "p.csv": "id,score\nd,0.1\nc,0.1\nb,0.1\na,0.1"})
    flags = ["-p", tmp_path / "p.csv", "-t", tmp_path / "t.csv"]
    assert json.loads(run("evaluate", *flags, "--json").stdout)["scores"] == {"pearson": None}
    assert "Pearson r of a constant is undefined" in run("evaluate", *flags).stdout


def test_patent_rows_join_by_phrases_where_the_truth_has_no_id(tmp_path):
    header = "anchor,target,context,score\n"
    write_tree(
        tmp_path, {"t.csv": header + "a,b,A01,1\na,c,A01,0\na,b,A01,1", "p.csv": header + "A,c,a01,0.2\na,b,A01,0.7"}
    )
    assert evaluate(tmp_path / "p.csv", tmp_path / "t.csv")["scores"]["pearson"] == pytest.approx(1)
    write_tree(tmp_path, {"p.csv": header + "a,c,A01,0.2\na,b,A01,0.7\na,b,A01,0.1"})
    with pytest.raises(SpanscoreError, match=r"line 4: .* another score on line 3"):
        evaluate(tmp_path / "p.csv", tmp_path / "t.csv")


def test_scores_without_boilerplate_and_training_pairs(tmp_path):
    texts = ["rules\na\nb", "rules\nc\nd", "rules\ne\nf"]
    data = write_tree(tmp_path / "data", {f"easy/validation/problem-{n}.txt": text for n, text in enumerate(texts)})
    write_tree(data, {"easy/train/problem-1.txt": "a\nb"})
    answers(data, {f"easy/validation/truth-problem-{n}.json": [1, n % 2] for n in range(3)})
    guess = answers(tmp_path / "guess", {f"easy/solution-problem-{n}.json": [1, int(n < 2)] for n in range(3)})
    slices = evaluate(guess, data, split="validation", problems=data, train=data)["slices"]
    assert slices["without boilerplate"]["easy"] == {"score": pytest.approx(2 / 3), "pairs": 3}
    assert slices["without training pairs"]["easy"] == {"score": 1.0, "pairs": 5}
    assert slices["without either"]["easy"] == {"score": 1.0, "pairs": 2}


def test_identical_systems_have_p_of_1_in_every_format(run, pan):
    flags = ["-p", pan[0], "-p", pan[0], "-t", pan[1]]
    tests = json.loads(run("evaluate", *flags, "--json").stdout)["comparisons"]
    assert [(test["difference"], test["p"], test["p_holm"]) for test in tests] == [(0, 1, 1)] * 3
    assert "| 0.0000 | 1.0000 | 1.0000 | not shown |" in run("evaluate", *flags, "--format", "markdown").stdout
    latex = run("evaluate", *flags, "--format", "latex").stdout
    assert r"0.0000 & 1.0000 & 1.0000 & not shown \\" in latex
    assert "_" not in latex.replace(r"\_", "")


def test_holm_by_hand():
    assert holm([0.04, None, 0.01, 0.03, 0.6]) == pytest.approx([0.09, None, 0.04, 0.09, 0.6])


def simulated(measure, generator, units, noise=1.0):
    """Truth, two equally good systems, and units of six items that share a difficulty."""
    unit = np.repeat(np.arange(units), 6)
    truth = generator.random(len(unit))
    systems = [
        truth + generator.normal(size=len(unit)) * generator.uniform(0.05, 0.6, units)[unit] * n for n in (1, noise)
    ]
    if measure is MACRO_F1:
        truth, systems = truth > 0.5, [values > 0.5 for values in systems]
    return [unit_sums(measure, truth, values, unit) for values in systems]


@pytest.mark.parametrize("measure", [MACRO_F1, PEARSON], ids=["f1", "r"])
def test_intervals_cover_and_false_alarms_stay_near_5_percent(measure):
    generator = np.random.default_rng(0)
    true = measure.from_sums(simulated(measure, generator, 100_000)[0].sum(axis=0))
    covered = alarms = 0
    for trial in range(600):
        first, second = simulated(measure, generator, 100)
        low, high = interval(measure, [first[None]], trial, 400)
        covered += low <= true <= high
        alarms += paired_p(measure, [first[None]], [second[None]], trial, 399) <= 0.05
    assert 0.92 <= covered / 600 <= 0.975
    assert 0.025 <= alarms / 600 <= 0.075
    assert paired_p(measure, *([sums[None]] for sums in simulated(measure, generator, 300, noise=2)), 0) < 0.001


def test_the_paired_test_agrees_with_scipys_exact_one():
    first, second = simulated(MACRO_F1, np.random.default_rng(1), 10, noise=2)
    both = np.concatenate([first, second])

    def gap(a, b):
        return MACRO_F1.from_sums(both[a.astype(int)].sum(axis=0)) - MACRO_F1.from_sums(both[b.astype(int)].sum(axis=0))

    exact = stats.permutation_test(
        (np.arange(10), np.arange(10, 20)), gap, permutation_type="samples", n_resamples=np.inf
    )
    assert paired_p(MACRO_F1, [first[None]], [second[None]], 0) == pytest.approx(exact.pvalue, abs=0.02)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text.append(data)


def test_the_pages_are_self_contained_and_keep_text_as_text(pan, tmp_path):
    texts = {
        "easy/val/problem-1.txt": "a\nb\n<i>hub\nd",
        "easy/val/problem-2.txt": "a\nb",
        "hard/val/problem-1.txt": "a\nb\nc",
    }
    write_tree(pan[1], texts)
    write_tree(tmp_path, {"t.csv": PHRASES, "p.csv": "id,score\nd,0.1\nc,0.3\nb,0.4\na,0.9"})
    evaluate(*pan, html=tmp_path / "pan.html")
    evaluate([tmp_path / "p.csv"] * 2, tmp_path / "t.csv", html=tmp_path / "patents.html")
    for name, expected in [
        ("pan", {"Missed change", "Authors", "Shorter paragraph, words"}),
        ("patents", {"CPC section", "Paired tests"}),
    ]:
        page = Page(tmp_path / f"{name}.html")
        assert expected | {"<i>hub", "all-0 baseline"} <= set(page.text)
        assert not {"i", "script", "link"} & page.tags
        assert not {"src", "href"} & page.attributes
