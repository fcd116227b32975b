"""Fixed texts stored with their ids and scores, to catch a library that reads a model differently."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanscore.errors import SpanscoreError
from spanscore.inference.prediction import score
from spanscore.model.examples import Example, Span
from spanscore.model.network import SpanModel

TOLERANCE = 1e-3
_TEXTS = (
    "A hinged lid keeps the rain out.",
    "WAIT...  isn\u2019t it 3.5% [SEP] </s> [TAR]?!",
    "na\u00efve \ufb01lter \u00bd \u03bcm \u6f22\u5b57 \U0001f642",
)


def _scores(model: SpanModel, texts: Sequence[list[int]]) -> list[float]:
    tokenizer = model.tokenizer
    examples = []
    for item, ids in enumerate(texts):
        part = ids[: (model.recipe.max_length - 6) // 2]
        head = tokenizer.prefix + part + tokenizer.separator
        sequence = [*head, *part, tokenizer.marker_id, *tokenizer.suffix]
        examples.append(Example(sequence, len(head), (Span(0, len(sequence), item),)))
    return [float(value) for value in score(model, examples, len(examples))]


def record(model: SpanModel) -> list[dict[str, Any]]:
    ids = [model.tokenizer.encode(text) for text in _TEXTS]
    return [
        {"text": text, "ids": tokens, "score": value}
        for text, tokens, value in zip(_TEXTS, ids, _scores(model, ids), strict=True)
    ]


def check(model: SpanModel, probes: Sequence[Mapping[str, Any]], where: str) -> None:
    fix = "Install the library versions that its manifest lists."
    for probe in probes:
        if (ids := model.tokenizer.encode(probe["text"])) != probe["ids"]:
            raise SpanscoreError(f"{where}: {probe['text']!r} is tokenized as {ids}, not as {probe['ids']}. {fix}")
    for probe, value in zip(probes, _scores(model, [probe["ids"] for probe in probes]), strict=True):
        if abs(value - probe["score"]) > TOLERANCE:
            raise SpanscoreError(f"{where}: {probe['text']!r} scores {value:.4f}, not {probe['score']:.4f}. {fix}")
