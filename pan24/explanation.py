"""One document with its predicted changes, as a page."""

from pathlib import Path

from evaluator.pan.documents import DocumentReader
from evaluator.report import pages
from pan24.model import verdicts
from pan24.prediction import SHIPPED
from pan24.recipe import TASK
from spanscore.errors import SpanscoreError
from spanscore.inference.ensemble import model_folder
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, require_outside, require_writable_file, write_text
from spanscore.io.sources import is_archive, open_source


def explain(
    file: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    level: str | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
) -> list[float]:
    """Write a page that shows `file` with the probability of a change at each boundary, and return those."""
    path, folder = Path(file), model_folder(model, SHIPPED, TASK)
    if path.is_dir() or is_archive(path):
        raise SpanscoreError(f"{path}: is a folder or an archive. Give one text file.")
    require_writable_file(Path(output), [path])
    require_outside(Path(output), folder)
    reader = DocumentReader(keep_blank_lines)
    with open_source(path) as entries:
        paragraphs = reader.read(entries[0])
    reader.warn()
    (verdict,) = verdicts([paragraphs], [level], folder, Runtime(device))
    values = verdict.probabilities
    marks = [
        pages.boundary("Change of author", "change", p) if change else pages.boundary("Same author", "", p)
        for p, change in zip(values, verdict.changes, strict=True)
    ]
    note = (
        f"Changes predicted: {sum(verdict.changes)} at {len(values)} boundaries. Each bar is the "
        "model's probability of a change there. It is an estimate, and no proof of who wrote what."
    )
    body = [pages.element("p", note, css="note"), pages.document(paragraphs, marks)]
    write_text(Path(output), pages.page(path.name, body))
    return values
