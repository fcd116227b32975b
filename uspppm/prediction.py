"""The calls that run a model once: `score`, `predict` and `rank`, and `verify` and `bundle`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evaluator.patents.phrases import read_phrases
from evaluator.patents.submissions import OURS, SUBMISSION, read_submission, write_submission
from evaluator.tables import read_table
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io import limits
from spanscore.io.files import StrPath, require_ours, require_outside, require_writable_file
from spanscore.io.sources import open_source
from spanscore.io.text import decode
from spanscore.recipe import Count
from spanscore.store.bundles import write_bundle
from uspppm.model import FIRST_STAGE, SHORTLIST, Model
from uspppm.recipe import TASK

_DATA_NAMES = ("train.csv", "test.csv", "sample_submission.csv")


@checked
def score(
    rows: Any,
    model: StrPath = "default",
    *,
    orders: int | None = None,
    alone: bool = False,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Any:
    """Score (anchor, target, context) rows from 0 to 1. An anchor's targets inform each other, unless `alone`."""
    return Model(model, Runtime(device, batch_tokens, backend, precision)).score(rows, orders=orders, alone=alone)


def _tables_in(source: Path) -> Iterator[Path]:
    """The input files. A folder's `submission.csv` is an earlier output, unless it is all there is."""
    if not source.is_dir():
        yield source
        return
    tables = [path for path in source.rglob("*") if path.suffix.lower() in (".csv", ".tsv")]
    yield from (path for path in tables if len(tables) == 1 or path.name.lower().endswith(_DATA_NAMES))


def submission_path(output: StrPath, inputs: Iterable[StrPath], *, force: bool) -> Path:
    """An `output` that is a folder, or does not end in `.csv`, gets `submission.csv`."""
    path = Path(output)
    if path.is_dir() or (path.suffix.lower() != ".csv" and not path.exists()):
        path /= SUBMISSION
    require_writable_file(path, (table for source in inputs for table in _tables_in(Path(source))))
    require_ours(path, OURS, force=force)
    return path


@checked
def predict(
    source: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    orders: int | None = None,
    alone: bool = False,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
    force: bool = False,
) -> Path:
    """Score the rows of `source` and write them in their order. Returns the file written."""
    phrases, path = read_phrases(source, labelled=False), submission_path(output, [source], force=force)
    opened = Model(model, Runtime(device, batch_tokens, backend, precision))
    require_outside(path, opened.folder)
    write_submission(path, phrases, opened.score_keys([row.key for row in phrases.rows], orders, alone=alone))
    return path


def _read_targets(path: Path) -> list[str]:
    if path.suffix.lower() in (".csv", ".tsv"):
        targets = [cells["target"] for _, cells in read_table(path, "", ["target"]).rows]
    else:
        with open_source(path) as entries:
            targets = [line for e in entries for line in decode(e.read(limits.TABLE_BYTES), e.where).splitlines()]
    if not (targets := [target.strip() for target in targets if target.strip()]):
        raise SpanscoreError(f"{path}: has no phrases. Give one a line, or a table with a column target.")
    return targets


@checked
def rank(
    anchor: str,
    targets: StrPath,
    model: StrPath = "default",
    *,
    context: str | None = None,
    top: Count | None = 10,
    shortlist: Count = SHORTLIST,
    first_stage: StrPath = FIRST_STAGE,
    device: str = "auto",
    backend: str = "torch",
    precision: str = "auto",
) -> list[dict[str, Any]]:
    """`Model.rank` for a file with one phrase a line, or a table with a column `target`."""
    opened, phrases = Model(model, Runtime(device, None, backend, precision)), _read_targets(Path(targets))
    return opened.rank(anchor, phrases, top, context=context, shortlist=shortlist, first_stage=first_stage)


@checked
def verify(source: StrPath, submission: StrPath) -> int:
    """Check that `submission` has one score from 0 to 1 for each row of `source`. Returns the count."""
    return len(read_submission(submission, read_phrases(source, labelled=False)))


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(Model(model).folder, TASK, Path(output))
