"""The calls that run a model once: `score`, `predict` and `rank`, and `verify`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluator.patents.phrases import normalise_phrase, read_phrases
from evaluator.patents.submissions import SUBMISSION, read_submission, write_submission
from evaluator.tables import is_table_name, names_a_table, table_in
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError
from spanscore.inference.runtime import Runtime
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_file
from spanscore.io.sources import open_source
from spanscore.io.text import decode
from spanscore.settings import Count
from spanscore.store.folders import seeds_of
from uspppm.model import Model
from uspppm.ranking import FIRST_STAGE, SHORTLIST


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
    trust_code: bool = False,
) -> Any:
    """`Model.score`, with the model loaded for this call alone. The other arguments are those of `load`."""
    return Model(model, Runtime(device, batch_tokens, backend, precision, trust_code)).score(
        rows, orders=orders, alone=alone
    )


def _submission_in(output: StrPath) -> Path:
    path = Path(output)
    return path / SUBMISSION if path.is_dir() or (not names_a_table(path) and not path.exists()) else path


def submission_path(output: StrPath, inputs: Iterable[StrPath], *, force: bool) -> Path:
    """The file to write for `output`, checked against the call's `inputs`. A folder gets `submission.csv`."""
    path = _submission_in(output)
    read = list[StrPath]()
    for source in inputs:
        # Of a folder, an old submission is an input only if it is the one table there.
        tables = [table for table in Path(source).rglob("*") if is_table_name(table.name)]
        read += [table for table in tables if table.name != SUBMISSION or len(tables) == 1] if tables else [source]
    require_writable_file(path, read, force=force)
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
    keep_going: bool = False,
    trust_code: bool = False,
) -> Path:
    """Score rows and write them in their order. Returns the file written.

    A folder of seeds gets a file for each, in `seed-N`, and the folder that holds those is returned. `orders` and
    `alone` are as for `Model.score`, and `model`, `device`, `batch_tokens`, `backend`, `precision` and `trust_code`
    as for `load`.

    Args:
        source: A table, or a folder or an archive with `test.csv`.
        output: A `.csv`, `.csv.gz` or `.parquet` file, or a folder for `submission.csv`.
        force: Allows replacing a file that is not an earlier output.
        keep_going: Gives 0 to a row that a `system.py` fails on.
    """
    phrases = read_phrases(source, labelled=False)
    runtime = Runtime(device, batch_tokens, backend, precision, trust_code, keep_going, shared=True)
    rows = [replace(row, place=f"{phrases.where}, {row.place}") for row in phrases.rows]
    path = _submission_in(output)
    seeds = seeds_of(model)
    paths = {name: submission_path(path.parent / name / path.name, [source], force=force) for name in seeds}
    for name, seed in seeds.items():
        scores = Model(seed, runtime).score_rows(rows, orders, alone=alone)
        if not runtime.rank:
            write_submission(paths[name], phrases, scores)
    return paths.get("", path.parent)


def _read_targets(path: Path) -> list[dict[str, str]]:
    """Each phrase of a file, or of a folder's files, as a record, with a table's other columns."""
    records: list[dict[str, str]] = []
    with open_source(path) as entries:
        for entry in entries:
            if is_table_name(entry.name):
                records += [cells for _, cells in table_in(entry, ["target"]).rows]
            else:
                lines = decode(entry.read(limits.TABLE_BYTES), entry.where).splitlines()
                records += [{"target": line.strip()} for line in lines]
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
    trust_code: bool = False,
) -> list[dict[str, Any]]:
    """`Model.rank` for a file of `targets`, with one phrase a line or a column `target`. The rest is as for `load`."""
    opened = Model(model, Runtime(device, None, backend, precision, trust_code))
    records = _read_targets(Path(targets))
    return opened.rank(anchor, records, top, context=context, shortlist=shortlist, first_stage=first_stage)


@checked
def verify(source: StrPath, submission: StrPath) -> int:
    """Check that `submission` has one score from 0 to 1 for each row of `source`. Returns the count."""
    return len(read_submission(submission, read_phrases(source, labelled=False)))
