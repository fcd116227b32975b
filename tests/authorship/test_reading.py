"""From documents of every format to their prose."""

import io
import logging
import random
import re
import unicodedata
import zipfile

import pytest
from reportlab.pdfgen.canvas import Canvas

from authorship.reading.files import failing_by_name, of_markdown, of_plain_text, read_text
from authorship.reading.sentences import sentences_of, split_sentences
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.io.sources import in_memory

from documents import FORMS, word

WORDS = (
    "apples keep through the winter if a cellar is dry and cold we wrap each one in paper look them over every second "
    "week since single bad spoils rest of shelf boats should come out water before first frost arrives"
)
FIRST = "Apples keep through the winter if the cellar is dry and cold, and we look them over every second week."
SECOND = "Boats should come out of the water before the first frost arrives, whatever the neighbours may say."


def read(name, data):
    return read_text(in_memory((name,), data))


def prose(text):
    return [block.text for block in text.paragraphs]


def random_paragraphs(generator):
    def sentence():
        return " ".join(generator.choices(WORDS.split(), k=generator.randint(6, 22))).capitalize() + "."

    return [" ".join(sentence() for _ in range(generator.randint(3, 8))) for _ in range(generator.randint(3, 16))]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", FORMS)
def test_every_format_and_layout_gives_the_paragraphs_back_and_accounts_for_every_word(name, seed):
    generator = random.Random(seed)
    paragraphs = random_paragraphs(generator)
    text = read(name, FORMS[name](paragraphs, generator))
    assert prose(text) == paragraphs
    rest = list(text.content)
    for block in (*text.paragraphs, *text.left_out):
        rest[block.start : block.end] = " " * (block.end - block.start)
    assert not re.search(r"[A-Za-z]", "".join(rest))
    sentences = list(sentences_of(text))
    assert " ".join(block.text for block in sentences) == " ".join(paragraphs)
    for block in sentences:
        assert re.findall("[a-z]+", text.content[block.start : block.end]) == re.findall("[a-z]+", block.text)


@pytest.mark.parametrize(
    "source",
    [
        f"{FIRST}\n\n~~~\n\n{SECOND}",
        f"---\n\n{FIRST}\n\n---\n\n{SECOND}",
        f"<p>{FIRST}</p>\n\n{SECOND}",
        f"{FIRST.replace(', and', ',<br>and')}\n\n{SECOND.replace('Boats', '[Boats](http://example.org/a)')}",
    ],
    ids=["scene break", "leading rule", "html", "line break and link"],
)
def test_markdown_loses_no_prose_to_markup(source):
    assert prose(of_markdown(source)) == [FIRST, SECOND]


def test_what_is_left_out_says_why():
    text = read("a.docx", word([FIRST, SECOND], random.Random(0)))
    assert {block.why for block in text.left_out} == {"heading", "quotation", "hidden", "header or footer"}


def test_a_page_without_a_text_layer_is_named(caplog):
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(20, 700, FIRST)
    canvas.showPage()
    canvas._code.append("q 500 0 0 700 20 20 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q")
    canvas.showPage()
    canvas.beginForm("page")
    canvas.drawString(20, 700, SECOND)
    canvas.endForm()
    canvas.doForm("page")
    canvas.save()
    text = read("scan.pdf", file.getvalue())
    assert (" ".join(prose(text)), list(text.pages_without_text)) == (f"{FIRST} {SECOND}", [2])
    assert "scan.pdf: no text layer on page 2" in caplog.text


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", b"%PDF-1.4 cut off", "cannot be read"),
        ("a.docx", b"not a zip", "not a zip"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "password"),
        ("a.rtf", b"{\\rtf1 words}", "Save it as"),
    ],
)
def test_a_bad_file_is_named_with_the_cause_and_no_library_speaks(name, data, cause, caplog):
    with caplog.at_level(logging.DEBUG), pytest.raises(SpanscoreError, match=f"{name}: .*{cause}"):
        read(name, data)
    assert not caplog.text


def test_padded_markup_and_too_many_pages_are_refused(monkeypatch):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", "<p/>" * (limits.DOCUMENT_TAGS + 1))
    with pytest.raises(SpanscoreError, match="XML tags"):
        read("a.docx", file.getvalue())
    monkeypatch.setattr(limits, "DOCUMENT_PAGES", 1)
    with pytest.raises(SpanscoreError, match="pages"):
        read("a.pdf", FORMS["essay.pdf"]([FIRST] * 200, random.Random(0)))


def test_a_panic_is_an_error_that_names_the_file():
    with pytest.raises(SpanscoreError, match=r"a\.txt: cannot be read"), failing_by_name("a.txt"):
        raise BaseException("index out of bounds")
    assert " ".join(split_sentences("It was plan B\u00a0. Then came another.")) == "It was plan B . Then came another."


def test_sentences_are_placed_in_text_with_separate_accents():
    source = unicodedata.normalize("NFD", "The café opens at nine, as it always has. Zoë is never there before ten.")
    text = of_plain_text(source)
    assert " ".join(source[block.start : block.end] for block in sentences_of(text)) == source


def test_a_question_above_the_text_is_its_title():
    assert prose(of_plain_text(f"Why keep apples?\n{FIRST}\nWhy indeed?\n{SECOND}")) == [FIRST, "Why indeed?", SECOND]
