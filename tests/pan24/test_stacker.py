"""The PAN recipe `default` on tiny encoders: paragraphs read once, and the stacker over them."""

import json
import math
import random
import shutil

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

import pan24
from evaluator import evaluate
from evaluator.pan.corpus import Document
from evaluator.pan.splits import split_documents
from pan24.jobs import plan_jobs
from pan24.layouts.paragraphs import ParagraphLayout
from pan24.recipe import Recipe
from pan24.stacker import features
from pan24.stacker import training as stacking
from pan24.stacker.crf import RUN
from pan24.stacker.model import Stacker
from pan24.stacker.stylometry import STYLE_FEATURES, stylometry
from spanscore import SpanscoreError
from spanscore.io.files import sha256
from spanscore.model.encoders import load_tokenizer
from spanscore.model.network import SpanModel
from spanscore.store.recipe_files import load_recipe
from spanscore.store.tensors import read_tensors, write_tensors

import tiny
from helpers import changes, edit_manifest, read_rows, tree, weight_hashes, write_tree

HABITS_OF = [str.upper, lambda text: f"{text}...", lambda text: f"({text})!", lambda text: text.replace(" ", ", ")]


def corpus(split, count):
    """Each author has a habit. The levels differ in their paragraphs' length and in how often authors change."""
    generator, files = random.Random(split), {}
    for level, words, share in (("easy", 3, 0.7), ("hard", 9, 0.3)):
        for number in range(count):
            answers = [int(generator.random() < share) for _ in range(generator.randint(2, 7))]
            authors = [generator.randrange(4)]
            for change in answers:
                authors.append((authors[-1] + change * generator.randint(1, 3)) % 4)
            texts = [HABITS_OF[author](" ".join(generator.choices(tiny.WORDS, k=words))) for author in authors]
            files[f"{level}/{split}/problem-{number}.txt"] = "\n".join(texts)
            files[f"{level}/{split}/truth-problem-{number}.json"] = {"authors": 4, "changes": answers}
    return files


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("stylometry"), corpus("train", 50) | corpus("validation", 15))


@pytest.fixture(scope="module")
def settings(encoders):
    small = {"stacker_networks": 2, "stacker_batch": 16, "stacker_epochs": 8, "held_out_share": 0.15}
    small["adapter_precision"] = "fp32"  # so that training on loses nothing to rounding
    return tiny.settings(encoders["roberta"], topic_encoder=str(encoders["bert"]), **small)


