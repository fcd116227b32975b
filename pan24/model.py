"""The loaded model: from documents to probabilities, through the members and then any stacker."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan.documents import DocumentReader, boundaries
from evaluator.pan.layout import LEVELS
from evaluator.pan.probabilities import THRESHOLD
from evaluator.tables import is_frame
from pan24.detection.authors import find_authors
from pan24.detection.calibration import Calibration
from pan24.detection.reading import Text, of_markdown, of_plain_text
from pan24.layouts import layout_of
from pan24.recipe import SHIPPED, TASK, Recipe
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError, suggestion
from spanscore.inference.ensemble import Ensemble
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.recipe import Count
from spanscore.store.catalogue import listing
from spanscore.store.manifest import Member, Stage, weight_of

if TYPE_CHECKING:
    from pan24.stacker.prediction import LoadedStacker
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

_INNER_SENTENCE_END = re.compile(r"[a-z][.!?]\W? +[A-Z]")
# Of PAN's paragraphs, most have several sentences. So many with one each are sentences.
_TELLING_LINES, _SINGLE_SHARE = 8, 0.9


class Prediction(NamedTuple):
    """The probability of a change at each boundary of a document, and the one above which it is called."""

    probabilities: list[float]
    threshold: float

    @property
    def changes(self) -> list[int]:
        return [int(value > self.threshold) for value in self.probabilities]


class Model(Ensemble[Recipe]):
    """A style change model. `pan24.load` gives one."""

    task, shipped, recipe_type = TASK, SHIPPED, Recipe

    def __init__(self, model: StrPath, runtime: Runtime | None = None, *, finished: bool = True) -> None:
        super().__init__(model, runtime)
        manifest, recipe = self.manifest, self.manifest.recipe or {}
        lacking = bool(recipe.get("topic_encoder")) and not manifest.stages
        if finished and lacking:
            raise SpanscoreError(
                f"{self.folder}: training has not finished. Run the same `{TASK} train` command to resume."
            )
        self._stackers: dict[str, LoadedStacker] = {}

    def stacker(self, stage: Stage) -> "LoadedStacker":
        from pan24.stacker.prediction import LoadedStacker

        if stage.name not in self._stackers:
            self._stackers[stage.name] = LoadedStacker(
                self.folder, self.manifest, stage, self.recipe_of(stage), self.runtime
            )
        return self._stackers[stage.name]

    @cached_property
    def unit(self) -> str:
        """What a line of its input is: a `paragraph` or a `sentence`."""
        return self.recipe_of(self.manifest.members[0]).unit

    @property
    def levels(self) -> list[str]:
        """The levels that it was trained on."""
        routes = {member.route for member in self.manifest.members}
        return [level for level in LEVELS if level in routes or f"{level}/train" in self.manifest.data]

    @property
    def thresholds(self) -> dict[str | None, float]:
        """By level, the probability above which a change is called. Without a level, the cut lies among these."""
        cuts = {}
        for level in self.levels or [None]:  # type: ignore[list-item]
            branches = [(stage, weight_of(members, level)) for stage, members in self._branches(stacker=True)]
            own = [self.stacker(stage).threshold(level) if stage else THRESHOLD for stage, _ in branches]
            cuts[level] = float(np.average(own, weights=[weight for _, weight in branches]))
        return cuts  # type: ignore[return-value]

    @checked
    def score(self, documents: Any, *, level: str | None = None, keep_blank_lines: bool = False) -> Any:
        """For each text, the probability that the author changes between each line and the next.

        A Series, or a DataFrame with a column `text` and perhaps `level`, gives a Series on its index.
        """
        texts, levels = _texts(documents, level)
        reader = DocumentReader(keep_blank_lines)
        paragraphs = [reader.split(text, f"document {number}") for number, text in enumerate(texts)]
        reader.warn()
        found = [prediction.probabilities for prediction in self.predictions(paragraphs, levels)]
        if is_frame(documents) or is_frame(documents, "Series"):
            import pandas

            return pandas.Series(found, documents.index, dtype=object, name="probabilities")
        return found

    @checked
    def detect(
        self, text: str, *, unit: Literal["paragraph", "sentence"] | None = None, markdown: bool = False
    ) -> dict[str, Any]:
        """The authors of one text and their segments, as an object of `pan24 detect --json`."""
        return self.authors([(of_markdown if markdown else of_plain_text)(text)], unit)[0]

    def authors(self, texts: Sequence[Text], unit: str | None) -> list[dict[str, Any]]:
        if unit not in (None, self.unit):
            log.warning("%s was trained on %ss, so expect more errors on %ss.", self.folder, self.unit, unit)
        calibration = Calibration.read(self.folder, self.manifest)
        score = self.pair_scores if calibration.stacked else self.member_scores
        return find_authors(texts, unit or self.unit, score, calibration)

    def pair_scores(self, documents: Sequence[Sequence[str]]) -> Floats:
        """For each boundary, what the encoders and the stacker make of its two lines. Not for a blend."""
        (stage,) = self.manifest.stages
        return self.stacker(stage).compare(documents, self.manifest.members, self.member_scores)

    def member_scores(
        self,
        documents: Sequence[Sequence[str]],
        levels: Sequence[str | None] | None = None,
        members: Sequence[Member] | None = None,
    ) -> Floats:
        """For each boundary, what the encoders alone make of it."""
        owners = [number for number, document in enumerate(documents) for _ in document[1:]]
        levels = levels or [None] * len(documents)
        self._require_served(levels, members or self.manifest.members)

        def score(member: Member, network: "SpanModel", served: Sequence[int]) -> Floats:
            layout, numbers = (
                layout_of(network.tokenizer, self.recipe_of(member)),
                dict.fromkeys(owners[n] for n in served),
            )
            scores = layout.score(network, [documents[number] for number in numbers], self.runtime.batch_tokens)
            layout.warn_of_cuts(member.name)
            return scores

        return self.average([levels[owner] for owner in owners], score, members)

    def predictions(
        self, documents: Sequence[Sequence[str]], levels: Sequence[str | None], *, stacker: bool = True
    ) -> list[Prediction]:
        """One for each document, given as paragraphs: the weighted mean of the models that were blended."""
        if wrong := sorted(set(filter(None, levels)) - set(LEVELS)):
            raise UsageError(f"'{wrong[0]}' is not a level. {suggestion(wrong[0], LEVELS)}")
        self._warn_of_sentences(documents)
        sizes = [boundaries(document) for document in documents]
        branches = self._branches(stacker=stacker)
        shares = np.array([[weight_of(members, level) for level in levels] for _, members in branches])
        scores, cuts = np.zeros(sum(sizes)), np.zeros(len(documents))
        for (stage, members), share in zip(branches, shares / np.maximum(shares.sum(0), 1e-300), strict=True):
            if stage:
                own, own_cuts = self.stacker(stage).predict(documents, levels, members, self.member_scores)
            else:
                own, own_cuts = self.member_scores(documents, levels, members), np.full(len(documents), THRESHOLD)
            scores += own * share.repeat(sizes)
            cuts += own_cuts * share
        stream = iter(scores.clip(0, 1).tolist())
        return [Prediction(list(islice(stream, size)), cut) for size, cut in zip(sizes, cuts.tolist(), strict=True)]

    def _branches(self, *, stacker: bool) -> list[tuple[Stage | None, list[Member]]]:
        """Each stacker with the members that it reads, and the members that none reads."""
        stacked = [(stage, self.manifest.read_by(stage)) for stage in self.manifest.stages if stacker]
        plain = [m for m in self.manifest.members if all(m not in members for _, members in stacked)]
        return [*stacked, *([(None, plain)] if plain else [])]

    def _require_served(self, levels: Sequence[str | None], members: Sequence[Member]) -> None:
        for model in {member.name.partition("-")[0] if self.manifest.recipe is None else "" for member in members}:
            routes = list(
                dict.fromkeys(member.route for member in members if member.name.startswith(f"{model}-" * bool(model)))
            )
            if None in routes or not (unserved := [level for level in levels if level not in routes]):
                continue
            trained = ", ".join(map(str, routes))
            if unserved[0] is None:
                raise UsageError(
                    f"{self.folder} has one model a level ({trained}) and the input names none. Give --level."
                )
            raise SpanscoreError(
                f"{self.folder} has no model for {unserved[0]}, only for {trained}. "
                "Train that level, or choose with --level."
            )

    def _warn_of_sentences(self, documents: Sequence[Sequence[str]]) -> None:
        lines = [text for document in documents for text in document]
        single = sum(not _INNER_SENTENCE_END.search(text[:10_000]) for text in lines)
        if self.unit == "paragraph" and len(lines) >= _TELLING_LINES and single >= _SINGLE_SHARE * len(lines):
            log.warning("The input has one sentence a line, and this model knows paragraphs. Try -m sentences.")


def _texts(documents: Any, level: str | None) -> tuple[list[str], list[str | None]]:
    given = None
    if is_frame(documents):
        frame = documents.rename(columns=lambda name: str(name).strip().lower())
        if list(frame.columns).count("text") != 1:
            raise UsageError("A DataFrame of documents needs one column `text`. Or give the column that holds them.")
        documents = frame["text"]
        given = frame["level"].astype(object).where(frame["level"].notna(), None) if "level" in frame else None
    if isinstance(documents, str | bytes | dict) or not isinstance(documents, Iterable):
        raise UsageError("documents must be a list of texts. For one text, give [text].")
    texts = list(documents)
    if wrong := [number for number, text in enumerate(texts) if not isinstance(text, str)]:
        raise UsageError(
            f"Document {wrong[0]} is {texts[wrong[0]]!r:.60}. Give one text, with a line feed between paragraphs."
        )
    if broken := [number for number, text in enumerate(texts) if re.search("[\ud800-\udfff]", text)]:
        raise SpanscoreError(f"Document {broken[0]} holds a lone surrogate. Decode it as UTF-8.")
    return texts, [level] * len(texts) if level or given is None else [value and str(value) for value in given]


@checked
def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Model:
    """Read and check a shipped model or a folder once, for any number of calls."""
    loaded = Model(model, Runtime(device, batch_tokens, backend, precision)).load()
    for stage in loaded.manifest.stages:
        loaded.stacker(stage)
    return loaded


def models() -> list[dict[str, Any]]:
    """The shipped models, with their sizes, scores and speeds."""
    return listing(SHIPPED, TASK)
