"""Reading phrase tables as people have them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import uspppm
from evaluator.patents.phrases import normalise_phrase, read_phrases
from spanscore.errors import SpanscoreError
from spanscore.io import limits

from helpers import write_tree, write_zip

HEADER = "id,anchor,target,context,score\n"
CLEAN = HEADER + "007,café lid,null,A47,0.25\n1e5,nan,NA,B65,1\n"
EXPECTED = [("007", ("café lid", "null", "A47"), 0.25), ("1e5", ("nan", "na", "B65"), 1.0)]


def rows(source):
    return [(row.id, row.key, row.score) for row in read_phrases(source, labelled=True).rows]


def read(tmp_path, content):
    return rows(write_tree(tmp_path, {"mine.csv": content}) / "mine.csv")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.25", '"0,25"'),
        CLEAN.replace(",", ", "),
        "Phrase pairs, December,,,\n\n" + CLEAN.replace("\n", ",,\n,,,,\n\n"),
        " Score ,note,CONTEXT,Target,Anchor,Id\n0.25,x,A47,null,café lid,007\n1,,B65,NA,nan,1e5",
        "," + CLEAN.replace("\n007", "\n0,007").replace("\n1e5", "\n1,1e5"),
        CLEAN.replace("A47", "a47 ").replace("B65", "B65D 43/16"),
        CLEAN.replace("café lid", " CAFÉ \u00a0 Lid"),
    ],
    ids=range(15),
)
def test_saved_forms_read_alike(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_kaggles_zip_and_folder(tmp_path):
    files = {"train.csv": CLEAN, "test.csv": "id,anchor,target,context\nx,a,b,A01", "sample_submission.csv": "id,score"}
    wrapped = {f"kaggle/{name}": text for name, text in files.items()} | {"__MACOSX/kaggle/._train.csv": "\0"}
    for source in (
        write_zip(tmp_path / "a.zip", files),
        write_zip(tmp_path / "b.zip", wrapped),
        write_tree(tmp_path / "c", files),
    ):
        assert rows(source) == EXPECTED
        assert [row.id for row in read_phrases(source, labelled=False).rows] == ["x"]


def test_googles_files_have_no_id(tmp_path):
    assert read(tmp_path, "anchor,target,rating,score,context\na,b,2b,0.50,C22") == [(None, ("a", "b", "C22"), 0.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("id,anchor,target\n1,a,b", "line 1: no column score"),
        (HEADER.strip() + ",Score\n", "line 1: the column 'score' stands twice"),
        (CLEAN + "\n007,a,b,A01,0", "line 5: the id '007' is also on line 2"),
        (CLEAN + ",a,b,A01,0", "line 4: the id is empty"),
        (CLEAN + "x,a, ,A01,0", "line 4: the target is empty"),
        (CLEAN + "x,a,b,A01", "line 4: 4 cells, but the header has 5"),
        (CLEAN + "x,a,b,A01,0,5", "line 4: 6 cells, but the header has 5. Quote"),
        (CLEAN + 'x,"a\nb",c,A01,0\ny,a,b,A01,1.5', "line 6: the score 1.5 is outside 0 to 1"),
        (CLEAN + "x,a,b,A01,nan", "line 4: the score 'nan' is not a number"),
        (CLEAN + 'x,"a,b,A01,0\ny,a,b,A01,0', "line 4: not valid CSV"),
        (CLEAN + CLEAN, "line 4: the header stands here again"),
        (CLEAN + f"x,{'a' * 10_001},b,A01,0", "line 4: the anchor is past the limit"),
    ],
    ids=range(14),
)
def test_faults_name_the_file_and_the_line(tmp_path, content, message):
    with pytest.raises(SpanscoreError, match=rf"(?s)mine\.csv.*{message}"):
        read(tmp_path, content)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 10)
    with pytest.raises(SpanscoreError, match="larger than the limit"):
        read(tmp_path, CLEAN)


phrases = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=10).filter(
    normalise_phrase
)


@given(
    st.lists(st.tuples(phrases, phrases, st.floats(0, 1)), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path, values, delimiter, encoding, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([HEADER.strip().split(","), *([n, a, b, "A01", score] for n, (a, b, score) in enumerate(values))])
    expected = [(str(n), (normalise_phrase(a), normalise_phrase(b), "A01"), s) for n, (a, b, s) in enumerate(values)]
    assert read(tmp_path, text.getvalue().encode(encoding)) == expected


@pytest.mark.parametrize(
    ("submission", "message"),
    [
        ("id,score\n1957604978889672,0.5", "no score for id b"),
        ("id,score\n1957604978889672,0.5\nb,0\nc,0", "line 4: id c is not in"),
        ("id,score\n1.96E+15,0.5\nb,0", "a spreadsheet turned an id into the number 1.96E+15"),
        ("id,score\n1957604978889672,\nb,0", "line 2: the score '' is not a number"),
        ("id,prediction\nb,0", "no column score"),
    ],
)
def test_verify_names_each_fault(run, tmp_path, submission, message):
    test = "id,anchor,target,context\n1957604978889672,a,b,A01\nb,a,c,A01"
    write_tree(
        tmp_path, {"test.csv": test, "bad.csv": submission, "submission.csv": "score,id\n0,b\n1,1957604978889672"}
    )
    assert uspppm.verify(tmp_path, tmp_path) == 2
    assert message in run("uspppm", "verify", "-i", tmp_path, "-o", tmp_path / "bad.csv", code=1).stderr
