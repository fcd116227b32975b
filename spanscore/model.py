"""The one model: an encoder, dropout and a linear head over marked spans."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn
from transformers import PreTrainedModel

from spanscore import encoders, lora, packing
from spanscore.batching import Batch, collate
from spanscore.errors import SpanscoreError
from spanscore.examples import Example
from spanscore.recipe import Recipe
from spanscore.tokenizer import Tokenizer


class SpanModel(nn.Module):
    """With `tokens` pooling, each token of a span has a logit and their sigmoids are averaged.

    With `mean` pooling, a span has one logit, from its mean vector.
    """

    def __init__(self, encoder: PreTrainedModel, tokenizer: Tokenizer, recipe: Recipe) -> None:
        super().__init__()
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.dropout = nn.Dropout(recipe.head_dropout)
        self.head = nn.Linear(encoder.config.hidden_size, 1)

    @classmethod
    def pretrained(cls, folder: Path, tokenizer: Tokenizer, recipe: Recipe, mean_label: float) -> "SpanModel":
        """A model ready to train, from the encoder in `folder`."""
        encoder = encoders.load_encoder(folder, encoders.read_config(folder / "config.json", recipe.encoder_dropout))
        if (window := encoders.window(encoder)) is not None and recipe.max_length > window:
            raise SpanscoreError(
                f"max_length is {recipe.max_length}, but {recipe.encoder} reads {window} tokens at most. "
                f"Use --set max_length={window}."
            )
        encoders.add_marker(encoder, tokenizer)
        if recipe.gradient_checkpointing:
            # transformers renamed this method within version 5.
            enable = getattr(encoder, "activation_checkpointing_enable", encoder.gradient_checkpointing_enable)
            enable({"use_reentrant": False})
        if recipe.lora_rank:
            lora.attach(encoder, recipe)
        model = cls(encoder, tokenizer, recipe)
        if recipe.head_init == "prior":
            prior = min(max(mean_label, 0.01), 0.99)
            nn.init.zeros_(model.head.weight)
            nn.init.constant_(model.head.bias, math.log(prior / (1 - prior)))
        return model

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def collate(self, examples: Sequence[Example]) -> Batch:
        return collate(examples, getattr(self.encoder.config, "pad_token_id", None) or 0, self.device)

    def encode(self, batch: Batch) -> torch.Tensor:
        """A vector for each token. Only those inside a span are meaningful."""
        inputs = {"input_ids": batch.ids, "attention_mask": batch.mask.long()}
        if getattr(self.encoder.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = batch.second_segment * self.tokenizer.second_type
        if packing.suits(self.encoder, self.device) and not (self.training and self.recipe.gradient_checkpointing):
            return packing.encode(self.encoder, batch.ids, inputs.get("token_type_ids"), batch.mask, batch.spans.any(1))
        hidden: torch.Tensor = self.encoder(**inputs).last_hidden_state
        return hidden

    def forward(self, batch: Batch) -> torch.Tensor:
        """Float32 logits, shaped like `labels(batch)`."""
        hidden = self.encode(batch)
        with torch.autocast(self.device.type, enabled=False):
            hidden = hidden.float()
            if self.recipe.pooling == "mean":
                hidden = _span_means(batch, hidden)
            logits: torch.Tensor = self.head(self.dropout(hidden)).squeeze(-1)
        return logits

    def labels(self, batch: Batch) -> torch.Tensor:
        return batch.labels if self.recipe.pooling == "mean" else batch.token_labels()

    def labelled(self, examples: Sequence[Example]) -> int:
        """How many logits of `examples` carry a label."""
        spans = [span for example in examples for span in example.spans if span.label >= 0]
        return len(spans) if self.recipe.pooling == "mean" else sum(span.end - span.start for span in spans)

    def span_scores(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        """One score in [0, 1] for each span."""
        scores = logits.sigmoid()
        return scores if self.recipe.pooling == "mean" else _span_means(batch, scores[..., None]).squeeze(-1)


def _span_means(batch: Batch, values: torch.Tensor) -> torch.Tensor:
    weights = batch.spans.to(values.dtype)
    return weights @ values / weights.sum(-1, keepdim=True).clamp(min=1)
