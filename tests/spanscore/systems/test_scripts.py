"""A user's `system.py`: what it is given, how its faults are named, and how it travels."""

import os
import subprocess
import sys

import pytest

import pan24
import uspppm
from spanscore import SpanscoreError

import tiny
from helpers import changes, read_rows, tree, write_tree

BY_LENGTH = """
import json
import measure

threshold = 0.3

def score(documents, level):
    print("working")
    scale = json.load(open("scale.json"))
    return [[measure.of(line) / scale for line in lines[1:]] for lines in documents]
"""
OVERLAP = "def score(rows):\n    return [float(anchor in target) for anchor, target, context in rows]"
DOCUMENTS = {"problem-1.txt": "a\nbb\ncccc", "problem-2.txt": "a\nbad", "problem-3.txt": "a\nccccc"}


@pytest.fixture
def system(tmp_path):
    files = {"system.py": BY_LENGTH, "measure.py": "of = len", "scale.json": "10", ".env": "SECRET=1"}
    return write_tree(tmp_path / "system", files)


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path / "in", DOCUMENTS)


def test_a_script_predicts_with_its_own_files_and_threshold(run, system, source, tmp_path):
    before = tree(system)
    printed = run("pan24", "-i", source, "-o", tmp_path / "out", "-m", system / "system.py").stdout
    assert list(changes(tmp_path / "out").values()) == [[0, 1], [0], [1]]
    assert "working" not in printed
    assert tree(system) == before


def test_it_gets_the_level(tmp_path):
    write_tree(
        tmp_path, {"system.py": "def score(documents, level):\n    return [[level == 'hard'] for _ in documents]"}
    )
    assert [pan24.score(["a\nb"], tmp_path, level=level) for level in ("hard", None)] == [[[1]], [[0]]]


def test_a_patent_script_gets_the_rows_as_typed_and_never_in_the_files_order(tmp_path):
    write_tree(
        tmp_path,
        {"system.py": "def score(rows):\n    return [n / 10 + r[0].isupper() / 2 for n, r in enumerate(rows)]"},
    )
    rows = [("lid", "top", "A47"), ("LID", "cap", "A47"), ("lid", "cap", "A47")]
    assert uspppm.score(rows, tmp_path) == uspppm.score(rows[::-1], tmp_path)[::-1] == [0.2, 0.5, 0.1]


FAULTS = {
    "1 / 0": "ZeroDivisionError: division by zero (line 2)",
    "[0.5, 0.5]": "2 values, not 1",
    "[1.5]": "1.5, which is not from 0 to 1",
    "[float('nan')]": "nan, which is not from 0 to 1",
    "['0.5']": "in place of numbers",
    "__import__('sys').exit(0)": "SystemExit",
}


def failing(folder, answer):
    code = (
        f"def score(documents, level):\n    return [{answer} if 'bad' in d else [0.9] * len(d[1:]) for d in documents]"
    )
    return write_tree(folder / "system", {"system.py": code})


@pytest.mark.parametrize(("answer", "message"), FAULTS.items())
def test_a_fault_names_the_file_and_the_document(run, source, tmp_path, answer, message):
    error = run("pan24", "-i", source, "-o", tmp_path / "out", "-m", failing(tmp_path, answer), code=1).stderr
    assert [part for part in ("system.py", "problem-2.txt", message) if part not in error] == []


@pytest.mark.parametrize("answer", FAULTS)
def test_with_keep_going_a_fault_costs_only_its_document(run, source, tmp_path, answer):
    result = run("pan24", "-i", source, "-o", tmp_path / "out", "-m", failing(tmp_path, answer), "--keep-going")
    assert list(changes(tmp_path / "out").values()) == [[1, 1], [0], [1]]
    assert "problem-2.txt" in result.stderr


def test_a_document_that_is_left_out_of_the_answer_is_named(source, tmp_path):
    write_tree(
        tmp_path,
        {"skips.py": "def score(texts, level):\n    return [[0] * len(d[1:]) for d in texts if 'bad' not in d]"},
    )
    with pytest.raises(SpanscoreError, match=r"problem-2\.txt, score returned 0 answers"):
        pan24.predict(source, tmp_path / "out", tmp_path / "skips.py")


def test_a_failed_row_is_named_by_its_line_or_gets_0(tmp_path):
    write_tree(tmp_path, {"system.py": "def score(rows):\n    return [1 / len(row[1][3:]) for row in rows]"})
    table = write_tree(tmp_path, {"rows.csv": "anchor,target\nlid,cover\nlid,cap\n"}) / "rows.csv"
    with pytest.raises(SpanscoreError, match=r"rows\.csv, line 3"):
        uspppm.predict(table, tmp_path / "out", tmp_path / "system.py")
    written = uspppm.predict(table, tmp_path / "out", tmp_path / "system.py", keep_going=True)
    assert [float(row["score"]) for row in read_rows(written)] == [0.5, 0]


