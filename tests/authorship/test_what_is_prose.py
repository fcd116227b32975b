"""Which text is taken for the author's prose. Where a rule is unsure, the text stays."""

import io
import zipfile

import pytest
from reportlab.pdfgen.canvas import Canvas

import pan24
from authorship.reading.files import of_plain_text, read_text
from authorship.reading.words import LineJoiner
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.io.sources import in_memory

FIRST = "Apples keep through the winter if the cellar is dry and cold, and we look them over every second week."
SECOND = "Boats should come out of the water before the first frost arrives, whatever the neighbours may say."
OTHER = "Ladders are lent for a week at a time, and whoever brings one back late has to oil all of the shears."
QUOTED = (
    "The society's fruit, once gathered, shall remain its property until the members' meeting has resolved "
    "upon a division of it, and no member shall remove any before then."
)
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def read(name, data):
    return read_text(in_memory((name,), data.encode() if isinstance(data, str) else data))


def prose(text):
    return [block.text for block in text.paragraphs]


def between_two(*paragraphs):
    return prose(of_plain_text("\n\n".join([FIRST, *paragraphs, SECOND])))[1:-1]


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def docx(body, styles="", **others):
    around = [f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in (FIRST, SECOND)]
    document = f"<w:document {WORD}><w:body>{body.join(around)}</w:body></w:document>"
    parts = {"word/document.xml": document, "word/styles.xml": f"<w:styles {WORD}>{styles}</w:styles>"}
    return read("a.docx", zipped(parts | {f"customXml/{name}.xml": text for name, text in others.items()}))


@pytest.mark.parametrize(
    "paragraph",
    [
        "Later, Mr. Finch found in 2011 that the pears had kept better than any of us had thought.",
        "Still, U.K. growers have planted few of them since 1990, and fewer each year.",
        "It was _not_ so, _ever_.",
        "And then we waited.......",
        f"'Tis true that in the '90s {QUOTED}",
        "With n = 12 trees in each row, the difference was plain to see.",
    ],
)
def test_prose_that_looks_like_something_else_stays(paragraph):
    assert between_two(paragraph) == [paragraph]


@pytest.mark.parametrize(
    "paragraphs",
    [
        [f"\u2018{QUOTED}\u2019"],
        [f"'{QUOTED}' (Finch, 2011)"],
        ["y = a + b x,"],
        ["[4] Finch, P. Pears and How They Keep. Second edition,", "Orchard Press, Leeds."],
        ["References", "Fruit Council. (2011). On the keeping of pears in cellars that are dry and cold."],
    ],
)
def test_quotations_formulas_and_references_are_left_out(paragraphs):
    assert between_two(*paragraphs) == []


def test_a_long_quotation_in_single_marks_is_cut_from_its_paragraph():
    assert between_two(f"The rule says: '{QUOTED}' We don't obey it.") == ['The rule says: "..." We don\'t obey it.']


def test_prose_under_a_heading_called_sources_stays():
    sentence = "The ledgers begin in 1931, and I have relied on them for all of the prices."
    assert between_two("Sources", sentence) == [sentence]


def test_statements_in_a_report_are_quotations_and_talk_in_a_story_is_not():
    statements = [f'"The harvest will be {word} than in any year of the last ten."' for word in "abcd"]
    talk = ['"Are you coming?"', '"Not yet."', '"Oh, do come!"', '"In a minute."']
    assert (between_two(*statements), between_two(*talk)) == ([], talk)


def test_project_gutenbergs_wrapper_is_left_out():
    start, end = (f"*** {edge} OF THE PROJECT GUTENBERG EBOOK APPLES ***" for edge in ("START", "END"))
    assert prose(of_plain_text("\n\n".join([OTHER, start, FIRST, SECOND, end, OTHER]))) == [FIRST, SECOND]


def test_a_broken_word_in_british_spelling_is_joined():
    assert LineJoiner("").join(["an hon-", "our for a well-", "known man"]) == "an honour for a well-known man"


