"""Input limits, far above real use, so that a wrong file is refused before it fills memory."""

MB = 2**20

DOCUMENT_BYTES = 16 * MB
DOCUMENT_PARAGRAPHS = 100_000
TABLE_BYTES = 256 * MB
PHRASE_CHARACTERS = 10_000
GROUP_TARGETS = 100_000
ARCHIVE_BYTES = 2048 * MB
ARCHIVE_FILES = 1_000_000
TAR_PADDING = 16 * MB
