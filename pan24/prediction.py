"""Writing solutions, and scoring texts, with a model folder."""

from collections.abc import Sequence
from pathlib import Path

from evaluator.pan.documents import DocumentReader
from evaluator.pan.layout import PROBLEM, SOLUTION, TRUTH
from evaluator.tables import write_table
from pan24.model import open_finished, verdicts
from pan24.recipe import TASK
from pan24.solutions import read_problems, write_solutions
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, require_outside, require_writable_file
from spanscore.store.bundles import write_bundle

SHIPPED = Path(__file__).parent / "models/default"


def score(
    documents: Sequence[str],
    model: StrPath = "default",
    *,
    level: str | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    batch_tokens: int | None = None,
    backend: str = "torch",
) -> list[list[float]]:
    """For each text, the probability that the author changes between each paragraph and the next."""
    if isinstance(documents, str):
        raise UsageError("documents must be a list of texts. For one text, give [text].")
    reader = DocumentReader(keep_blank_lines)
    paragraphs = [reader.split(text, f"document {number}") for number, text in enumerate(documents)]
    reader.warn()
    folder = model_folder(model, SHIPPED, TASK)
    found = verdicts(paragraphs, [level] * len(paragraphs), folder, Runtime(device, batch_tokens, backend))
    return [verdict.probabilities for verdict in found]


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
    batch_tokens: int | None = None,
    backend: str = "torch",
    precision: str = "auto",
    stacker: bool = True,
    ignore_level: bool = False,
) -> int:
    """Write a solution for every problem in `source` and return their number.

    An unreadable document raises only after the others are written.
    """
    folder = model_folder(model, SHIPPED, TASK)
    runtime = Runtime(device, batch_tokens, backend, precision)
    require_outside(Path(output), folder)
    if probabilities is not None:
        table = Path(probabilities)
        require_outside(table, folder)
        require_writable_file(table, [Path(source)])
        if any(kind.problem(table.name) for kind in (PROBLEM, TRUTH, SOLUTION)):
            raise SpanscoreError(f"{table}: is the name of one of the task's own files. Give a .csv name.")
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    readable = problems.readable
    levels = [None if ignore_level else problem.collection.level for problem in readable]
    found = verdicts([problem.paragraphs for problem in readable], levels, folder, runtime, stacker=stacker)
    try:
        return write_solutions(problems, (verdict.changes for verdict in found), Path(output))
    finally:
        if probabilities is not None:
            rows = (
                [problem.collection.level or "", problem.name, boundary, f"{value:.6f}"]
                for problem, verdict in zip(readable, found, strict=True)
                for boundary, value in enumerate(verdict.probabilities)
            )
            write_table(Path(probabilities), ["level", "problem", "boundary", "probability"], rows)


def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    folder = model_folder(model, SHIPPED, TASK)
    open_finished(folder)
    return write_bundle(folder, TASK, Path(output))
