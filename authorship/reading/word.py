"""A Word document to blocks, through mammoth."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree
from mammoth import documents

from authorship.reading.office import parse, why_of_style, xml_parts
from authorship.reading.plain import split_at_line_breaks
from authorship.reading.text import Block

# In twentieths of a point: a third of an inch.
_QUOTATION_INDENT = 480


def _text_of(element: Any) -> str:
    return "".join(own.text or "" for own in element.iter("{*}t", "{*}delText"))


def _is_on(switch: Any) -> bool:
    return not {"0", "false", "off"} & set(switch.attrib.values())


def _take_out_unseen_text(root: Any) -> list[Block]:
    """Remove hidden text, which mammoth would read as prose, and return it with the deleted text that mammoth skips."""
    unseen = [Block(_text_of(element), "deleted") for element in root.iter("{*}del")]
    for switch in list(root.iterfind(".//{*}r/{*}rPr/{*}vanish")):
        if _is_on(switch):
            run = switch.getparent().getparent()
            unseen.append(Block(_text_of(run), "hidden"))
            run.clear()
    # mammoth skips a simple field with its text, such as a cross-reference's.
    etree.strip_tags(root, "{*}fldSimple")
    return unseen


def _document_tree(parts: dict[str, bytes]) -> Any:
    file, trees = io.BytesIO(), []
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)

    def keep(tree: Any) -> Any:
        trees.append(tree)
        return documents.document([])

    mammoth.convert_to_html(file, transform_document=keep, include_embedded_style_map=False)
    return trees[0]


def _inline_text(element: Any) -> str:
    if isinstance(element, documents.Text):
        return str(element.value)
    if isinstance(element, documents.Tab):
        return " "
    if isinstance(element, documents.Break):
        return "\n" if element.break_type == "line" else "\n\n"
    return "".join(map(_inline_text, getattr(element, "children", ())))


def _blocks(element: Any, why: str | None) -> Iterator[Block]:
    if not isinstance(element, documents.Paragraph):
        inner = why or ("table" if isinstance(element, documents.Table) else None)
        for child in getattr(element, "children", ()):
            yield from _blocks(child, inner)
        return
    indent = str(element.indent.start or "")
    indented = indent.isdecimal() and int(indent) >= _QUOTATION_INDENT and not element.numbering
    yield from split_at_line_breaks(
        Block(_inline_text(element), why_of_style(element.style_name) or why, indented=indented)
    )


def _note_references(element: Any) -> Iterator[Any]:
    if isinstance(element, documents.NoteReference):
        yield element
    for child in getattr(element, "children", ()):
        yield from _note_references(child)


def word_blocks(data: bytes) -> list[Block]:
    """The blocks of a `.docx`: its body, with tracked changes accepted, and then all of its other text."""
    parts, others = xml_parts(data), []
    for name in parts:
        root = parse(parts[name])
        if re.fullmatch(r"word/document\d*\.xml", name):
            others += _take_out_unseen_text(root)
            parts[name] = etree.tostring(root)
        elif re.fullmatch(r"word/(header|footer)\d*\.xml", name):
            others += [Block(_text_of(paragraph), "header or footer") for paragraph in root.iter("{*}p")]
    tree = _document_tree(parts)
    blocks = list(_blocks(tree, None))
    for why, notes in (("footnote", map(tree.notes.resolve, _note_references(tree))), ("comment", tree.comments)):
        blocks += [block._replace(why=why) for note in notes for part in note.body for block in _blocks(part, why)]
    return blocks + others
