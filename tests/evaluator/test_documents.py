"""Reading PAN's documents and folders as people have them."""

import codecs
import io
import tarfile
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pan24
from evaluator.pan.documents import DocumentReader
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.io.sources import Entry

from helpers import changes, tree, write_tree, write_zip

PARAGRAPHS = ["Café “one” – first.", "Second, with €5.", "third"]
TEXT = "\n".join(PARAGRAPHS)


def read(data, **keys):
    reader = DocumentReader(**keys)
    paragraphs = reader.read(Entry(("problem-1.txt",), "problem-1.txt", lambda size: data[:size]))
    reader.warn()
    return paragraphs


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode() + b"\r\n",
        TEXT.encode() + b"\n",
        unicodedata.normalize("NFD", TEXT).encode(),
    ],
)
def test_saved_forms_read_alike_without_a_warning(data, caplog):
    assert read(data) == PARAGRAPHS
    assert not caplog.text


def test_windows_1252_is_read_with_a_warning(caplog):
    assert read(TEXT.encode("cp1252")) == PARAGRAPHS
    assert "Windows-1252 in problem-1.txt" in caplog.text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\nb".encode("utf-16-le"), "NUL bytes"),
        (TEXT.encode("utf-16")[:-1], "UTF-16 that is damaged"),
        (b"a" * (limits.DOCUMENT_BYTES + 1), "limit of 16 MB"),
        (b"a\n" * limits.DOCUMENT_PARAGRAPHS + b"a", "limit of 100,000 lines"),
    ],
    ids=range(4),
)
def test_ambiguous_or_huge_files_are_refused(data, message):
    with pytest.raises(SpanscoreError, match=f"problem-1.txt.*{message}"):
        read(data)


def test_only_a_line_feed_splits(caplog):
    assert read("A\r B\u2028\x0b\x0c\x85.\nC".encode()) == ["A\r B\u2028\x0b\x0c\x85.", "C"]
    assert not caplog.text
    assert read(b"A\rB") == ["A\rB"]
    assert "no line feed" in caplog.text


lines = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\n\ufeff"), max_size=12)


