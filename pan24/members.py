"""What a model folder's trained encoders say of pairs of paragraphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from evaluator.corpus import Pair
from pan24.paragraphs import layout_of
from pan24.recipe import Recipe
from spanscore.ensemble import predict_items
from spanscore.manifest import Manifest, Member
from spanscore.runtime import Runtime

if TYPE_CHECKING:
    from spanscore.model import SpanModel


def pair_scores(
    pairs: Sequence[Pair], levels: Sequence[str | None], folder: Path, manifest: Manifest, runtime: Runtime
) -> NDArray[np.float64]:
    """For each pair, the probability that it has two authors."""

    def score(member: Member, recipe: Recipe, model: "SpanModel", served: Sequence[int]) -> NDArray[np.float64]:
        layout = layout_of(model.tokenizer, recipe)
        scores = layout.score(model, [pairs[number] for number in served], runtime.batch_tokens)
        layout.warn_of_cuts(member.name)
        return scores

    return predict_items(folder, manifest, Recipe, levels, score, runtime)
