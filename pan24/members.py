"""What a model folder's trained encoders say of pairs of paragraphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pan24.layouts import layout_of
from pan24.recipe import Recipe
from spanscore.inference.ensemble import predict_items
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest, Member

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


def member_scores(
    documents: Sequence[Sequence[str]], levels: Sequence[str | None], folder: Path, manifest: Manifest, runtime: Runtime
) -> NDArray[np.float64]:
    """For each boundary, the probability that the author changes there."""
    owners = [number for number, document in enumerate(documents) for _ in document[1:]]

    def score(member: Member, recipe: Recipe, model: "SpanModel", served: Sequence[int]) -> NDArray[np.float64]:
        layout, numbers = layout_of(model.tokenizer, recipe), dict.fromkeys(owners[boundary] for boundary in served)
        scores = layout.score(model, [documents[number] for number in numbers], runtime.batch_tokens)
        layout.warn_of_cuts(member.name)
        return scores

    return predict_items(folder, manifest, Recipe, [levels[owner] for owner in owners], score, runtime)
