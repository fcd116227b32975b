"""`detect`: its verdicts, and how it shows them."""

import json
import random
import re

import numpy as np
import pytest
from click.testing import CliRunner

import pan24
import pan24.cli
from authorship.detection.authors import find_authors
from authorship.detection.calibration import Calibration, changes_from
from authorship.detection.habits import differing_habits
from authorship.detection.methods import Judge, Neighbours
from authorship.reading.files import of_plain_text

import tiny
from documents import FORMS, HEADING
from helpers import write_tree

PARAGRAPHS = [
    "Apples keep through the winter if the cellar is dry and cold. We wrap each one in paper, and we look them over "
    "every second week, since a single bad one spoils the rest of the shelf.",
    "Boats should come out of the water before the first frost arrives. Dr. Hull disagrees, but he has never had to "
    "chip a rudder free in January with nothing better than a garden spade.",
    "Apples that have gone soft still make a decent sauce, so very little is ever thrown away in our house. The "
    "peel goes to the hens, who have no opinion about it.",
]
GERMAN = (
    "Äpfel halten sich über den Winter, wenn der Keller trocken und kalt ist. Wir wickeln jeden einzelnen in Papier "
    "und sehen alle zwei Wochen nach, denn ein fauler verdirbt das ganze Regal.\n"
    "Boote sollten vor dem ersten Frost aus dem Wasser kommen. Der Nachbar ist anderer Meinung, aber er musste auch "
    "noch nie im Januar ein Ruder mit einem Spaten aus dem Eis schlagen."
)
ESSAY = tiny.EXAMPLES / "essay.md"
CALIBRATED = Calibration(np.linspace(0.01, 0.6, 200).tolist(), 0.1, 0.5)


def by_first_letter(documents):
    return np.array([0.9999 if a[0] != b[0] else 0.05 for d in documents for a, b in zip(d, d[1:], strict=False)])  # noqa: RUF007


def by_neighbours(texts):
    method = Neighbours("letters", None, 0.1, [Judge(1, by_first_letter, CALIBRATED)])
    return find_authors([(text, text.paragraphs) for text in map(of_plain_text, texts)], "paragraph", method)


def test_an_author_returns_and_one_author_is_one():
    texts = ["\n".join(PARAGRAPHS), "\n".join(PARAGRAPHS[::2]), "Too short.\nBy far.", PARAGRAPHS[0], ""]
    found = by_neighbours(texts)
    assert [result["authors"] for result in found] == [2, 1, None, None, None]
    segments = [(texts[0][own["start"] : own["end"]], own["author"]) for own in found[0]["segments"]]
    assert segments == list(zip(PARAGRAPHS, [1, 2, 1], strict=True))
    assert (found[2]["verdict"], found[2]["segments"]) == ("too little text", [])


def test_a_lone_change_is_found_among_many_boundaries():
    (found,) = by_neighbours(["\n".join(f"{PARAGRAPHS[n >= 900]} That was day {n}." for n in range(1000))])
    assert [segment["start"] for segment in found["segments"]] == [0, found["paragraphs"][900]["start"]]


@pytest.mark.parametrize("length", [3, 40])
def test_false_alarms_keep_to_their_rate_at_any_length(length):
    generator = np.random.default_rng(0)
    calibration = Calibration(np.sort(generator.random(1000)).tolist(), 0.1, 0.5)
    alarms = [any(changes_from(own, calibration.p_values(own), 0.1)) for own in generator.random((2000, length))]
    assert 0.05 < np.mean(alarms) < 0.14


def test_habits_are_counted_as_by_hand():
    habits = differing_habits(["We go; we see; we eat; we nap."] * 5, ["We go and see and eat and nap."] * 5)
    assert {"habit": "semicolons in 1,000 words", "before": 375.0, "after": 0.0} in habits
    assert differing_habits(PARAGRAPHS, PARAGRAPHS) == []


def test_the_default_finds_the_second_voice_of_the_example(run):
    (found,) = json.loads(run("pan24", "detect", ESSAY, "--json").stdout)
    starts = [found["text"][segment["start"] :][:17] for segment in found["segments"]]
    assert starts == ["I think school sh", "The physiological"]
    assert (found["model"], found["false_alarms"], len(found["paragraphs"])) == ("prose", 0.05, 6)


