"""Training a passage detector on a user's own corpus, and everything that then works with it."""

import json
import shutil

import numpy as np
import pytest
from scipy import stats

import pan24
from authorship.passages.detector import SHORT, WITHIN, Detector, tail_probability
from authorship.passages.hypotheses import hypotheses_of
from spanscore.errors import SpanscoreError, UsageError

from helpers import write_tree
from voices import text_by


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passages")
    texts = [{"author": a, "work": w, "paragraphs": text_by(a, w)} for a in range(75) for w in range(2)]
    write_tree(folder, {"corpus.jsonl": "\n".join(map(json.dumps, texts))})
    pan24.compose(folder / "corpus.jsonl", folder / "data", documents=200, difficulty="hard")
    pan24.train("prose", folder / "data", folder / "model", overrides={"detector_width": 16, "credits": "Made up."})
    return folder


def test_changes_of_new_authors_are_found_at_their_place(folder):
    model, (first, second) = pan24.load(folder / "model"), (text_by(100, 0), text_by(101, 0))
    lines = first[:4] + second[:4]
    found = model.detect("\n".join(lines))
    assert [(found["text"][s["start"] : s["end"]], s["author"]) for s in found["segments"]] == [
        ("\n".join(first[:4]), 1),
        ("\n".join(second[:4]), 2),
    ]
    assert found["p_value"] <= 0.05 < model.detect("\n".join(first))["p_value"]
    assert found["suspects"][0]["at"] == found["segments"][1]["start"]
    assert [p > 0.5 for p in model.score(["\n".join(lines), "One line."])[0]] == [0, 0, 0, 1, 0, 0, 0]
    inserted = model.detect("\n".join(first[:4] + second[:2] + first[4:]))
    assert [segment["author"] for segment in inserted["segments"]] == [1, 2, 1]


def test_known_writing_tells_another_authors_text_and_never_vouches_for_itself(run, folder, tmp_path):
    texts = {"known/a.txt": text_by(100, 1), "in/own.txt": text_by(100, 2), "in/other.txt": text_by(101, 2)}
    texts["in/same.txt"] = texts["known/a.txt"]
    write_tree(tmp_path, {name: "\n".join(lines) for name, lines in texts.items()})
    command = "pan24", "detect", tmp_path / "in", "-m", folder / "model", "--known", tmp_path / "known"
    results = json.loads(run(*command, "--json").stdout)
    assert [result["known"]["unlike"] for result in results] == [True, False, None]
    assert "All of the text is unlike" in run(*command, "--html", tmp_path / "page.html").stdout
    assert '<span class="unlike">' in (tmp_path / "page.html").read_text()
    with pytest.raises(SpanscoreError, match="known writing needs"):
        pan24.load(folder / "model").detect("\n".join(text_by(100, 2)), known="Far too little to go by.")


def test_it_passes_its_audit(folder):
    report = pan24.audit(folder / "model", folder / "data")
    assert {check["status"] for check in report["checks"]} <= {"equal", "within tolerance"}


def test_it_knows_its_training_data(folder):
    assert not pan24.audit(folder / "model", against=folder / "data", split="train")["passed"]


def test_it_is_listed(folder):
    assert pan24.models([folder / "model"])[0]["finished"]


def test_its_bundle_keeps_its_credits(folder, tmp_path):
    assert "Made up." in pan24.load(pan24.bundle(folder / "model", tmp_path / "copy")).card


