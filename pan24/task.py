"""The style change task's side of `spanscore.task`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.pan.held_out import HELD_OUT_TABLE
from evaluator.pan.layout import LEVELS
from evaluator.pan.splits import Split
from evaluator.pan.task import DocumentTask
from evaluator.tables import is_table, names_a_table
from pan24 import auditing, blending, summary
from pan24.documents import CalibrationStage
from pan24.jobs import LevelJob, plan_jobs
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.outputs import require_writable_file, require_writable_folder
from spanscore.store.audit import Check
from spanscore.store.manifest import Manifest, Member
from spanscore.store.seen import Seen, trained_on
from spanscore.task import Audited, Column, Items
from spanscore.training.stages import Stage, Training
from spanscore.training.teacher import Teacher

if TYPE_CHECKING:
    from pan24.stacker.cascade import Cascade
    from pan24.stacker.prediction import LoadedStacker

# A parent's recipe was sized for thousands of documents.
_FOR_LITTLE_DATA = {
    **{f"{level}_share": 1.0 for level in LEVELS},
    "documents": 0,
    "held_out": "train",
    "held_out_share": 0.2,
    "batch_size": 16,
    "calibrate": False,
}


class StyleChange(DocumentTask[Model]):
    model_type = Model
    training_code = ("pan24/jobs.py", "pan24/distillation.py", "pan24/layouts", "pan24/stacker")
    held_out_table = HELD_OUT_TABLE
    example = Path(__file__).with_name("example.py.jinja")

    def read(self, source: StrPath, recipe: Recipe, parent: Model | None, begun: Manifest | None) -> Split:
        split = super().read(source, recipe, parent, begun)
        if recipe.per_level and None in split.training:
            raise UsageError(
                f"{source}: has no {', '.join(LEVELS)} folders, and this recipe trains one model a level. "
                "Name the level with --level, or use --set per_level=false."
            )
        return split

    def jobs(self, data: Split, recipe: Recipe, teacher: Teacher[Model] | None) -> list[LevelJob]:
        return plan_jobs(data, recipe, teacher)

    def stages(self, training: Training[Recipe, Split]) -> list[Stage]:
        stages: list[Stage] = []
        if training.recipe.topic_encoder:
            from pan24.stacker.training import StackerStage

            # In the order of the recipe's own member: first all that it reads, and then what it skips.
            job = plan_jobs(training.data, training.recipe)[0]
            stages.append(StackerStage(training, [*job.training, *job.skipped], partial(_over_members, training)))
        if training.recipe.calibrate:
            stages.append(CalibrationStage(training, partial(_lone_pair_scorer, training)))
        return stages

    def for_little_data(self, parent: Model, source: StrPath) -> Mapping[str, object]:
        return _FOR_LITTLE_DATA

    def summarise(self, training: Training[Recipe, Split], manifest: Manifest) -> None:
        summary.summarise(training, manifest)

    def main_scores(self, scores: Mapping[str, Any]) -> dict[str, float | None]:
        if "stacker" in scores:
            return {"stacker": scores["stacker"]["macro_f1"], **scores["stacker"]["by_level"]}
        return super().main_scores(scores)

    def recorded_jobs(self, data: Split, model: Model) -> list[LevelJob]:
        # A model for all levels cannot be scored again on some of them.
        return plan_jobs(data, model.recipe) if data.hashes.get("levels") == model.manifest.data.get("levels") else []

    def member_checks(self, audited: Audited[Model, Split], member: Member, score: float | None) -> Iterable[Check]:
        job = audited.jobs[member.name]
        assert isinstance(job, LevelJob)
        return [*super().member_checks(audited, member, score), auditing.repeated_pairs(job)]

    def model_checks(self, audited: Audited[Model, Split]) -> Iterable[Check]:
        return auditing.model_checks(audited)

    def blend_data(self, models: Sequence[Model]) -> dict[str, str]:
        if len({model.unit for model in models if model.manifest.models}) > 1:
            raise SpanscoreError(
                "One of these models reads paragraphs and another sentences. Blend models of one kind."
            )
        return {key: value for model in models for key, value in model.manifest.data.items() if key.endswith("/train")}

    def is_predictions(self, name: StrPath) -> bool:
        return is_table(name) or blending.holds_solutions(name)

    def file_column(self, path: StrPath, items: Items) -> Column:
        return blending.file_column(path, items, self.level)

    def blend_target(self, output: Path, inputs: Sequence[Any], *, force: bool) -> Path:
        given = [Path(path) for path in inputs if path is not None]
        if names_a_table(output):
            require_writable_file(output, given, force=force)
        elif any(output.resolve() == path.resolve() and blending.holds_solutions(path) for path in given):
            raise SpanscoreError(
                f"{output}: is also an input, whose solutions would be overwritten. Choose another output."
            )
        else:
            require_writable_folder(output)
        return output

    def write_blend(
        self, source: Any, files: Sequence[StrPath], predict: Callable[[Items], Column], target: Path
    ) -> None:
        blending.write_blend(self, source, files, predict, target)


def _so_far(training: Training[Recipe, Split]) -> Model:
    """The model with the parts that the earlier stages have finished."""
    runtime = Runtime(training.options.device, precision="fp32")
    return Model(training.workspace.folder, runtime, manifest=training.workspace.manifest())


def _over_members(training: Training[Recipe, Split], stacker: "LoadedStacker") -> "Cascade":
    model = _so_far(training)
    return model.under(stacker, model.manifest.members)


def _lone_pair_scorer(training: Training[Recipe, Split]) -> tuple[Any, Seen]:
    """For the calibration: how the model scores lone pairs, and what its members have seen."""
    model = _so_far(training).load()
    seen = Seen.union(trained_on(model.folder, model.manifest, member) for member in model.manifest.members)
    return partial(model.lone_pair_scores, model.manifest.models[0], stacked=model.manifest.stacker is not None), seen
