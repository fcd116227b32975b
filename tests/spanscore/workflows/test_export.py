"""An exported model gives our scores, in a Python that cannot import our packages."""

import subprocess
import sys

import pytest
import torch
import transformers

import pan24
import uspppm
from spanscore import SpanscoreError

import tiny
from helpers import write_tree

CASCADE = tiny.ROOT / "tests/stored/format-2/pan24-cascade"
FIRST, SECOND = "The lid is hinged, and it keeps the rain out. " * 4, "lol the pump is SO loud"
WITHOUT_US = """
import runpy, sys
sys.modules.update(dict.fromkeys(["spanscore", "evaluator", "authorship", "pan24", "uspppm", "peft"]))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def example(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_US, folder / "example.py", *arguments]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


@pytest.fixture(scope="module")
def patents(encoders, tmp_path_factory):
    """A member of each pooling, layout and kind of head, with adapters and without."""
    members = {
        "graded": {
            "encoder": encoders["deberta"],
            "pooling": "mean",
            "lora_rank": 2,
            "rating_weight": 0.1,
            "weight": 2,
        },
        "spaced": {"encoder": encoders["roberta"], "layout": "v2", "lora_rank": 2, "prefix_space": True},
    }
    keys = tiny.settings(encoders["bert"], folds=2, learning_rate=0.01, members=members, titles="required")
    folder, data = tmp_path_factory.mktemp("patents"), tiny.EXAMPLES / "uspppm"
    uspppm.train("quick", data, folder, overrides=keys, folds=[0], cpc=data / "titles.csv")
    return folder


@pytest.mark.parametrize("form", ["transformers", "onnx"])
def test_a_patent_export_gives_our_score(patents, tmp_path, form):
    row = ("Hinged  Lid", "pivoting cover", "b65d")
    uspppm.export(patents, tmp_path, format=form)
    assert example(tmp_path, *row) == pytest.approx(uspppm.score([row], patents)[0], abs=1e-5)


def test_a_linear_head_loads_as_a_token_classifier(patent_model, run, tmp_path):
    run("uspppm", "export", patent_model, "-o", tmp_path)
    scores = []
    for member in ("fold-0", "fold-1"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / member)
        model = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path / member)
        inputs = tokenizer("lid", "cover [TAR] b65", return_tensors="pt")
        with torch.no_grad():
            scores.append(model(**inputs).logits[0, 3].sigmoid().item())
    assert sum(scores) / 2 == pytest.approx(uspppm.score([("lid", "cover", "B65")], patent_model)[0], abs=1e-5)


def test_a_pan_export_gives_its_members_score_and_says_that_the_stacker_is_missing(tmp_path):
    pan24.export(CASCADE, tmp_path)
    (expected,) = pan24.load(CASCADE).predictions([[FIRST, SECOND]], ["hard"], stacker=False)[0].probabilities
    assert example(tmp_path, FIRST, SECOND, "hard") == pytest.approx(expected, abs=1e-5)
    assert "stacker is not included" in (tmp_path / "README.md").read_text()


def test_windows_and_a_bi_encoder_export_as_onnx(encoders, tmp_path):
    members = {"alone": {"layout": "paragraphs", "pooling": "contrast"}}
    keys = tiny.settings(encoders["bert"], per_level=False, truncation="starts", members=members, max_length=48)
    recipe = write_tree(tmp_path, {"windows.toml": 'extends = "quick"\nlayout = "windows"\npooling = "ordered"'})
    pan24.train(recipe / "windows.toml", tiny.PAN, tmp_path / "model", overrides=keys)
    pan24.export(tmp_path / "model", tmp_path / "out", format="onnx")
    ((expected,),) = pan24.score([f"{FIRST}\n{SECOND}"], tmp_path / "model")
    assert example(tmp_path / "out", FIRST, SECOND) == pytest.approx(expected, abs=1e-5)


def test_a_system_alone_has_nothing_to_export(tmp_path):
    with pytest.raises(SpanscoreError, match="nothing to export"):
        pan24.export(write_tree(tmp_path / "mine", {"system.py": ""}), tmp_path / "out")
