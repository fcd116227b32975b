"""Scoring phrase rows and writing a submission."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evaluator.patents.phrases import (
    PHRASE_COLUMNS,
    SUBMISSION,
    Key,
    normalise_context,
    normalise_phrase,
    read_phrases,
    read_submission,
)
from evaluator.tables import write_table
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder, open_model, predict_items
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json, require_outside, require_writable_file
from spanscore.store.bundles import write_bundle
from spanscore.store.manifest import Member
from uspppm.layouts import Items, Layout
from uspppm.recipe import CONTEXTS, TASK, Recipe

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).parent / "models/default"
_DATA_NAMES = ("train.csv", "test.csv", "sample_submission.csv")


def score(
    rows: Sequence[tuple[str, str, str]],
    model: StrPath = "default",
    *,
    orders: int | None = None,
    alone: bool = False,
    device: str = "auto",
    batch_tokens: int | None = None,
    backend: str = "torch",
) -> list[float]:
    """Score (anchor, target, context) rows from 0 to 1. An anchor's targets inform each other, unless `alone`."""
    keys = [Key(normalise_phrase(anchor), normalise_phrase(target), normalise_context(c)) for anchor, target, c in rows]
    if empty := [number for number, key in enumerate(keys) if not all(key)]:
        raise SpanscoreError(f"Row {empty[0]} has an empty anchor, target or context.")
    if orders is not None and orders < 1:
        raise UsageError(f"orders must be at least 1, not {orders}.")
    folder = model_folder(model, SHIPPED, TASK)
    return score_keys(keys, folder, Runtime(device, batch_tokens, backend), orders, alone=alone)


def score_keys(
    keys: Sequence[Key], folder: Path, runtime: Runtime, orders: int | None = None, *, alone: bool = False
) -> list[float]:
    warned: set[tuple[str, int]] = set()

    def score_rows(member: Member, recipe: Recipe, network: "SpanModel", served: Sequence[int]) -> NDArray[np.float64]:
        from spanscore.inference import prediction

        known = read_json(folder / member.name / CONTEXTS)
        layout = Layout(Items(keys, recipe), network.tokenizer, recipe, known["titles"])
        if (recipe.encoder, recipe.max_length) not in warned:
            layout.warn_of_cuts()
        if not warned and (unknown := sorted({key.context for key in keys} - {*known["classes"], *known["titles"]})):
            log.warning("The model does not know the CPC class %.200s. Those rows are scored too.", ", ".join(unknown))
        warned.add((recipe.encoder, recipe.max_length))
        examples, items = layout.for_prediction(orders or recipe.orders, alone=alone), list(layout.items.of_row)
        return prediction.score(network, examples, max(items) + 1, runtime.batch_tokens)[items]

    scores = predict_items(folder, open_model(folder, TASK), Recipe, [None] * len(keys), score_rows, runtime)
    return [float(value) for value in scores]


def _tables_in(source: Path) -> Iterator[Path]:
    """The input files. A folder's `submission.csv` is an earlier output, unless it is all there is."""
    if not source.is_dir():
        yield source
        return
    tables = [path for path in source.rglob("*") if path.suffix.lower() in (".csv", ".tsv")]
    yield from (path for path in tables if len(tables) == 1 or path.name.lower().endswith(_DATA_NAMES))


def predict(
    source: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    orders: int | None = None,
    alone: bool = False,
    device: str = "auto",
    batch_tokens: int | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Path:
    """Score the rows of `source` and write them in their order. Returns the file written.

    An `output` that is a folder, or does not end in `.csv`, gets `submission.csv`.
    """
    path = Path(output)
    if path.is_dir() or (path.suffix.lower() != ".csv" and not path.exists()):
        path /= SUBMISSION
    phrases = read_phrases(source, labelled=False)
    require_writable_file(path, _tables_in(Path(source)))
    require_outside(path, model_folder(model, SHIPPED, TASK))
    keys = [row.key for row in phrases.rows]
    scores = score_keys(
        keys, model_folder(model, SHIPPED, TASK), Runtime(device, batch_tokens, backend, precision), orders, alone=alone
    )
    write_table(
        path,
        ["id", "score"] if phrases.has_ids else [*PHRASE_COLUMNS, "score"],
        (
            [*([row.id] if row.id else row.typed), f"{value:.6f}"]
            for row, value in zip(phrases.rows, scores, strict=True)
        ),
    )
    return path


def verify(source: StrPath, submission: StrPath) -> int:
    """Check that `submission` has one score from 0 to 1 for each row of `source`. Returns the count."""
    return len(read_submission(submission, read_phrases(source, labelled=False)))


def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(model_folder(model, SHIPPED, TASK), TASK, Path(output))
