"""What Word's and OpenDocument's files share: a zip of XML parts, and named paragraph styles."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lxml import etree

from spanscore.io import limits

# Whole names, as Word, LibreOffice, pandoc and the reference managers spell them.
_STYLES = {
    "heading": r"heading( \d+)?|title|subtitle|(toc|contents|index|bibliography) heading",
    "contents": r"(toc|contents|index) \d+|table of (figures|authorities)",
    "quotation": r"(intense |block ?)?(quote|quotations?)|block text|epigraph",
    "code": r"(source |html )?code( block)?|(html )?preformatted( text)?|macro( text)?",
    "caption": r"((image|table|figure) )?caption",
    "bibliography": r"(endnote |citavi )?bibliography( \d+| entry)?|references?|works cited",
    "footnote": r"(foot|end)note( text)?",
}


class Style(NamedTuple):
    """A named style. `hidden` and `indented` are None where it leaves them to its `parent`."""

    name: str
    parent: str | None = None
    hidden: bool | None = None
    indented: bool | None = None


class Styles:
    """A document's styles by their keys. Each inherits from the one that it is based on."""

    def __init__(self, styles: Mapping[str, Style]) -> None:
        self._styles = styles

    def _chain(self, key: str | None) -> Iterator[Style]:
        seen = set()
        while key and key not in seen:
            seen.add(key)
            # A document may use a built-in style without defining it.
            yield (style := self._styles.get(key) or Style(key.replace("_20_", " ")))
            key = style.parent

    def hides(self, key: str | None) -> bool:
        return next((style.hidden for style in self._chain(key) if style.hidden is not None), False)

    def indents(self, key: str | None) -> bool:
        return next((style.indented for style in self._chain(key) if style.indented is not None), False)

    def why(self, key: str | None) -> str | None:
        """Why a paragraph of that style is not prose, or None if it may be."""
        names = (style.name.strip().lower() for style in self._chain(key))
        return next((why for name in names for why, pattern in _STYLES.items() if re.fullmatch(pattern, name)), None)


def xml_parts(data: bytes) -> dict[str, bytes]:
    """The XML files in the zip `data`, by name, if they are within the limits. Its pictures are never read."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it has a password, or is in Word's old format. Save it as .docx, with no password")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith((".xml", ".rels"))]
        if sum(member.file_size for member in members) > limits.DOCUMENT_MARKUP_BYTES:
            raise ValueError(f"it expands past the limit of {limits.DOCUMENT_MARKUP_BYTES // limits.MB} MB")
        parts = {member.filename: archive.read(member) for member in members}
    if sum(part.count(b"<") for part in parts.values()) > limits.DOCUMENT_TAGS:
        raise ValueError(f"it is past the limit of {limits.DOCUMENT_TAGS:,} XML tags")
    # Entities could expand a part past any limit.
    if any(b"<!ENTITY" in part.replace(b"\0", b"") for part in parts.values()):
        raise ValueError("its XML declares entities, which no word processor writes")
    return parts


def parse(xml: bytes) -> Any:
    """The root element of an XML part."""
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
