"""The patent task's side of `spanscore.task`."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Key, Phrases, anchor_units, read_phrases
from evaluator.patents.submissions import SUBMISSION, rows_named_in, write_submission
from evaluator.tables import is_frame, is_table
from spanscore.errors import UsageError
from spanscore.io.files import StrPath
from spanscore.plan import MemberSpec
from spanscore.store.audit import Check
from spanscore.store.card import pooled_label
from spanscore.store.manifest import Manifest, Member
from spanscore.store.seen import Unit
from spanscore.task import Audited, Column, Items, Mask, OutOfFold, Task
from spanscore.training.parents import keys_to_hand_on
from spanscore.training.stages import Training
from spanscore.training.teacher import Teacher
from uspppm import auditing, blending, summary
from uspppm.cpc import context_texts, read_titles
from uspppm.jobs import Dataset, FoldJob, plan_jobs
from uspppm.model import Model, require_contexts
from uspppm.out_of_fold import OOF
from uspppm.prediction import submission_path
from uspppm.recipe import Recipe

log = logging.getLogger(__name__)

# A parent's recipe was sized for tens of thousands of rows.
_FOR_LITTLE_DATA = {"anchors": 0, "batch_size": 32, "batch_unit": "items"}
_LITTLE_FOLDS = 5
# At the full rate, a few hundred rows undo much of what the parent has learnt.
_LITTLE_RATE_DIVISOR = 3


@dataclass
class Patents(Task[Model, Dataset]):
    """The attributes are the flags of the same names."""

    model_type = Model
    measure = "pearson"
    items = "rows"
    units = "anchors"
    training_code = ("uspppm/jobs.py", "uspppm/distillation.py", "uspppm/layouts.py", "uspppm/folds.py")
    held_out_table = OOF
    example = Path(__file__).with_name("example.py.jinja")

    cpc: StrPath | None = None
    folds: Sequence[int] | None = None
    refit: bool = False
    column: str | None = None

    def read(self, source: Any, recipe: Recipe, parent: Model | None, begun: Manifest | None) -> Dataset:
        phrases = read_phrases(source, labelled=True)
        titles = _titles(recipe, self.cpc, phrases, parent)
        data = Dataset.of(phrases, recipe, titles, begun.data.get("folds") if begun else None)
        if any(member.needs_context for _, member in recipe.tables().values()):
            require_contexts([row.key for row in phrases.rows], titles, "This recipe")
        count = len(set(data.fold_of.values()))
        if phrases.rows[0].fold is not None:
            log.info("%s: its column fold gives the folds, of which there are %d.", phrases.where, count)
        numbers = list(dict.fromkeys(self.folds or range(count)))
        if outside := [number for number in numbers if not 0 <= number < count]:
            raise UsageError(f"There is no fold {outside[0]}: this run has folds 0 to {count - 1}.")
        return replace(data, wanted=[*numbers, None] if self.refit else numbers)

    def jobs(self, data: Dataset, recipe: Recipe, teacher: Teacher[Model] | None) -> list[FoldJob]:
        return plan_jobs(data, recipe, data.wanted, teacher)

    def for_little_data(self, parent: Model, source: Any) -> Mapping[str, object]:
        anchors = {row.key.anchor for row in read_phrases(source, labelled=True).rows}
        return _FOR_LITTLE_DATA | {
            "folds": max(2, min(_LITTLE_FOLDS, len(anchors) // 2)),
            "learning_rate": keys_to_hand_on(parent)["learning_rate"] / _LITTLE_RATE_DIVISOR,
        }

    def read_unlabelled(self, source: Any) -> list[Key]:
        return sorted(row.key for row in read_phrases(source, labelled=False).rows)

    def units_in(self, unlabelled: Sequence[Key]) -> list[Unit]:
        return list(anchor_units(unlabelled).values())

    def summarise(self, training: Training[Recipe, Dataset], manifest: Manifest) -> None:
        summary.summarise(training, manifest)

    def warn_of_weak_scores(self, manifest: Manifest) -> None:
        summary.warn_of_weak_scores(manifest)

    def main_scores(self, scores: Mapping[str, Any]) -> dict[str, float | None]:
        """The pooled r, or else each fold's."""
        if "cv" in scores:
            return {pooled_label(scores): scores["cv"]}
        if "pearson" in scores:
            return {"blend": scores["pearson"]}
        return dict(scores.get("ensembles", scores.get("folds", {})))

    def read_recorded(self, source: Any, model: Model) -> Dataset | None:
        # A blend of models with different data records none.
        if "train" not in model.manifest.data:
            return None
        members = model.manifest.all_members
        phrases = read_phrases(source, labelled=True)
        data = Dataset.of(phrases, model.recipe, model.titles_of(members[0]), model.manifest.data.get("folds"))
        return replace(data, wanted=list(dict.fromkeys(member.fold for member in members)))

    def data_name(self, key: str) -> str | None:
        return {"train": "training data", "folds": "folds", "ratings": "ratings"}.get(key)

    def recorded_jobs(self, data: Dataset, model: Model) -> list[FoldJob]:
        """From the members' own records, since a blend's members come from several recipes."""
        return [
            FoldJob(
                MemberSpec(m.name, m.table, m.group, m.fold, None, m.weight, None, model.recipe_of(m)),
                replace(data, titles=model.titles_of(m)),
            )
            for m in model.manifest.all_members
        ]

    def member_checks(self, audited: Audited[Model, Dataset], member: Member, score: float | None) -> Iterable[Check]:
        return auditing.member_checks(audited, member, score)

    def model_checks(self, audited: Audited[Model, Dataset]) -> Iterable[Check]:
        return auditing.model_checks(audited)

    def labelled_items(self, truth: Any) -> Items:
        return blending.items_of(read_phrases(truth, labelled=True))

    def model_column(self, model: Model, items: Items, wanted: Mask) -> Column:
        column = blending.column_of([None] * len(wanted))
        column.scores[wanted] = model.score_rows(list(compress(items.source.rows, wanted)))
        return column

    def score(self, items: Items, chosen: Mask, margins: Floats) -> float | None:
        return pearson(items.truth[chosen], margins)

    def out_of_fold(self, models: Sequence[Model]) -> OutOfFold | None:
        return blending.out_of_fold(models)

    def is_predictions(self, name: StrPath) -> bool:
        return is_table(name) or Path(name, SUBMISSION).is_file()

    def file_column(self, path: StrPath, items: Items) -> Column:
        return blending.file_column(path, items.source, self.column)

    def blend_target(self, output: Path, inputs: Sequence[Any], *, force: bool) -> Path:
        return submission_path(
            output, [path for path in inputs if path is not None and not is_frame(path)], force=force
        )

    def write_blend(
        self, source: Any, files: Sequence[StrPath], predict: Callable[[Items], Column], target: Path
    ) -> None:
        phrases = rows_named_in(files[0]) if source is None else read_phrases(source, labelled=False)
        write_submission(target, phrases, predict(blending.items_of(phrases)).scores)

    def export_settings(self, model: Model, member: Member) -> Mapping[str, Any]:
        titles = model.titles_of(member)
        layout = model.recipe_of(member).layout
        return {"contexts": {code: context_texts(code, titles, layout) for code in titles if len(code) == 3}}


def _titles(recipe: Recipe, cpc: StrPath | None, phrases: Phrases, parent: Model | None) -> dict[str, str]:
    has_contexts = all(row.key.context for row in phrases.rows)
    if cpc is None and parent and (recipe.titles == "required" or (recipe.titles == "optional" and has_contexts)):
        for member in parent.manifest.all_members:
            if inherited := parent.titles_of(member):
                return inherited
    if cpc is None:
        if recipe.titles == "required":
            raise UsageError(
                "This recipe needs CPC titles. Give --cpc with the title lists from "
                "cooperativepatentclassification.org (a folder or an archive), or a code,title CSV."
            )
        return {}
    if recipe.titles == "unused":
        raise UsageError('This recipe has titles = "unused", so --cpc would do nothing. Leave it out.')
    if all(member.group_by == "anchor" for _, member in recipe.tables().values()):
        raise UsageError('This recipe has group_by = "anchor", which reads no context, so --cpc would do nothing.')
    titles = read_titles(cpc)
    if untitled := sorted({row.key.context for row in phrases.rows} - titles.keys()):
        log.warning("%s has no title for %s. The code is the context there.", cpc, ", ".join(untitled))
    return titles
