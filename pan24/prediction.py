"""The calls that run a model once: `score`, `predict` and `explain`, and `bundle`."""

import logging
from pathlib import Path
from typing import Any

from evaluator.pan import probabilities as tables
from evaluator.pan.documents import DocumentReader
from evaluator.pan.layout import PROBLEM, SOLUTION, TRUTH
from evaluator.report import pages
from authorship.detection.authors import units_of
from authorship.detection.known import words_in
from pan24.model import Model
from authorship.reading.files import read_text
from authorship.reading.text import Text
from pan24.recipe import TASK
from pan24.solutions import read_problems, write_solutions
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_outside_models, require_writable_file
from spanscore.io.sources import is_archive, open_source
from spanscore.recipe import Count, Share
from spanscore.store.bundles import write_bundle

log = logging.getLogger(__name__)


@checked
def score(
    documents: Any,
    model: StrPath = "default",
    *,
    level: str | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Any:
    """`Model.score`, with the model loaded for this call alone. The other arguments are those of `load`."""
    opened = Model(model, Runtime(device, batch_tokens, backend, precision))
    return opened.score(documents, level=level, keep_blank_lines=keep_blank_lines)


@checked
def predict(
    source: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    split: str | None = None,
    level: str | None = None,
    probabilities: StrPath | None = None,
    keep_blank_lines: bool = False,
    keep_going: bool = False,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
    threshold: Share | None = None,
    stacker: bool = True,
    ignore_level: bool = False,
    force: bool = False,
    fingerprint: str | None = None,
) -> int:
    """Write a solution for every problem, and return their number.

    An unreadable document raises an error only after the others are written. `model`, `device`, `batch_tokens`,
    `backend` and `precision` are as for `load`.

    Args:
        source: A folder or an archive of `problem-N.txt`: flat, in `LEVEL/` or in `LEVEL/SPLIT/`.
        output: The folder of solutions.
        split: The split to predict, where `source` has several.
        level: Picks one level, or names the level of flat files.
        probabilities: Also writes each boundary's probability and threshold to this CSV or Parquet file.
        keep_blank_lines: Counts every line feed as a boundary.
        keep_going: Gives an unreadable document an answer of all 0.
        threshold: Replaces the model's own.
        stacker: If false, the members answer alone.
        ignore_level: Does not tell the model which level a document is of.
        force: Allows `probabilities` to replace a file that is not an earlier output.
        fingerprint: Fails unless the model's fingerprint starts with this, so that a container cannot run another.
    """
    opened = Model(model, Runtime(device, batch_tokens, backend, precision))
    if fingerprint is not None and not opened.manifest.fingerprint().startswith(fingerprint):
        raise SpanscoreError(
            f"{opened.folder}: is not the model {fingerprint} that this command was written for. "
            "Build the image with the --build-arg that `pan24 tira` prints."
        )
    require_outside_models(Path(output))
    if probabilities is not None:
        table = Path(probabilities)
        if any(kind.problem(table.name) for kind in (PROBLEM, TRUTH, SOLUTION)):
            raise SpanscoreError(f"{table}: is the name of one of the task's own files. Give a .csv name.")
        require_writable_file(table, [source], force=force)
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    levels = [None if ignore_level else problem.collection.level for problem in problems.readable]
    found = opened.predictions([problem.paragraphs for problem in problems.readable], levels, stacker=stacker)
    if threshold is not None:
        found = [prediction._replace(threshold=threshold) for prediction in found]
    try:
        return write_solutions(problems, (prediction.changes for prediction in found), Path(output))
    finally:
        if probabilities is not None:
            named = {p.key: own for p, own in zip(problems.readable, found, strict=True)}
            tables.write_probabilities(Path(probabilities), named)


def _what_was_left_out(text: Text) -> str:
    """Two sentences to append to a message, or nothing if all of `text` is prose."""
    if not text.left_out:
        return ""
    words = words_in([block.text for block in text.left_out])
    reasons = ", ".join(sorted({str(block.why) for block in text.left_out}))
    return f" Words left out: {words:,} ({reasons}). --keep-blank-lines reads every line of a text file."


@checked
def explain(
    file: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    level: str | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    force: bool = False,
) -> list[float]:
    """Write a page that shows `file` with the probability of a change at each boundary, and return those.

    A `problem-N.txt` is read line by line, as `predict` reads it, and so is any file with `keep_blank_lines`.
    Any other is read as `detect` reads it.
    """
    path, opened = Path(file), Model(model, Runtime(device))
    if path.is_dir() or is_archive(path):
        raise SpanscoreError(f"{path}: is a folder or an archive. Give one document.")
    require_writable_file(Path(output), [path], force=force)
    reader = DocumentReader(keep_blank_lines)
    with open_source(path) as entries:
        # A problem of PAN has a boundary after every line, whatever the line holds.
        if PROBLEM.problem(path.name) or keep_blank_lines:
            paragraphs, left_out = reader.read(entries[0]), ""
        else:
            text = read_text(entries[0])
            paragraphs = [block.text for block in units_of(text, opened.unit)]
            left_out = _what_was_left_out(text)
            if left_out and not paragraphs:
                raise SpanscoreError(f"{path}: has no prose.{left_out}")
    reader.warn()
    (found,) = opened.predictions([paragraphs], [level])
    marks = [
        pages.Mark(*(("Change of author", "change") if change else ("Same author", "")), pages.bar(value))
        for value, change in zip(found.probabilities, found.changes, strict=True)
    ]
    note = (
        f"Changes predicted: {sum(found.changes)} at {len(marks)} boundaries. Each bar is the "
        f"model's probability of a change there. It is an estimate, and no proof of who wrote what.{left_out}"
    )
    pages.write_page(Path(output), pages.render("document", path.name, note=note, paragraphs=paragraphs, marks=marks))
    return found.probabilities


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(Model(model).folder, TASK, Path(output))