def test_a_forged_rate_is_caught(folder, tmp_path):
    copy = shutil.copytree(folder / "model", tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["scores"]["detector"]["by_genre"]["corpus"]["false alarms"] += 0.1
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert not pan24.audit(copy, folder / "data")["passed"]


def test_the_validation_documents_change_neither_the_weights_nor_the_calibration(folder, tmp_path):
    shutil.copytree(folder / "data", tmp_path / "data")
    for file in (tmp_path / "data").glob("*/validation/*problem-*[1-8].*"):
        file.unlink()
    pan24.train("prose", tmp_path / "data", tmp_path / "model", overrides={"detector_width": 16, "credits": "Made up."})
    text = "\n".join(text_by(100, 0)[:4] + text_by(101, 0)[:4])
    whole, cut = (pan24.load(parent / "model") for parent in (folder, tmp_path))
    assert whole.detect(text)["boundaries"] == cut.detect(text)["boundaries"]
    assert whole.manifest.detector.scores != cut.manifest.detector.scores


def test_what_needs_encoders_is_refused(folder, tmp_path):
    with pytest.raises(UsageError, match="cannot be blended"):
        pan24.blend([folder / "model", folder / "model"], tmp_path / "blend", weights=[1, 1])
    with pytest.raises(UsageError, match="cannot be a parent"):
        pan24.train(None, folder / "data", tmp_path / "child", init=folder / "model")
    with pytest.raises(UsageError, match="--hours is for encoders"):
        pan24.train("prose", folder / "data", tmp_path / "paused", hours=1)


def test_p_values_follow_a_known_distribution_past_the_last_score():
    scores = stats.expon.ppf(np.arange(1, 1001) / 1001)
    values = np.array([0.5, 3.0, 6.0, 12.0])
    assert np.log(tail_probability(scores, values)) == pytest.approx(-values, rel=0.1)


@pytest.mark.parametrize("paragraphs", [2, 3, 500])
def test_the_priors_add_up_to_one_at_any_length(paragraphs):
    assert np.exp(hypotheses_of(np.full(paragraphs, 60, dtype=np.float32)).log_priors()).sum() == pytest.approx(1)


def test_a_score_is_ranked_among_texts_of_its_length_in_the_worst_genre_that_it_resembles():
    def scores(lowest):
        return [lowest + n / 100 for n in range(999)]

    groups = {WITHIN: {"essays": scores(0), "novels": scores(2)}, SHORT: {"essays": scores(-1), "novels": scores(1)}}
    detector, score = Detector(None, {}, groups, {}, []), np.array([7.995])
    cases = [(900, ["essays"]), (900, ["novels"]), (900, ["essays", "novels"]), (900, []), (100, ["essays"])]
    assert [detector.p_values(score, *case)[0] for case in cases] == pytest.approx([0.2, 0.4, 0.4, 0.4, 0.1])


def test_a_text_resembles_its_own_genre_and_a_strange_or_far_longer_one_resembles_none(run, tmp_path):
    def in_genre(genre, author):
        ending = {"letters": " Yours, dear friend; truly!", "minutes": " Motion (seconded): carried."}.get(genre, "")
        return [line.replace(".", "." + ending) for line in text_by(author, 0, paragraphs=3)]

    genres = ["letters", "minutes"]
    texts = [{"author": a, "genre": genres[a % 2], "paragraphs": in_genre(genres[a % 2], a)} for a in range(200)]
    write_tree(tmp_path, {"corpus.jsonl": "\n".join(map(json.dumps, texts))})
    pan24.compose(tmp_path / "corpus.jsonl", tmp_path / "data", documents=250, difficulty="easy", kinds=["one", "join"])
    pan24.train("prose", tmp_path / "data", tmp_path / "model", overrides={"detector_epochs": 1, "credits": "Made up."})
    model = pan24.load(tmp_path / "model")
    for genre in genres:
        found = [model.detect("\n".join(in_genre(genre, author)))["resembles"] for author in range(300, 320)]
        assert found.count([genre]) >= 14
        assert found.count([genre]) + found.count([]) == 20
    long = [line for author in range(300, 320) for line in in_genre("letters", author)]
    assert model.detect("\n".join(long))["resembles"] == []
    write_tree(tmp_path, {"strange.txt": "\n".join(in_genre("neither", 300))})
    assert "unlike the genres" in run("pan24", "detect", tmp_path / "strange.txt", "-m", tmp_path / "model").stdout
