"""The real data sets, and real encoders."""

import shutil
from collections import Counter

import pytest
from safetensors.torch import load_file

import pan24
import uspppm
from evaluator import evaluate
from evaluator.pan.corpus import read_corpus
from evaluator.patents.phrases import read_phrases
from spanscore.io.sources import open_source
from spanscore.store import hub
from uspppm.cpc import read_titles
from uspppm.folds import assign_folds

from helpers import manifest, write_tree

pytestmark = pytest.mark.data
LEVELS = ("easy", "medium", "hard")
# From PAN's own evaluator, on the validation split.
OFFICIAL = {
    0: [0.09254498714652956, 0.3022337030846376, 0.3521854927150243],
    1: [0.47313432835820896, 0.3617790132036136, 0.3133510461640651],
}


@pytest.mark.parametrize("keep_blank_lines", [False, True])
def test_the_corpus_has_the_published_numbers_of_pairs_and_changes(real_pan, keep_blank_lines, caplog):
    documents, pairs, changes = 0, Counter(), Counter()
    with open_source(real_pan) as entries:
        for split in ("train", "validation"):
            for document in read_corpus(entries, real_pan, split=split, level=None, keep_blank_lines=keep_blank_lines):
                documents += 1
                pairs[split, document.level] += len(document.pairs())
                changes[split, document.level] += sum(document.changes)
    assert documents == 15_300
    assert [changes["validation", level] for level in LEVELS] == [2_219, 2_603, 1_887]
    assert list(pairs.values()) == [11_065, 21_913, 19_015, 2_471, 4_592, 4_135]
    assert not caplog.text


@pytest.mark.parametrize("answer", [0, 1])
def test_the_official_values(real_pan, tmp_path, answer):
    pan24.baseline(real_pan, tmp_path / "out", answer, split="validation")
    result = evaluate(tmp_path / "out", real_pan, tmp_path, split="validation")
    assert result["scores"] == result["baselines"][f"all-{answer}"] == dict(zip(LEVELS, OFFICIAL[answer], strict=True))
    assert f'key: "task2_f1_score"\n  value: "{OFFICIAL[answer][1]}"' in (tmp_path / "evaluation.prototext").read_text()


def test_the_patent_folds_are_even(real_data):
    phrases = read_phrases(real_data / "uspppm", labelled=True)
    fold_of = assign_folds(phrases, 4, 0)
    assert (len(phrases.rows), len(fold_of)) == (36_473, 733)
    for fold in range(4):
        scores = [row.score for row in phrases.rows if fold_of[row.key.anchor] == fold]
        assert len(scores) == pytest.approx(36_473 / 4, rel=0.1)
        assert sum(scores) / len(scores) == pytest.approx(0.362, abs=0.02)


def test_every_class_has_a_clean_title(real_data):
    phrases = read_phrases(real_data / "uspppm", labelled=True)
    titles = read_titles(real_data / "cpc.tar.xz")
    assert {row.key.context for row in phrases.rows} <= set(titles)
    assert titles["C"].startswith("chemistry")
    assert not [title for title in titles.values() if set(title) & set("{}()")]


def moved(model, member, encoder, name):
    """How far training moved a tensor of the pretrained encoder."""
    before = next(t for key, t in load_file(hub.locate(encoder) / "model.safetensors").items() if key.endswith(name))
    return float((load_file(model / member / "model.safetensors")[name] - before.float()).abs().max())


@pytest.mark.hub
def test_the_pan_paper_recipe_steps_reloads_and_predicts(real_pan, tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    for split in ("train", "validation"):
        (data / "hard" / split).mkdir(parents=True)
        for path in real_pan.glob(f"*/hard/{split}/*problem-1.*"):
            shutil.copy(path, data / "hard" / split)
    scores = pan24.train("paper", data, model, overrides={"epochs": 2, "encoder_layers": 2})
    assert manifest(model)["members"][0]["training"]["steps"] == 2
    assert 0 < moved(model, "hard", "FacebookAI/roberta-base", "encoder.layer.0.output.dense.weight") < 1e-4
    pan24.predict(data, tmp_path / "out", model, split="validation")
    assert evaluate(tmp_path / "out", data, split="validation")["scores"]["hard"] == scores["hard"]["macro_f1"]
    shutil.rmtree(model)


@pytest.mark.hub
def test_the_patent_paper_recipe_steps_reloads_and_predicts(real_data, tmp_path):
    header, *lines = (real_data / "uspppm/train.csv").read_text().splitlines()
    groups = {}
    for line in lines:
        groups.setdefault(line.split(",")[1], []).append(line)
    write_tree(
        tmp_path,
        {"train.csv": "\n".join([header, *(line for group in list(groups.values())[:4] for line in group[:5])])},
    )
    model, overrides = tmp_path / "model", {"epochs": 1, "awp_from_epoch": 1, "encoder_layers": 2}
    scores = uspppm.train(
        "paper-deberta-nli", tmp_path / "train.csv", model, cpc=real_data / "cpc.tar.xz", folds=[0], overrides=overrides
    )
    assert manifest(model)["members"][0]["training"]["steps"] == 2
    assert (
        0 < moved(model, "fold-0", manifest(model)["recipe"]["encoder"], "encoder.layer.0.output.dense.weight") < 1e-4
    )
    report = uspppm.audit(model, tmp_path / "train.csv")
    assert report["passed"]
    assert {check["name"]: check["status"] for check in report["checks"]}["fold-0: score"] == "equal"
    assert scores["rows"] == 5
    shutil.rmtree(model)
