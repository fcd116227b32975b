"""HTML to blocks, through Beautiful Soup."""

import re
from collections.abc import Iterator
from typing import Any

from bs4 import BeautifulSoup
from bs4.element import PreformattedString

from authorship.reading.text import Block

_NOT_PROSE = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "title", "summary"), "heading"),
    **dict.fromkeys(("nav", "header", "footer", "aside", "button", "select"), "header or footer"),
    **dict.fromkeys(("figcaption", "caption"), "caption"),
    "blockquote": "quotation",
    "pre": "code",
    "table": "table",
    "del": "deleted",
}
_NOT_TEXT = {"script", "style", "template", "svg", "noscript"}
_BLOCKS = {
    "p",
    "div",
    "li",
    "dt",
    "dd",
    "td",
    "th",
    "tr",
    "section",
    "article",
    "main",
    "body",
    "hr",
    "center",
    "details",
}
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_NOTES = re.compile(r"\b(?:(?:sd)?footnotes?\d*|doc-endnotes)\b")
_NOTE_MARK = re.compile(r"\[?\d+\]?")


def _why(tag: Any) -> str | None:
    if tag.has_attr("hidden") or _HIDDEN.search(tag.get("style", "")):
        return "hidden"
    names = [*tag.get("class", ()), tag.get("role", ""), tag.get("id", "")]
    if tag.name not in ("a", "sup") and any(map(_NOTES.fullmatch, names)):
        return "footnote"
    return _NOT_PROSE.get(tag.name)


def _pieces(soup: Any) -> Iterator[tuple[str | None, str | None]]:
    """Each piece of text with why it is not prose. A text of None is the edge of a block."""
    # Without recursion, since tags that are never closed nest as deep as the page is long.
    stack: list[tuple[Any, str | None]] = [(soup, None)]
    while stack:
        node, why = stack.pop()
        if node is None:
            yield None, why
        elif isinstance(node, str):
            if not isinstance(node, PreformattedString):
                yield re.sub(r"[ \t\r\n]+", " ", node), why
        elif node.name == "br":
            yield "\n", why
        elif node.name not in _NOT_TEXT and not (node.name == "sup" and _NOTE_MARK.fullmatch(node.get_text())):
            inner = _why(node) or why if why in (None, "table") else why
            is_block = node.name in _BLOCKS or (node.name in _NOT_PROSE and node.name != "del")
            edge = [(None, why)] if is_block else []
            stack += [*edge, *((child, inner) for child in reversed(node.contents)), *edge]


def html_blocks(markup: str) -> list[Block]:
    """The blocks of a page, or of a piece of one. Two line breaks in a row end a paragraph."""
    blocks: list[Block] = []
    texts: dict[str | None, list[str]] = {}
    for text, why in [*_pieces(BeautifulSoup(markup, "html.parser")), (None, None)]:
        if text is not None:
            texts.setdefault(why, []).append(text)
            continue
        for own_why, parts in texts.items():
            paragraphs = re.split(r"\n *\n", "".join(parts))
            blocks += [Block(re.sub(r"[ \n]+", " ", own).strip(), own_why) for own in paragraphs if own.strip()]
        texts = {}
    return blocks