@pytest.mark.parametrize(("code", "message"), [("def score(:", "SyntaxError"), ("x = 1", "has no function `score`")])
def test_a_script_that_cannot_be_called_says_why(tmp_path, code, message):
    with pytest.raises(SpanscoreError, match=message):
        pan24.load(write_tree(tmp_path, {"system.py": code}))


def test_its_files_travel_and_hidden_ones_do_not(system):
    bundle = pan24.bundle(system, system / "bundle")
    again = pan24.bundle(system, system / "again")
    assert set(tree(bundle / "system")) == set(tree(again / "system")) == {"system.py", "measure.py", "scale.json"}
    assert pan24.score(["a\nbb"], bundle, trust_code=True) == [[0.2]]
    assert pan24.load(bundle, trust_code=True).fingerprint() == pan24.load(system).fingerprint()


def test_an_edit_of_any_of_its_files_changes_its_fingerprint(system):
    before = pan24.load(system).fingerprint()
    assert pan24.load(write_tree(system, {"scale.json": "20"})).fingerprint() != before


def test_code_in_a_model_folder_runs_only_when_it_is_trusted(run, pan_model, encoders, source, tmp_path):
    marker = tmp_path / "ran"
    script = write_tree(tmp_path / "system", {"system.py": f"open({str(marker)!r}, 'w').close()\nscore = print"})
    model, out = pan24.bundle(script, tmp_path / "model"), tmp_path / "out"
    keys = tiny.flags(tiny.settings(encoders["bert"]))
    for command in (
        ["predict", "-i", source, "-o", out, "-m", model],
        ["explain", source / "problem-1.txt", "-o", tmp_path / "page.html", "-m", model],
        ["detect", source / "problem-1.txt", "-m", model],
        ["blend", model, pan_model, "-o", out, "-t", tiny.EXAMPLES / "pan24", "--split", "validation"],
        ["train", "--recipe", "quick", "--data", tiny.PAN, "-o", out, "--teacher", model, *keys],
        ["tira", "--rehearse", "--path", tiny.ROOT, "-m", model],
    ):
        assert "--trust-code" in run("pan24", *command, code=2).stderr
    assert "only with --trust-code" in run("pan24", "audit", model).stdout
    pan24.blend([model, pan_model], tmp_path / "blend")
    assert not marker.exists()
    run("pan24", "audit", tmp_path / "blend", "--trust-code")
    assert marker.exists()


def test_an_edited_copy_is_refused(system, tmp_path):
    bundle = write_tree(pan24.bundle(system, tmp_path / "bundle"), {"system/measure.py": "of = id"})
    with pytest.raises(SpanscoreError, match=r"measure\.py: differs from its recorded hash"):
        pan24.load(bundle, trust_code=True)


def test_two_systems_keep_their_own_modules_of_one_name(system, tmp_path):
    other = write_tree(tmp_path / "other", tree(system) | {"measure.py": "def of(line):\n    return 10"})
    pan24.blend([system, other], tmp_path / "blend", weights=[3, 1])
    assert pan24.score(["a\nbb"], tmp_path / "blend", trust_code=True) == [[pytest.approx(0.75 * 0.2 + 0.25)]]
    assert "measure" not in sys.modules


def test_a_blend_with_one_of_ours_is_their_mean_and_ranks(patent_model, tmp_path):
    rows = [("lid", "hinged lid", "B65"), ("lid", "pump", "B65")]
    uspppm.blend([patent_model, write_tree(tmp_path / "mine", {"system.py": OVERLAP})], tmp_path / "blend")
    model, (first, second) = uspppm.load(tmp_path / "blend", trust_code=True), uspppm.score(rows, patent_model)
    assert model.score(rows) == pytest.approx([(first + 1) / 2, second / 2])
    assert model.rank("lid", ["pump", "hinged lid"])[0]["target"] == "hinged lid"


@pytest.mark.parametrize("task", [pan24, uspppm])
def test_two_processes_write_what_one_does(task, pan_model, patent_model, system, tmp_path):
    if task is pan24:
        pan24.blend(
            [tiny.ROOT / "tests/stored/format-2/pan24-cascade", write_tree(system, {"scale.json": "999"})],
            tmp_path / "blend",
        )
        flags = ["-i", tiny.PAN, "--split", "train", "--probabilities", "p.csv"]
    else:
        uspppm.blend([patent_model, write_tree(tmp_path / "mine", {"system.py": OVERLAP})], tmp_path / "blend")
        flags = ["-i", tiny.EXAMPLES / "uspppm/train.csv"]
    command = [
        task.__name__,
        "predict",
        *flags,
        "-o",
        ".",
        "-m",
        tmp_path / "blend",
        "--trust-code",
        "--batch-tokens",
        "64",
    ]
    for name, start in (("one", []), ("two", ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"])):
        (tmp_path / name).mkdir()
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, *start, "-m", *command], cwd=tmp_path / name, env=environment, check=True)
    assert tree(tmp_path / "two") == tree(tmp_path / "one") != {}
