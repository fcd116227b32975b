"""Training the networks that weigh a language model's measures beside the comparisons' verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from authorship.passages.cases import Corpus, KnownCase, TrainingText
from authorship.passages.comparisons import Table
from authorship.passages.detector import (
    FIRST_LOOKS,
    KNOWN_GAINS,
    LONG_LOOKS,
    Evidence,
    comparison_rows,
    evidence_of,
    logits_with_gains,
    standardised,
    take_long_looks,
)
from authorship.passages.gains import PLACE_MEASURES, boundary_measures, known_measures
from authorship.passages.language_model import LanguageModel
from authorship.passages.optimising import BATCH_TEXTS, hypothesis_loss, new_layers, optimise, right_hypotheses
from authorship.passages.readings import Readings, read_lines, tokens_to_read
from authorship.passages.recipe import DetectorRecipe
from evaluator.metrics import Floats
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress, overall_progress

# Reading is slow, so there are few texts to learn from. The networks are small, and measures are dropped at random.
_WIDTH, _EPOCHS, _DROPOUT = 16, 20, 0.4


def _scaling(name: str, measures: Table) -> dict[str, Table]:
    return {f"{name}.centre": np.nanmean(measures, 0), f"{name}.spread": np.nanstd(measures, 0) + 1e-3}


def _fit_network(
    name: str,
    texts: Sequence[TrainingText],
    logits: Sequence[Any],
    readings: Sequence[Readings],
    recipe: DetectorRecipe,
) -> tuple[dict[str, Table], list[Evidence]]:
    """The weights of the network `name`, and each text's evidence under weights that were fitted without its fold."""
    measures = [boundary_measures(reading) for reading in readings]
    scaling = _scaling(name, np.concatenate(measures))
    folds = np.array([text.fold for text in texts])
    inputs = [torch.from_numpy(standardised(scaling, name, table)) for table in measures]
    given = [(torch.from_numpy(changes), torch.from_numpy(inserts)) for changes, inserts in logits]
    ends = [torch.from_numpy(comparison_rows(text.hypotheses)[1][:, 1:]) for text in texts]
    priors = [torch.from_numpy(text.hypotheses.log_priors()).float() for text in texts]
    right = [torch.tensor(right_hypotheses(text)) for text in texts]

    def fitted(rows: Any) -> dict[str, Table]:
        shapes = {"hidden": (PLACE_MEASURES, _WIDTH), "output": (_WIDTH, 3), "direct": (PLACE_MEASURES, 3)}
        weights = new_layers({f"{name}.{layer}": shape for layer, shape in shapes.items()})
        weights[f"{name}.trust"] = torch.full((2,), 0.7, requires_grad=True)

        def odds(n: int) -> torch.Tensor:
            some = torch.nn.functional.dropout(inputs[n], _DROPOUT)
            return torch.cat(logits_with_gains(weights, name, some, given[n], ends[n])) + priors[n]

        def loss(batch: Any) -> torch.Tensor:
            return hypothesis_loss([odds(n) for n in batch], [right[n] for n in batch])

        return optimise(weights, rows, BATCH_TEXTS, loss, recipe.changed(detector_epochs=_EPOCHS)) | scaling

    without = {fold: fitted(np.flatnonzero(folds != fold)) for fold in np.unique(folds)}
    each = zip(texts, logits, readings, strict=True)
    held_out = [evidence_of(text.hypotheses, both, without[text.fold], name, reading) for text, both, reading in each]
    return fitted(np.arange(len(texts))), held_out


def fit_gains(
    corpus: Corpus, texts: Sequence[TrainingText], logits: Sequence[Any], model: LanguageModel, recipe: DetectorRecipe
) -> tuple[dict[str, Table], Floats]:
    """The weights for `texts`, whose comparisons have the held-out `logits`, and each one's held-out score."""
    if len({text.fold for text in texts}) < 2:
        raise SpanscoreError("The documents that the language model reads lie in one fold. Raise `read_documents`.")
    lines = [corpus.lines_of(text.rows) for text in texts]
    with overall_progress("Reading", lambda: sum(tokens_to_read(text, model) for text in lines)):
        readings = [read_lines(text, model) for text in lines]
        first_weights, evidence = _fit_network(FIRST_LOOKS, texts, logits, readings, recipe)
        for reading, found in zip(readings, evidence, strict=True):
            take_long_looks(reading, found, model)
    weights, evidence = _fit_network(LONG_LOOKS, texts, logits, readings, recipe)
    return first_weights | weights, np.array([found.total for found in evidence])


def fit_known_gains(
    corpus: Corpus, cases: Sequence[KnownCase], logits: Floats, model: LanguageModel
) -> tuple[dict[str, Table], Floats]:
    """The same for `cases` of known writing."""
    rows = []
    with Progress("Reading known writing", len(cases)) as progress:
        for case, logit in zip(cases, logits, strict=True):
            rows.append([logit, *known_measures(corpus.lines_of(case.known), corpus.lines_of(case.questioned), model)])
            progress.advance()
    table = np.array(rows, dtype=np.float32)
    scaling = _scaling(KNOWN_GAINS, table)
    measures = standardised(scaling, KNOWN_GAINS, table)
    scores = np.zeros(len(cases))
    labels, folds = np.array([case.two_authors for case in cases]), np.array([case.fold for case in cases])
    for fold in np.unique(folds):
        others = LogisticRegression().fit(measures[folds != fold], labels[folds != fold])
        scores[folds == fold] = others.decision_function(measures[folds == fold])
    fitted = LogisticRegression().fit(measures, labels)
    return scaling | {f"{KNOWN_GAINS}.weight": fitted.coef_.T, f"{KNOWN_GAINS}.bias": fitted.intercept_}, scores
