"""The loaded models, DataFrames, blends and ranking, as a program uses them."""

import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import evaluator
import pan24
import uspppm
from spanscore import SpanscoreError
from spanscore.store import networks

import tiny
from helpers import changes, read_rows, write_tree

ROWS = [("hinged lid", "cover", "B65"), ("hinged lid", "eyelid", "B65"), ("water pump", "impeller", "F04")]
TEXT = "The lid is shut.\nWho shut it?\nlol no idea"
STORED, PATENTS = tiny.ROOT / "tests/stored/format-1", tiny.EXAMPLES / "uspppm"


def test_a_second_call_loads_nothing_in_any_mode_and_leaves_the_process_alone(monkeypatch):
    state = torch.get_rng_state()
    with torch.inference_mode():
        stacked, phrases = pan24.load(STORED / "pan24-stacked"), uspppm.load(STORED / "uspppm-companions")
        first = stacked.score([TEXT], level="hard"), phrases.score(ROWS)
    monkeypatch.setattr(networks, "load_members", None)
    monkeypatch.setattr("pan24.stacker.storage.load_stacker", None)
    assert (stacked.score([TEXT], level="hard"), phrases.score(ROWS)) == first
    assert torch.equal(torch.get_rng_state(), state)
    assert list(stacked.thresholds) == stacked.levels == ["easy", "medium", "hard"]
    assert "A spanscore model" in phrases.card


def test_members_share_their_base_and_score_as_they_do_alone(encoders, tmp_path):
    keys = tiny.settings(encoders["deberta"], lora_rank=2, folds=2, learning_rate=0.05)
    uspppm.train("quick", PATENTS, tmp_path / "both", overrides=keys)
    for fold in (0, 1):
        uspppm.train("quick", PATENTS, tmp_path / str(fold), folds=[fold], overrides=keys, reuse=[tmp_path / "both"])
    alone = np.mean([uspppm.score(ROWS, tmp_path / str(fold)) for fold in (0, 1)], 0)
    for precision, tolerance in (("fp32", 1e-5), ("bf16", 0.03)):
        model = uspppm.load(tmp_path / "both", precision=precision)
        tables = {
            net.encoder.get_input_embeddings().weight.data_ptr() for _, net in model.networks(model.manifest.members)
        }
        assert (len(tables), model.score(ROWS)) == (1, pytest.approx(alone, abs=tolerance))


def test_frames_records_and_tuples_agree(patent_model, pan_model):
    model = uspppm.load(patent_model)
    frame = pd.DataFrame(ROWS, ["b", "a", "a"], ["anchor", "target", "context"]).iloc[:, ::-1].assign(extra=1)
    scores = model.score(frame)
    assert list(scores.index) == ["b", "a", "a"]
    assert (
        scores.tolist() == model.score(ROWS) == model.score(frame.to_dict("records")) == model.score(frame.itertuples())
    )
    assert model.score(frame.drop(columns="context")).tolist() == model.score([row[:2] for row in ROWS])
    found = pan24.score(pd.DataFrame({"level": ["hard"], "text": [TEXT]}, [7]), pan_model)
    assert found.to_dict() == {7: pan24.score([TEXT], pan_model, level="hard")[0]}


