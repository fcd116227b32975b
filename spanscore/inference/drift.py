"""The gate before a faster number format: how far it moves what a model gives for some fixed texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spanscore.errors import SpanscoreError
from spanscore.inference.prediction import embed_and_score
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel

# The error of the texts' vectors, as a share of how much they differ, and the mean change of their scores.
VECTOR_DRIFT, SCORE_DRIFT = 0.2, 0.03
_TEXTS = (
    "If prices keep rising at this rate, a family on two wages will not be able to rent anywhere near the city.",
    "No. That's NOT what the report says - read page 12 before you post it again.",
    "my dog ate half a sock last night and the vet just laughed at me",
    "Both armies were short of fuel by November, so the front hardly moved until the thaw.",
    "optical waveguide: fibre core, cladding layer, light guide, refractive index",
    "Who pays for it, though? You can\u2019t just print the money and hope.",
    "gear housing: transmission casing, drive shaft, bearing seat, garden shed",
    "I tried the recipe twice, and both times the middle was still raw.",
)
Outputs = tuple[NDArray[np.float32], NDArray[np.float64]]


class Drift(NamedTuple):
    vectors: float
    scores: float

    @property
    def passes(self) -> bool:
        return self.vectors <= VECTOR_DRIFT and self.scores <= SCORE_DRIFT

    def __str__(self) -> str:
        return f"its vectors move by {self.vectors:.1%} of their spread and its scores by {self.scores:.3f}"

    def refusal(self, where: str, form: str, fix: str) -> SpanscoreError:
        return SpanscoreError(
            f"{where}: drifts in {form}: {self}, and the limits are {VECTOR_DRIFT:.0%} and {SCORE_DRIFT}. Use {fix}."
        )


class DriftGate:
    """Remembers what `model` gives now, in float32, or what it is `known` to have given."""

    def __init__(self, model: SpanModel, known: Outputs | None = None) -> None:
        self.examples = examples_of(model, _TEXTS)
        self.vectors, self.scores = known or self._outputs(model)

    def _outputs(self, model: SpanModel) -> Outputs:
        return embed_and_score(model, self.examples, len(_TEXTS))

    def measure(self, model: SpanModel) -> Drift:
        try:
            vectors, scores = self._outputs(model)
        except SpanscoreError:  # an overflow
            return Drift(np.inf, np.inf)
        spread = np.sqrt((vectors - self.vectors).var(0).sum() / self.vectors.var(0).sum())
        return Drift(float(spread), float(np.abs(scores - self.scores).mean()))


def examples_of(model: SpanModel, texts: Sequence[str]) -> list[Example]:
    tokenizer = model.tokenizer
    examples = []
    parts = [tokenizer.prefix + tokenizer.encode(t)[: model.recipe.max_length - 4] + tokenizer.suffix for t in texts]
    for item, ids in enumerate(parts):
        other = parts[item - 1] if model.recipe.compares else []
        span = Span(0, len(ids), item, versus=(len(ids), len(ids + other)))
        examples.append(Example(ids + other, len(ids + other), (span,), (len(ids), len(other)) if other else ()))
    return examples
