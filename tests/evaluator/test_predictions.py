"""Files and frames of predictions, as competitors publish them."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr

from evaluator import evaluate
from evaluator.patents.phrases import read_phrases
from evaluator.tables import as_text, from_text, read_table, write_table
from spanscore import SpanscoreError

import tiny
from helpers import write_tree

LABELS, LOGITS = [0, 0.25, 0.5, 1, 0.75, 0], [-2.5, 0.3, -0.1, 4.0, 0.2, -1.0]
TRUTH = pd.DataFrame(
    {"id": list("abcdef"), "anchor": list("xxxyyy"), "target": list("pqrstu"), "context": "A47", "score": LABELS},
    index=[9, 3, 5, 1, 0, 7],
)
R = pearsonr(LABELS, LOGITS)[0]


def saved(folder, **columns):
    TRUTH.to_csv(folder / "truth.csv", index=False)
    pd.DataFrame({"id": list("abcdef"), **columns}).to_csv(folder / "oof.csv")
    return "-p", folder / "oof.csv", "-t", folder / "truth.csv"


@pytest.mark.parametrize(
    ("columns", "read"),
    [
        ({"score": LABELS, "pred": LOGITS}, "pred"),
        ({"score": LABELS, "Y_Hat": LOGITS, "fold": [0, 0, 0, 1, 1, 1], "note": list("uvwxyz")}, "y_hat"),
        ({"score": LOGITS, "target": LABELS}, "score"),
        ({"label": LABELS, "logit": LOGITS}, "logit"),
    ],
)
def test_the_one_candidate_is_scored_and_named(run, tmp_path, columns, read):
    flags = saved(tmp_path, **columns)
    result = json.loads(run("evaluate", *flags, "--json", "--html", tmp_path / "page.html").stdout)
    assert (result["scores"]["pearson"], result["column"], result["mse"]) == (pytest.approx(R), read, None)
    assert f"read the column {read}" in run("evaluate", *flags).stdout


@pytest.mark.parametrize(
    "columns",
    [{"a": LOGITS, "b": LOGITS[::-1]}, {"score": LOGITS, "b": LOGITS[::-1]}, {"score": LABELS, "a": ["[1]"] * 6}],
)
def test_an_unclear_column_is_asked_for(run, tmp_path, columns):
    assert "--column" in run("evaluate", *saved(tmp_path, **columns), code=1).stderr


def test_a_named_column_is_read_and_a_gap_in_it_is_an_error(run, tmp_path):
    assert f"{R:.4f}" in run("evaluate", *saved(tmp_path, a=LOGITS, b=LOGITS[::-1]), "--column", "A").stdout
    assert "line 4" in run("evaluate", *saved(tmp_path, score=LABELS, pred=[1, 2, None, 4, 5, 6]), code=1).stderr


def test_verify_stays_strict(run, tmp_path):
    saved(tmp_path, score=LOGITS)
    assert (
        "outside 0 to 1"
        in run("uspppm", "verify", "-i", tmp_path / "truth.csv", "-o", tmp_path / "oof.csv", code=1).stderr
    )


def test_frames_and_series_go_in_and_a_frame_comes_out():
    series = pd.Series(LOGITS, TRUTH.index)
    frame = TRUTH.assign(score=[1e300 * value for value in LOGITS]).iloc[::-1, ::-1]
    found = evaluate([series.iloc[::-1], frame], TRUTH, names=["series", "frame"], as_frame=True)
    assert found["pearson"].to_dict() == {"series": pytest.approx(R), "frame": pytest.approx(R)}
    with pytest.raises(SpanscoreError, match="row 5: the target is empty"):
        evaluate(series, TRUTH.assign(target=["p", "q", None, "s", "t", "u"]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('1,lid,cap,B65,\n2,",cover,B65,\n3,",top,B65,\n', "line 3: a stray quote"),
        ('1,lid,"wide cap,B65,\n2,lid,top,B65,\n3,lid,pipe 2",B65,\n', "line 2: a stray quote"),
        ("1,acid,1,2-diol,C07,\n", "line 2: 6 cells"),
    ],
)
def test_rows_are_never_swallowed_or_shifted(tmp_path, rows, message):
    write_tree(tmp_path, {"test.csv": "id,anchor,target,context,notes\n" + rows})
    with pytest.raises(SpanscoreError, match=message):
        read_phrases(tmp_path, labelled=False)


@given(st.lists(st.text("ab=+-@'\"\r\n\t", min_size=1).map(lambda text: text.lstrip("\n\r\t") + "z"), min_size=1))
def test_what_we_write_stays_text_and_comes_back(tmp_path, cells):
    write_table(tmp_path / "out.csv", ["text", "n"], ([as_text(cell), 1] for cell in cells))
    assert not [cell for cell in pd.read_csv(tmp_path / "out.csv")["text"] if cell[0] in "=+-@\t\r"]
    found = [from_text(row["text"]).strip() for _, row in read_table(tmp_path / "out.csv", "", ["text"]).rows]
    assert found == [cell.strip() for cell in cells]


def test_names_digits_and_the_mean(run, tmp_path):
    run("pan24", "baseline", "-i", tiny.PAN, "--split", "train", "-o", tmp_path, "--predict", "1")
    flags = ["-p", tmp_path, "-t", tiny.PAN, "--split", "train"]
    scores = json.loads(run("evaluate", *flags, "--json").stdout)
    assert scores["mean"] == pytest.approx(sum(scores["scores"].values()) / 3)
    row = run("evaluate", *flags, "--name", "Ours", "--digits", "2").stdout.splitlines()[1].split()
    assert (row[0], row[1], row[-3]) == ("Ours", f"{scores['scores']['easy']:.2f}", f"{scores['mean']:.2f}")


def test_a_perfect_score_on_little_data_has_no_interval_down_to_a_half(tmp_path):
    for kind in ("truth", "solution"):
        write_tree(tmp_path, {f"{kind}-problem-{n}.json": {"changes": [n % 2]} for n in range(3)})
    result = evaluate(tmp_path, tmp_path)
    assert (result["scores"], result["intervals"]) == ({"all": 1.0}, {"all": None})