@pytest.mark.parametrize(
    "call",
    [
        *(lambda p, u, rows=rows: uspppm.score(rows, u) for rows in (None, 3, "abc", ROWS[0], ("abc", "def", "ghi"))),
        *(lambda p, u, row=row: uspppm.score([row], u) for row in (("a",), ("a", None, "B65"), {"anchor": "a"}, 5)),
        lambda p, u: uspppm.score(pd.DataFrame({"anchor": ["a"], "target": [np.nan], "context": ["B65"]}), u),
        lambda p, u: uspppm.score(pd.DataFrame(ROWS), u),
        lambda p, u: uspppm.score(ROWS, None),
        lambda p, u: uspppm.score(ROWS, u, orders="many"),
        lambda p, u: uspppm.score(ROWS, u, batch_tokens=0),
        lambda p, u: uspppm.score(ROWS, u, precision="fp8"),
        lambda p, u: uspppm.load("defualt"),
        lambda p, u: uspppm.load(u).rank("lid", "cover"),
        lambda p, u: uspppm.blend(str(u), "out"),
        lambda p, u: uspppm.blend([u, u], "out", weights=["a", "b"]),
        lambda p, u: uspppm.train("quick", 7, "out"),
        lambda p, u: uspppm.train("quick", PATENTS, "out", overrides=["epochs=1"]),
        lambda p, u: uspppm.train(None, PATENTS, "out"),
        *(
            lambda p, u, texts=texts: pan24.score(texts, p, level="hard")
            for texts in (None, TEXT, [None], [["a", "b"]])
        ),
        lambda p, u: pan24.score(pd.DataFrame({"body": [TEXT]}), p),
        lambda p, u: pan24.score([TEXT], p, level="hardest"),
        lambda p, u: pan24.predict(tiny.PAN, "out", p, threshold=2),
        lambda p, u: pan24.verify(tiny.PAN),
        lambda p, u: evaluator.evaluate([0.5], [0.5]),
        lambda p, u: evaluator.evaluate(None, tiny.PAN),
        lambda p, u: evaluator.pearson(["a"], [1]),
    ],
)
def test_a_wrong_call_raises_our_error(pan_model, patent_model, call, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SpanscoreError):
        call(pan_model, patent_model)


def test_pan_models_of_any_kind_blend_to_their_weighted_mean(run, pan_model, tmp_path):
    models = [pan_model, STORED / "pan24-stacked", STORED / "pan24-stacked"]
    run("pan24", "blend", *models, "-o", tmp_path / "blend", "--weights", "2,1,1")
    each = [pan24.score([TEXT], model, level="hard")[0] for model in models]
    pan24.bundle(tmp_path / "blend", tmp_path / "bundle")
    assert pan24.score([TEXT], tmp_path / "bundle", level="hard")[0] == pytest.approx(np.average(each, 0, [2, 1, 1]))
    assert pan24.audit(tmp_path / "blend")["passed"]
    cut = pan24.load(models[1]).thresholds["hard"]
    assert pan24.load(tmp_path / "blend").thresholds["hard"] == pytest.approx((0.5 + cut) / 2)


def test_probabilities_blend_and_lead_back_to_solutions(run, pan_model, tmp_path):
    given = ["-i", tiny.PAN, "--split", "validation"]
    run(
        "pan24",
        *given,
        "-m",
        pan_model,
        "-o",
        tmp_path / "direct",
        "--probabilities",
        tmp_path / "a.csv",
        "--threshold",
        "0.45",
    )
    run("pan24", "blend", tmp_path / "a.csv", "-o", tmp_path / "back", "--threshold", "0.45")
    assert changes(tmp_path / "back") == changes(tmp_path / "direct")

    table = pd.read_csv(tmp_path / "a.csv")
    truth = {name: values for name, values in changes_of_truth()}  # noqa: C416
    right = [truth[level, problem][boundary] for level, problem, boundary, *_ in table.itertuples(index=False)]
    table.assign(probability=right).iloc[::-1].to_csv(tmp_path / "b.csv", index=False)
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    scores = pan24.blend(files, tmp_path / "fitted", truth=tiny.PAN, split="validation")
    assert (scores["weights"]["model2"], scores["macro_f1"]) == (pytest.approx(1), 1)
    pan24.blend([pan_model, files[1]], tmp_path / "c.csv", weights=[3, 1], source=tiny.PAN, split="validation")
    expected = 0.75 * table["probability"] + 0.25 * np.array(right)
    assert pd.read_csv(tmp_path / "c.csv")["probability"].tolist() == pytest.approx(expected.tolist(), abs=2e-6)
    assert evaluator.evaluate(files[1], tiny.PAN, split="validation")["mean"] == 1


def changes_of_truth():
    for path in tiny.PAN.glob("*/validation/truth-*"):
        yield (path.parts[-3], int(path.stem.rpartition("-")[2])), pd.read_json(path)["changes"].tolist()


