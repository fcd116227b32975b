"""The loaded model: from documents to probabilities. Its members score first, and then any stacker combines them."""

import logging
import re
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan.layout import LEVELS
from evaluator.pan.probabilities import THRESHOLD
from evaluator.pan.scoring import Answers, Documents, DocumentScorer, Levels
from pan24.documents import Calibration, Finder, Judge, Method, method_of
from pan24.layouts import layout_of
from pan24.layouts.base import Layout
from pan24.recipe import SHIPPED, Recipe
from pan24.workload import work_of_members, work_of_model
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io.progress import overall_progress
from spanscore.store.manifest import ANY_LEVEL, Member, WholeModel
from spanscore.systems.base import Case, System
from spanscore.systems.ensemble import Ensemble, served_by, weighted_mean

if TYPE_CHECKING:
    from pan24.stacker.cascade import Cascade
    from pan24.stacker.prediction import LoadedStacker

log = logging.getLogger(__name__)

_INNER_SENTENCE_END = re.compile(r"[a-z][.!?]\W? +[A-Z]")
# Most of PAN's paragraphs have several sentences. Of this many lines or more, so large a share with one are sentences.
_ENOUGH_LINES, _SINGLE_SENTENCE_SHARE = 8, 0.9


class Model(Ensemble[Recipe], DocumentScorer, Finder):
    """A style change model. `pan24.load` gives one."""

    shipped = SHIPPED
    recipe_type = Recipe

    @cached_property
    def _stackers(self) -> dict[str, "Cascade"]:
        return {}

    def stacker_of(self, model: WholeModel) -> "Cascade | None":
        """The stacker of one of `manifest.models`, which stays loaded, or None if it has none."""
        if model.stacker is None:
            return None
        from pan24.stacker.prediction import LoadedStacker
        from pan24.stacker.storage import load_stacker

        name = model.stacker.name
        if name not in self._stackers:
            with self.runtime.loading():
                stacker, topics = load_stacker(self.folder, self.manifest, model.stacker, self.recipe_of(model))
            self.runtime.place(topics.model, str(self.folder / name))
            self._stackers[name] = self.under(LoadedStacker(stacker, topics, self.runtime.batch_tokens), model.members)
        return self._stackers[name]

    def under(self, stacker: "LoadedStacker", members: Sequence[Member]) -> "Cascade":
        """Some of this model's `members`, as the inputs of `stacker`."""
        from pan24.stacker.cascade import Cascade

        return Cascade(stacker, members, self.member_scores, partial(work_of_members, self))

    def load(self) -> Self:
        for model in super().load().manifest.models:
            self.stacker_of(model)
        return self

    @property
    def unit(self) -> str:
        """What a line of its input is: a `paragraph` or a `sentence`. A user's own system takes either."""
        return self.recipe.unit if self.manifest.models else "paragraph"

    @property
    def levels(self) -> list[str]:
        """The levels that it was trained on."""
        served = {member.level for member in self.manifest.all_members} | self.manifest.thresholds.keys()
        return [level for level in LEVELS if level in served or f"{level}/train" in self.manifest.data]

    @property
    def thresholds(self) -> dict[str | None, float]:
        """By level, the probability above which a change is predicted. With no level, it lies among these."""
        levels: Levels = self.levels or [None]
        if self.manifest.thresholds:
            return dict(zip(levels, self._blends_thresholds(levels).tolist(), strict=True))
        stackers = map(self.stacker_of, self.manifest.models)
        each = [[stacker.loaded.threshold(level) if stacker else THRESHOLD for level in levels] for stacker in stackers]
        each += [[system.threshold()] * len(levels) for _, system in self.systems()]
        return dict(zip(levels, (self._shares(levels) * each).sum(0).tolist(), strict=True))

    def _blends_thresholds(self, levels: Levels) -> Floats:
        fitted = self.manifest.thresholds
        return np.array([fitted.get(level or ANY_LEVEL, fitted[ANY_LEVEL]) for level in levels])

    def _shares(self, levels: Levels) -> Floats:
        """[models, levels]: the share of each of our models in the blend, and then that of each system."""
        by_level = [{level: model.weight_on(level) for level in set(levels)} for model in self.manifest.models]
        weights = [[of_model[level] for level in levels] for of_model in by_level]
        weights += [[system.weight] * len(levels) for system in self.manifest.systems]
        return np.asarray(weights / np.sum(weights, axis=0))

    def _answer(self, documents: Documents, levels: Levels, names: Sequence[str], *, stacker: bool) -> Answers:
        """A blend's answer is the weighted mean of its models' probabilities, and of their thresholds."""
        self._warn_of_sentences(documents)
        for model in self.manifest.models:
            self._require_served(model.members, levels)
        # Systems run first, since they are the likelier to fail.
        of_systems = [_system_answer(system, documents, levels, names) for _, system in self.systems()]
        with overall_progress("Scoring", partial(work_of_model, self, documents, levels, stacker=stacker)):
            answers = [self._model_answer(model, documents, levels, stacked=stacker) for model in self.manifest.models]
        each_probabilities, each_thresholds = zip(*answers, *of_systems, strict=True)
        shares = self._shares(levels)
        sizes = [len(lines) - 1 for lines in documents]
        # A document that a system has failed on is NaN, and gets no change.
        probabilities = np.nan_to_num((shares.repeat(sizes, axis=1) * each_probabilities).sum(0))
        if self.manifest.thresholds:
            return Answers(probabilities, self._blends_thresholds(levels))
        return Answers(probabilities, (shares * each_thresholds).sum(0))

    def _model_answer(self, model: WholeModel, documents: Documents, levels: Levels, *, stacked: bool) -> Answers:
        stacker = self.stacker_of(model) if stacked else None
        if stacker is None:
            return Answers(self.member_scores(model.members, documents, levels), np.full(len(documents), THRESHOLD))
        if unknown := sorted(set(filter(None, levels)) - set(stacker.loaded.stacker.levels)):
            log.warning(
                "%s was not trained on %s, and estimates those documents' level.", self.folder, ", ".join(unknown)
            )
        return stacker.answer(documents, levels)

    def member_scores(self, members: Sequence[Member], documents: Documents, levels: Levels) -> Floats:
        """For each boundary, the weighted mean of those of one model's `members` that serve its document's level."""
        self._require_served(members, levels)
        served = served_by(members, levels)
        scores = {}
        layouts: dict[tuple[str, int], Layout] = {}
        for member, network in self.networks([member for member in members if member.name in served]):
            # A member and its specialists read different documents, so what they cut off adds up.
            key = member.table, network.recipe.max_length
            layout = layout_of(network.tokenizer, self.recipe_of(member))
            layout.cut = layouts[key].cut if key in layouts else 0
            texts = [documents[place] for place in served[member.name]]
            scores[member.name] = layout.score(network, texts, self.runtime.batch_tokens)
            layouts[key] = layout
            del network
        for warning in dict.fromkeys(filter(None, (layout.cut_warning() for layout in layouts.values()))):
            log.log(logging.DEBUG if self.is_teaching else logging.WARNING, "%s", warning)
        boundary_levels = [level for document, level in zip(documents, levels, strict=True) for _ in document[1:]]
        return weighted_mean(members, boundary_levels, scores)

    def lone_pair_scores(self, model: WholeModel, documents: Documents, *, stacked: bool) -> Floats:
        """For each boundary, the probability of two authors, without PAN's rule that every document has a change."""
        stacker = self.stacker_of(model) if stacked else None
        pairs = [pair for document in documents for pair in pairwise(document)]
        if stacker is None or not pairs:
            return self.member_scores(model.members, documents, [None] * len(documents))
        return stacker.compare(pairs)

    def method(self, unit: str, false_alarms: float | None) -> Method:
        judges = [Judge(weight, partial(_system_scores, system), None) for weight, system in self.systems()]
        for model in self.manifest.models:
            self.warn_of_another_unit(unit, str(self.folder))
            calibration = Calibration.read(self.folder, self.manifest, model.calibration) if model.calibration else None
            score = partial(self.lone_pair_scores, model, stacked=bool(calibration and calibration.stacked))
            judges.append(Judge(model.weight_on(None), score, calibration))
        return method_of(self, unit, false_alarms, judges)

    def _require_served(self, members: Sequence[Member], levels: Levels) -> None:
        trained = list(dict.fromkeys(member.level for member in members))
        if None in trained or not (unserved := [level for level in levels if level not in trained]):
            return
        names = ", ".join(map(str, trained))
        if unserved[0] is None:
            raise UsageError(f"{self.folder} has one model a level ({names}) and the input names none. Give --level.")
        raise SpanscoreError(
            f"{self.folder} has no model for {unserved[0]}, only for {names}. Train that level, or choose with --level."
        )

    def _warn_of_sentences(self, documents: Documents) -> None:
        lines = [text for document in documents for text in document]
        single = sum(not _INNER_SENTENCE_END.search(text[:10_000]) for text in lines)
        knows_paragraphs = bool(self.manifest.models) and self.unit == "paragraph" and not self.is_teaching
        if knows_paragraphs and len(lines) >= _ENOUGH_LINES and single >= _SINGLE_SENTENCE_SHARE * len(lines):
            log.warning("The input has one sentence a line, and this model knows paragraphs. Try -m sentences.")


def _system_answer(system: System, documents: Documents, levels: Levels, names: Sequence[str]) -> Answers:
    cases = [
        Case(name, list(lines), (level,), [{"first": a, "second": b, "level": level or ""} for a, b in pairwise(lines)])
        for lines, level, name in zip(documents, levels, names, strict=True)
    ]
    return Answers(system.score(cases), np.full(len(documents), system.threshold()))


def _system_scores(system: System, documents: Documents) -> Floats:
    if not documents:
        return np.zeros(0)
    return _system_answer(system, documents, [None] * len(documents), ["a text"] * len(documents)).probabilities
