"""The loaded model: from documents to probabilities. Its members score first, and then any stacker combines them."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan.documents import DocumentReader, boundaries
from evaluator.pan.layout import LEVELS
from evaluator.pan.probabilities import THRESHOLD, Prediction
from evaluator.tables import is_frame
from authorship.detection.authors import find_authors, units_of
from authorship.detection.calibration import Calibration
from authorship.detection.known import KnownWriting
from authorship.detection.methods import Judge, Method, Neighbours, Passages
from pan24.layouts import layout_of
from pan24.layouts.base import Layout
from authorship.passages.detector import Detector
from authorship.passages.storage import load_detector
from authorship.reading.files import of_markdown, of_plain_text
from pan24.recipe import SHIPPED, TASK, Rate, Recipe
from spanscore.arguments import checked, require_text
from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.systems.ensemble import Ensemble, served_by, weighted_mean
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.io.progress import overall_progress, revise_progress
from spanscore.plan import total_weight
from spanscore.recipe import Count
from spanscore.store.catalogue import names
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import MANIFEST, Member, WholeModel

if TYPE_CHECKING:
    from pan24.stacker.prediction import LoadedStacker
    from pan24.stacker.reading import Reading

log = logging.getLogger(__name__)

# Each document as its lines, which are paragraphs or sentences, and each one's level, or None.
Documents = Sequence[Sequence[str]]
Levels = Sequence[str | None]

# The shipped model for `detect`, and the rate of false alarms that all shipped models keep to by default.
PROSE, FALSE_ALARMS = "prose", 0.05
_SHIPPED_LANGUAGES = ["en"]

_INNER_SENTENCE_END = re.compile(r"[a-z][.!?]\W? +[A-Z]")
# Most of PAN's paragraphs have several sentences. Of this many lines or more, so large a share with one are sentences.
_ENOUGH_LINES, _SINGLE_SENTENCE_SHARE = 8, 0.9


class Model(Ensemble[Recipe]):
    """A style change model. `pan24.load` gives one."""

    task, shipped, recipe_type = TASK, SHIPPED, Recipe
    repeated_share = 0.1

    @cached_property
    def _stackers(self) -> dict[str, "LoadedStacker"]:
        return {}

    def stacker_of(self, model: WholeModel) -> "LoadedStacker | None":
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
            self._stackers[name] = LoadedStacker(stacker, topics, self.runtime.batch_tokens)
        return self._stackers[name]

    @cached_property
    def detector(self) -> Detector | None:
        """Its passage detector, if it has that in place of encoders."""
        record = self.manifest.detector
        return load_detector(self.folder, self.manifest, record) if record else None

    @cached_property
    def _own_recipe(self) -> Recipe:
        """Of a blend, its first model's."""
        return Recipe.from_dict(self.manifest.recipe or self.manifest.blend[0].recipe, str(self.folder / MANIFEST))

    @property
    def unit(self) -> str:
        """What a line of its input is: a `paragraph` or a `sentence`."""
        return self._own_recipe.unit

    @property
    def levels(self) -> list[str]:
        """The levels that it was trained on."""
        own = {member.level for member in self.manifest.all_members}
        return [level for level in LEVELS if level in own or f"{level}/train" in self.manifest.data]

    @property
    def thresholds(self) -> dict[str | None, float]:
        """By level, the probability above which a change is predicted. With no level, it lies among these."""
        if self.manifest.detector:
            return dict.fromkeys(self.levels or (None,), THRESHOLD)
        thresholds: dict[str | None, float] = {}
        for level in self.levels or (None,):
            stackers = [self.stacker_of(model) for model in self.manifest.models]
            own = [stacker.threshold(level) if stacker else THRESHOLD for stacker in stackers]
            thresholds[level] = float(np.average(own, weights=[m.weight_on(level) for m in self.manifest.models]))
        return thresholds

    @checked
    def score(self, documents: Any, *, level: str | None = None, keep_blank_lines: bool = False) -> Any:
        """For each text, the probability that the author changes between each line and the next.

        Args:
            documents: A list or Series of texts, or a DataFrame with a column `text` and perhaps `level`.
            level: `easy`, `medium` or `hard`, for all of them.
            keep_blank_lines: Counts every line feed as a boundary.

        Returns:
            A list of probabilities for each text. A Series or a DataFrame gives a Series on its index.
        """
        texts, levels = _texts_and_levels(documents, level)
        reader = DocumentReader(keep_blank_lines)
        lines = [reader.split(text, f"document {number}") for number, text in enumerate(texts)]
        reader.warn()
        found = [prediction.probabilities for prediction in self.predictions(lines, levels)]
        if is_frame(documents) or is_frame(documents, "Series"):
            import pandas

            return pandas.Series(found, documents.index, dtype=object, name="probabilities")
        return found

    @checked
    def detect(
        self,
        text: str,
        *,
        unit: Literal["paragraph", "sentence"] | None = None,
        markdown: bool = False,
        known: str | Sequence[str] | None = None,
        false_alarms: Rate | None = None,
    ) -> dict[str, Any]:
        """The authors of one text and their segments, as an object of `pan24 detect --json`.

        Args:
            text: The document.
            unit: Where an author may change. By default, the unit that the model was trained on.
            markdown: Reads `text` and `known` as Markdown.
            known: One or more texts that are surely the author's, to compare `text` with.
            false_alarms: The share of one author's texts in which a change may be found.
        """
        chosen_unit, read = unit or self.unit, of_markdown if markdown else of_plain_text
        require_text(text, "The text")
        method, writing = self.method(chosen_unit, false_alarms), None
        if known is not None:
            texts = [known] if isinstance(known, str) else known
            for own in texts:
                require_text(own, "The known writing")
            writing = KnownWriting([read(own) for own in texts], "The known writing", method)
        document = read(text)
        return find_authors([(document, units_of(document, chosen_unit))], chosen_unit, method, writing)[0]

    @cached_property
    def _shipped_name(self) -> str | None:
        """The name of the shipped model that has the same weights, as a bundle or a copy of it does."""
        own = self.manifest.fingerprint()
        return next((name for name in names(SHIPPED) if read_manifest(SHIPPED / name, TASK).fingerprint() == own), None)

    @cached_property
    def _prose(self) -> "Model":
        return Model(SHIPPED / PROSE)

    def method(self, unit: str, false_alarms: float | None) -> Method:
        """How this model finds changes between each `unit` and the next, at a rate of `false_alarms` or its own."""
        # The shipped encoders know how PAN built its documents, and find few changes in any others.
        if self._shipped_name and not self.detector and unit == self.unit == "paragraph":
            return self._prose.method(unit, false_alarms)
        if unit != self.unit:
            log.warning("%s was trained on %ss, so expect more errors on %ss.", self.folder, self.unit, unit)
        name = self._shipped_name or str(self.folder)
        if self.detector:
            return Passages(name, self.detector.languages, false_alarms or self._own_recipe.false_alarms, self.detector)

        judges = []
        for model in self.load().manifest.models:
            own = Calibration.read(self.folder, self.manifest, model.calibration) if model.calibration else None
            score = partial(self.lone_pair_scores, model, stacked=bool(own and own.stacked))
            judges.append(Judge(model.weight_on(None), score, own))
        languages = _SHIPPED_LANGUAGES if self._shipped_name else None
        if not (calibrations := [judge.calibration for judge in judges if judge.calibration]):
            if false_alarms:
                raise UsageError(f"{self.folder} was trained without `calibrate`, so it cannot keep to --false-alarms.")
            log.warning("%s was trained without `calibrate`, so it will seldom find just one author.", self.folder)
            return Neighbours(name, languages, None, judges)
        if all(own.languages for own in calibrations):
            languages = [language for own in calibrations for language in own.languages or ()]
        own_rate = FALSE_ALARMS if self._shipped_name else min(own.false_alarms for own in calibrations)
        return Neighbours(name, languages, false_alarms or own_rate, [judge for judge in judges if judge.calibration])

    def predictions(self, documents: Documents, levels: Levels, *, stacker: bool = True) -> list[Prediction]:
        """A prediction for each document. A blend's is the weighted mean of its models' probabilities and thresholds.

        With `stacker` false, the members answer alone.
        """
        if wrong := sorted(set(filter(None, levels)) - set(LEVELS)):
            raise UsageError(f"'{wrong[0]}' is not a level. {suggestion(wrong[0], LEVELS)}")
        self._warn_of_sentences(documents)
        if self.detector:
            found = iter(self.method(self.unit, None).find([own for own in documents if boundaries(own)]))
            return [
                Prediction(next(found).probabilities.tolist() if boundaries(d) else [], THRESHOLD) for d in documents
            ]
        models = self.manifest.models
        for model in models:
            self._require_served(model.members, levels)
        places = [place for place, document in enumerate(documents) if boundaries(document)]
        results = [Prediction([], THRESHOLD) for _ in documents]
        if not places:
            return results
        documents, levels = [documents[place] for place in places], [levels[place] for place in places]
        sizes = [boundaries(document) for document in documents]

        shares = np.array([list(map({n: model.weight_on(n) for n in set(levels)}.get, levels)) for model in models])
        probabilities, thresholds = np.zeros(sum(sizes)), np.zeros(len(documents))
        with overall_progress("Scoring", partial(self._work, documents, levels, stacker=stacker)):
            for model, share in zip(models, shares / shares.sum(0), strict=True):
                own_probabilities, own_thresholds = self._predict(model, documents, levels, stacked=stacker)
                probabilities += own_probabilities * share.repeat(sizes)
                thresholds += own_thresholds * share
        stream = iter(probabilities.clip(0, 1).tolist())
        for place, size, threshold in zip(places, sizes, thresholds.tolist(), strict=True):
            results[place] = Prediction(list(islice(stream, size)), threshold)
        return results

    def _predict(
        self, model: WholeModel, documents: Documents, levels: Levels, *, stacked: bool
    ) -> tuple[Floats, Floats]:
        """One model's probability for every boundary, and its threshold for every document."""
        stacker = self.stacker_of(model) if stacked else None
        if stacker is None:
            return self.member_scores(model.members, documents, levels), np.full(len(documents), THRESHOLD)
        if unknown := sorted(set(filter(None, levels)) - set(stacker.stacker.levels)):
            log.warning(
                "%s was not trained on %s, and estimates those documents' level.", self.folder, ", ".join(unknown)
            )
        reading = stacker.read(documents)
        inputs = self.stacker_inputs(model.members, stacker, reading, documents, levels, cascade=True)
        return stacker.predict(reading, inputs, levels)

    def lone_pair_scores(self, model: WholeModel, documents: Documents, *, stacked: bool) -> Floats:
        """For each boundary, the probability of two authors, without PAN's rule that every document has a change."""
        stacker = self.stacker_of(model) if stacked else None
        pairs = [pair for document in documents for pair in pairwise(document)]
        if stacker is None or not pairs:
            return self.member_scores(model.members, documents, [None] * len(documents))
        from pan24.stacker.model import LONE_PAIRS

        reading, levels = stacker.read(pairs), [LONE_PAIRS] * len(pairs)
        return stacker.compare(reading, self.stacker_inputs(model.members, stacker, reading, pairs, levels))

    def stacker_inputs(
        self,
        members: Sequence[Member],
        loaded: "LoadedStacker",
        reading: "Reading",
        documents: Documents,
        levels: Levels,
        *,
        cascade: bool = False,
    ) -> Floats:
        """[boundaries, RUN, inputs]: a `pair_table` for each of a stacker's inputs.

        Args:
            members: Those of the stacker's model.
            loaded: The stacker.
            reading: Its reading of `documents`, which picks the specialists for a document of no known level.
            documents: Each has two lines or more.
            levels: Each document's level, or None.
            cascade: The stacker's deferred inputs score only the boundaries that it is in doubt of without them.
        """
        from pan24.stacker.mixing import NO_SCORE

        stacker = loaded.stacker
        groups = [[member for member in members if member.table in tables] for tables in stacker.inputs]
        likeliest, deferred = stacker.likeliest(reading, levels), stacker.deferred if cascade else []
        inputs = np.full((*reading.paired.shape, len(groups)), NO_SCORE)
        for number, group in enumerate(groups):
            if number not in deferred:
                inputs[..., number] = self.pair_table(group, documents, likeliest)
        if not deferred:
            return inputs

        rows = np.flatnonzero(loaded.in_doubt(reading, inputs, levels))
        every_pair = [(pair, level) for d, level in zip(documents, likeliest, strict=True) for pair in pairwise(d)]
        pairs, pair_levels = [every_pair[row][0] for row in rows], [every_pair[row][1] for row in rows]
        for number in deferred:
            work = partial(self._members_work, groups[number])
            revise_progress(partial(work, documents, levels), partial(work, pairs, pair_levels))
            inputs[rows, 0, number] = self.member_scores(groups[number], pairs, pair_levels)
        return inputs

    def pair_table(self, members: Sequence[Member], documents: Documents, levels: Levels) -> Floats:
        """[boundaries, RUN]: `[b, d]` is the members' score of the line after `b` and the line `d + 1` before that.

        Neighbours get the weighted mean of all members. Only bi-encoders score further pairs, which costs them nothing.
        """
        from pan24.stacker.crf import RUN
        from pan24.stacker.mixing import NO_SCORE

        lines = [(d, level, j) for d, level in zip(documents, levels, strict=True) for j in range(1, len(d))]
        has_pair = np.arange(RUN) < np.array([j for _, _, j in lines])[:, None]
        table = np.full(has_pair.shape, NO_SCORE)
        bi_encoders = [member for member in members if member.recipe["layout"] == "paragraphs"]
        others = [member for member in members if member.recipe["layout"] != "paragraphs"]
        if bi_encoders:
            pairs = [(d[j - gap - 1], d[j]) for d, _, j in lines for gap in range(min(j, RUN))]
            pair_levels = [level for _, level, j in lines for _ in range(min(j, RUN))]
            table[has_pair] = self.member_scores(bi_encoders, pairs, pair_levels)
        if others:
            share_on = {level: total_weight(others, level) / total_weight(members, level) for level in set(levels)}
            share = np.array([share_on[level] for _, level, _ in lines])
            table[:, 0] = (1 - share) * table[:, 0] + share * self.member_scores(others, documents, levels)
        return table

    def member_scores(
        self, members: Sequence[Member], documents: Documents, levels: Levels, *, warn: bool = True
    ) -> Floats:
        """For each boundary, the weighted mean of those of one model's `members` that serve its document's level.

        `warn` reports text that is too long for the members.
        """
        self._require_served(members, levels)
        served, scores = served_by(members, levels), {}
        layouts: dict[tuple[str, int], Layout] = {}
        for member, network in self.networks([member for member in members if member.name in served]):
            # A member and its specialists read different documents, so what they cut off adds up.
            key = member.table, network.recipe.max_length
            layout = layout_of(network.tokenizer, self.recipe_of(member))
            layout.cut = layouts[key].cut if key in layouts else 0
            own = [documents[place] for place in served[member.name]]
            scores[member.name], layouts[key] = layout.score(network, own, self.runtime.batch_tokens), layout
            del network
        if warn:
            for warning in dict.fromkeys(filter(None, (layout.cut_warning() for layout in layouts.values()))):
                log.warning("%s", warning)
        boundary_levels = [level for document, level in zip(documents, levels, strict=True) for _ in document[1:]]
        return weighted_mean(members, boundary_levels, scores)

    def _work(self, documents: Documents, levels: Levels, *, stacker: bool) -> int:
        """The tokens that `predictions` reads at most, each weighted by the size of the encoder that reads it."""
        work = 0
        for model in self.manifest.models:
            work += self._members_work(model.members, documents, levels)
            if stacker and model.stacker:
                tokenizer, cost = self.tokenizer_and_cost(model.stacker)
                texts = list({text for document in documents for text in document})
                work += cost * sum(len(ids) for ids, _ in tokenizer.alone(texts, self.recipe_of(model).topic_length))
        return work

    def _members_work(self, members: Sequence[Member], documents: Documents, levels: Levels) -> int:
        work, served = 0, served_by(members, levels)
        for member in (member for member in members if member.name in served):
            tokenizer, cost = self.tokenizer_and_cost(member)
            layout = layout_of(tokenizer, self.recipe_of(member))
            work += cost * layout.tokens([documents[place] for place in served[member.name]])
        return work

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
        if self.unit == "paragraph" and len(lines) >= _ENOUGH_LINES and single >= _SINGLE_SENTENCE_SHARE * len(lines):
            log.warning("The input has one sentence a line, and this model knows paragraphs. Try -m sentences.")


