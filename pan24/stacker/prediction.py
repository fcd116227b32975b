"""Predicting with a model folder that has a stacker."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from evaluator.pan.layout import LEVELS
from pan24.members import member_scores
from pan24.recipe import THRESHOLD
from pan24.stacker.crf import RUN
from pan24.stacker.features import describe
from pan24.stacker.storage import load_stacker
from spanscore.errors import UsageError, suggestion
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest, Stage

log = logging.getLogger(__name__)

# Memory does not grow with the input.
_DOCUMENTS_AT_ONCE = 1024


def encoder_scores(
    documents: Sequence[Sequence[str]], folder: Path, manifest: Manifest, runtime: Runtime
) -> torch.Tensor:
    """`[j, d]` is the members' score of paragraphs `j - d - 1` and `j`, and 0.5 where there is none."""
    # A pair model would need a pass for every further pair.
    reach = RUN if manifest.members[0].recipe["layout"] == "paragraphs" else 1
    places = torch.tensor([place for document in documents for place in range(len(document))])
    paired = torch.arange(RUN) < places.clamp(max=reach)[:, None]
    pairs = [(d[j - gap - 1], d[j]) for d in documents for j in range(len(d)) for gap in range(min(j, reach))]
    read = pairs if reach > 1 else documents
    scores = torch.from_numpy(member_scores(read, [None] * len(read), folder, manifest, runtime))
    return torch.full(paired.shape, 0.5, dtype=scores.dtype).index_put((paired,), scores)


def stacked(
    documents: Sequence[Sequence[str]],
    levels: Sequence[str | None],
    folder: Path,
    manifest: Manifest,
    stage: Stage,
    runtime: Runtime,
) -> tuple[list[float], list[float]]:
    """The probability of every boundary, and the threshold of every document."""
    if wrong := sorted(set(filter(None, levels)) - set(LEVELS)):
        raise UsageError(f"'{wrong[0]}' is not a level. {suggestion(wrong[0], LEVELS)}")
    stacker, topics = load_stacker(folder, manifest, stage, runtime.device)
    runtime.prepare(topics.model, str(folder / stage.name))
    if unknown := sorted(set(filter(None, levels)) - set(stacker.levels)):
        log.warning("%s was not trained on %s, and reads those documents as of no level.", folder, ", ".join(unknown))

    numbers = [number for number, document in enumerate(documents) if len(document) > 1]
    encoder = encoder_scores([documents[number] for number in numbers], folder, manifest, runtime)
    probabilities, thresholds = [], torch.full((len(documents),), THRESHOLD, dtype=torch.float64)
    for start in range(0, len(numbers), _DOCUMENTS_AT_ONCE):
        some = numbers[start : start + _DOCUMENTS_AT_ONCE]
        texts = [text for number in some for text in documents[number]]
        features = describe([documents[n] for n in some], topics.of(texts, runtime.batch_tokens), stacker.idf)
        scores, thresholds[some] = stacker.judge(features, encoder[: len(texts)], [levels[n] for n in some])
        probabilities += scores.tolist()
        encoder = encoder[len(texts) :]
    return probabilities, thresholds.tolist()
