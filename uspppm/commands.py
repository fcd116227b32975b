"""The calls that every task has, with this task's arguments. The engine's workflows do the work."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.settings import Amount, Natural
from spanscore.store.folders import seed_folders
from spanscore.systems.copies import write_bundle
from spanscore.workflows import audit as auditing
from spanscore.workflows import blend as blending
from spanscore.workflows import export as exporting
from spanscore.workflows import train as training
from spanscore.workflows.models import compare_runs, shipped_models
from uspppm.blending import paper_weights
from uspppm.model import Model
from uspppm.task import Patents


@checked
def train(
    recipe: StrPath | None,
    data: Any,
    output: StrPath,
    *,
    cpc: StrPath | None = None,
    folds: Sequence[int] | None = None,
    overrides: Mapping[str, object] | None = None,
    device: str = "auto",
    checkpoint_minutes: float = 5.0,
    start_from: StrPath | None = None,
    init: StrPath | None = None,
    teacher: StrPath | None = None,
    unlabelled: Any = None,
    reuse: Sequence[StrPath] = (),
    members: Sequence[str] = (),
    hours: Amount | None = None,
    small_checkpoint: bool = False,
    seeds: Sequence[Natural] | None = None,
    track: str | None = None,
    refit: bool = False,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train a model. The same call resumes a stopped run, and skips what is finished.

    Args:
        recipe: A built-in recipe's name or a TOML file. None is that of `init`, for one fold, or of `output`.
        data: A table, a folder or archive with `train.csv`, or a DataFrame.
        output: The model folder.
        cpc: The CPC title lists, or a `code,title` table.
        folds: The folds to train, counted from 0. By default, all of them.
        overrides: Keys that replace the recipe's.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        checkpoint_minutes: The time between checkpoints.
        start_from: A finished model of the same recipe with fewer `extra_epochs`, to go on from.
        init: A model to fine-tune.
        teacher: A model to distil.
        unlabelled: Further rows, for the teacher to label.
        reuse: Models from which members with the same training are copied.
        members: Trains only the members of these names now.
        hours: Pauses after this long.
        small_checkpoint: Rounds the checkpoint of that pause to 16 bits.
        seeds: Trains a model for each, into `output/seed-N`.
        track: Also sends the metrics to `tensorboard` or `wandb`.
        refit: After the folds, trains on all of the data. The model then predicts with those members alone.
        trust_code: Allows the code in a teacher's folder to run.

    Returns:
        Each member's held-out r under `folds`, each fold's members together under `ensembles`, the pooled r under
        `cv`, and any caveats under `notes`. With `seeds`, each run's are under `seeds`, and their mean and standard
        deviation under `summary`. A paused run returns `{"paused": where it stopped}`.
    """
    request = training.Request.among(locals())
    if init is not None and recipe is None:
        folds = folds or [0]
    return training.train(Patents(cpc, folds, refit), request)


@checked
def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    device: str = "auto",
    parent: StrPath | None = None,
    against: StrPath | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Check a model's files and probes and, given its training data, its scores, folds and leaks.

    Args:
        model: Anything that `load` takes.
        data: What it was trained on.
        retrain: Also trains it again, and compares.
        encoder: For `retrain`, the encoder's folder if it was a local one.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        parent: Its parent or teacher, if that is neither shipped nor beside it.
        against: A table of rows. The audit fails if the model has seen any of their anchors.
        trust_code: Allows the code in a model folder to run.

    Returns:
        `passed`, and the `checks`, each with its `name`, `status` and `detail`.
    """
    return auditing.audit(
        Patents(),
        model,
        data,
        retrain=retrain,
        encoder=encoder,
        device=device,
        parent=parent,
        against=against,
        trust_code=trust_code,
    )


@checked
def blend(
    models: Sequence[StrPath],
    output: StrPath,
    *,
    weights: Any = None,
    truth: Any = None,
    source: StrPath | None = None,
    column: str | None = None,
    device: str = "auto",
    force: bool = False,
    fit_on: Sequence[StrPath] = (),
    trust_code: bool = False,
) -> dict[str, Any]:
    """Blend models, submissions, or both.

    Args:
        models: Anything that `load` takes, folders of seeds, and tables of scores from 0 to 1.
        output: For models alone, a new model folder. With a table or a `source`, the submission.
        weights: One number for each, or `"paper"`. Without them, they are fitted on `truth` or else on the models'
            out-of-fold predictions. With neither, they are equal.
        truth: Labelled rows. Anchors that one of the models has seen are left out.
        source: The rows to predict.
        column: The tables' column of predictions.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        force: Allows replacing a submission that is not an earlier output.
        fit_on: For each of `models`, its predictions of `truth`, to fit on in its place.
        trust_code: Allows the code in a model folder to run.

    Returns:
        The `inputs`, their `weights`, and any held-out scores.
    """
    if len(models) < 2 and not (models and seed_folders(Path(models[0]))):
        raise UsageError("A blend needs at least two models.")
    if isinstance(weights, str) and weights != "paper":
        raise UsageError(f"weights must be numbers, 'paper' or None, not '{weights}'.")
    return blending.blend(
        Patents(column=column),
        models,
        output,
        weights=paper_weights(models) if isinstance(weights, str) else weights,
        truth=truth,
        fit_on=fit_on,
        source=source,
        runtime=Runtime(device, trust_code=trust_code),
        force=force,
    )


@checked
def models(folders: Sequence[StrPath] = ()) -> list[dict[str, Any]]:
    """The shipped models, with their sizes, scores and speeds, or else a row for each of some model `folders`.

    Such a row has the model's `name`, whether it is `finished`, its held-out `scores`, its `minutes` of training,
    and under `differences` its values of the keys in which the models differ.
    """
    if folders:
        return compare_runs([(Patents(), folder) for folder in folders])
    return shipped_models(Patents())


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(Model(model), Path(output))


@checked
def export(model: StrPath, output: StrPath, *, format: Literal["transformers", "onnx"] = "transformers") -> Path:
    """Write each member of `model` into the new folder `output`, for use without spanscore, and return that folder.

    Args:
        model: A shipped model's name, or a model folder.
        output: A new or empty folder.
        format: `transformers`, with each adapter merged, or `onnx`, with the head too.
    """
    return exporting.export(Patents(), model, Path(output), format)
