"""The calls that every task has, with this task's arguments. The engine's workflows do the work."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pan24.documents import DetectorTask, is_detector, trains_a_detector
from pan24.loading import open_model, task_of
from pan24.task import StyleChange
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.settings import Amount, Natural, Share
from spanscore.systems.copies import write_bundle
from spanscore.workflows import audit as auditing
from spanscore.workflows import blend as blending
from spanscore.workflows import export as exporting
from spanscore.workflows import train as training
from spanscore.workflows.models import compare_runs, shipped_models


def _require_encoders(models: Sequence[StrPath | None], purpose: str) -> None:
    for model in filter(None, models):
        if is_detector(model):
            raise UsageError(f"{model}: is a passage detector, with no encoder, so it cannot {purpose}.")


@checked
def train(
    recipe: StrPath | None,
    data: StrPath,
    output: StrPath,
    *,
    level: str | None = None,
    overrides: Mapping[str, object] | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    checkpoint_minutes: float = 5.0,
    start_from: StrPath | None = None,
    init: StrPath | None = None,
    teacher: StrPath | None = None,
    unlabelled: StrPath | None = None,
    reuse: Sequence[StrPath] = (),
    members: Sequence[str] = (),
    hours: Amount | None = None,
    small_checkpoint: bool = False,
    seeds: Sequence[Natural] | None = None,
    track: str | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Train a model. The same call resumes a stopped run, and skips what is finished.

    Args:
        recipe: A built-in recipe's name or a TOML file. None is the recipe of `init`, or of the run in `output`.
        data: A folder or an archive of problems and their truth.
        output: The model folder.
        level: Trains on this level alone, or names the level of flat files.
        overrides: Keys that replace the recipe's.
        keep_blank_lines: Counts every line feed as a boundary.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        checkpoint_minutes: The time between checkpoints.
        start_from: A finished model of the same recipe with fewer `extra_epochs`, to go on from.
        init: A model to fine-tune.
        teacher: A model to distil.
        unlabelled: Further problems, for the teacher to label.
        reuse: Models from which members with the same training are copied.
        members: Trains only the members of these names now.
        hours: Pauses after this long.
        small_checkpoint: Rounds the checkpoint of that pause to 16 bits.
        seeds: Trains a model for each, into `output/seed-N`.
        track: Also sends the metrics to `tensorboard` or `wandb`.
        trust_code: Allows the code in a teacher's folder to run.

    Returns:
        The held-out scores of each member and of the stacker, by name. With `seeds`, each run's are under `seeds`,
        and their mean and standard deviation under `summary`. A paused run returns `{"paused": where it stopped}`.
    """
    request = training.Request.among(locals())
    _require_encoders([init, teacher], "be a parent or a teacher")
    if not trains_a_detector(recipe, overrides):
        return training.train(StyleChange(None, level, keep_blank_lines), request)
    if init or teacher:
        raise UsageError("--init and --teacher are for encoders. A passage detector trains from nothing.")
    return training.train(DetectorTask(None, level, keep_blank_lines), request)


@checked
def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    parent: StrPath | None = None,
    against: StrPath | None = None,
    split: str | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Check a model's files and probes and, given its training data, its scores and leaks.

    Args:
        model: Anything that `load` takes.
        data: What it was trained on.
        retrain: Also trains it again, and compares.
        encoder: For `retrain`, the encoder's folder if it was a local one.
        keep_blank_lines: As in its training.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        parent: Its parent or teacher, if that is neither shipped nor beside it.
        against: Documents of any year. The audit fails if the model has seen more than one in ten.
        split: The split of `against`.
        trust_code: Allows the code in a model folder to run.

    Returns:
        `passed`, and the `checks`, each with its `name`, `status` and `detail`.
    """
    task = task_of(model)(split, None, keep_blank_lines)
    return auditing.audit(
        task,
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
    truth: StrPath | None = None,
    source: StrPath | None = None,
    split: str | None = None,
    level: str | None = None,
    threshold: Share | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    force: bool = False,
    fit_on: Sequence[StrPath] = (),
    trust_code: bool = False,
) -> dict[str, Any]:
    """Blend models, their predictions, or both.

    Args:
        models: Anything that `load` takes, folders of seeds, tables of `--probabilities` and folders of solutions.
        output: For models alone, a new model folder. With a table or a `source`, the folder of solutions or, if it
            ends in `.csv` or `.parquet`, a table of probabilities.
        weights: One number for each. Without them, they are fitted on `truth`, or else equal.
        truth: Labelled documents. Those that one of the models has seen are left out.
        source: The documents to predict.
        split: The split of `truth` and `source`.
        level: Picks one level, or names the level of flat files.
        threshold: Without it, one is fitted for each level on `truth`, or else it is the mean of the inputs' own.
        keep_blank_lines: Counts every line feed as a boundary.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        force: Allows replacing a table that is not an earlier output.
        fit_on: For each of `models`, its predictions of `truth`, to fit on in its place.
        trust_code: Allows the code in a model folder to run.

    Returns:
        The `inputs`, their `weights` and, with `truth`, the held-out scores.
    """
    _require_encoders(models, "be blended")
    return blending.blend(
        StyleChange(split, level, keep_blank_lines),
        models,
        output,
        weights=weights,
        threshold=threshold,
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
        return compare_runs([(task_of(folder)(), folder) for folder in folders])
    return shipped_models(StyleChange()) + shipped_models(DetectorTask())


@checked
def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(open_model(model), Path(output))


@checked
def export(model: StrPath, output: StrPath, *, format: Literal["transformers", "onnx"] = "transformers") -> Path:
    """Write each member of `model` into the new folder `output`, for use without spanscore, and return that folder.

    Args:
        model: A shipped model's name, or a model folder.
        output: A new or empty folder.
        format: `transformers`, with each adapter merged, or `onnx`, with the head too.
    """
    _require_encoders([model], "be exported")
    return exporting.export(StyleChange(), model, Path(output), format)
