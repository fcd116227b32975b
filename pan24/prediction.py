"""The calls that run a model once: `score`, `predict`, `explain` and `detect`, and `bundle`."""

import logging
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from evaluator.pan import probabilities as tables
from evaluator.pan.documents import DocumentReader
from evaluator.pan.layout import PROBLEM, SOLUTION, TRUTH
from evaluator.report import pages
from pan24.detection import authors
from pan24.detection.reading import SUFFIXES, read_text
from pan24.model import Model
from pan24.recipe import TASK
from pan24.solutions import read_problems, write_solutions
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, bullets
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, require_ours, require_outside, require_writable_file, write_text
from spanscore.io.sources import held, is_archive, open_source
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
    """For each text, the probability that the author changes between each paragraph and the next."""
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
) -> int:
    """Write a solution for every problem in `source` and return their number.

    An unreadable document raises only after the others are written.
    """
    opened = Model(model, Runtime(device, batch_tokens, backend, precision))
    require_outside(Path(output), opened.folder)
    if probabilities is not None:
        table = Path(probabilities)
        require_outside(table, opened.folder)
        require_writable_file(table, [Path(source)])
        if any(kind.problem(table.name) for kind in (PROBLEM, TRUTH, SOLUTION)):
            raise SpanscoreError(f"{table}: is the name of one of the task's own files. Give a .csv name.")
        require_ours(table, tables.OURS, force=force)
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    levels = [None if ignore_level else problem.collection.level for problem in problems.readable]
    found = opened.predictions([problem.paragraphs for problem in problems.readable], levels, stacker=stacker)
    found = found if threshold is None else [prediction._replace(threshold=threshold) for prediction in found]
    try:
        return write_solutions(problems, (prediction.changes for prediction in found), Path(output))
    finally:
        if probabilities is not None:
            named = {p.key: own.probabilities for p, own in zip(problems.readable, found, strict=True)}
            tables.write_probabilities(Path(probabilities), named)


def require_page(page: Path, inputs: Iterable[Path], model: Path, *, force: bool) -> None:
    require_writable_file(page, inputs)
    require_outside(page, model)
    require_ours(page, pages.OURS, force=force)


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
    """Write a page that shows `file` with the probability of a change at each boundary, and return those."""
    path, opened = Path(file), Model(model, Runtime(device))
    if path.is_dir() or is_archive(path):
        raise SpanscoreError(f"{path}: is a folder or an archive. Give one text file.")
    require_page(Path(output), [path], opened.folder, force=force)
    reader = DocumentReader(keep_blank_lines)
    with open_source(path) as entries:
        paragraphs = reader.read(entries[0])
    reader.warn()
    (found,) = opened.predictions([paragraphs], [level])
    marks = [
        pages.Mark(*(("Change of author", "change") if change else ("Same author", "")), pages.bar(value))
        for value, change in zip(found.probabilities, found.changes, strict=True)
    ]
    note = (
        f"Changes predicted: {sum(found.changes)} at {len(marks)} boundaries. Each bar is the "
        "model's probability of a change there. It is an estimate, and no proof of who wrote what."
    )
    write_text(Path(output), pages.render("document", path.name, note=note, paragraphs=paragraphs, marks=marks))
    return found.probabilities


@checked
def detect(
    source: StrPath,
    model: StrPath | None = None,
    *,
    unit: Literal["paragraph", "sentence"] | None = None,
    html: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> list[dict[str, Any]]:
    """The authors of a file, of each one in a folder, or of stdin for `-`. Returns what `--json` prints.

    A file that cannot be read has an `error` in place of a verdict, unless it is the only one.
    """
    opened = Model(model or ("sentences" if unit == "sentence" else "default"), Runtime(device))
    path, texts, faults = Path(source), [], list[dict[str, Any]]()
    lone = not path.is_dir() and not is_archive(path)
    with nullcontext([held(("-",), sys.stdin.buffer.read())]) if source == "-" else open_source(path) as entries:
        if not (wanted := [e for e in entries if lone or (e.name.lower().endswith(SUFFIXES) and e.name[:2] != "~$")]):
            raise SpanscoreError(f"{path}: holds no file that ends in {', '.join(SUFFIXES)}.")
        if others := [entry.where for entry in entries if entry not in wanted]:
            log.warning("%d files of other kinds are left out:%s", len(others), bullets(others, 3))
        if html is not None:
            require_page(Path(html), (Path(entry.where) for entry in wanted), opened.folder, force=force)
        for entry in wanted:
            try:
                texts.append(read_text(entry))
            except SpanscoreError as error:
                if len(wanted) == 1:
                    raise
                faults.append({"file": entry.where, "authors": None, "segments": [], "error": str(error)})
    results = opened.load().authors(texts, unit)
    if html is not None:
        write_text(Path(html), authors.page(results))
    return results + faults


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(Model(model).folder, TASK, Path(output))
