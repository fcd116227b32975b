"""A document is seen when most of its text is, however that was cut, ordered or repeated."""

import json
import random
import textwrap

import pytest

import pan24
from evaluator.pan.corpus import document_units
from spanscore.store.seen import Seen

import tiny
from helpers import write_tree

NOTICE = [
    "I am a bot, and this action was performed automatically. Please write to the moderators with any questions."
] * 2


def paragraph(generator):
    sizes = [generator.randint(2, 30) for _ in range(3)]
    return " ".join(" ".join(generator.choices(tiny.WORDS, k=size)).capitalize() + "." for size in sizes)


def documents(seed, count=40):
    generator = random.Random(seed)
    return [[paragraph(generator) for _ in range(4)] for _ in range(count)]


def sentences(lines):
    return [f"{sentence}." for line in lines for sentence in line.removesuffix(".").split(". ")]


def recomposed(texts, seed=0):
    pool, generator = [line for lines in texts for line in lines], random.Random(seed)
    return [generator.sample(pool, 4) for _ in texts]


COPIES = {
    "shortened": lambda texts: [lines[:-1] for lines in texts],
    "recomposed": recomposed,
    "in sentences": lambda texts: [sentences(lines) for lines in texts],
    "in recomposed sentences": lambda texts: [random.Random(0).sample(s := sentences(t), len(s)) for t in texts],
    "wrapped": lambda texts: [textwrap.wrap(" ".join(lines[1:]), 30) for lines in texts],
    "retyped": lambda texts: [[line.upper().replace(".", " \u2026") for line in lines[1:]] for lines in texts],
    "with a new line": lambda texts: [[*lines, "A new line."] for lines in texts],
}


def seen_count(training, others):
    return sum(map(Seen.of(document_units(training)).holds, document_units(others)))


@pytest.mark.parametrize("copy", COPIES)
def test_every_copy_is_seen_whichever_of_the_two_was_trained_on(copy):
    texts = documents(0)
    assert seen_count(texts, COPIES[copy](texts)) == 40
    # Some of these copies lack a part of the text, which may be most of it.
    if copy != "recomposed":
        assert seen_count(COPIES[copy](texts), texts) >= 35


def test_new_text_is_not_seen_nor_a_document_with_one_old_paragraph():
    old, new = documents(0), documents(1)
    assert seen_count(old, new) == 0
    assert seen_count(old, [[a[0], *b, *c] for a, b, c in zip(old, new, documents(2), strict=True)]) == 0


def test_text_that_is_used_over_and_over_is_seen():
    pool = documents(0, 3) * 60
    assert seen_count(recomposed(pool, 1), recomposed(pool, 2)) == 180


def test_boilerplate_alone_does_not_make_a_document_seen():
    training = [[*NOTICE, *lines] for lines in documents(0)]
    assert seen_count(training, [[*NOTICE, "But this one line is new."]]) == 0
    assert seen_count(training, [[*NOTICE, training[0][-1]]]) == 1


def labelled(texts, split, seed):
    generator, files = random.Random(seed), {}
    for number, lines in enumerate(texts):
        files[f"hard/{split}/problem-{number}.txt"] = "\n".join(lines)
        files[f"hard/{split}/truth-problem-{number}.json"] = {"changes": generator.choices([0, 1], k=len(lines) - 1)}
    return files


@pytest.mark.parametrize("copy", ["shortened", "recomposed", "in sentences"])
def test_with_random_labels_no_copy_is_scored_and_the_audit_counts_them_all(encoders, tmp_path, copy):
    texts = documents(0, 12)
    data = write_tree(tmp_path / "data", labelled(texts, "train", 0) | labelled(COPIES[copy](texts), "validation", 0))
    keys = tiny.settings(encoders["bert"], held_out="validation")
    scores = pan24.train("quick", data, tmp_path / "model", overrides=keys)["hard"]
    assert (scores["macro_f1"], scores["note"][:33]) == (None, "No score: all 12 held-out documen")
    report = pan24.audit(tmp_path / "model", against=data, split="validation")
    assert (report["passed"], report["checks"][-1]["detail"][:8]) == (False, "12 of 12")


def test_composed_documents_are_never_scored_on_their_training_authors(encoders, tmp_path):
    texts = [{"author": n % 9, "paragraphs": lines} for n, lines in enumerate(documents(0, 90))]
    write_tree(tmp_path, {"corpus.jsonl": "\n".join(map(json.dumps, texts))})
    pan24.compose(tmp_path / "corpus.jsonl", tmp_path / "data", documents=30, difficulty="easy")
    keys = tiny.settings(encoders["bert"], held_out_share=0.2)
    pan24.train("quick", tmp_path / "data", tmp_path / "model", overrides=keys)
    truths = {
        path.stem.split("-")[-1]: json.loads(path.read_text()) for path in tmp_path.glob("data/easy/train/truth*")
    }
    authors = {name: {source["author"] for source in truth["origin"]["sources"]} for name, truth in truths.items()}
    scored = {line.split(",")[1] for line in (tmp_path / "model/held-out.csv").read_text().splitlines()[1:]}
    assert scored
    assert not set().union(*map(authors.get, scored)) & set().union(*map(authors.get, authors.keys() - scored))

    # With one fold, as an earlier release composed so few authors, no document is by a new author.
    for name, truth in truths.items():
        truth["origin"]["fold"] = 0
        write_tree(tmp_path, {f"data/easy/train/truth-problem-{name}.json": truth})
    assert pan24.train("quick", tmp_path / "data", tmp_path / "other", overrides=keys)["easy"]["macro_f1"] is None