def _texts_and_levels(documents: Any, level: str | None) -> tuple[list[str], list[str | None]]:
    given = None
    if is_frame(documents):
        frame = documents.rename(columns=lambda name: str(name).strip().lower())
        if list(frame.columns).count("text") != 1:
            raise UsageError("A DataFrame of documents needs one column `text`. Or give the column that holds them.")
        documents = frame["text"]
        if "level" in frame:
            given = frame["level"].astype(object).where(frame["level"].notna(), None)
    if isinstance(documents, str | bytes | dict) or not isinstance(documents, Iterable):
        raise UsageError("documents must be a list of texts. For one text, give [text].")
    texts = list(documents)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise UsageError(f"Document {number} is {text!r:.60}. Give one text, with a line feed between paragraphs.")
        require_text(text, f"Document {number}")
    if level or given is None:
        return texts, [level] * len(texts)
    return texts, [str(value) if value else None for value in given]


@checked
def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Model:
    """Read and check a model once, for any number of calls.

    Args:
        model: A shipped model's name, or a model folder.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        batch_tokens: The padded tokens in a micro-batch. By default it depends on the device.
        backend: `torch`, or `int8` for more speed on a CPU.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
    """
    loaded = Model(model, Runtime(device, batch_tokens, backend, precision)).load()
    for whole in loaded.manifest.models:
        loaded.stacker_of(whole)
    _ = loaded.detector
    return loaded
