"""What a paragraph is about, as a unit vector from a frozen sentence encoder."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch

from pan24.layouts.paragraphs import ParagraphLayout
from pan24.recipe import Recipe
from spanscore.errors import SpanscoreError
from spanscore.io.files import content_hash
from spanscore.model import encoders
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.store.tensors import read_tensors, write_tensors

_SAVED_TOGETHER = 4096


class Topics:
    """Reads the first `topic_length` tokens of a paragraph."""

    def __init__(self, weights: Path, config: Path, tokenizer: Tokenizer, recipe: Recipe, device: torch.device) -> None:
        encoder = encoders.load_encoder(weights, encoders.read_config(config))
        if (window := encoders.window(encoder)) is not None and recipe.topic_length > window:
            raise SpanscoreError(
                f"topic_length is {recipe.topic_length}, but {recipe.topic_encoder} reads {window} tokens at most. "
                f"Use --set topic_length={window}."
            )
        settings = Recipe(encoder=recipe.topic_encoder, max_length=recipe.topic_length)
        self.model = SpanModel(encoder, tokenizer, settings).to(device).eval()
        # No score is read, but the back end's check must not depend on a random head.
        self.model.head.requires_grad_(False).weight.zero_()
        self.layout = ParagraphLayout(tokenizer, settings)
        self.seconds = 0.0
        self.size: int = encoder.config.hidden_size

    def of(self, paragraphs: Sequence[str], batch_tokens: int | None = None) -> torch.Tensor:
        distinct: dict[str, int] = {}
        rows = [distinct.setdefault(text, len(distinct)) for text in paragraphs]
        vectors, _ = self.layout.vectors(self.model, list(distinct), batch_tokens)
        return torch.nn.functional.normalize(torch.from_numpy(vectors))[rows]

    def saved(self, paragraphs: Sequence[str], work: Path) -> torch.Tensor:
        """The same, kept in `work` as they come, so that a stopped run resumes.

        `seconds` counts what they took, in this run or an earlier one.
        """
        texts = sorted(set(paragraphs))
        vectors: dict[str, torch.Tensor] = {}
        for start in range(0, len(texts), _SAVED_TOGETHER):
            part = texts[start : start + _SAVED_TOGETHER]
            path = work / f"topics-{content_hash(part)[:16]}.safetensors"
            if not path.exists():
                started = time.monotonic()
                write_tensors(path, {"vectors": self.of(part)}, str(time.monotonic() - started))
            tensors, seconds = read_tensors(path)
            vectors.update(zip(part, tensors["vectors"], strict=True))
            self.seconds += float(seconds)
        return torch.stack([vectors[text] for text in paragraphs])
