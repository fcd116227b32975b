"""`train`: the members, then the stacker, then the calibration of `detect`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import read_unlabelled
from pan24.detection.calibration import CALIBRATION, Calibration
from pan24.distillation import Lessons
from pan24.jobs import Level, mean_f1, plan_jobs, read_data
from pan24.model import Model
from pan24.recipe import SHIPPED, TASK, Recipe
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Amount
from spanscore.store.manifest import Manifest
from spanscore.training.jobs import RunOptions
from spanscore.training.parents import choose_recipe
from spanscore.training.requests import opened, require_teacher, until_paused, warn_of_leaks
from spanscore.training.workspace import Workspace

# A parent's recipe was sized for thousands of documents.
_FOR_LITTLE_DATA = {
    **{f"{level}_share": 1.0 for level in LEVELS},
    "documents": 0,
    "held_out": "train",
    "held_out_share": 0.2,
    "batch_size": 16,
    "calibrate": False,
}
_SPLIT = ("seed", "held_out", "held_out_share")


def _summarise(before: Mapping[str, Any], folder: Path, manifest: Manifest) -> None:
    manifest.scores = {**before, **{part.name: part.scores for part in manifest.parts}}


def score_before(parent: Model, jobs: Sequence[Level]) -> dict[str, Any]:
    """What the parent scores on the documents that the run holds out."""
    held_out = [d for job in jobs if not (job.part.name or job.start) for d in job.held_out if d.changes]
    levels = [document.level for document in held_out]
    routes = {member.route for member in parent.manifest.members}
    if not held_out or (None not in routes and not routes.issuperset(levels)):
        return {}
    called = [c for found in parent.predictions([d.paragraphs for d in held_out], levels) for c in found.changes]
    scores = {"macro_f1": mean_f1(held_out, called), "on": "the same held-out documents", "chose_the_epoch": False}
    return {"before": scores | {"pairs": len(called)}}


def train_levels(
    recipe: Recipe, jobs: Sequence[Level], hashes: Mapping[str, str], output: Path, options: RunOptions
) -> Manifest | None:
    """The manifest, unless only the stacker's networks were asked for."""
    from pan24.stacker.training import NAME, StackerRun
    from spanscore.training.runs import train_members

    options.require_known([*(job.name for job in jobs), *[NAME] * bool(recipe.topic_encoder)])
    # Made first, so that a wrong topic encoder is found before the hours of training.
    stacker = StackerRun(output, recipe, options) if recipe.topic_encoder else None
    training, held_out = [*jobs[0].training, *jobs[0].skipped], jobs[0].held_out
    if stacker and list(options.only) == [NAME]:
        stacker.prepare(training)
        return None
    parent = opened(Model, options.parent, options.device)
    summarise = partial(_summarise, score_before(parent, jobs) if parent else {})
    hashes = {**hashes, **({"topic encoder": stacker.encoder_hash} if stacker else {})}
    manifest = train_members(output, TASK, recipe, hashes, jobs, summarise, options)
    if options.only or int(os.environ.get("RANK", "0")):
        return manifest

    members = Model(output, Runtime(options.device, precision="fp32"), finished=False)
    if stacker:
        stacker.add(training, held_out, members.member_scores, summarise)
    if recipe.calibrate and CALIBRATION not in manifest.files:
        whole = Model(output, members.runtime).load()
        score = whole.pair_scores if stacker else whole.member_scores
        calibration = replace(Calibration.fit(held_out, training, score, recipe.false_alarms), stacked=bool(stacker))
        Workspace(output, TASK).add_file(CALIBRATION, calibration.stored())
    return Manifest.read(output, TASK)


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
) -> dict[str, Any]:
    """Train on the levels in `data`, or only on `level`, and return each member's held-out score.

    The same call resumes a stopped run and skips finished levels. `start_from` is the flag `--from`.
    With `init`, a `recipe` of None is that model's. After `hours`, the result is `{"paused": where}`.
    """
    parent, tutor = opened(Model, init, device), opened(Model, teacher, device)
    options = RunOptions(device, checkpoint_minutes, hours, small_checkpoint, members)
    options.find_models(SHIPPED, start_from, reuse, init)
    settings = choose_recipe(Recipe, recipe, overrides, parent, _FOR_LITTLE_DATA)
    if list(members) != ["stacker"]:
        require_teacher(settings, teacher, unlabelled)
    jobs, hashes = plan_jobs(*read_data(data, settings, level, keep_blank_lines=keep_blank_lines), settings, str(data))
    if settings.per_level and jobs[0].route is None:
        raise UsageError(
            f"{data}: has no {', '.join(LEVELS)} folders, and this recipe trains one model a level. "
            "Name the level with --level, or use --set per_level=false."
        )
    for model in (parent, tutor):
        warn_of_leaks(model, settings, hashes, _SPLIT)
    if tutor:
        more = [] if unlabelled is None else read_unlabelled(unlabelled, None, keep_blank_lines=keep_blank_lines)
        lessons = Lessons(tutor, more, Path(output), options)
        hashes |= lessons.hashes
        for job in jobs:
            job.lessons = lessons

    def run() -> dict[str, Any]:
        manifest = train_levels(settings, jobs, hashes, Path(output), options)
        return manifest.scores if manifest else {}

    return until_paused(run)
