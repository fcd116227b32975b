"""Archives, pipes and what a kill leaves behind."""

import io
import os
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore.errors import SpanscoreError
from spanscore.io.files import write_text
from spanscore.io.outputs import new_folder
from spanscore.io.sources import open_source
from spanscore.io.text import decode

from helpers import tree, write_tree

FILES = {f"hard/problem-{n}.txt": f"Paragraph {n}.\nAnother one.".encode() * n for n in (1, 2, 3)}


def packed(suffix):
    buffer = io.BytesIO()
    if suffix == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in FILES.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode=f"w:{suffix.partition('.')[2]}") as archive:
        for name, data in FILES.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def outcome(path, data):
    path.write_bytes(data)
    try:
        with open_source(path) as entries:
            return {"/".join(entry.parts): entry.read(10**6) for entry in entries}
    except SpanscoreError as error:
        assert path.name in str(error)  # noqa: PT017
        return None


@pytest.mark.parametrize("suffix", ["zip", "tar.gz", "tar.xz", "tar.bz2"])
def test_any_cut_and_any_flipped_bit_give_the_original_or_an_error(tmp_path, suffix):
    path, data = tmp_path / f"in.{suffix}", packed(suffix)
    assert outcome(path, data) == FILES
    for place in range(len(data)):
        flipped = data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :]
        assert outcome(path, data[:place]) in (FILES, None), place
        assert outcome(path, flipped) in (FILES, None), place


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
@settings(max_examples=300)
@given(share=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255))
def test_any_byte_gives_the_original_or_an_error(tmp_path, suffix, share, byte):
    data = bytearray(packed(suffix))
    data[int(share * len(data))] = byte
    assert outcome(tmp_path / f"in.{suffix}", data) in (FILES, None)


def test_a_plain_tar_that_is_cut_or_has_a_bad_header_is_refused(tmp_path):
    data = packed("tar")
    assert outcome(tmp_path / "in.tar", data) == FILES
    for damaged in (data[:1024], data[:2048], data[:1030], data[:1024] + b"x" + data[1025:]):
        assert outcome(tmp_path / "in.tar", damaged) is None


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
@pytest.mark.parametrize("size", [2**45, 2**80])
def test_a_header_that_claims_a_huge_size_is_refused(tmp_path, kind, size):
    member = tarfile.TarInfo("problem-1.txt")
    member.size, member.type = size, kind
    assert outcome(tmp_path / "in.tar", member.tobuf(tarfile.GNU_FORMAT) + bytes(2048)) is None


def test_a_named_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "problem-1.txt")
    with open_source(tmp_path) as entries, pytest.raises(SpanscoreError, match="named pipe"):
        entries[0].read(10)


@given(
    st.text(st.characters(exclude_characters="\0\ufeff", codec="utf-8"), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
@settings(max_examples=400)
def test_unicode_comes_back_as_it_was(text, encoding):
    assert decode(text.encode(encoding), "file") == text


def test_the_next_write_sweeps_what_a_kill_left(tmp_path):
    write_tree(tmp_path, {".a[1].csv.0123abcd.partial": "", ".out.0123abcd.partial/x": "", ".mine.partial": "kept"})
    write_text(tmp_path / "a[1].csv", "new")
    with new_folder(tmp_path / "out") as folder:
        write_text(folder / "x", "new")
    assert sorted(tree(tmp_path)) == [".mine.partial", "a[1].csv", "out/x"]


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    node = tmp_path.stat().st_ino
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path):
        raise KeyboardInterrupt
    with new_folder(tmp_path) as folder:
        write_text(folder / "a/b", "text")
    assert (tmp_path.stat().st_ino, os.listdir(tmp_path), tree(tmp_path)) == (node, ["a"], {"a/b": b"text"})
