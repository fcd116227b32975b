"""`train`: a model for each fold, and their out-of-fold predictions."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evaluator.patents.phrases import Phrases, read_phrases
from spanscore.arguments import checked
from spanscore.errors import Paused, SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.recipe import Amount, Natural
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import Manifest
from spanscore.training.jobs import RunOptions
from spanscore.training.parents import choose_recipe
from spanscore.training.requests import opened, require_teacher, source_folders
from spanscore.training.seeds import over_seeds, seeded_runs
from spanscore.training.workspace import SCORES_STEP, Workspace
from uspppm.cpc import read_titles
from uspppm.distillation import Teacher
from uspppm.jobs import Dataset, plan_jobs, r_of
from uspppm.listing import main_scores
from uspppm.model import Model, require_contexts
from uspppm.recipe import CONTEXTS, SHIPPED, TASK, Recipe
from uspppm.summary import summarise, warn_of_weak_scores

log = logging.getLogger(__name__)

# A parent's recipe was sized for tens of thousands of rows.
_FOR_LITTLE_DATA = {"anchors": 0, "batch_size": 32, "batch_unit": "items"}
_LITTLE_FOLDS = 5
# At the full rate, a few hundred rows undo much of what the parent has learnt.
_LITTLE_RATE_DIVISOR = 3


def _for_little_data(parent: Model, phrases: Phrases) -> dict[str, object]:
    anchors = {row.key.anchor for row in phrases.rows}
    heaviest = max(parent.manifest.models, key=lambda model: model.weight_on(None))
    return _FOR_LITTLE_DATA | {
        "folds": max(2, min(_LITTLE_FOLDS, len(anchors) // 2)),
        "learning_rate": parent.recipe_of(heaviest).learning_rate / _LITTLE_RATE_DIVISOR,
    }


def _titles(recipe: Recipe, cpc: StrPath | None, phrases: Phrases, parent: Model | None) -> dict[str, str]:
    has_contexts = all(row.key.context for row in phrases.rows)
    if cpc is None and parent and (recipe.titles == "required" or (recipe.titles == "optional" and has_contexts)):
        for member in parent.manifest.all_members:
            if inherited := read_json(parent.folder / member.name / CONTEXTS)["titles"]:
                return dict(inherited)
    if cpc is None:
        if recipe.titles == "required":
            raise UsageError(
                "This recipe needs CPC titles. Give --cpc with the title lists from "
                "cooperativepatentclassification.org (a folder or an archive), or a code,title CSV."
            )
        return {}
    if recipe.titles == "unused":
        raise UsageError('This recipe has titles = "unused", so --cpc would do nothing. Leave it out.')
    if all(own.group_by == "anchor" for _, own in recipe.tables().values()):
        raise UsageError('This recipe has group_by = "anchor", which reads no context, so --cpc would do nothing.')
    titles = read_titles(cpc)
    if untitled := sorted({row.key.context for row in phrases.rows} - titles.keys()):
        log.warning("%s has no title for %s. The code is the context there.", cpc, ", ".join(untitled))
    return titles


def score_before(parent: Model, data: Dataset, fold: int | None) -> float | None:
    """The r of `parent` on the anchors of `fold` that it has not seen, or None if there are none."""
    rows = data.held_out(fold, unless=parent.seen())
    if not rows:
        return None
    return r_of(rows, dict(zip(rows, parent.score_keys([row.key for row in rows.values()]), strict=True)))


def train_model(
    recipe: Recipe,
    data: Dataset,
    folds: Sequence[int | None],
    output: Path,
    options: RunOptions,
    teacher: Teacher | None = None,
) -> Manifest | None:
    """Do what the folder `output` still lacks of `folds`, and return its manifest.

    The fold None is a refit on all of the data. Returns None in all processes of `torchrun` but the first.
    """
    from spanscore.training.runs import Run

    workspace, jobs = Workspace(output, TASK), plan_jobs(data, recipe, folds, teacher)
    options.require_known([job.name for job in jobs])
    run = Run(workspace, recipe, data.hashes | (teacher.hashes if teacher else {}), jobs, options)
    run.train_members()
    if not run.is_main:
        return None
    manifest, before = read_manifest(output, TASK), {}
    if SCORES_STEP not in manifest.pending_steps:
        return manifest
    if options.parent:
        parent, known = Model(options.parent, Runtime(options.device)), manifest.scores.get("before", {})
        groups = {m.group: m.fold for m in manifest.members if m.fold is not None and m.group not in known}
        before = {group: score_before(parent, data, fold) for group, fold in groups.items()}
    with workspace.editing(completes=SCORES_STEP) as manifest:
        summarise(output, manifest, data, len(recipe.tables()), before)
    warn_of_weak_scores(manifest)
    return manifest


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
) -> dict[str, Any]:
    """Train a model. The same call resumes a stopped run, and skips what is finished.

    Args:
        recipe: A built-in recipe's name or a TOML file. With `init`, None is that model's recipe, for one fold.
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

    Returns:
        Each member's held-out r under `folds`, each fold's members together under `ensembles`, the pooled r under
        `cv`, and any caveats under `notes`. With `seeds`, each run's are under `seeds`, and their mean and standard
        deviation under `summary`. A paused run returns `{"paused": where it stopped}`.
    """
    parent, teacher_model = opened(Model, init, device), opened(Model, teacher, device)
    sources = source_folders(SHIPPED, start_from, reuse, init)
    options = RunOptions(device, checkpoint_minutes, hours, small_checkpoint, members, track=track, **sources)
    phrases, little = None, {}
    if parent and recipe is None:
        phrases = read_phrases(data, labelled=True)
        little, folds = _for_little_data(parent, phrases), folds or [0]
    settings = choose_recipe(
        Recipe, recipe, overrides, parent, little, Workspace(options.start_from or Path(output), TASK)
    )
    require_teacher(settings, teacher, unlabelled)
    if settings.keep == "best":
        raise SpanscoreError(f'{recipe}: keep = "best" would choose on the fold that the CV score reports. Use "last".')
    numbers = list(dict.fromkeys(folds or range(settings.folds)))
    if outside := [number for number in numbers if not 0 <= number < settings.folds]:
        raise UsageError(f"There is no fold {outside[0]}: this recipe has folds 0 to {settings.folds - 1}.")
    runs = seeded_runs(settings, Path(output), seeds)
    phrases = phrases or read_phrases(data, labelled=True)
    dataset = Dataset.of(phrases, settings, _titles(settings, cpc, phrases, parent))
    if any(own.needs_context for _, own in settings.tables().values()):
        require_contexts([row.key for row in phrases.rows], dataset.titles, "This recipe")
    more = [] if unlabelled is None else [row.key for row in read_phrases(unlabelled, labelled=False).rows]

    results = {}
    for seed, (own_recipe, folder) in runs.items():
        try:
            own_teacher = Teacher(teacher_model, more, folder, options) if teacher_model else None
            manifest = train_model(
                own_recipe, dataset, [*numbers, None] if refit else numbers, folder, options, own_teacher
            )
        except Paused as pause:
            return {"paused": str(pause)}
        results[seed] = manifest.scores if manifest else {}
    if seeds is None:
        return results[settings.seed]
    return over_seeds(results, [main_scores(scores) for scores in results.values()])
