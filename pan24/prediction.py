"""The calls that run a model once: `score`, `predict`, `explain` and `detect`."""

import logging
from pathlib import Path
from typing import Any, Literal

from evaluator.pan.documents import DocumentReader
from evaluator.pan.layout import PROBLEM, SOLUTION, TRUTH
from evaluator.pan.probabilities import write_probabilities
from evaluator.report import pages
from pan24.documents import DetectorModel, detect_in_files, prose_of
from pan24.loading import open_model
from pan24.solutions import read_problems, write_solutions
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_outside_models, require_writable_file
from spanscore.io.sources import is_archive, open_source
from spanscore.settings import Count, Rate, Share
from spanscore.store.folders import seeds_of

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
    trust_code: bool = False,
) -> Any:
    """`Model.score`, with the model loaded for this call alone. The other arguments are those of `load`."""
    opened = open_model(model, Runtime(device, batch_tokens, backend, precision, trust_code))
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
    trust_code: bool = False,
) -> int:
    """Write a solution for every problem, and return their number.

    An unreadable document raises an error only after the others are written. A folder of seeds gets an output for
    each, in `seed-N`. `model`, `device`, `batch_tokens`, `backend`, `precision` and `trust_code` are as for `load`.

    Args:
        source: A folder or an archive of `problem-N.txt`: flat, in `LEVEL/` or in `LEVEL/SPLIT/`.
        output: The folder of solutions.
        split: The split to predict, where `source` has several.
        level: Picks one level, or names the level of flat files.
        probabilities: Also writes each boundary's probability and threshold to this CSV or Parquet file.
        keep_blank_lines: Counts every line feed as a boundary.
        keep_going: Gives an answer of all 0 to a document that is unreadable, or that a `system.py` fails on.
        threshold: Replaces the model's own.
        stacker: If false, the members answer alone.
        ignore_level: Does not tell the model which level a document is of.
        force: Allows `probabilities` to replace a file that is not an earlier output.
        fingerprint: Fails unless the model's fingerprint starts with this, so that a container cannot run another.
    """
    runtime = Runtime(device, batch_tokens, backend, precision, trust_code, keep_going, shared=True)
    models = {subfolder: open_model(seed, runtime) for subfolder, seed in seeds_of(model).items()}
    tables = (
        {} if probabilities is None else {s: Path(probabilities).parent / s / Path(probabilities).name for s in models}
    )
    for opened in models.values():
        opened.require_trust()
        if fingerprint is not None and not opened.fingerprint().startswith(fingerprint):
            raise SpanscoreError(
                f"{opened.folder}: is not the model {fingerprint} that this command was written for. "
                "Build the image with the --build-arg that `pan24 tira` prints."
            )
    for subfolder in models:
        require_outside_models(Path(output, subfolder))
    for table in tables.values():
        if any(kind.problem(table.name) for kind in (PROBLEM, TRUTH, SOLUTION)):
            raise SpanscoreError(f"{table}: is the name of one of the task's own files. Give a .csv name.")
        require_writable_file(table, [] if Path(source).is_dir() else [source], force=force)
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    documents = [problem.paragraphs for problem in problems.readable]
    levels = [None if ignore_level else problem.collection.level for problem in problems.readable]
    names = [problem.collection.files[problem.name].where for problem in problems.readable]

    written, failure = 0, None
    for subfolder, opened in models.items():
        found = opened.predictions(documents, levels, stacker=stacker, names=names)
        if threshold is not None:
            found = [prediction._replace(threshold=threshold) for prediction in found]
        if runtime.rank:
            continue
        if tables:
            write_probabilities(tables[subfolder], {p.key: f for p, f in zip(problems.readable, found, strict=True)})
        try:
            written += write_solutions(problems, (prediction.changes for prediction in found), Path(output, subfolder))
        except SpanscoreError as error:
            failure = error
    if failure:
        raise failure
    return written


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
    trust_code: bool = False,
) -> list[float]:
    """Write a page that shows `file` with the probability of a change at each boundary, and return those.

    A `problem-N.txt` is read line by line, as `predict` reads it, and so is any file with `keep_blank_lines`.
    Any other is read as `detect` reads it.
    """
    path = Path(file)
    opened = open_model(model, Runtime(device, trust_code=trust_code))
    if path.is_dir() or is_archive(path):
        raise SpanscoreError(f"{path}: is a folder or an archive. Give one document.")
    require_writable_file(Path(output), [path], force=force)
    reader = DocumentReader(keep_blank_lines)
    with open_source(path) as entries:
        # A problem of PAN has a boundary after every line, whatever the line holds.
        if PROBLEM.problem(path.name) or keep_blank_lines:
            paragraphs = reader.read(entries[0])
            left_out = ""
        else:
            paragraphs, left_out = prose_of(entries[0], opened.unit)
            left_out = left_out and f" {left_out} --keep-blank-lines reads every line of a text file."
            if left_out and not paragraphs:
                raise SpanscoreError(f"{path}: has no prose.{left_out}")
    reader.warn()
    (found,) = opened.predictions([paragraphs], [level], names=[str(path)])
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
def detect(
    source: StrPath,
    model: StrPath | None = None,
    *,
    unit: Literal["paragraph", "sentence"] | None = None,
    known: StrPath | None = None,
    false_alarms: Rate | None = None,
    html: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
    trust_code: bool = False,
) -> list[dict[str, Any]]:
    """Find the authors of each document, and return what `--json` prints.

    A file that cannot be read has an `error` in place of a verdict, unless it is the only one.

    Args:
        source: A file, a folder, an archive, or `-` for stdin.
        model: By default `prose`, or `sentences` for that unit.
        unit: Where an author may change. By default, the unit that the model was trained on.
        known: A file, folder or archive of writing that is surely the author's, to compare each document with.
        false_alarms: The share of one author's texts in which a change may be found.
        html: Also writes the results to this page.
        device: Where a model with encoders runs.
        force: Allows `html` to replace a file that is not an earlier output.
        trust_code: Allows the code in a model folder to run.
    """
    runtime = Runtime(device, trust_code=trust_code)
    name = model or ("sentences" if unit == "sentence" else None)
    finder = DetectorModel.default(runtime) if name is None else open_model(name, runtime)
    return detect_in_files(source, finder, unit=unit, known=known, false_alarms=false_alarms, html=html, force=force)