@pytest.fixture(scope="module")
def trained(data, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacked") / "model"
    pan24.train("default", data, folder, overrides=settings, device="cpu")
    return folder


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def first_job(documents, recipe):
    return plan_jobs(split_documents(documents, [], recipe, "data"), recipe)[0]


def texts_of(data, level):
    return [(data / level / f"validation/problem-{number}.txt").read_text() for number in range(15)]


def test_it_learns_habits_and_cuts_at_each_levels_threshold(data, trained, tmp_path):
    pan24.predict(data, tmp_path / "out", trained, split="validation", probabilities=tmp_path / "p.csv")
    assert min(evaluate(tmp_path / "out", data, split="validation")["scores"].values()) > 0.8
    cuts = read_tensors(trained / "stacker/stacker.safetensors")[0]["thresholds"].tolist()
    answers = changes(tmp_path / "out")
    for row in read_rows(tmp_path / "p.csv"):
        answer = answers[f"{row['level']}/solution-problem-{row['problem']}.json"][int(row["boundary"])]
        assert answer == (float(row["probability"]) > cuts[row["level"] == "hard"])


def test_detect_reads_pairs_through_the_stacker_and_can_find_one_author(trained):
    generator, loaded = random.Random(0), pan24.load(trained)

    def lines(*authors):
        return [HABITS_OF[author](" ".join(generator.choices(tiny.WORDS, k=9))) for author in authors]

    alone, shared = lines(*[2] * 8), lines(*[3] * 4, *[2] * 4)
    assert loaded.detect("\n\n".join(alone))["authors"] == 1
    first, second = loaded.detect("\n\n".join(shared))["segments"]
    assert (first["start"], second["start"]) == (0, len("\n\n".join(shared[:4])) + 2)
    # A boundary's score owes nothing to the rest of its document, so the false alarm rate holds at any length.
    assert second["probability"] == pytest.approx(
        loaded.lone_pair_scores(loaded.manifest.models[0], [shared[3:5]], stacked=True)[0], abs=1e-5
    )
    assert loaded.detect("Too short.")["authors"] is None


def test_the_stored_thresholds_decide(data, model, tmp_path):
    path = model / "stacker/stacker.safetensors"
    write_tensors(path, read_tensors(path)[0] | {"thresholds": torch.tensor([1.0, -1.0])})
    edit_manifest(model, lambda values: values["files"].update({"stacker/stacker.safetensors": sha256(path)}))
    pan24.predict(data, tmp_path / "out", model, split="validation")
    assert {(name[:4], y) for name, row in changes(tmp_path / "out").items() for y in row} == {("easy", 0), ("hard", 1)}


def test_with_no_level_it_leans_to_the_documents_own(data, trained, caplog):
    for level, other in (("easy", "hard"), ("hard", "easy")):
        texts = texts_of(data, level)
        own, wrong, none = (np.concatenate(pan24.score(texts, trained, level=name)) for name in (level, other, None))
        assert np.abs(none - own).mean() < np.abs(none - wrong).mean() / 2
    assert np.concatenate(pan24.score(texts, trained, level="medium")) == pytest.approx(none)
    assert "was not trained on medium" in caplog.text
    with pytest.raises(SpanscoreError, match="'Hard' is not a level"):
        pan24.score(texts, trained, level="Hard")


def test_a_documents_scores_do_not_depend_on_the_others(data, trained, monkeypatch):
    odd = [
        "",
        "alone",
        "a\n\n \nb",
        "same\nsame\nsame",
        "\n".join(f"line {n}" for n in range(300)),
        "x" * 30_000 + "\n.",
    ]
    texts = [*odd, *texts_of(data, "hard")[:3]]
    together = pan24.score(texts, trained, keep_blank_lines=True)
    assert [len(row) for row in together] == [text.count("\n") for text in texts]
    assert pan24.score(texts[:2], trained) == [[], []]
    monkeypatch.setattr("pan24.stacker.prediction._DOCUMENTS_AT_ONCE", 1)
    monkeypatch.setattr("pan24.layouts.paragraphs._PAIRS_AT_ONCE", 50)
    apart = pan24.score(texts[::-1], trained, keep_blank_lines=True)[::-1]
    assert np.concatenate(apart) == pytest.approx(np.concatenate(together), abs=1e-5)


def test_a_stopped_stacker_is_refused_and_resumes_to_the_same_weights(data, settings, trained, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    folder = tmp_path / "model"
    monkeypatch.setattr(stacking, "mix", stop)
    with pytest.raises(KeyboardInterrupt):
        pan24.train("default", data, folder, overrides=settings)
    monkeypatch.undo()
    for call in (lambda: pan24.score(["a\nb"], folder), lambda: pan24.bundle(folder, tmp_path / "bundle")):
        with pytest.raises(SpanscoreError, match="training has not finished"):
            call()
    monkeypatch.setattr(stacking, "fit_networks", stop)
    scores = pan24.train("default", data, folder, overrides=settings)
    assert weight_hashes(folder) == weight_hashes(trained)
    assert set(scores["stacker"]["by_level"]) == {"easy", "hard"}
    assert pan24.train("default", data, folder, overrides=settings) == scores


def test_training_on_from_a_stacked_model_fits_no_network_again(data, settings, trained, tmp_path, monkeypatch):
    longer = {"overrides": settings | {"extra_epochs": 1}, "device": "cpu"}
    scores = pan24.train("default", data, tmp_path / "whole", **longer)
    monkeypatch.delattr("pan24.stacker.training.fit_networks")
    assert pan24.train("default", data, tmp_path / "on", start_from=trained, **longer) == scores
    assert weight_hashes(tmp_path / "on") == weight_hashes(tmp_path / "whole") != weight_hashes(trained)


def test_a_wrong_topic_encoder_is_found_before_training(data, settings, tmp_path):
    with pytest.raises(SpanscoreError, match="topic_length=128"):
        pan24.train("default", data, tmp_path / "model", overrides=settings | {"topic_length": 200})
    assert not (tmp_path / "model").exists()


def test_it_stacks_a_pair_model_on_documents_of_no_level(data, settings, tmp_path):
    flat = shutil.copytree(data / "hard/train", tmp_path / "documents")
    pan24.train("default", flat, tmp_path / "model", overrides=settings | {"layout": "pairs"})
    pan24.predict(data, tmp_path / "out", tmp_path / "model", split="validation", level="hard")
    assert evaluate(tmp_path / "out", data, split="validation", subset=True)["scores"]["hard"] > 0.8


def test_the_folder_holds_no_text_or_path_and_the_audit_checks_the_stacker(data, model, encoders):
    content = b"".join(tree(model).values())
    assert str(encoders["bert"].parent).encode() not in content
    assert (data / "hard/train/problem-0.txt").read_text().split("\n")[0].encode() not in content
    assert {check["status"] for check in pan24.audit(model, data)["checks"]} == {"equal", "within tolerance", "counted"}
    edit_manifest(model, lambda values: values["stacker"]["scores"].update(macro_f1=0.1))
    assert [c["name"] for c in pan24.audit(model, data)["checks"] if c["status"] == "failed"] == ["stacker: score"]


def test_a_stacker_that_reads_differently_is_caught(model):
    path = model / "stacker/stacker.json"
    values = json.loads(path.read_text())
    values["probe"]["probabilities"][0] += 0.01
    path.write_text(json.dumps(values))
    with pytest.raises(SpanscoreError, match="differs from its recorded hash"):
        pan24.score(["a\nb"], model)
    edit_manifest(model, lambda values: values["files"].update({"stacker/stacker.json": sha256(path)}))
    with pytest.raises(SpanscoreError, match="its probe scores"):
        pan24.score(["a\nb"], model)


def test_the_encoder_reads_a_share_of_each_level_and_the_stacker_all():
    documents = [Document(level, str(n), ["a", "b"], [1]) for level in ("easy", "hard") for n in range(100)]
    job = first_job(documents, load_recipe(Recipe, "default", {"easy_share": 0.25, "held_out_share": 0.2}))
    assert [sum(d.level == level for d in job.training) for level in ("easy", "hard")] == [20, 80]
    parts = [*job.training, *job.skipped, *job.held_out]
    assert sorted(parts, key=documents.index) == documents


def test_rotating_shares_go_on_through_each_level():
    documents = [Document(level, str(n), ["a", "b"], [1]) for level in ("easy", "hard") for n in range(13)]
    keys = {"easy_share": 0.4, "held_out_share": 0.2}
    job = first_job(documents, load_recipe(Recipe, "default", keys))
    easy = [d for epoch in (1, 2, 3) for d in job.documents(epoch) if d.level == "easy"]
    assert job.documents(1) == job.training
    assert job.documents(3)[4:] == job.training[4:]
    assert easy == [*job.training[:4], *job.skipped, *job.training[:2]]
    job = first_job(documents, load_recipe(Recipe, "default", keys | {"rotate_shares": False}))
    assert job.documents(2) == job.training


def test_training_pairs_are_those_that_the_truth_decides(encoders):
    layout = ParagraphLayout(load_tokenizer(encoders["bert"]), load_recipe(Recipe, "default"))
    documents = [Document(None, "1", list("abcdz"), [0, 1, 1, 0]), Document(None, "2", list("ze"), [1])]
    (example,) = layout.for_training(documents)
    letter = dict(zip(map(tuple, layout.sequences("abcd")), "abcd", strict=True))
    found = {
        letter[tuple(example.ids[s.start : s.end])] + letter[tuple(example.ids[slice(*s.versus)])]: s.label
        for s in example.spans
    }
    # a and d may be one author, and z stands in two documents.
    assert found == {"ab": 0, "ac": 1, "bc": 1, "cd": 1}


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_training_and_prediction_both_read_each_paragraph_alone(encoders, family):
    recipe = load_recipe(Recipe, "default", tiny.settings(encoders[family]))
    model = SpanModel.pretrained(encoders[family], load_tokenizer(encoders[family]), recipe, 0.5).eval()
    layout, texts = ParagraphLayout(model.tokenizer, recipe), ["a lid", "the hinged cover of a box", "x"]

    def by_hand(first, second):
        ids = list(layout.sequences([first, second]))
        u, v = (model.encoder(torch.tensor([part])).last_hidden_state[0].mean(0) for part in ids)
        distance = math.log((u - v).square().mean() / math.sqrt(1 / len(ids[0]) + 1 / len(ids[1])))
        return float(model.head(torch.cat([(u + v) / 2, torch.tensor([distance])])).sigmoid())

    pairs = [(texts[0], texts[1]), (texts[0], texts[2]), (texts[1], texts[2])]
    examples = list(layout.for_training([Document(None, "1", texts, [0, 1]), Document(None, "2", ["p", "q"], [1])]))
    with torch.no_grad():
        expected = [by_hand(*pair) for pair in pairs]
        assert model(model.collate(examples)).sigmoid()[0].tolist() == pytest.approx(expected, abs=1e-5)
    assert layout.score(model, pairs) == pytest.approx(expected, abs=1e-5)


def test_similarity_is_the_root_of_scikit_learns_cosines():
    documents = [
        ["The cat sat down.", "A cat ran off, the cat did."],
        ["Dogs bark", "the dogs ran off", "The cat sat."],
    ]
    texts = [text for document in documents for text in document]
    found = features.describe(documents, torch.eye(5)[[0, 0, 1, 2, 1]], features.inverse_document_frequencies(texts))
    pairs = [(0, 1), (2, 3), (3, 4), (2, 4)]
    for kind, options in enumerate([{}, {"analyzer": "char", "ngram_range": (4, 4), "lowercase": False}]):
        rows = TfidfVectorizer(sublinear_tf=True, **options).fit_transform(texts).toarray()
        expected = [math.sqrt(rows[i] @ rows[j]) for i, j in pairs]
        assert found.similarity[found.paired][:, kind].tolist() == pytest.approx(expected, abs=1e-5)
    assert found.similarity[found.paired][:, 2].tolist() == [1, 0, 0, 1]


def test_habits_tell_apostrophes_apart_and_read_any_text():
    straight, curly = (np.array(stylometry(f"It isn{mark}t so.")) for mark in "'’")
    assert sorted(np.round((straight - curly)[straight != curly] * math.sqrt(13), 6)) == [-1, 1]
    for text in ("", " ", "漢字", "🙂" * 50):
        assert np.isfinite(stylometry(text)).sum() == STYLE_FEATURES


@pytest.mark.parametrize("level", ["easy", "hard", "medium"])
def test_a_lone_pair_is_read_as_of_the_medium_level(level):
    stacker = Stacker(2, ["easy", "hard", "medium"], load_recipe(Recipe, "default", {"stacker_networks": 1}))
    pair = features.describe([["One text.", "Another text."]], torch.eye(2), stacker.idf)
    inputs = torch.full((1, RUN, 2), 0.5)
    before = stacker.compare(stacker.read(pair), inputs)
    stacker.networks[0].by_case.data[stacker.levels.index(level), 1] += 1
    assert bool(stacker.compare(stacker.read(pair), inputs) > before) == (level == "medium")
