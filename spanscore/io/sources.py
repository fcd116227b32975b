"""One way to list and read a folder, a zip, a tar archive or a lone file.

Archives are read in memory and never unpacked, so a member's name cannot make us write anywhere.
"""

import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.files import StrPath, require_plain_file

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
# zipfile raises RuntimeError for a password. The last three come from sizes and names that a damaged header claims.
_READ_ERRORS = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(ValueError, OverflowError, MemoryError),
)


@dataclass(frozen=True, slots=True)
class Entry:
    """A file in a source. `parts` is its path below the source, `where` its name in messages."""

    parts: tuple[str, ...]
    where: str
    fetch: Callable[[int], bytes]

    @property
    def name(self) -> str:
        return self.parts[-1]

    def read(self, limit: int) -> bytes:
        try:
            data = self.fetch(limit + 1)
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or first_line(error)
            raise SpanscoreError(f"{self.where}: cannot be read: {cause}.") from error
        if len(data) > limit:
            raise SpanscoreError(f"{self.where}: larger than the limit of {limit // limits.MB} MB. Split it.")
        return data


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES)


@contextmanager
def open_source(source: StrPath) -> Iterator[list[Entry]]:
    """List the files of `source` in a fixed order, without hidden files and macOS's metadata."""
    path = Path(source)
    if not path.exists():
        raise SpanscoreError(f"{path}: no such file or folder.")
    with ExitStack() as stack:
        try:
            if path.is_dir():
                entries = list(_folder(path))
            elif not is_archive(path):
                entries = [Entry((path.name,), str(path), partial(_file_head, str(path)))]
            elif path.suffix.lower() == ".zip":
                entries = list(_zip(path, stack.enter_context(zipfile.ZipFile(path))))
            else:
                entries = list(_tar(path, stack.enter_context(tarfile.open(path))))
        except _READ_ERRORS as error:
            hint = " Download it again." if is_archive(path) else ""
            raise SpanscoreError(f"{path}: cannot be read: {first_line(error)}.{hint}") from error
        yield sorted(entries, key=lambda entry: entry.parts)


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or is the metadata folder that macOS adds to a zip."""
    return name == "__MACOSX" or (name.startswith(".") and name != "..")


def _head(opener: Callable[[], IO[bytes]], size: int) -> bytes:
    # In pieces, because one read of `size` would reserve all of it for every small file.
    with opener() as handle:
        pieces = []
        while size > 0 and (piece := handle.read(min(size, 2**16))):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)


def _file_head(path: str, size: int) -> bytes:
    require_plain_file(path)
    return _head(lambda: open(path, "rb"), size)


def _raise(error: OSError) -> None:
    raise error


def _folder(root: Path) -> Iterator[Entry]:
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        parts = Path(folder).relative_to(root).parts
        # A link back to a folder above would be walked for ever.
        above = {root.joinpath(*parts[:depth]).resolve() for depth in range(len(parts) + 1)}
        subfolders[:] = [
            name for name in subfolders if not is_hidden(name) and Path(folder, name).resolve() not in above
        ]
        for name in names:
            if not is_hidden(name):
                file = os.path.join(folder, name)
                yield Entry((*parts, name), file, partial(_file_head, file))


def _member_parts(name: str) -> tuple[str, ...]:
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return () if any(map(is_hidden, parts)) else parts


def _check_expansion(path: Path, files: int, size: int) -> None:
    if files > limits.ARCHIVE_FILES or size > limits.ARCHIVE_BYTES:
        raise SpanscoreError(
            f"{path}: expands past the limit of {limits.ARCHIVE_BYTES // limits.MB:,} MB or "
            f"{limits.ARCHIVE_FILES:,} files. If it is the right archive, unpack it and give the folder."
        )


def _zip(path: Path, archive: zipfile.ZipFile) -> Iterator[Entry]:
    members = archive.infolist()
    _check_expansion(path, len(members), sum(member.file_size for member in members))
    # The directory has no checksum: a damaged name or length in it would hide files, unless all are opened.
    for member in members:
        if b"PK\x01\x02" in member.comment + member.extra:
            raise zipfile.BadZipFile("its directory is damaged")
        archive.open(member).close()
    for member in members:
        if not member.is_dir() and (parts := _member_parts(member.filename)):
            yield Entry(parts, f"{path}:{member.filename}", partial(_head, partial(archive.open, member)))


def in_memory(parts: tuple[str, ...], data: bytes, where: str = "") -> Entry:
    """A file that is already in memory."""
    return Entry(parts, where or "/".join(parts), lambda size: data[:size])


def _tar(path: Path, archive: tarfile.TarFile) -> Iterator[Entry]:
    size = 0
    for count, member in enumerate(archive, 1):
        if member.size < 0:
            raise tarfile.ReadError("a header is damaged")
        size += member.size
        _check_expansion(path, count, size)
        parts = _member_parts(member.name)
        if not parts or member.isdir():
            continue
        where = f"{path}:{member.name}"
        if member.isfile() and (handle := archive.extractfile(member)):
            # A compressed tar cannot seek, so its files are read as they pass.
            yield in_memory(parts, handle.read(), where)
        else:
            yield Entry(parts, where, _refuse_link)
    # tarfile takes a cut or a damaged header for the end, and stops before the checksum of the compression.
    stream: Any = archive.fileobj
    stream.seek(archive.offset)
    rest = stream.read(limits.TAR_PADDING + 1)
    if not tarfile.BLOCKSIZE <= len(rest) <= limits.TAR_PADDING or rest.strip(b"\0"):
        raise tarfile.ReadError("it is cut short or damaged")


def _refuse_link(size: int) -> bytes:
    raise OSError("links and devices in an archive are not followed")
