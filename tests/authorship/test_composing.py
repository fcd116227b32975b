"""Labelled documents from texts by known authors."""

import json
from itertools import pairwise

import pytest

import pan24
from authorship.compose.editing import with_the_names_of, with_uniform_typography
from evaluator.pan.corpus import read_corpus
from evaluator.pan.splits import split_documents
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.io.sources import open_source

from helpers import write_tree

SUBJECTS = ("apples cellar orchard", "boats harbour rudder")


def paragraph(author, work, number):
    """Two sentences, which both name their author, so that a label can be checked against the text."""
    sentence = (
        f"Writer{author} says in work {work}, part {number}, that there is much to tell about {SUBJECTS[author % 2]}"
    )
    return f"{sentence} and all that goes with them. {sentence} on any day of the long year, and at length."


TEXTS = [
    {"author": f"A{author}", "work": f"W{work}", "paragraphs": [paragraph(author, work, n) for n in range(8)]}
    for author in range(40)
    for work in range(2)
]


@pytest.fixture
def corpus(tmp_path):
    return write_tree(tmp_path, {"letters.jsonl": "\n".join(map(json.dumps, TEXTS))}) / "letters.jsonl"


def documents_of(folder, split="train", level=None):
    with open_source(folder) as entries:
        return read_corpus(entries, folder, split=split, level=level)


def writers(document):
    return [int(line.split()[0].removeprefix("Writer")) for line in document.paragraphs]


@pytest.mark.parametrize("unit", ["paragraph", "sentence"])
def test_labels_are_true(run, corpus, tmp_path, unit):
    run("pan24", "compose", corpus, "-o", tmp_path / "data", "--documents", 80, "--unit", unit)
    training, validation = documents_of(tmp_path / "data"), documents_of(tmp_path / "data", "validation")
    assert (len(training), len(validation)) == (240, 60)
    assert {d.origin["kind"] for d in training} == {"one", "join", "sequel", "insert", "return", "works"}
    for document in (*training, *validation):
        assert document.changes == [int(a != b) for a, b in pairwise(writers(document))]
        assert document.authors == len(set(writers(document)))
        assert {line.count(".") for line in document.paragraphs} == {2 if unit == "paragraph" else 1}


@pytest.mark.parametrize(
    ("line", "uniform"),
    [
        ("\u201cIt\u2019s late\u2026\u201d  she said", '"It\'s late..." she said'),
        ("one -- two--three \u2013 four - five \u2014 six", "one\u2014two\u2014three\u2014four\u2014five\u2014six"),
        ("a well-kept road, 1914\u201318, at -4", "a well-kept road, 1914\u201318, at -4"),
    ],
)
def test_typography_is_made_uniform(line, uniform):
    assert with_uniform_typography(line) == uniform


def test_a_sequel_takes_the_names_of_the_text_before_it():
    earlier = ["Then Ada met Brian in Leeds, and Ada smiled. Later, so did Brian, and then Ada left."]
    lines = ["Rain fell, and Tom saw Zoe. The rain wet Zoe in Leeds.", "Tom's hat, said Tom, is from Paris."]
    assert with_the_names_of(earlier, lines) == [
        "Rain fell, and Ada saw Brian. The rain wet Brian in Leeds.",
        "Ada's hat, said Ada, is from Paris.",
    ]


@pytest.mark.parametrize("kind", ["sequel", "works"])
def test_one_text_ends_before_the_next_begins(corpus, tmp_path, kind):
    pan24.compose(corpus, tmp_path / "data", documents=20, difficulty="hard", kinds=[kind])
    firsts, lasts = ({text["paragraphs"][end] for text in TEXTS} for end in (0, -1))
    for document in documents_of(tmp_path / "data"):
        place = document.origin["sources"][0]["lines"]
        assert (document.paragraphs[place - 1] in lasts, document.paragraphs[place] in firsts) == (True, True)
        assert sum(document.changes) == (kind == "sequel")


def test_no_author_is_on_two_sides(corpus, tmp_path):
    pan24.compose(corpus, tmp_path / "data", documents=80)
    training, validation = documents_of(tmp_path / "data"), documents_of(tmp_path / "data", "validation")
    split = split_documents(training, [], Recipe(encoder="none", per_level=False), "data")
    sides = [split.all_training, split.all_held_out, validation]
    authors = [{writer for document in side for writer in writers(document)} for side in sides]
    assert all(authors)
    assert sum(map(len, authors)) == len(set.union(*authors))


def test_hard_keeps_to_a_subject_more_than_easy(corpus, tmp_path):
    pan24.compose(corpus, tmp_path / "data", documents=100, kinds=["join"])
    easy, hard = (
        sum(len({writer % 2 for writer in writers(d)}) == 1 for d in documents_of(tmp_path / "data", level=level))
        for level in ("easy", "hard")
    )
    assert hard > easy + 20


def test_the_seed_decides(corpus, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        pan24.compose(corpus, tmp_path / name, documents=10, difficulty="medium", seed=seed)
    assert documents_of(tmp_path / "a") == documents_of(tmp_path / "b") != documents_of(tmp_path / "c")


def test_a_folder_an_author_is_read_as_detect_reads_it(tmp_path):
    files = {f"{t['author']}/{t['work']}.md": "\n\n".join(["# A title", *t["paragraphs"]]) for t in TEXTS}
    pan24.compose(write_tree(tmp_path / "corpus", files), tmp_path / "data", documents=20, difficulty="hard")
    for document in documents_of(tmp_path / "data"):
        assert document.changes == [int(a != b) for a, b in pairwise(writers(document))]


def test_reordered_documents_have_long_sentences_and_few_changes_on_medium(corpus, encoders, tmp_path):
    pan24.compose(corpus, tmp_path / "data", unit="sentence", reorder=True, documents=8, encoder=encoders["bert"])
    for document in documents_of(tmp_path / "data"):
        assert min(map(len, document.paragraphs)) >= 100
        assert document.changes == [int(a != b) for a, b in pairwise(writers(document))]
        assert document.level != "medium" or sum(document.changes) == document.authors - 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [("{", "line 1: not valid JSON"), ('{"text": "a"}', 'no "author"'), (json.dumps(TEXTS[0]), "two authors or more")],
)
def test_a_bad_corpus_is_named_and_nothing_is_written(tmp_path, line, cause):
    with pytest.raises(SpanscoreError, match=cause):
        pan24.compose(write_tree(tmp_path / "in", {"a.jsonl": line}), tmp_path / "data", documents=5)
    assert not (tmp_path / "data").exists()
