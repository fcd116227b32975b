"""The manual's worked experiment, run as it is written, and the links between its pages."""

import re
import shlex
import shutil

import tiny

PAGES = [tiny.ROOT / "README.md", tiny.ROOT / "CHANGELOG.md", *sorted((tiny.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_worked_experiment_runs_on_a_tiny_encoder(run, encoders, tmp_path, monkeypatch):
    page = (tiny.ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny.EXAMPLES / "uspppm", "data/uspppm")
    (tmp_path / "idea.toml").write_text(blocks(page, "toml")[0])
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
