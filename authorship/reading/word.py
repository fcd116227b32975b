"""A Word document to blocks, through mammoth."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree
from mammoth import documents

from authorship.reading.office import Style, Styles, parse, xml_parts
from authorship.reading.plain import split_at_line_breaks
from authorship.reading.text import Block

# In twentieths of a point: a third of an inch.
_QUOTATION_INDENT = 480


def _text_of(element: Any) -> str:
    return "".join(piece.text or "" for piece in element.iter("{*}t", "{*}delText"))


def _is_on(switch: Any) -> bool:
    return not {"0", "false", "off"} & set(switch.attrib.values())


def _value(element: Any, path: str, *names: str) -> str | None:
    """The attribute `val`, or else one of `names`, of the element at `path`."""
    found = element.find(path)
    attributes = {} if found is None else {etree.QName(key).localname: value for key, value in found.attrib.items()}
    return next((attributes[name] for name in names or ("val",) if name in attributes), None)


def _vanishes(element: Any) -> bool | None:
    switch = element.find("{*}rPr/{*}vanish")
    return None if switch is None else _is_on(switch)


def _is_set_in(indent: str | None) -> bool | None:
    return None if indent is None else indent.isdecimal() and int(indent) >= _QUOTATION_INDENT


def _styles(parts: dict[str, bytes]) -> Styles:
    styles = {}
    for style in parse(parts["word/styles.xml"]).iter("{*}style") if "word/styles.xml" in parts else ():
        name = _value(style, "{*}name") or ""
        indent = _value(style, "{*}pPr/{*}ind", "left", "start")
        indented = False if name.lower().startswith("list") else _is_set_in(indent)
        styles[_value(style, ".", "styleId") or ""] = Style(
            name, _value(style, "{*}basedOn"), _vanishes(style), indented
        )
    return Styles(styles)


def _take_out_unseen_text(root: Any, styles: Styles) -> list[Block]:
    """Remove hidden text, which mammoth would read as prose, and return it with the deleted text that mammoth skips."""
    unseen = [Block(_text_of(element), "deleted") for element in root.iter("{*}del")]
    for run in list(root.iter("{*}r")):
        if (hidden := _vanishes(run)) is None:
            of_paragraph = [_value(around, "{*}pPr/{*}pStyle") for around in run.iterancestors("{*}p")][:1]
            hidden = any(map(styles.hides, [_value(run, "{*}rPr/{*}rStyle"), *of_paragraph]))
        if hidden:
            unseen.append(Block(_text_of(run), "hidden"))
            run.clear()
    # mammoth skips these with their text: a simple field, such as a cross-reference, and a direction of writing.
    etree.strip_tags(root, "{*}fldSimple", "{*}dir", "{*}bdo")
    return unseen


def _document_tree(parts: dict[str, bytes]) -> Any:
    file = io.BytesIO()
    trees = []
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


def _blocks(element: Any, why: str | None, styles: Styles) -> Iterator[Block]:
    if not isinstance(element, documents.Paragraph):
        inner = why or ("table" if isinstance(element, documents.Table) else None)
        for child in getattr(element, "children", ()):
            yield from _blocks(child, inner, styles)
        return
    if (indented := _is_set_in(element.indent.start)) is None:
        indented = styles.indents(element.style_id)
    why = styles.why(element.style_id) or why
    yield from split_at_line_breaks(Block(_inline_text(element), why, indented=indented and not element.numbering))


def _note_references(element: Any) -> Iterator[Any]:
    if isinstance(element, documents.NoteReference):
        yield element
    for child in getattr(element, "children", ()):
        yield from _note_references(child)


def word_blocks(data: bytes) -> list[Block]:
    """The blocks of a `.docx`: its body, with tracked changes accepted, and then all of its other text."""
    parts = xml_parts(data)
    others = []
    styles = _styles(parts)
    for name in parts:
        if re.fullmatch(r"word/document\d*\.xml", name):
            root = parse(parts[name])
            others += _take_out_unseen_text(root, styles)
            parts[name] = etree.tostring(root)
        elif re.fullmatch(r"word/(header|footer)\d*\.xml", name):
            others += [Block(_text_of(paragraph), "header or footer") for paragraph in parse(parts[name]).iter("{*}p")]
    tree = _document_tree(parts)
    blocks = list(_blocks(tree, None, styles))
    for why, notes in (("footnote", map(tree.notes.resolve, _note_references(tree))), ("comment", tree.comments)):
        inside = (block for note in notes for part in note.body for block in _blocks(part, why, styles))
        blocks += [block._replace(why=why) for block in inside]
    return blocks + others
