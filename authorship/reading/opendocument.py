"""An OpenDocument text (`.odt`) to blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from authorship.reading.office import parse, why_of_style, xml_parts
from authorship.reading.plain import split_at_line_breaks
from authorship.reading.text import Block

_NOT_PROSE = {
    "h": "heading",
    "note": "footnote",
    "annotation": "comment",
    "tracked-changes": "deleted",
    "table": "table",
    "table-of-content": "contents",
    "bibliography": "bibliography",
    "master-styles": "header or footer",
}
_SPACES = {"s": " ", "tab": " ", "line-break": "\n"}
# These stand inside a paragraph, and hold paragraphs of their own.
_ASIDES = ("note", "annotation", "frame", "custom-shape")


def _name(element: Any) -> str:
    return str(etree.QName(element).localname)


def _attribute(element: Any, name: str) -> str:
    return next((value for key, value in element.attrib.items() if key.endswith(f"}}{name}")), "")


def _styles(root: Any) -> dict[str, str | None]:
    """For each style that the document defines for itself, why its text is not prose."""
    styles = {}
    for style in root.iter("{*}style"):
        hidden = any(_attribute(own, "display") == "none" for own in style.iter("{*}text-properties"))
        parent = _attribute(style, "parent-style-name").replace("_20_", " ")
        styles[_attribute(style, "name")] = "hidden" if hidden else why_of_style(parent)
    return styles


def _inline_text(element: Any, styles: Mapping[str, str | None], asides: list[Any], hidden: list[str]) -> str:
    parts = [element.text or ""]
    for child in element:
        if _name(child) in _ASIDES:
            asides.append(child)
        elif styles.get(_attribute(child, "style-name")) == "hidden":
            hidden.append("".join(child.itertext()))
        else:
            parts.append(_SPACES.get(_name(child)) or _inline_text(child, styles, asides, hidden))
        parts.append(child.tail or "")
    return "".join(parts)


def _blocks(element: Any, why: str | None, styles: Mapping[str, str | None]) -> Iterator[Block]:
    why = _NOT_PROSE.get(_name(element), why) if why in (None, "table") else why
    children = list(element)
    if _name(element) in ("p", "h"):
        style, children, hidden = _attribute(element, "style-name"), [], list[str]()
        text = _inline_text(element, styles, children, hidden)
        yield from split_at_line_breaks(
            Block(text, why or styles.get(style) or why_of_style(style.replace("_20_", " ")))
        )
        yield from (Block(own, "hidden") for own in hidden)
    for child in children:
        yield from _blocks(child, why, styles)


def opendocument_blocks(data: bytes) -> list[Block]:
    """The blocks of an `.odt`, with tracked changes accepted, and then its headers and footers."""
    parts = xml_parts(data)
    if "content.xml" not in parts:
        raise ValueError("it is not an OpenDocument text")
    roots = [parse(parts[name]) for name in ("content.xml", "styles.xml") if name in parts]
    return [block for root in roots for block in _blocks(root, None, _styles(root))]
