"""`train`: the members, then the stacker, then the calibration of `detect`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import read_unlabelled
from authorship.detection.calibration import CALIBRATION, Calibration
from authorship.detection.language import languages_of
from pan24.distillation import Teacher
from pan24.jobs import LevelJob, Split, held_out_scores, mean_f1, plan_jobs, read_data, split_documents, unseen
from pan24.listing import main_scores
from pan24.model import Model
from authorship.passages.training import train_detector
from pan24.recipe import SHIPPED, TASK, Recipe
from spanscore.arguments import checked
from spanscore.errors import Paused, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, write_json
from spanscore.recipe import Amount, Natural
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import ANCESTORS, Manifest
from spanscore.training.jobs import RunOptions
from spanscore.training.parents import choose_recipe
from spanscore.training.requests import opened, require_teacher, source_folders
from spanscore.training.seeds import over_seeds, seeded_runs
from spanscore.training.workspace import SCORES_STEP, Workspace

log = logging.getLogger(__name__)

# A parent's recipe was sized for thousands of documents.
_FOR_LITTLE_DATA = {
    **{f"{level}_share": 1.0 for level in LEVELS},
    "documents": 0,
    "held_out": "train",
    "held_out_share": 0.2,
    "batch_size": 16,
    "calibrate": False,
}


def score_before(parent: Model, split: Split) -> dict[str, Any] | None:
    """What the `parent` scores on the held-out documents that it has not seen, or None if it lacks their levels."""
    held_out, trained = split.all_held_out, {member.level for member in parent.manifest.all_members}
    if not held_out or (None not in trained and not trained.issuperset(split.held_out)):
        return None
    seen, score = parent.seen(), None
    if scored := unseen(held_out, seen):
        found = parent.predictions(
            [document.paragraphs for document in scored], [document.level for document in scored]
        )
        score = mean_f1(scored, [change for prediction in found for change in prediction.changes])
    return held_out_scores(score, held_out, seen, "the same held-out documents", chose_the_epoch=False)


def _calibrate(workspace: Workspace, recipe: Recipe, job: LevelJob, runtime: Runtime) -> None:
    manifest = read_manifest(workspace.folder, TASK)
    model, stacked = Model(workspace.folder, runtime, manifest=manifest).load(), manifest.stacker is not None
    score = partial(model.lone_pair_scores, manifest.models[0], stacked=stacked)
    held_out = job.held_out
    if any(role in manifest.data for role in ANCESTORS):
        held_out = unseen(held_out, job.seen) or held_out
    calibration = Calibration.fit(held_out, [*job.training, *job.skipped], score, recipe.false_alarms)
    languages = languages_of([document.paragraphs for document in job.training])
    with workspace.editing(completes="calibration") as manifest:
        write_json(workspace.folder / CALIBRATION, asdict(replace(calibration, stacked=stacked, languages=languages)))
        manifest.calibration = CALIBRATION
        manifest.list_files(workspace.folder, CALIBRATION)


def train_model(
    recipe: Recipe, split: Split, output: Path, options: RunOptions, teacher: Teacher | None = None
) -> Manifest | None:
    """Do what the folder `output` still lacks of one run, and return its manifest.

    Returns None if only the stacker's networks were asked for, and in all processes of `torchrun` but the first.
    """
    from pan24.stacker.training import NAME, StackerRun
    from spanscore.training.runs import Run

    workspace = Workspace(output, TASK)
    if recipe.method == "passages":
        train_detector(workspace, recipe, split)
        return workspace.manifest()
    jobs = plan_jobs(split, recipe, teacher)
    data, steps, stacker = split.hashes | (teacher.hashes if teacher else {}), [], None
    if recipe.topic_encoder:
        steps.append(NAME)
        stacker = StackerRun(workspace, recipe, jobs[0], options)
        data |= stacker.hashes
    options.require_known([*(job.name for job in jobs), *steps])
    if stacker and list(options.only) == [NAME]:
        stacker.fit_networks_only()
        return None
    if recipe.calibrate:
        steps.append("calibration")

    run = Run(workspace, recipe, data, jobs, options, steps)
    run.train_members()
    if not run.is_main:
        return None
    manifest, runtime = read_manifest(output, TASK), Runtime(options.device, precision="fp32")
    if SCORES_STEP not in manifest.pending_steps:
        return manifest
    if not manifest.pending:
        if stacker and not options.only:
            stacker.add(Model(output, runtime, manifest=manifest))
        if "calibration" in manifest.pending_steps and (not stacker or not options.only):
            _calibrate(workspace, recipe, jobs[0], runtime)

    before = manifest.scores.get("before")
    if before is None and options.parent:
        before = score_before(Model(options.parent, Runtime(options.device)), split)
    with workspace.editing(completes=SCORES_STEP) as manifest:
        manifest.scores = {"before": before} if before else {}
        manifest.scores |= {part.name: part.scores for part in manifest.parts}
    return manifest


def _warn_of_weak_scores(scores: Mapping[str, Any]) -> None:
    for name, own in scores.items():
        if name != "before" and own["macro_f1"] is not None and own["macro_f1"] <= own.get("best_constant", -1):
            log.warning(
                "%s is no better than a constant answer, which has a macro-F1 of %.4f on its held-out documents. "
                "Train for longer, on more data, or with another learning_rate.",
                *(name, own["best_constant"]),
            )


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
) -> dict[str, Any]:
    """Train a model. The same call resumes a stopped run, and skips what is finished.

    Args:
        recipe: A built-in recipe's name or a TOML file. With `init`, None is that model's recipe.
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

    Returns:
        The held-out scores of each member and of the stacker, by name. With `seeds`, each run's are under `seeds`,
        and their mean and standard deviation under `summary`. A paused run returns `{"paused": where it stopped}`.
    """
    parent, teacher_model = opened(Model, init, device), opened(Model, teacher, device)
    sources = source_folders(SHIPPED, start_from, reuse, init)
    options = RunOptions(device, checkpoint_minutes, hours, small_checkpoint, members, track=track, **sources)
    continued = Workspace(options.start_from or Path(output), TASK)
    settings = choose_recipe(Recipe, recipe, overrides, parent, _FOR_LITTLE_DATA, continued)
    if settings.method == "passages":
        for_encoders = {"init": init, "teacher": teacher, "from": start_from, "reuse": reuse, "member": members}
        if given := [flag for flag, value in (for_encoders | {"hours": hours, "track": track}).items() if value]:
            raise UsageError(f"--{given[0]} is for encoders. A passage detector trains from nothing, in one go.")
    if list(members) != ["stacker"]:
        require_teacher(settings, teacher, unlabelled)
    runs = seeded_runs(settings, Path(output), seeds)
    split = split_documents(*read_data(data, settings, level, keep_blank_lines=keep_blank_lines), settings, str(data))
    if settings.per_level and None in split.training:
        raise UsageError(
            f"{data}: has no {', '.join(LEVELS)} folders, and this recipe trains one model a level. "
            "Name the level with --level, or use --set per_level=false."
        )
    more = [] if unlabelled is None else read_unlabelled(unlabelled, None, keep_blank_lines=keep_blank_lines)

    results = {}
    for seed, (own_recipe, folder) in runs.items():
        try:
            own_teacher = Teacher(teacher_model, more, folder, options) if teacher_model else None
            manifest = train_model(own_recipe, split, folder, options, own_teacher)
        except Paused as pause:
            return {"paused": str(pause)}
        results[seed] = manifest.scores if manifest else {}
        _warn_of_weak_scores(results[seed])
    if seeds is None:
        return results[settings.seed]
    return over_seeds(results, [main_scores(scores) for scores in results.values()])
