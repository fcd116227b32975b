"""Reading a file of any supported format. Whatever goes wrong is an error that names the file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from authorship.reading.plain import plain_blocks
from authorship.reading.prose import choose_prose
from authorship.reading.text import Text, laid_out
from evaluator.report.pages import GENERATOR
from spanscore.errors import SpanscoreError, first_line
from spanscore.io import limits
from spanscore.io.sources import Entry
from spanscore.io.text import decode

log = logging.getLogger(__name__)

_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")
SUFFIXES = (".txt", ".text", *_MARKDOWN, *_HTML, ".docx", ".odt", ".pdf")
_NOT_READ = (".doc", ".rtf", ".pages", ".epub")


def is_document(name: str) -> bool:
    """Whether a folder's file of this name is read. Word's lock files, which start with `~$`, are not."""
    return name.lower().endswith(SUFFIXES) and not name.startswith("~$")


def is_a_report(entry: Entry) -> bool:
    """Whether a file is a page that we wrote, which may lie among the documents that it reports on."""
    return entry.name.lower().endswith(_HTML) and GENERATOR.encode() in entry.read(limits.DOCUMENT_FILE_BYTES)[:200]


def of_plain_text(content: str) -> Text:
    return choose_prose(content, plain_blocks(content))


def of_markdown(content: str) -> Text:
    from authorship.reading.markdown import markdown_blocks

    return choose_prose(content, markdown_blocks(content))


@contextmanager
def failing_by_name(where: str | None) -> Iterator[None]:
    """Turn a library's error into one that names the file `where`, and keep its warnings, which name none, unsaid."""
    pdf_log = logging.getLogger("pdfminer")
    level = pdf_log.level
    pdf_log.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (SpanscoreError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in a Rust library is no Exception
        raise SpanscoreError(f"{where or 'The text'}: cannot be read: {first_line(error).rstrip('.')}.") from error
    finally:
        pdf_log.setLevel(level)


def _read(data: bytes, name: str, where: str) -> Text:
    if data.startswith(b"%PDF-") or name.endswith(".pdf"):
        from authorship.reading.pdf import pdf_blocks

        blocks, pages = pdf_blocks(data)
        if pages:
            log.warning(
                "%s: no text layer on page %s, so that was not read. It needs OCR.", where, ", ".join(map(str, pages))
            )
        return choose_prose(*laid_out(blocks))._replace(pages_without_text=pages)
    if name.endswith(".docx"):
        from authorship.reading.word import word_blocks

        return choose_prose(*laid_out(word_blocks(data)))
    if name.endswith(".odt"):
        from authorship.reading.opendocument import opendocument_blocks

        return choose_prose(*laid_out(opendocument_blocks(data)))
    if name.endswith(_NOT_READ) or data.startswith(b"{\\rtf"):
        raise SpanscoreError(f"{where}: this format is not read. Save it as .docx, .odt, PDF, Markdown or plain text.")
    if len(data) > limits.DOCUMENT_BYTES:
        raise SpanscoreError(f"{where}: larger than the limit of {limits.DOCUMENT_BYTES // limits.MB} MB. Split it.")
    content = decode(data, where)
    if name.endswith(_HTML):
        from authorship.reading.html import page_blocks

        return choose_prose(*laid_out(page_blocks(content)))
    return of_markdown(content) if name.endswith(_MARKDOWN) else of_plain_text(content)


def read_text(entry: Entry) -> Text:
    """Read a file by the format that its name ends in. One with any other name is plain text."""
    data = entry.read(limits.DOCUMENT_FILE_BYTES)
    with failing_by_name(entry.where):
        return _read(data, entry.name.lower(), entry.where)._replace(file=entry.where)
