"""The manual's worked examples, run as they are written, and the links between its pages."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import uspppm
from rehearsals.notebook import run_notebook

import tiny
from helpers import read_rows, write_tree

PAGES = [tiny.ROOT / "README.md", tiny.ROOT / "CHANGELOG.md", *sorted((tiny.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_worked_experiment_runs_on_a_tiny_encoder(run, encoders, tmp_path, monkeypatch):
    page = (tiny.ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny.EXAMPLES / "uspppm", "data/uspppm")
    (tmp_path / "idea.toml").write_text(blocks(page, "toml")[0])
    (tmp_path / "losses.py").write_text(blocks(page, "python")[0])
    shown = ""
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[1] == "train":
            words += tiny.flags(tiny.settings(encoders["bert"], folds=2))
        shown += run(*words).stdout
    assert re.search(r"Model .* cut_share\n", shown)
    assert "Holm" in shown
    assert (tmp_path / "runs/final/submission.csv").read_text().startswith("id,score\n")


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if heading and path.exists() else []
            if not path.exists() or (
                heading and heading not in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
            ):
                broken.append(f"{page.name}: {target}#{heading}")
    assert not broken


def test_the_page_on_ones_own_system_runs(run, encoders, pan_model, patent_model, tmp_path, monkeypatch):
    page = (tiny.ROOT / "docs/own-system.md").read_text(encoding="utf-8")
    write_tree(tmp_path, dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", page, re.DOTALL)))
    tiny.classifier(encoders["bert"], tmp_path / "my-classifier")
    shutil.copytree(tiny.EXAMPLES, tmp_path / "examples")
    for name in ("tira.json", "Dockerfile"):
        shutil.copy(tiny.ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks(page, "sh")).splitlines():
        command, *arguments = shlex.split(line)
        small = pan_model if command == "pan24" else patent_model
        run(command, *(small if argument == "fast" else argument for argument in arguments))

    test = tmp_path / "examples/uspppm/test.csv"
    submission = run_notebook(Path(sys.executable), tmp_path / "runs/kaggle", test, "flat", tmp_path / "kaggle")
    ours = uspppm.predict(test, "ours.csv", patent_model)
    files = ours, "runs/classifier.csv", "runs/script.csv", submission
    *parts, submitted = ([float(row["score"]) for row in read_rows(Path(file))] for file in files)
    assert submitted == pytest.approx([(2 * a + b + c) / 4 for a, b, c in zip(*parts, strict=True)], abs=1e-3)