@given(st.lists(lines, min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_every_line_feed_is_a_boundary_or_a_dropped_blank(parts, encoding, newline):
    data = newline.join(parts).encode(encoding)
    assert len(read(data, keep_blank_lines=True)) == len(parts)
    assert read(data) == [unicodedata.normalize("NFC", part).rstrip("\r") for part in parts if part.strip()]


@given(st.binary(max_size=30))
def test_any_bytes_give_paragraphs_or_our_error(data):
    try:
        outcome = all(paragraph.strip() and "\n" not in paragraph for paragraph in read(data))
    except SpanscoreError as error:
        outcome = "problem-1.txt" in str(error)
    assert outcome


def test_blank_lines_get_one_warning_or_are_counted(run, tmp_path):
    source = write_tree(tmp_path / "in", {f"problem-{n}.txt": "a\n\n \nb\n" for n in (1, 2, 3)})
    result = run("pan24", "baseline", "-i", source, "-o", tmp_path / "a", "--predict", 1)
    assert result.stderr.count("Warning") == 1
    assert "problem-1.txt and 2 more" in result.stderr
    assert changes(tmp_path / "a")["solution-problem-2.json"] == [1]
    assert not run("pan24", "baseline", "-i", source, "-o", tmp_path / "b", "--predict", 1, "--keep-blank-lines").stderr
    assert changes(tmp_path / "b")["solution-problem-2.json"] == [1] * 4
    run("pan24", "verify", "-i", source, "-o", tmp_path / "b", "--keep-blank-lines")
    run("pan24", "verify", "-i", source, "-o", tmp_path / "b", code=1)


def solved(source, output, **keys):
    pan24.baseline(source, output, 0, **keys)
    return sorted(tree(output))


SYSTEM_FILES = {
    "__MACOSX/easy/._problem-9.txt": "\0",
    "easy/._problem-9.txt": "\0",
    ".ipynb_checkpoints/problem-9.txt": "",
}


@pytest.mark.parametrize("write", [write_tree, lambda path, files: write_zip(path.with_suffix(".zip"), files)])
@pytest.mark.parametrize(
    ("names", "keys", "expected"),
    [
        (["problem-10.txt", "problem-2.txt"], {}, ["solution-problem-10.json", "solution-problem-2.json"]),
        (["wrap/problem-007.txt"], {}, ["solution-problem-007.json"]),
        (["Easy/problem-1.txt"], {}, ["easy/solution-problem-1.json"]),
        (
            ["easy/test/problem-1.txt", "hard/test/problem-1.txt"],
            {},
            ["easy/solution-problem-1.json", "hard/solution-problem-1.json"],
        ),
        (
            ["pan/hard/train/problem-1.txt", "pan/hard/validation/problem-2.txt"],
            {"split": "validation"},
            ["hard/solution-problem-2.json"],
        ),
        (["easy/problem-1.txt", "hard/problem-2.txt"], {"level": "hard"}, ["hard/solution-problem-2.json"]),
        (["shard/easy-ones/problem-1.txt"], {}, ["solution-problem-1.json"]),
        (["hard/data/easy/problem-1.txt"], {}, ["easy/solution-problem-1.json"]),
    ],
)
def test_layouts_in_folders_and_zips(tmp_path, write, names, keys, expected):
    (tmp_path / "medium/shard").mkdir(parents=True)
    source = write(tmp_path / "medium/shard/in", dict.fromkeys(names, TEXT) | SYSTEM_FILES)
    assert solved(source, tmp_path / "out", **keys) == expected


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (["notes.txt"], {}, r"in: no problem-N\.txt in it or in any folder below it.*notes\.txt"),
        (
            ["easy/train/problem-1.txt", "easy/validation/problem-1.txt"],
            {},
            "train, validation. Choose one with --split",
        ),
        (["easy/train/problem-1.txt"], {"split": "test"}, "of split 'test', only of train"),
        (["easy/problem-1.txt"], {"level": "hard"}, "of level hard, only of easy"),
        (["a/problem-1.txt", "b/problem-1.txt"], {}, "several sets"),
        (["problem-1.txt", "easy/problem-1.txt"], {}, "several sets"),
    ],
)
def test_unclear_layouts_are_refused(tmp_path, names, keys, message):
    with pytest.raises(SpanscoreError, match=message):
        solved(write_tree(tmp_path / "in", dict.fromkeys(names, TEXT)), tmp_path / "out", **keys)


def test_a_link_back_up_is_not_followed_for_ever(tmp_path):
    source = write_tree(tmp_path / "in", {"easy/problem-1.txt": TEXT})
    (source / "easy/again").symlink_to(source)
    assert solved(source, tmp_path / "out") == ["easy/solution-problem-1.json"]


def test_an_archive_cannot_write_outside_the_output(tmp_path):
    (tmp_path / "deep").mkdir()
    with tarfile.open(tmp_path / "deep/in.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("../problem-1.txt")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"a\nb"))
        link = tarfile.TarInfo("../problem-2.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "in.tar.gz"
        archive.addfile(link)
    with pytest.raises(SpanscoreError, match=r"problem-2\.txt: cannot be read: links"):
        solved(tmp_path / "deep/in.tar.gz", tmp_path / "deep/out")
    assert sorted(tree(tmp_path)) == ["deep/in.tar.gz", "deep/out/solution-problem-1.json"]


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_FILES"])
def test_archive_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(SpanscoreError, match="expands past the limit"):
        solved(write_zip(tmp_path / "in.zip", {"problem-1.txt": TEXT, "problem-2.txt": TEXT}), tmp_path / "out")


def test_a_cut_off_download_is_named(tmp_path):
    source = write_zip(tmp_path / "in.zip", {"problem-1.txt": TEXT})
    source.write_bytes(source.read_bytes()[:40])
    with pytest.raises(SpanscoreError, match=r"in\.zip: cannot be read.*Download it again"):
        solved(source, tmp_path / "out")
