"""`detect`: the authors of a text, or of the documents in a file, a folder, an archive or stdin."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from authorship.detection.authors import blocks_of, find_authors
from authorship.detection.known import KnownWriting, words_in
from authorship.detection.methods import Method
from authorship.reading.files import SUFFIXES, is_a_report, is_document, of_markdown, of_plain_text, read_text
from authorship.report.page import page
from evaluator.report.pages import write_page
from spanscore.arguments import checked, require_text
from spanscore.errors import SpanscoreError, bullets
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_file
from spanscore.io.sources import Entry, in_memory, is_archive, open_source
from spanscore.settings import Rate

log = logging.getLogger(__name__)


@contextmanager
def _documents(source: StrPath) -> Iterator[list[Entry]]:
    path = Path(source)
    with nullcontext([in_memory(("-",), sys.stdin.buffer.read())]) if source == "-" else open_source(path) as entries:
        if source != "-" and (path.is_dir() or is_archive(path)):
            entries = [entry for entry in entries if not is_a_report(entry)]
            others = [entry.where for entry in entries if not is_document(entry.name)]
            if len(others) == len(entries):
                raise SpanscoreError(f"{path}: holds no file that ends in {', '.join(SUFFIXES)}.")
            if others:
                log.warning("%d files of other kinds are left out:%s", len(others), bullets(others, 3))
            entries = [entry for entry in entries if is_document(entry.name)]
        yield entries


class Finder(ABC):
    """A model that `detect` can use."""

    @property
    @abstractmethod
    def unit(self) -> str:
        """What a line of its input is: a `paragraph` or a `sentence`."""

    @abstractmethod
    def method(self, unit: str, false_alarms: float | None) -> Method:
        """How it finds changes between each `unit` and the next, at a rate of `false_alarms` or its own."""

    def warn_of_another_unit(self, unit: str, where: str) -> None:
        if unit != self.unit:
            log.warning("%s was trained on %ss, so expect more errors on %ss.", where, self.unit, unit)

    @checked
    def detect(
        self,
        text: str,
        *,
        unit: Literal["paragraph", "sentence"] | None = None,
        markdown: bool = False,
        known: str | Sequence[str] | None = None,
        false_alarms: Rate | None = None,
    ) -> dict[str, Any]:
        """The authors of one text and their segments, as an object of `pan24 detect --json`.

        Args:
            text: The document.
            unit: Where an author may change. By default, the unit that the model was trained on.
            markdown: Reads `text` and `known` as Markdown.
            known: One or more texts that are surely the author's, to compare `text` with.
            false_alarms: The share of one author's texts in which a change may be found.
        """
        chosen_unit = unit or self.unit
        read = of_markdown if markdown else of_plain_text
        require_text(text, "The text")
        method = self.method(chosen_unit, false_alarms)
        writing = None
        if known is not None:
            texts = [known] if isinstance(known, str) else known
            for known_text in texts:
                require_text(known_text, "The known writing")
            writing = KnownWriting([read(known_text) for known_text in texts], "The known writing", method)
        document = read(text)
        return find_authors([(document, blocks_of(document, chosen_unit))], chosen_unit, method, writing)[0]


def detect_in_files(
    source: StrPath,
    finder: Finder,
    *,
    unit: str | None,
    known: StrPath | None,
    false_alarms: float | None,
    html: StrPath | None,
    force: bool,
) -> list[dict[str, Any]]:
    """What `pan24.detect` returns, which describes the arguments."""
    chosen_unit = unit or finder.unit
    method = finder.method(chosen_unit, false_alarms)
    writing = None
    if html is not None:
        require_writable_file(Path(html), filter(None, (source, known)), force=force)
    if known is not None:
        with _documents(known) as entries:
            writing = KnownWriting([read_text(entry) for entry in entries], str(known), method)
    texts = []
    faults = list[dict[str, Any]]()
    with _documents(source) as entries:
        for entry in entries:
            try:
                text = read_text(entry)
                texts.append((text, blocks_of(text, chosen_unit)))
            except SpanscoreError as error:
                if len(entries) == 1:
                    raise
                faults.append({"file": entry.where, "authors": None, "segments": [], "error": str(error)})
    results = find_authors(texts, chosen_unit, method, writing) + faults
    if html is not None:
        write_page(Path(html), page(results))
    return results


def prose_of(entry: Entry, unit: str) -> tuple[list[str], str]:
    """The paragraphs or sentences that `detect` reads in a file, and a sentence on what it leaves out, if anything."""
    text = read_text(entry)
    lines = [block.text for block in blocks_of(text, unit)]
    if not text.left_out:
        return lines, ""
    reasons = ", ".join(sorted({str(block.why) for block in text.left_out}))
    return lines, f"Words left out: {words_in([block.text for block in text.left_out]):,} ({reasons})."
