"""The results file, its runner and the tables that come from it."""

import copy

import pytest

from benchmarks.datasets import checksum, recorded
from benchmarks.experiments import checks, measure
from benchmarks.reproduce import reproduce
from benchmarks.results import PAGES, RESULTS
from benchmarks.tables import catalogues, filled
from spanscore.errors import SpanscoreError
from spanscore.io.files import read_json, write_json

import tiny

ROW = {
    "split": "Examples",
    "systems": [{"label": "Always"}],
    "commands": [
        "pan24 baseline -i $DATA/pan24 --split train --predict 1 -o $RUNS/ones",
        "evaluate -p $RUNS/ones -t $DATA/pan24 --split train --json",
    ],
}


def test_the_docs_show_the_recorded_figures_of_every_row():
    rows = read_json(RESULTS)
    pages = [page.read_text(encoding="utf-8") for page in PAGES]
    assert [filled(page, rows) for page in pages] == pages
    assert [name for name in rows if f"<!-- results: {name} -->" not in "".join(pages)] == []
    for task, index in catalogues(rows).items():
        assert read_json(tiny.ROOT / task / "models/index.json") == index


def test_a_row_reruns_and_a_false_figure_fails(tmp_path):
    found = measure(ROW, tiny.PAN.parent, tmp_path / "my runs")
    assert found["systems"][0]["scores"] == found["baselines"]["all-1"]
    row = ROW | {"measured": copy.deepcopy(found)}
    row["measured"]["systems"][0]["scores"]["hard"] += 0.01
    assert [check.status for check in checks(row, found)] == ["equal", "equal", "failed"]
    page = filled("Before\n<!-- results: row -->\nstale\n<!-- end -->", {"row": row})
    assert "stale" not in page
    assert f"| Always | {found['systems'][0]['scores']['easy']:.4f} [" in page


def test_a_command_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(SpanscoreError, match="exit code 1"):
        measure(ROW, tmp_path, tmp_path)


def test_training_time_counts_each_resumed_run_by_its_cores(tmp_path):
    def run_of(seconds, threads, processes):
        return {"seconds": seconds, "hardware": {"device": "cpu", "threads": threads, "processes": processes}}

    resumed = run_of(180, 1, 2) | {"legs": [run_of(60, 1, 1), run_of(120, 1, 2)]}
    write_json(
        tmp_path / "manifest.json", {"members": [{"training": resumed}], "stacker": {"training": run_of(60, 4, 1)}}
    )
    row = ROW | {"systems": [{"label": "Always", "model": "$RUNS"}]}
    row["measured"] = measure(row, tiny.PAN.parent, tmp_path)
    assert "| 9 CPU core-min |" in filled("<!-- results: row -->\n<!-- end -->", {"row": row})


@pytest.fixture
def published(tmp_path):
    """Two rows, of which the second lacks its data, and their data sets."""
    row = ROW | {"measured": measure(ROW, tiny.PAN.parent, tmp_path / "first"), "needs": ["here"], "minutes": 1}
    here = {"files": "pan24/*/train/*", "checksum": checksum(tiny.PAN.parent, "pan24/*/train/*")}
    return {"a": row, "b": row | {"needs": ["absent"]}}, {"here": here, "absent": {"files": "x/*", "checksum": "0"}}


def test_reproducing_skips_absent_data_resumes_and_catches_a_false_figure(published, tmp_path, monkeypatch):
    verdicts = [line[-1] for line in reproduce(*published, tiny.PAN.parent, tmp_path)[1:]]
    assert verdicts == ["holds", "holds", "holds", "skipped, for lack of x/*"]
    monkeypatch.setattr("benchmarks.reproduce.measure", None)
    published[0]["a"]["measured"]["systems"][0]["scores"]["hard"] += 0.01
    assert reproduce(*published, tiny.PAN.parent, tmp_path)[3][-1] == "DIFFERS"


def test_reproducing_refuses_other_data(published, tmp_path):
    published[1]["here"]["checksum"] = "0"
    with pytest.raises(SpanscoreError, match="these files differ"):
        reproduce(*published, tiny.PAN.parent, tmp_path)


def test_every_score_in_the_readme_says_what_it_needs():
    rows = read_json(RESULTS).values()
    assert all("needs" in row for row in rows if "shipped" in row)
    assert {name for row in rows for name in row.get("needs", ())} <= set(recorded())
