"""PAN's years, where solutions belong, and the text that the years share."""

import shutil
import tarfile

import pytest

import pan24
from evaluator import evaluate
from spanscore import SpanscoreError

import tiny
from helpers import tree, write_tree

SET = "pan23-multi-author-analysis-dataset"
DOCUMENT = {"problem-1.txt": "One.\nTwo.\nThree.", "truth-problem-1.json": {"changes": [1, 0]}}


def test_2023s_data_sets_are_the_levels(tmp_path):
    for number in (1, 2, 3):
        for split in ("train", "validation"):
            write_tree(tmp_path / f"release/{SET}{number}/{SET}{number}-{split}", DOCUMENT)
    assert pan24.baseline(tmp_path / "release", tmp_path / "all", 1, split="validation") == 3
    assert list(evaluate(tmp_path / "all", tmp_path / "release", split="validation")["scores"]) == [
        "easy",
        "medium",
        "hard",
    ]
    one = tmp_path / f"release/{SET}3/{SET}3-validation"
    pan24.baseline(one, tmp_path / "flat", 1)
    assert (list(tree(tmp_path / "flat")), pan24.verify(one, tmp_path / "flat")) == (["solution-problem-1.json"], 1)
    assert list(evaluate(tmp_path / "flat", one, tmp_path / "result")["scores"]) == ["hard"]
    assert 'key: "f1_score"' in (tmp_path / "result/evaluation.prototext").read_text()


@pytest.mark.parametrize("place", ["hard/train", "wrapper/hard", "Hard", "."])
def test_verify_says_where_solutions_belong(tmp_path, place):
    write_tree(tmp_path / "in/hard/train", DOCUMENT)
    write_tree(tmp_path / "out" / place, {"solution-problem-1.json": {"changes": [1, 0]}})
    with pytest.raises(SpanscoreError, match=r"belongs at .*out/hard/solution-problem-1\.json"):
        pan24.verify(tmp_path / "in", tmp_path / "out")


def test_evaluate_scores_them_with_a_warning(tmp_path, caplog):
    write_tree(tmp_path / "hard/train", DOCUMENT | {"solution-problem-1.json": {"changes": [1, 0]}})
    assert evaluate(tmp_path, tmp_path)["scores"] == {"hard": 1.0}
    assert "would not find the solutions in hard/train/" in caplog.text


def test_verify_finds_the_strays_of_another_level(tmp_path):
    write_tree(tmp_path / "in/hard", DOCUMENT)
    pan24.baseline(tmp_path / "in", tmp_path / "out", 0)
    shutil.copytree(tmp_path / "out/hard", tmp_path / "out/easy")
    with pytest.raises(SpanscoreError, match=r"easy/solution-problem-1\.json: has no problem"):
        pan24.verify(tmp_path / "in", tmp_path / "out")
    write_tree(tmp_path / "in/easy", DOCUMENT)
    assert pan24.verify(tmp_path / "in", tmp_path / "out", level="hard") == 1


def test_a_split_in_a_folders_name_is_heeded(tmp_path, caplog):
    write_tree(tmp_path / "in/mine-train", DOCUMENT)
    pan24.baseline(tmp_path / "in/mine-train", tmp_path / "a", 0, split="validation")
    assert "its name says train" in caplog.text
    write_tree(tmp_path / "in/mine-validation", {"problem-7.txt": "a\nb"})
    pan24.baseline(tmp_path / "in", tmp_path / "b", 0, split="validation")
    assert list(tree(tmp_path / "b")) == ["solution-problem-7.json"]


def test_an_archive_names_its_level_and_the_line_limit_is_allowed(tmp_path):
    write_tree(tmp_path / "in", {"problem-1.txt": "a\n" * 100_000, "truth-problem-1.json": {"changes": [0] * 99_999}})
    with tarfile.open(tmp_path / "hard.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "in", "in")
    pan24.baseline(tmp_path / "hard.tar.gz", tmp_path / "out", 0)
    assert list(evaluate(tmp_path / "out", tmp_path / "hard.tar.gz")["scores"]) == ["hard"]


def test_sentences_are_found_inside_another_years_paragraphs(tmp_path):
    old = "The ferry does not run in the winter. So we drive. It takes an hour by the lake road.\nNobody minds."
    new = "It takes an hour by the lake road.\nSo we drive.\nA bridge would cost far too much money.\nWho would pay?"
    write_tree(tmp_path / "2024/easy/train", {"problem-1.txt": old})
    write_tree(tmp_path / "2025/hard", {"problem-1.txt": new, "truth-problem-1.json": {"changes": [0, 1, 0]}})
    pan24.baseline(tmp_path / "2025", tmp_path / "out", 0)
    result = evaluate(tmp_path / "out", tmp_path / "2025", train=tmp_path / "2024")
    assert result["overlap"] == {"hard": {"seen": 2, "total": 4}}
    assert result["slices"]["without training text"]["hard"]["pairs"] == 1


def test_sentences_get_a_hint_and_paragraphs_do_not(pan_model, caplog):
    pan24.score(["It rains. We stay in.\n" * 9], pan_model, level="hard")
    assert "-m sentences" not in caplog.text
    pan24.score(["It rains.\n" * 9], pan_model, level="hard")
    assert "-m sentences" in caplog.text


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--year", "2025"], ["analysis-2025", "spot-check-20250503-training", "MODEL=sentences", "-m sentences"]),
        (["--year", "2026"], ["analysis-2026", "smoketest-20260330-training", "MODEL=fiction", "-m fiction"]),
        (["--year", "2023", "--task", "t", "--dataset", "d"], ["--task t --dataset d"]),
    ],
)
def test_tira_has_each_years_names(run, monkeypatch, flags, expected):
    monkeypatch.setattr("pan24.tira.submission.needs", lambda *arguments, **flags: [])
    printed = run("pan24", "tira", "--path", tiny.ROOT, *flags).stdout
    assert [part for part in expected if part not in printed] == []


def test_2023_is_rehearsed_one_flat_level_a_run(run, pan_model, encoders, tmp_path):
    pan24.train("quick", tiny.PAN, tmp_path, overrides=tiny.settings(encoders["bert"], per_level=False))
    flags = ["--path", tiny.ROOT, "-m", tmp_path, "-i", tiny.PAN, "--split", "validation", "--level", "easy"]
    assert "OK: 3 solutions" in run("pan24", "tira", "--rehearse", "--year", "2023", *flags).stdout
