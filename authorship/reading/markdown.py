"""Markdown to blocks, through markdown-it."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from authorship.reading.html import html_blocks
from authorship.reading.text import Block, locate

_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_TOML_FRONT_MATTER = re.compile(r"\+\+\+[ \t]*\r?\n(.*?\n)\+\+\+[ \t]*(?=\r?\n|\Z)", re.DOTALL)
# Tildes open a block of code if they name its language. Alone, they are a break between scenes.
_TILDES = re.compile(r"^~~~+ *[\w{][^~]*^~~~+|^(?P<alone>~~~+)(?=[ \t\r]*$)", re.MULTILINE)
_CONTAINERS = {"blockquote": "quotation", "footnote_reference": "footnote", "table": "table", "heading": "heading"}


def _is_settings(text: str, load: Any) -> bool:
    """Whether what stands between two opening rules is front matter, and not a section of prose."""
    try:
        values = load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        # Front matter that does not parse still opens with a key.
        return bool(re.match(r"[a-z_]+ ?[:=] ", text))
    return isinstance(values, dict) and not text.startswith("\n") and all(len(str(key).split()) < 3 for key in values)


def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(footnote_plugin, move_to_end=False)


def _tokens(content: str) -> list[Any]:
    tokens = _parser().use(front_matter_plugin).parse(content)
    if tokens and tokens[0].type == "front_matter" and not _is_settings(tokens[0].content, yaml.safe_load):
        return _parser().parse(content)
    return tokens


def _inline_text(token: Any) -> str:
    parts = []
    struck = False
    for child in token.children or ():
        if child.type in ("s_open", "s_close") or re.match(
            r"</?(del|s)>", child.content if child.type == "html_inline" else ""
        ):
            struck = not struck
        elif child.type in ("text", "code_inline") and not struck:
            parts.append(child.content)
        elif child.type.endswith("break") or (child.type == "html_inline" and re.match(r"<br\b", child.content, re.I)):
            parts.append("\n")
    return " ".join(filter(None, (line.strip() for line in "".join(parts).split("\n"))))


def _blocks(content: str, source: str) -> Iterator[Block]:
    """`source` is what is parsed: `content`, or a copy with the same lines and some of them changed."""
    offsets = [0, *(match.end() for match in _LINE_END.finditer(content))]
    inside: list[str] = []
    for token in _tokens(source):
        kind, _, edge = token.type.rpartition("_")
        if kind in _CONTAINERS and edge == "open":
            inside.append(_CONTAINERS[kind])
        elif kind in _CONTAINERS:
            inside.pop()
        if not token.map:
            continue
        start, end = offsets[token.map[0]], offsets[min(token.map[1], len(offsets) - 1)]
        raw = content[start:end]
        start, end, why = end - len(raw.lstrip()), start + len(raw.rstrip()), inside[0] if inside else None
        if token.type == "table_open":
            yield Block(raw, "table", start, end)
        elif token.type == "inline" and "table" not in inside:
            yield Block(_inline_text(token), why, start, end)
        elif token.type == "html_block":
            found = html_blocks(token.content)
            # Tags are blanked, so that their letters are not taken for the text's.
            bare = re.sub(r"<[^<>]*>", lambda match: " " * len(match[0]), content[start:end])
            for block, (first, last) in zip(
                found, locate([piece.text for piece in found], bare, 0, len(bare)), strict=True
            ):
                yield Block(block.text, why or block.why, start + first, start + last)
        elif token.type in ("fence", "code_block", "front_matter"):
            yield Block(raw, "front matter" if token.type == "front_matter" else "code", start, end)


def markdown_blocks(content: str) -> list[Block]:
    """The blocks of `content`, with their places in it."""
    source = _TILDES.sub(lambda match: "***" if match["alone"] else match[0], content)
    front = _TOML_FRONT_MATTER.match(source)
    if front is None or not _is_settings(front[1], tomllib.loads):
        return list(_blocks(content, source))
    blanked = re.sub(r"[^\r\n]", "", front[0]) + source[front.end() :]
    return [Block(front[0], "front matter", 0, front.end()), *_blocks(content, blanked)]
