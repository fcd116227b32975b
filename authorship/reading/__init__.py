"""From a real document to its author's prose.

A module for each format turns a file into blocks, using a library to parse it. `lines` and `furniture` turn the
lines of plain text and of PDFs into blocks. `prose` then decides, once for all formats, which blocks are prose.
"""
