"""What a text is about, as a unit vector from a frozen sentence encoder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from spanscore.inference.prediction import embed
from spanscore.inference.runtime import Runtime
from spanscore.model import encoders
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe
from spanscore.store.hub import locate


class Embedder:
    """Reads the first `length` tokens of a text. It waits on the CPU until `model` is moved."""

    def __init__(self, weights: Path, config: Path, tokenizer: Tokenizer, length: int) -> None:
        encoder = encoders.load_encoder(weights, encoders.read_config(config))
        encoders.require_embeddings(encoder, tokenizer, str(weights))
        self.window = encoders.window(encoder) or length
        self.size = int(encoder.config.hidden_size)
        self.model = SpanModel(encoder, tokenizer, Recipe(encoder="", max_length=min(length, self.window))).eval()
        # No score is read, but a back end's check must not depend on a random head.
        self.model.head.requires_grad_(False).weight.zero_()

    def of(self, texts: Sequence[str], batch_tokens: int | None = None) -> torch.Tensor:
        """A unit vector for each of `texts`, as [texts, size]."""
        distinct: dict[str, int] = {}
        rows = [distinct.setdefault(text, len(distinct)) for text in texts]

        def examples() -> Iterator[Example]:
            for item, (ids, _) in enumerate(self.model.tokenizer.alone(list(distinct), self.model.recipe.max_length)):
                yield Example(ids, len(ids), (Span(0, len(ids), item),))

        vectors = embed(self.model, examples(), len(distinct), batch_tokens)
        return torch.nn.functional.normalize(torch.from_numpy(vectors))[rows]


def sentence_encoder(name: str, length: int, runtime: Runtime) -> Embedder:
    """The encoder of that hub name or folder, reading `length` tokens of a text, ready to run on `runtime`."""
    folder = locate(name)
    with runtime.loading():
        embedder = Embedder(folder, folder / "config.json", encoders.load_tokenizer(folder), length)
    runtime.place(embedder.model, name)
    return embedder
