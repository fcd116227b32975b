"""The manual is true: its links lead somewhere, it has every key, and the page on one's own system runs."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import uspppm
from authorship.passages.recipe import DetectorRecipe
from pan24.recipe import Recipe as PanRecipe
from rehearsals.notebook import run_notebook
from uspppm.recipe import Recipe as PatentRecipe

import tiny
from helpers import read_rows, write_tree

PAGES = [tiny.ROOT / "README.md", tiny.ROOT / "CHANGELOG.md", *sorted((tiny.ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_its_place(page):
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_recipe_key_has_a_row():
    first_cells = re.findall(r"^\| (.*?) \|", (tiny.ROOT / "docs/recipes.md").read_text(encoding="utf-8"), re.MULTILINE)
    keys = {key for kind in (PanRecipe, PatentRecipe, DetectorRecipe) for key in kind.model_fields}
    assert keys - set(re.findall(r"`(\w+)`", " ".join(first_cells))) == {"members", "specialists"}


def test_the_page_on_ones_own_system_runs(run, encoders, pan_model, patent_model, tmp_path, monkeypatch):
    page = (tiny.ROOT / "docs/own-system.md").read_text(encoding="utf-8")
    write_tree(tmp_path, dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", page, re.DOTALL)))
    tiny.classifier(encoders["bert"], tmp_path / "my-classifier")
    shutil.copytree(tiny.EXAMPLES, tmp_path / "examples")
    for name in ("tira.json", "Dockerfile"):
        shutil.copy(tiny.ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        command, *arguments = shlex.split(line)
        small = pan_model if command == "pan24" else patent_model
        run(command, *(small if argument == "fast" else argument for argument in arguments))

    test = tmp_path / "examples/uspppm/test.csv"
    submission = run_notebook(Path(sys.executable), tmp_path / "runs/kaggle", test, "flat", tmp_path / "kaggle")
    ours = uspppm.predict(test, "ours.csv", patent_model)
    files = ours, "runs/classifier.csv", "runs/script.csv", submission
    *parts, submitted = ([float(row["score"]) for row in read_rows(Path(file))] for file in files)
    assert submitted == pytest.approx([(2 * a + b + c) / 4 for a, b, c in zip(*parts, strict=True)], abs=1e-3)