def test_submissions_and_unrelated_models_blend(run, patent_model, tmp_path):
    models = [patent_model, STORED / "uspppm-companions"]
    files = [uspppm.predict(PATENTS, tmp_path / f"{n}.csv", model) for n, model in enumerate(models)]
    expected = np.average([[float(row["score"]) for row in read_rows(file)] for file in files], 0, [1, 3])
    run("uspppm", "blend", *models, "-o", tmp_path / "model", "--weights", "1,3")
    uspppm.predict(PATENTS, tmp_path / "a.csv", tmp_path / "model")
    run("uspppm", "blend", *files, "-o", tmp_path / "b.csv", "--weights", "1,3")
    run("uspppm", "blend", models[0], files[1], "-i", PATENTS, "-o", tmp_path / "c.csv", "--weights", "1,3")
    for name in "abc":
        assert [float(row["score"]) for row in read_rows(tmp_path / f"{name}.csv")] == pytest.approx(expected, abs=2e-6)
    assert uspppm.audit(tmp_path / "model", PATENTS)["passed"]
    truth = PATENTS / "test-truth.csv"
    assert uspppm.blend([files[0], truth], tmp_path / "d.csv", truth=truth)["weights"]["model2"] == pytest.approx(1)


def test_rank_orders_all_scores_or_a_shortlist(run, patent_model, encoders, tmp_path):
    model, targets = uspppm.load(patent_model), [*tiny.WORDS[:30], "hinged lid"]
    scores = model.score([("hinged lid", target) for target in targets], alone=True)
    assert [row["index"] for row in model.rank("hinged lid", targets, top=3)] == np.argsort(scores)[::-1][:3].tolist()
    shortlisted = model.rank("hinged lid", pd.Series(targets), 1, shortlist=1, first_stage=encoders["bert"])
    assert len(shortlisted) == 1
    write_tree(tmp_path, {"targets.txt": "=1+1\n\ncover\n"})
    printed = run("uspppm", "rank", "lid", "--targets", tmp_path / "targets.txt", "-m", patent_model).stdout
    assert sorted(line.split(",")[0] for line in printed.splitlines()) == ["'=1+1", "cover", "target"]


def test_only_our_own_outputs_are_replaced(run, patent_model, pan_model, tmp_path):
    labelled = shutil.copy(PATENTS / "test-truth.csv", tmp_path / "mine.csv")
    write_tree(tmp_path, {"essay.txt": TEXT, "other.txt": TEXT, "labels.csv": "id,score\n1,0.250000\n"})
    for command in (
        ["uspppm", "predict", "-i", PATENTS, "-m", patent_model, "-o", labelled],
        ["uspppm", "predict", "-i", PATENTS, "-m", patent_model, "-o", tmp_path / "labels.csv"],
        ["pan24", "explain", tmp_path / "essay.txt", "-m", pan_model, "--level", "hard", "-o", tmp_path / "other.txt"],
    ):
        before = command[-1].read_bytes()
        assert "--force" in run(*command, code=1).stderr
        assert command[-1].read_bytes() == before
        run(*command, "--force")
        run(*command)


def test_formulas_stay_text_and_still_match(patent_model, tmp_path):
    rows = write_tree(
        tmp_path, {"a.csv": "anchor,target,context\n=1+1,'@x,B65\n", "b.csv": "id,anchor,target\n-5,a,b\n"}
    )
    for name, written in (("a", {"anchor": "'=1+1", "target": "''@x"}), ("b", {"id": "-5"})):
        output = uspppm.predict(rows / f"{name}.csv", tmp_path / f"{name}-out.csv", patent_model)
        assert written.items() <= read_rows(output)[0].items()
        assert uspppm.verify(rows / f"{name}.csv", output) == 1


def test_the_organisers_script_and_odd_names_do_not_get_in_the_way(tmp_path):
    write_tree(tmp_path, {"evaluator.py": "raise SystemExit(9)", "in/problem-\udcff\u6f22.txt": "a\nb"})
    command = [sys.executable, "-m", "pan24", "baseline", "-i", "in", "-o", "out-\u6f22", "--predict", "1"]
    done = subprocess.run(command, cwd=tmp_path, env={"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("script", "model"), [("style_change", "pan24-stacked"), ("patent_phrases", "uspppm")])
def test_the_example_scripts_run(script, model, tmp_path, capsys):
    runpy.run_path(tiny.EXAMPLES / f"{script}.py")["main"](tmp_path, str(STORED / model))
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-3:]] == ["start", "fine-tuned", "blend"]