def test_the_page_shows_the_score_the_habits_and_what_was_left_out(tmp_path):
    (found,) = pan24.detect(ESSAY, "prose", html=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.search(r'class="left-out"[^>]*>Carskadon', page)
    assert "<polyline" in page
    assert found["segments"][1]["habits"][0]["habit"] in page


def test_at_a_stricter_rate_a_change_is_only_a_suspect():
    (found,) = pan24.detect(ESSAY, "prose")
    (strict,) = pan24.detect(ESSAY, "prose", false_alarms=found["p_value"] / 2)
    assert (strict["verdict"], strict["suspects"][0]["at"]) == ("one author", found["segments"][1]["start"])


@pytest.mark.parametrize("name", ["default", "fast"])
def test_a_shipped_paragraph_model_gives_the_answer_of_the_default_detector(name):
    assert pan24.detect(ESSAY, name) == pan24.detect(ESSAY)


def test_no_change_is_not_called_one_author(run, tmp_path):
    write_tree(tmp_path, {"a.md": ESSAY.read_text().split("The physiological")[0]})
    shown = run("pan24", "detect", tmp_path / "a.md", "-m", "prose").stdout
    assert re.search(
        r"no change of author found \(p = .*Words read: \d+\. Left out: 6.*missed \d+% .*likeliest", shown, re.S
    )


def test_another_language_gets_no_verdict():
    found = pan24.load("prose").detect(GERMAN)
    assert (found["verdict"], found["language"], found["authors"]) == ("unknown language", "de", None)


def test_nothing_in_a_document_becomes_markup(run, tmp_path):
    write_tree(tmp_path / "in", {"<b>.txt": ESSAY.read_text().replace("tired", "<script>\x1b[2J tired")})
    result = CliRunner().invoke(
        pan24.cli.main, ["detect", str(tmp_path / "in"), "-m", "prose", "--html", str(tmp_path / "a.html")], color=True
    )
    assert "<script>" in result.stdout
    assert "\x1b[2J" not in result.stdout
    assert "&lt;script&gt;" in (page := (tmp_path / "a.html").read_text())
    assert "<b>" not in page


@pytest.fixture(scope="module")
def model(encoders, tmp_path_factory):
    keys = tiny.settings(encoders["bert"], per_level=False, calibrate=True, held_out_share=0.5, keep="last")
    texts = {f"problem-{n}.txt": "\n".join(f"{p} {n}" for p in PARAGRAPHS) for n in range(6)}
    truths = {f"truth-problem-{n}.json": {"authors": 2, "changes": [0, 1]} for n in range(6)}
    folder = tmp_path_factory.mktemp("detect")
    pan24.train("quick", write_tree(folder / "data", texts | truths), folder / "model", overrides=keys)
    return folder / "model"


def test_a_folder_is_read_past_a_bad_file(run, model, tmp_path):
    files = {name: make(PARAGRAPHS, random.Random(1)) for name, make in FORMS.items()}
    write_tree(tmp_path / "in", files | {"bad.pdf": "no", "x.png": ""})
    result = run("pan24", "detect", tmp_path / "in", "-m", model, "--json", "--html", tmp_path / "page.html", code=1)
    *read, bad = json.loads(result.stdout)
    assert len(read) == len(FORMS)
    assert {found["p_value"] for found in read} == {pan24.load(model).detect("\n".join(PARAGRAPHS))["p_value"]}
    assert "bad.pdf" in bad["error"]
    assert re.search(r"could not be read</h2>\s*<ul><li>[^<]*bad\.pdf", (tmp_path / "page.html").read_text())
    assert pan24.load(model).detect(GERMAN)["verdict"] == "unknown language"


def test_explain_reads_what_detect_reads(model, tmp_path):
    write_tree(tmp_path, {"a.docx": FORMS["essay.docx"](PARAGRAPHS, random.Random(0))})
    assert (
        pan24.explain(tmp_path / "a.docx", tmp_path / "a.html", model) == pan24.score(["\n".join(PARAGRAPHS)], model)[0]
    )
    assert HEADING not in (tmp_path / "a.html").read_text()


def test_stdin_is_read_and_the_limits_are_said_once(model):
    result = CliRunner().invoke(pan24.cli.main, ["detect", "-", "-m", str(model)], input="\n".join(PARAGRAPHS))
    assert (result.exit_code, result.stdout.count("no proof against a person")) == (0, 1)


def test_another_unit_than_the_models_gets_a_warning(model, caplog):
    assert pan24.load(model).detect("\n".join(PARAGRAPHS), unit="sentence")["unit"] == "sentence"
    assert "trained on paragraphs" in caplog.text