@pytest.mark.parametrize(
    "body",
    [
        f"<p>{FIRST}<p class=footnote>{OTHER}<p>{SECOND}",
        f"<p>{FIRST}<sup><a href='#cmnt1'>[a]</a></sup><p>{SECOND}<div><p><a href='#cmnt_ref1'>[a]</a>{OTHER}</div>",
        f"<div class=WordSection1><p>{FIRST}</div><div class=WordSection2><p>{SECOND}</div>",
        f"{'<div><font>' * 400}<p>{FIRST}<p>{SECOND}",
        f"<div class=cookie><p>We keep cookies, as all do.</div><article><p>{FIRST}<p>{SECOND}</article>"
        f"<div id=comments><ul><li><p>{OTHER}</ul></div>",
    ],
    ids=["unclosed", "comment", "sections", "deep", "blog"],
)
def test_a_page_gives_its_main_content(body):
    assert prose(read("a.html", f"<!doctype html><html><body>{body}</body></html>")) == [FIRST, SECOND]


@pytest.mark.parametrize(("parent", "why"), [("Quote", "quotation"), ("Unseen", "hidden")])
def test_a_word_style_inherits(parent, why):
    styles = (
        '<w:style w:type="paragraph" w:styleId="Quote"><w:name w:val="Quote"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="Unseen"><w:name w:val="U"/><w:rPr><w:vanish/></w:rPr></w:style>'
        f'<w:style w:type="paragraph" w:styleId="A"><w:name w:val="A"/><w:basedOn w:val="{parent}"/></w:style>'
        '<w:style w:type="paragraph" w:styleId="B"><w:name w:val="B"/><w:basedOn w:val="A"/></w:style>'
    )
    text = docx(f'<w:p><w:pPr><w:pStyle w:val="B"/></w:pPr><w:r><w:t>{OTHER}</w:t></w:r></w:p>', styles)
    assert [(block.text, block.why) for block in text.left_out] == [(OTHER, why)]


def test_word_text_with_a_direction_is_read_and_a_broken_part_that_nobody_reads_does_no_harm():
    text = docx(f'<w:p><w:dir w:val="ltr"><w:r><w:t>{OTHER}</w:t></w:r></w:dir></w:p>', item='<a xmlns="$ no;"/>')
    assert prose(text) == [FIRST, OTHER, SECOND]


def test_an_opendocument_style_inherits_across_parts_and_a_hidden_section_is_left_out():
    content = (
        f'<d xmlns="x:t" xmlns:t="x:t"><style t:name="P1" t:parent-style-name="Extract"/><p>{FIRST}</p>'
        f'<p t:style-name="P1">{OTHER}</p><section t:display="none"><p>{OTHER}</p></section></d>'
    )
    styles = '<d xmlns="x:t" xmlns:t="x:t"><style t:name="Extract" t:parent-style-name="Quotations"/></d>'
    text = read("a.odt", zipped({"content.xml": content, "styles.xml": styles}))
    assert [block.why for block in text.left_out] == ["quotation", "hidden"]


def test_a_scanned_page_with_a_typed_number_has_no_text():
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(20, 700, FIRST)
    canvas.showPage()
    canvas._code.append("q 500 0 0 700 20 60 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q")
    canvas.drawString(300, 20, "2")
    canvas.save()
    assert list(read("a.pdf", file.getvalue()).pages_without_text) == [2]


def test_an_accent_that_is_drawn_over_its_letter_joins_it():
    canvas, start = Canvas(file := io.BytesIO()), "We met at the caf"
    canvas.drawString(20, 700, f"{start}\u00b4")
    canvas.drawString(19 + canvas.stringWidth(start), 700, "e on most days, and it\u00b4s there still.")
    canvas.save()
    assert prose(read("a.pdf", file.getvalue())) == ["We met at the café on most days, and it\u00b4s there still."]


def test_a_report_among_the_documents_is_not_read(tmp_path):
    (tmp_path / "a.txt").write_text(f"{FIRST}\n\n{SECOND}\n\n{OTHER}")
    first, second = (pan24.detect(tmp_path, model="prose", html=tmp_path / "report.html") for _ in range(2))
    assert len(first) == len(second) == 1


def test_too_many_paragraphs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_PARAGRAPHS", 2)
    (tmp_path / "a.txt").write_text(f"{FIRST}\n\n{SECOND}\n\n{OTHER}")
    with pytest.raises(SpanscoreError, match=r"a\.txt: has more than the limit of 2 paragraphs"):
        pan24.detect(tmp_path / "a.txt", model="prose")
