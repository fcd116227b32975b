"""The calls that run a model once: `score`, `predict` and `rank`, and `verify` and `bundle`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evaluator.patents.phrases import normalise_phrase, read_phrases
from evaluator.patents.submissions import SUBMISSION, read_submission, write_submission
from evaluator.tables import is_table_name, names_a_table, read_table
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_file
from spanscore.io.sources import open_source
from spanscore.io.text import decode
from spanscore.recipe import Count
from spanscore.store.bundles import write_bundle
from uspppm.model import Model
from uspppm.ranking import FIRST_STAGE, SHORTLIST
from uspppm.recipe import TASK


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
    """`Model.score`, with the model loaded for this call alone. The other arguments are those of `load`."""
    return Model(model, Runtime(device, batch_tokens, backend, precision)).score(rows, orders=orders, alone=alone)


def _only_tables(source: StrPath) -> list[StrPath]:
    """`source` and, if it is a folder with one table, that table, which is then the input even if we wrote it."""
    tables = [path for path in Path(source).rglob("*") if is_table_name(path.name)] if Path(source).is_dir() else []
    return [source, *tables] if len(tables) == 1 else [source]


def submission_path(output: StrPath, inputs: Iterable[StrPath], *, force: bool) -> Path:
    """The file to write for `output`, checked against the call's `inputs`. A folder gets `submission.csv`."""
    path = Path(output)
    if path.is_dir() or (not names_a_table(path) and not path.exists()):
        path /= SUBMISSION
    require_writable_file(path, [own for source in inputs for own in _only_tables(source)], force=force)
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
    """Score rows and write them in their order. Returns the file written.

    `orders` and `alone` are as for `Model.score`, and `model`, `device`, `batch_tokens`, `backend` and `precision`
    as for `load`.

    Args:
        source: A table, or a folder or an archive with `test.csv`.
        output: A `.csv`, `.csv.gz` or `.parquet` file, or a folder for `submission.csv`.
        force: Allows replacing a file that is not an earlier output.
    """
    phrases, path = read_phrases(source, labelled=False), submission_path(output, [source], force=force)
    opened = Model(model, Runtime(device, batch_tokens, backend, precision))
    write_submission(path, phrases, opened.score_keys([row.key for row in phrases.rows], orders, alone=alone))
    return path


def _read_targets(path: Path) -> list[dict[str, str]]:
    """Each phrase of a file as a record, with a table's other columns."""
    if is_table_name(path.name):
        records = [cells for _, cells in read_table(path, "", ["target"]).rows]
    else:
        with open_source(path) as entries:
            lines = [line for e in entries for line in decode(e.read(limits.TABLE_BYTES), e.where).splitlines()]
        records = [{"target": line.strip()} for line in lines]
    if not (records := [record for record in records if normalise_phrase(record["target"])]):
        raise SpanscoreError(f"{path}: has no phrases. Give one a line, or a table with a column target.")
    return records


@checked
def rank(
    anchor: str | Sequence[str],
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
    """`Model.rank` for a file of `targets`, with one phrase a line or a column `target`. The rest is as for `load`."""
    opened, records = Model(model, Runtime(device, None, backend, precision)), _read_targets(Path(targets))
    return opened.rank(anchor, records, top, context=context, shortlist=shortlist, first_stage=first_stage)


@checked
def verify(source: StrPath, submission: StrPath) -> int:
    """Check that `submission` has one score from 0 to 1 for each row of `source`. Returns the count."""
    return len(read_submission(submission, read_phrases(source, labelled=False)))


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(Model(model).folder, TASK, Path(output))
