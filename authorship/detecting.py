"""`detect`: the authors of the documents in a file, a folder, an archive or stdin."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from evaluator.report.pages import write_page
from authorship.detection.authors import find_authors, units_of
from authorship.detection.known import KnownWriting
from authorship.report.page import page
from pan24.model import PROSE, Model
from authorship.reading.files import SUFFIXES, is_document, read_text
from pan24.recipe import SHIPPED, Rate
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, bullets
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_file
from spanscore.io.sources import Entry, in_memory, is_archive, open_source

log = logging.getLogger(__name__)


@contextmanager
def _documents(source: StrPath) -> Iterator[list[Entry]]:
    path = Path(source)
    with nullcontext([in_memory(("-",), sys.stdin.buffer.read())]) if source == "-" else open_source(path) as entries:
        if source != "-" and (path.is_dir() or is_archive(path)):
            others = [entry.where for entry in entries if not is_document(entry.name)]
            if len(others) == len(entries):
                raise SpanscoreError(f"{path}: holds no file that ends in {', '.join(SUFFIXES)}.")
            if others:
                log.warning("%d files of other kinds are left out:%s", len(others), bullets(others, 3))
            entries = [entry for entry in entries if is_document(entry.name)]
        yield entries


@checked
def detect(
    source: StrPath,
    model: StrPath | None = None,
    *,
    unit: Literal["paragraph", "sentence"] | None = None,
    known: StrPath | None = None,
    false_alarms: Rate | None = None,
    html: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> list[dict[str, Any]]:
    """Find the authors of each document, and return what `--json` prints.

    A file that cannot be read has an `error` in place of a verdict, unless it is the only one.

    Args:
        source: A file, a folder, an archive, or `-` for stdin.
        model: By default `prose`, or `sentences` for that unit.
        unit: Where an author may change. By default, the unit that the model was trained on.
        known: A file, folder or archive of writing that is surely the author's, to compare each document with.
        false_alarms: The share of one author's texts in which a change may be found.
        html: Also writes the results to this page.
        device: Where a model with encoders runs.
        force: Allows `html` to replace a file that is not an earlier output.
    """
    opened = Model(model or ("sentences" if unit == "sentence" else SHIPPED / PROSE), Runtime(device))
    chosen_unit = unit or opened.unit
    method, writing = opened.method(chosen_unit, false_alarms), None
    if html is not None:
        require_writable_file(Path(html), [own for own in (source, known) if own is not None], force=force)
    if known is not None:
        with _documents(known) as entries:
            writing = KnownWriting([read_text(entry) for entry in entries], str(known), method)
    texts, faults = [], list[dict[str, Any]]()
    with _documents(source) as entries:
        for entry in entries:
            try:
                text = read_text(entry)
                texts.append((text, units_of(text, chosen_unit)))
            except SpanscoreError as error:
                if len(entries) == 1:
                    raise
                faults.append({"file": entry.where, "authors": None, "segments": [], "error": str(error)})
    results = find_authors(texts, chosen_unit, method, writing) + faults
    if html is not None:
        write_page(Path(html), page(results))
    return results
