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


def _score(model: SpanModel, ids: list[int]) -> float:
    tokenizer, part = model.tokenizer, ids[: (model.recipe.max_length - 6) // 2]
    head = tokenizer.prefix + part + tokenizer.separator
    sequence = [*head, *part, tokenizer.marker_id, *tokenizer.suffix]
    batch = model.collate([Example(sequence, len(head), (Span(0, len(sequence), 0),))])
    with torch.no_grad():
        return float(model.span_scores(batch, model.eval()(batch)))


def record(model: SpanModel) -> list[Probe]:
    return [
        Probe(text=text, ids=ids, score=_score(model, ids)) for text, ids in model.tokenizer.encode_all(_TEXTS).items()
    ]


def check(model: SpanModel, probes: Sequence[Probe], where: str, *, scored: bool = True) -> None:
    fix = "Install the library versions that its manifest lists."
    for probe in probes:
        if (ids := model.tokenizer.encode(probe["text"])) != probe["ids"]:
            raise SpanscoreError(f"{where}: {probe['text']!r} is tokenized as {ids}, not as {probe['ids']}. {fix}")
        # Stored probes were scored in one padded batch, which an encoder that sees its padding cannot repeat.
        if not scored or (model.unpadded and len(ids) < max(len(other["ids"]) for other in probes)):
            continue
        if not abs((value := _score(model, ids)) - probe["score"]) <= TOLERANCE:
            raise SpanscoreError(f"{where}: {probe['text']!r} scores {value:.4f}, not {probe['score']:.4f}. {fix}")
