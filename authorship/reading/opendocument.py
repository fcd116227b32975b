"""An OpenDocument text (`.odt`) to blocks."""

from collections.abc import Iterator, Sequence
from typing import Any

from lxml import etree

from authorship.reading.office import Style, Styles, parse, xml_parts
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


def _styles(roots: Sequence[Any]) -> Styles:
    """Those of all `roots`. Automatic styles are named within their part, so the last one's win."""
    styles = {}
    for style in (style for root in roots for style in root.iter("{*}style")):
        key, parent = _attribute(style, "name"), _attribute(style, "parent-style-name")
        display = next((_attribute(properties, "display") for properties in style.iter("{*}text-properties")), "")
        styles[key] = Style(key.replace("_20_", " "), parent, display == "none" if display else None)
    return Styles(styles)


def _inline_text(element: Any, styles: Styles, asides: list[Any], hidden: list[str]) -> str:
    parts = [element.text or ""]
    for child in element:
        if _name(child) in _ASIDES:
            asides.append(child)
        elif styles.hides(_attribute(child, "style-name")):
            hidden.append("".join(child.itertext()))
        else:
            parts.append(_SPACES.get(_name(child)) or _inline_text(child, styles, asides, hidden))
        parts.append(child.tail or "")
    return "".join(parts)


def _blocks(element: Any, why: str | None, styles: Styles) -> Iterator[Block]:
    why = _NOT_PROSE.get(_name(element), why) if why in (None, "table") else why
    if _attribute(element, "display") == "none" or styles.hides(_attribute(element, "style-name")):
        why = "hidden"
    children = list(element)
    if _name(element) in ("p", "h"):
        style = _attribute(element, "style-name")
        children = []
        hidden = list[str]()
        text = _inline_text(element, styles, children, hidden)
        yield from split_at_line_breaks(Block(text, why or styles.why(style)))
        yield from (Block(unseen, "hidden") for unseen in hidden)
    for child in children:
        yield from _blocks(child, why, styles)


def opendocument_blocks(data: bytes) -> list[Block]:
    """The blocks of an `.odt`, with tracked changes accepted, and then its headers and footers."""
    parts = xml_parts(data)
    if "content.xml" not in parts:
        raise ValueError("it is not an OpenDocument text")
    roots = [parse(parts[name]) for name in ("content.xml", "styles.xml") if name in parts]
    return [block for root in roots for block in _blocks(root, None, _styles([*roots[1:], root]))]
