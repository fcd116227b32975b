"""`train`: choose the recipe, read the data, and take a model folder through its stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from spanscore.errors import Paused, SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Recipe
from spanscore.store.folders import seed_folders
from spanscore.store.manifest import MANIFEST, Manifest
from spanscore.store.recipe_files import as_in_each_release, load_recipe, with_overrides
from spanscore.systems.naming import folder_of
from spanscore.task import D, M, Task
from spanscore.training import parents
from spanscore.training.code import TrainingCode
from spanscore.training.jobs import RunOptions
from spanscore.training.seeds import over_seeds, require_same_experiment, seeded_runs
from spanscore.training.stages import Training
from spanscore.training.teacher import Teacher
from spanscore.training.workspace import SCORES_STEP, Workspace, differences


@dataclass
class Request:
    """The arguments that every task's `train` has. `pan24.train` describes them."""

    recipe: StrPath | None
    data: Any
    output: StrPath
    overrides: Mapping[str, object] | None = None
    device: str = "auto"
    checkpoint_minutes: float = 5.0
    start_from: StrPath | None = None
    init: StrPath | None = None
    teacher: StrPath | None = None
    unlabelled: Any = None
    reuse: Sequence[StrPath] = ()
    members: Sequence[str] = ()
    hours: float | None = None
    small_checkpoint: bool = False
    seeds: Sequence[int] | None = None
    track: str | None = None
    trust_code: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Request":
        """The request in all the `arguments` of a task's `train`."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})


def train(task: Task[M, D], request: Request) -> dict[str, Any]:
    """Train a model folder, or one for each seed, and return the held-out scores."""
    output = Path(request.output)
    shipped = task.model_type.shipped
    parent = _parent(task, request)
    teacher = None
    if request.teacher is not None:
        teacher = task.open(request.teacher, Runtime(request.device, trust_code=request.trust_code))
        teacher.require_trust()
    options = RunOptions(
        request.device,
        request.checkpoint_minutes,
        request.hours,
        request.small_checkpoint,
        only=request.members,
        start_from=None if request.start_from is None else folder_of(request.start_from, shipped),
        reuse=[folder_of(model, shipped) for model in request.reuse],
        parent=parent.folder if parent else None,
        track=request.track,
    )
    continued = options.start_from or (request.seeds and next(iter(seed_folders(output)), None)) or output
    begun = Workspace(continued, task.model_type.recipe_type).manifest()
    recipe = _recipe(task, request, parent, continued, begun)
    if teacher is None and request.unlabelled is not None:
        raise UsageError("--unlabelled needs a --teacher to label it.")
    runs = seeded_runs(recipe, output, request.seeds)
    data = task.read(request.data, recipe, parent, begun)
    unlabelled = [] if request.unlabelled is None else task.read_unlabelled(request.unlabelled)

    results = {}
    for seed, (seeded, folder) in runs.items():
        labeller = Teacher(teacher, unlabelled, folder, options) if teacher else None
        training = training_of(task, seeded, data, folder, options, labeller)
        if request.seeds:
            require_same_experiment(recipe, output, training.hashes)
        try:
            manifest = run_stages(task, training, labeller)
        except Paused as pause:
            return {"paused": str(pause)}
        results[seed] = manifest.scores if manifest else {}
    if request.seeds is None:
        return results[recipe.seed]
    return over_seeds(results, [task.main_scores(scores) for scores in results.values()])


def _parent(task: Task[M, D], request: Request) -> M | None:
    if request.init is None:
        return None
    parent = task.open(request.init, Runtime(request.device))
    if parent.manifest.systems:
        raise UsageError(
            f"{parent.folder}: is or holds a system that we did not train, so it cannot be fine-tuned. "
            "Learn from it with --teacher, or train on a classifier's encoder with --set encoder=."
        )
    return parent


def _recipe(task: Task[M, D], request: Request, parent: M | None, folder: Path, begun: Manifest | None) -> Any:
    """A run that has begun keeps the recipe in its manifest, whatever has happened to a built-in recipe since."""
    kind = task.model_type.recipe_type
    overrides = request.overrides or {}
    stored = begun.recipe if begun else None
    if request.recipe is not None:
        versions = as_in_each_release(kind, request.recipe, overrides) if begun and stored else []
        as_begun = (version for version in versions if begun and _is_recipe_of(begun, folder, version, parent))
        recipe = next(as_begun, None) or load_recipe(kind, request.recipe, overrides)
    elif parent:
        recipe = parents.handed_on(parent, task.for_little_data(parent, request.data), overrides)
    elif stored and not request.seeds:
        recipe = with_overrides(kind, stored, overrides, str(folder / MANIFEST))
    else:
        raise UsageError("Give --recipe, or --init with a model to start from.")
    return parents.fitted_to(parent, recipe) if parent else recipe


def _is_recipe_of(manifest: Manifest, folder: Path, recipe: Any, parent: Any) -> bool:
    """Whether `recipe` is that of the run of `manifest`, but for its seed and for any further epochs."""
    recipe = (parents.fitted_to(parent, recipe) if parent else recipe).with_seed(manifest.seed or 0)
    if isinstance(recipe, Recipe) and manifest.recipe:
        recipe = recipe.changed(extra_epochs=manifest.recipe.get("extra_epochs", 0))
    return not differences(folder, manifest, recipe, manifest.data)


def training_of(
    task: Task[M, D], recipe: Any, data: D, folder: Path, options: RunOptions, teacher: Teacher[M] | None
) -> Training[Any, D]:
    hashes = {**data.hashes, **(teacher.hashes if teacher else {})}
    if options.parent:
        hashes["parent"] = task.open(options.parent).manifest.weights_hash()
    return Training(Workspace(folder, type(recipe)), recipe, data, options, hashes, TrainingCode(task.training_code))


def run_stages(task: Task[M, D], training: Training[Any, D], teacher: Teacher[M] | None) -> Manifest | None:
    """Do what a model folder still lacks, and return its manifest.

    Returns None if no member was asked for, and in all processes of `torchrun` but the first.
    """
    workspace = training.workspace
    only = training.options.only
    jobs = task.jobs(training.data, training.recipe, teacher)
    stages = task.stages(training)
    for stage in stages:
        training.hashes |= stage.inputs()
    training.options.require_known([*(job.name for job in jobs), *(s.name for s in stages if s.starts_early)])

    for stage in stages:
        if stage.name in only:
            stage.prepare()
    if only and not any(job.name in only for job in jobs):
        return None
    if jobs:
        from spanscore.training.members import Members

        if teacher is None and any(job.recipe.teacher_copies for job in jobs):
            raise UsageError("This recipe distils a model. Give it with --teacher, or use --set teacher_copies=0.")
        members = Members(training, jobs, [stage.name for stage in stages])
        members.run()
        if not members.is_main:
            return None
    for stage in stages:
        if not only and stage.is_due(workspace):
            stage.run()

    if (manifest := workspace.manifest()) is None:
        raise SpanscoreError(f"{workspace.folder}: this recipe trains nothing on this data.")
    if SCORES_STEP in manifest.pending_steps:
        with workspace.editing(completes=SCORES_STEP) as manifest:
            task.summarise(training, manifest)
        task.warn_of_weak_scores(manifest)
    return manifest
