"""The same paragraphs in each format that `detect` reads, among things that are not the author's prose."""

import html
import io
import textwrap
import zipfile

import docx
from docx.oxml import parse_xml
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import BaseDocTemplate, Frame, PageTemplate, Paragraph

HEADING = "Notes on the Winter"
QUOTATION = "Somebody else once said all of this far better than it is said here."
REFERENCE = "Hull, A. (1999). Boats in winter. Harbour Press."
WORD_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def lines(paragraphs, generator):
    return generator.choice(["\n", "\n\n", "\r\n"]).join([HEADING, *paragraphs]).encode()


def wrapped(paragraphs, generator):
    width = generator.randint(60, 90)
    blocks = [HEADING, *(textwrap.fill(text, width) for text in paragraphs), f"> {QUOTATION}", "References", REFERENCE]
    return "\n\n".join(blocks).encode(generator.choice(["utf-8", "utf-8-sig", "utf-16"]))


def indented(paragraphs, generator):
    width = generator.randint(60, 90)
    return "\n".join(textwrap.fill(text, width, initial_indent="    ") for text in paragraphs).encode()


def markdown(paragraphs, generator):
    first, *rest = (textwrap.fill(text, 70).replace("cellar", "**cellar**") for text in paragraphs)
    front = generator.choice(["---\ntitle: Some notes.\n---", '+++\ntitle = "Some notes."\n+++'])
    blocks = [front, f"# {HEADING}", f"{first}[^1]", "```\nprint it.\n```", f"> {QUOTATION}", *rest]
    return "\n\n".join([*blocks, f"[^1]: {REFERENCE}"]).encode()


def web_page(paragraphs, generator):
    body = "".join(f"<p>{html.escape(text)}</p>".replace("cellar", "<b>cellar</b>") for text in paragraphs)
    return f"<h1>{HEADING}</h1><script>var a = 1;</script>{body}<blockquote>{QUOTATION}</blockquote>".encode()


def word(paragraphs, generator):
    """Each paragraph is plain, a tracked insertion, in a content control, or of a style with `toc` in its name."""
    document = docx.Document()
    document.styles.add_style("Protocol Text", 1)
    document.sections[0].header.paragraphs[0].text = "A running header, in a whole sentence."
    document.add_heading(HEADING)
    for text in paragraphs:
        form = generator.choice(["plain", "inserted", "control", "styled"])
        paragraph = document.add_paragraph(style="Protocol Text" if form == "styled" else None)
        run = f'<w:r {WORD_NAMESPACE}><w:t xml:space="preserve">{html.escape(text)}</w:t></w:r>'
        if form == "inserted":
            run = f'<w:ins {WORD_NAMESPACE} w:id="1" w:author="A">{run}</w:ins>'
        if form == "control":
            run = f"<w:sdt {WORD_NAMESPACE}><w:sdtContent>{run}</w:sdtContent></w:sdt>"
        paragraph._p.append(parse_xml(run))
        paragraph.add_run(" Nobody sees this.").font.hidden = True
    document.add_paragraph(QUOTATION, style="Quote")
    document.save(file := io.BytesIO())
    return file.getvalue()


def opendocument(paragraphs, generator):
    note = f"<t:note><t:note-citation>1</t:note-citation><t:note-body><t:p>{REFERENCE}</t:p></t:note-body></t:note>"
    body = f"<t:h>{HEADING}</t:h>" + "".join(f"<t:p>{html.escape(text)}{note}</t:p>" for text in paragraphs)
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    names = f'xmlns:o="{prefix}:office:1.0" xmlns:t="{prefix}:text:1.0"'
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(
            "content.xml", f"<o:document-content {names}><o:body><o:text>{body}</o:text></o:body></o:document-content>"
        )
    return file.getvalue()


def pdf(paragraphs, generator):
    """In one column or two, single or double spaced, ragged or justified, with a running header and page numbers."""

    def furniture(canvas, document):
        canvas.setFont("Helvetica", 9)
        canvas.drawString(60, 805, HEADING)
        canvas.drawString(290, 35, str(document.page))

    columns, by_indent = generator.choice([1, 2]), generator.random() < 0.5
    width = 480 / columns
    frames = [Frame(55 + n * (width + 8), 70, width - 8, 700) for n in range(columns)]
    spacing = {"firstLineIndent": 24} if by_indent else {"spaceAfter": 12}
    style = ParagraphStyle(
        "body", fontSize=11, leading=generator.choice([14, 24]), alignment=generator.choice([0, 4]), **spacing
    )
    document = BaseDocTemplate(file := io.BytesIO(), pageTemplates=[PageTemplate(frames=frames, onPage=furniture)])
    document.build([Paragraph(html.escape(text), style) for text in paragraphs])
    return file.getvalue()


FORMS = {
    "lines.txt": lines,
    "wrapped.txt": wrapped,
    "indented.txt": indented,
    "notes.md": markdown,
    "page.html": web_page,
    "essay.docx": word,
    "essay.odt": opendocument,
    "essay.pdf": pdf,
}
