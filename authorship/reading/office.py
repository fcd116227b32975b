"""What Word's and OpenDocument's files share: a zip of XML parts, and named paragraph styles."""

import io
import re
import zipfile
from typing import Any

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


def why_of_style(name: str | None) -> str | None:
    """Why a paragraph of the style `name` is not prose, or None if it may be."""
    plain = (name or "").strip().lower()
    return next((why for why, pattern in _STYLES.items() if re.fullmatch(pattern, plain)), None)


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
    return parts


def parse(xml: bytes) -> Any:
    """The root element of an XML part. Entities are refused, since they could expand it past any limit."""
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
    if root.getroottree().docinfo.internalDTD is not None:
        raise ValueError("its XML declares entities, which no word processor writes")
    return root
