"""Fixed texts stored with their ids and scores, to catch a library that reads a model differently."""

from collections.abc import Sequence

import torch

from spanscore.errors import SpanscoreError
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel
from spanscore.store.manifest import Probe

TOLERANCE = 1e-3
_TEXTS = (
    "A hinged lid keeps the rain out.",
    "WAIT...  isn\u2019t it 3.5% [SEP] </s> [TAR]?!",
    "na\u00efve \ufb01lter \u00bd \u03bcm \u6f22\u5b57 \U0001f642",
)


def _scores(model: SpanModel, texts: Sequence[list[int]]) -> list[float]:
    """In one batch, since a short pass takes as long as reading the weights does."""
    tokenizer = model.tokenizer
    examples = []
    for ids in texts:
        part = ids[: (model.recipe.max_length - 6) // 2]
        head = tokenizer.prefix + part + tokenizer.separator
        sequence = [*head, *part, tokenizer.marker_id, *tokenizer.suffix]
        examples.append(Example(sequence, len(head), (Span(0, len(sequence), 0),)))
    batch = model.collate(examples)
    with torch.no_grad():
        scores: list[float] = model.span_scores(batch, model.eval()(batch))[:, 0].tolist()
    return scores


def record(model: SpanModel) -> list[Probe]:
    encoded = model.tokenizer.encode_all(_TEXTS)
    scores = _scores(model, list(encoded.values()))
    return [Probe(text=text, ids=ids, score=score) for (text, ids), score in zip(encoded.items(), scores, strict=True)]


def check(model: SpanModel, probes: Sequence[Probe], where: str, *, scored: bool = True) -> None:
    fix = "Install the library versions that its manifest lists."
    for probe in probes:
        if (ids := model.tokenizer.encode(probe["text"])) != probe["ids"]:
            raise SpanscoreError(f"{where}: {probe['text']!r} is tokenized as {ids}, not as {probe['ids']}. {fix}")
    if not scored or not probes:
        return
    texts = [probe["ids"] for probe in probes]
    for probe, value in zip(probes, _scores(model, texts), strict=True):
        # A stored score may come from a padded batch, which an encoder that sees its padding cannot repeat.
        if model.unpadded and len(probe["ids"]) < max(map(len, texts)):
            continue
        if not abs(value - probe["score"]) <= TOLERANCE:
            raise SpanscoreError(f"{where}: {probe['text']!r} scores {value:.4f}, not {probe['score']:.4f}. {fix}")
