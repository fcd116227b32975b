"""Input limits, far above real use, so that a wrong file is refused before it fills memory."""

MB = 2**20

DOCUMENT_BYTES = 16 * MB
DOCUMENT_PARAGRAPHS = 100_000
# A Word, OpenDocument or PDF file with its pictures, and its expanded markup without them.
DOCUMENT_FILE_BYTES = 256 * MB
DOCUMENT_MARKUP_BYTES = 64 * MB
DOCUMENT_TAGS = 1_500_000
DOCUMENT_PAGES = 3_000
TABLE_BYTES = 256 * MB
PHRASE_CHARACTERS = 10_000
GROUP_TARGETS = 100_000
ARCHIVE_BYTES = 2048 * MB
ARCHIVE_FILES = 1_000_000
TAR_PADDING = 16 * MB
