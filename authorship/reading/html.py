"""HTML to blocks. Lexbor parses it as a browser does, and trafilatura picks a page's main content."""

import re
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborHTMLParser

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
_NOTE_MARK = re.compile(r"\[?\d+\]?|\[[a-z]{1,2}\]")
# In the pages that Word and Google Docs save, a note opens with a link back to its mark.
_LINKS_BACK = {
    "footnote": re.compile(r"#(?:ftnt_ref|_ftnref|_ednref)"),
    "comment": re.compile(r"#(?:cmnt_ref|_msoanchor)"),
}
# The kinds of block that a block lies in, from the page's body down.
Nesting = tuple[str, ...]


def _why(tag: Any) -> str | None:
    attributes = {name: value or "" for name, value in tag.attributes.items()}
    if "hidden" in attributes or _HIDDEN.search(attributes.get("style", "")):
        return "hidden"
    names = [*attributes.get("class", "").split(), attributes.get("role", ""), attributes.get("id", "")]
    if tag.tag not in ("a", "sup") and any(map(_NOTES.fullmatch, names)):
        return "footnote"
    if tag.tag == "p" and (link := tag.css_first("a[href]")):
        return next((why for why, back in _LINKS_BACK.items() if back.match(link.attributes["href"] or "")), None)
    return _NOT_PROSE.get(tag.tag)


def _is_a_note_mark(tag: Any) -> bool:
    is_mark = tag.tag == "sup" or (tag.tag == "a" and (tag.attributes.get("href") or "").startswith(("#_ftn", "#_edn")))
    return is_mark and bool(_NOTE_MARK.fullmatch(tag.text()))


def _pieces(root: Any) -> Iterator[tuple[str | None, str | None, Nesting]]:
    """Each piece of text with why it is not prose, and where it lies. A text of None is the edge of a block."""
    # Without recursion, since tags that are never closed nest as deep as the page is long.
    stack: list[tuple[Any, str | None, Nesting]] = [(root, None, ())]
    while stack:
        node, why, nesting = stack.pop()
        if node is None:
            yield None, why, nesting
        elif node.is_text_node:
            yield re.sub(r"[ \t\r\n]+", " ", node.text()), why, nesting
        elif node.tag == "br":
            yield "\n", why, nesting
        elif node.is_element_node and node.tag not in _NOT_TEXT and not _is_a_note_mark(node):
            inner = _why(node) or why if why in (None, "table") else why
            is_block = node.tag in _BLOCKS or (node.tag in _NOT_PROSE and node.tag != "del")
            edge = [(None, why, nesting)] if is_block else []
            if is_block and node.tag not in nesting:
                nesting = (*nesting, node.tag)
            children = reversed(list(node.iter(include_text=True)))
            stack += [*edge, *((child, inner, nesting) for child in children), *edge]


def _nested_blocks(markup: str) -> Iterator[tuple[Block, Nesting]]:
    texts: dict[tuple[str | None, Nesting], list[str]] = {}
    for text, why, nesting in [*_pieces(LexborHTMLParser(markup).root), (None, None, ())]:
        if text is not None:
            texts.setdefault((why, nesting), []).append(text)
            continue
        for (its_why, its_nesting), parts in texts.items():
            for paragraph in filter(str.strip, re.split(r"\n *\n", "".join(parts))):
                yield Block(re.sub(r"[ \n]+", " ", paragraph).strip(), its_why), its_nesting
        texts = {}


def html_blocks(markup: str) -> list[Block]:
    """The blocks of a piece of HTML. Two line breaks in a row end a paragraph."""
    return [block for block, _ in _nested_blocks(markup)]


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def page_blocks(markup: str) -> list[Block]:
    """The blocks of a whole page, with those outside its main content marked.

    trafilatura also drops some of an article's own paragraphs. So a block stays if it lies as deep in the same kinds of
    element as one that was picked, and all stay if less than half of the text was.
    """
    nested = list(_nested_blocks(markup))
    prose = [(block.text, nesting) for block, nesting in nested if not block.why]
    if len({nesting for _, nesting in prose}) < 2:
        return [block for block, _ in nested]
    import trafilatura

    page: Any = trafilatura.bare_extraction(markup, include_comments=True, favor_recall=True, fast=True)
    main, comments = (
        _letters("".join(part.itertext())) if part is not None else ""
        for part in ((page.body, page.commentsbody) if page else (None, None))
    )
    picked = {text for text, _ in prose if _letters(text)[:60] in main}
    of_readers = {text for text, _ in prose if text not in picked and _letters(text)[:60] in comments}
    nestings = {nesting for text, nesting in prose if text in picked and len(text) > 60}
    is_sure = 2 * sum(map(len, picked)) >= sum(len(text) for text, _ in prose if text not in of_readers)

    def why(block: Block, nesting: Nesting) -> str | None:
        if block.why or block.text in picked or not is_sure:
            return block.why
        if block.text in of_readers:
            return "comment"
        return None if nesting in nestings else "outside the main content"

    return [block._replace(why=why(block, nesting)) for block, nesting in nested]
