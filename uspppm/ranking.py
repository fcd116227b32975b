"""Ranking candidates for anchors: a sentence encoder picks a shortlist, and the model scores each pair by itself."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spanscore.inference.runtime import Runtime

FIRST_STAGE = "sentence-transformers/all-MiniLM-L6-v2"
SHORTLIST = 100
_PHRASE_TOKENS = 64


class FirstStage:
    """The sentence encoder `name`. It remembers the vectors of the last candidates, so that they are embedded once."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        from spanscore.inference.embedding import sentence_encoder

        self.embedder = sentence_encoder(name, _PHRASE_TOKENS, runtime)
        self.batch_tokens = runtime.batch_tokens
        self._vectors: dict[str, NDArray[np.float32]] = {}

    def cosines(self, anchors: Sequence[str], candidates: Sequence[str]) -> NDArray[np.float32]:
        """[anchors, candidates]: the cosine of each pair."""
        if new := [text for text in candidates if text not in self._vectors]:
            self._vectors.update(zip(new, self.embedder.of(new, self.batch_tokens).numpy(), strict=True))
        self._vectors = {text: self._vectors[text] for text in candidates}
        table = np.stack([self._vectors[text] for text in candidates])
        return np.asarray(self.embedder.of(anchors, self.batch_tokens).numpy() @ table.T)

    def shortlists(self, anchors: Sequence[str], candidates: Sequence[str], size: int) -> list[list[str]]:
        """For each of `anchors`, the `size` nearest of `candidates`."""
        orders = (np.argsort(-row, kind="stable")[:size] for row in self.cosines(anchors, candidates))
        return [[candidates[place] for place in order] for order in orders]
