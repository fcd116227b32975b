"""What other people's software does that we must work with: telemetry, private functions, shells and trackers."""

import os
import subprocess
import sys

import pytest
import torch

import pan24
import uspppm
from evaluator import evaluate
from spanscore.hardware import features, onednn
from spanscore.training import int8
from spanscore.training.tracking import _run_id

import tiny
from helpers import weight_hashes, write_tree

PATENTS = tiny.EXAMPLES / "uspppm"


def test_int8_prediction_leaves_no_trace_of_telemetry(patent_model, tmp_path):
    ours = ("ORT_", "XDG_", "HF_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    (home := tmp_path / "home").mkdir()
    (scratch := tmp_path / "scratch").mkdir()
    environment |= {"HOME": str(home), "TMPDIR": str(scratch), "HF_HOME": str(tmp_path / "hub")}
    code = (
        "import os, sys, uspppm\n"
        # Checked at the import itself, so that this test cannot switch the telemetry on.
        "sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'onnxruntime' "
        "and os.environ['ORT_DISABLE_TELEMETRY'])\n"
        "uspppm.score([('lid', 'cap')], sys.argv[1], backend='int8')\n"
        "from huggingface_hub import constants\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], constants.HF_HUB_DISABLE_TELEMETRY, 'onnxruntime' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, patent_model], env=environment, capture_output=True, text=True)
    assert done.stdout == "1 True True\n", done.stderr
    assert [path for folder in (home, scratch) for path in folder.rglob("*") if path.is_file()] == []


def test_without_torchs_private_functions_training_gives_the_same_weights(encoders, tmp_path, monkeypatch):
    keys = tiny.settings(encoders["bert"], folds=2, awp_rate=0.01, average_share=0.5, batch_size=8)
    uspppm.train("quick", PATENTS, tmp_path / "with", overrides=keys, folds=[0])
    monkeypatch.setattr(features, "_private", lambda path: None)
    uspppm.train("quick", PATENTS, tmp_path / "without", overrides=keys, folds=[0])
    assert weight_hashes(tmp_path / "without") == weight_hashes(tmp_path / "with")
    assert not int8.is_fast_on(torch.device("cpu"))
    assert not onednn.is_faster.__wrapped__()


def test_only_a_resumed_training_joins_an_earlier_run_of_its_tracker(tmp_path):
    assert _run_id(tmp_path / "a") == _run_id(tmp_path / "a") != _run_id(tmp_path / "b")


def test_the_kaggle_commands_quote_a_path_as_every_shell_does(patent_model, tmp_path):
    create, _ = uspppm.kaggle(tmp_path / "my upload", "someone", patent_model)
    assert create == f'kaggle datasets create -p "{tmp_path}/my upload/dataset" --dir-mode zip'


def test_a_new_container_may_replace_its_outputs_beside_the_input(patent_model, pan_model, tmp_path):
    files = {
        "test.csv": (PATENTS / "test.csv").read_text(),
        "submission.csv": "old",
        "problem-1.txt": "a\nb",
        "p.csv": "old",
    }
    folder = write_tree(tmp_path, files)
    assert uspppm.verify(folder, uspppm.predict(folder, folder, patent_model, force=True)) == 16
    pan24.predict(folder, folder, pan_model, level="hard", probabilities=folder / "p.csv", force=True)
    assert (folder / "p.csv").read_text().startswith("level,problem")
    with pytest.raises(uspppm.model.SpanscoreError, match="is also an input"):
        uspppm.predict(folder, folder / "test.csv", patent_model, force=True)


def test_a_split_is_taken_from_its_folder_where_truth_also_lies_beside_it(tmp_path):
    truth = {
        "easy/truth-problem-1.json": {"changes": [1, 0]},
        "easy/validation/truth-problem-1.json": {"changes": [0, 1]},
    }
    write_tree(tmp_path / "out", {"easy/solution-problem-1.json": {"changes": [0, 1]}})
    assert evaluate(tmp_path / "out", write_tree(tmp_path / "truth", truth), split="validation")["scores"]["easy"] == 1


def test_a_prediction_says_what_it_checked_only_when_asked(run, patent_model, tmp_path):
    command = ["uspppm", "predict", "-i", PATENTS, "-o", tmp_path, "-m", patent_model, "--precision", "bf16"]
    assert ["its vectors move" in run(*command, *flags).stderr for flags in ([], ["--verbose"])] == [False, True]
