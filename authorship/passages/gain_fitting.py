"""Training the layers that weigh a language model's measures."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from authorship.passages.cases import Corpus, KnownCase, TrainingText
from authorship.passages.comparisons import Table
from authorship.passages.detector import GAINS, KNOWN_GAINS, comparison_rows, evidence_of, gain_logits, standardised
from authorship.passages.gains import PLACE_MEASURES, boundary_measures, known_measures
from authorship.passages.language_model import LanguageModel
from authorship.passages.optimising import hypothesis_loss, right_hypotheses
from authorship.passages.readings import read_lines, tokens_to_read
from evaluator.metrics import Floats
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress, overall_progress

# Reading is slow, so there are few texts to learn from, and the weights need a strong L2 penalty.
_PENALTY = 10


def _scaling(name: str, measures: Table) -> dict[str, Table]:
    return {f"{name}.centre": np.nanmean(measures, 0), f"{name}.spread": np.nanstd(measures, 0) + 1e-3}


def _fit_layer(texts: Sequence[TrainingText], measures: Sequence[Table]) -> dict[str, Table]:
    """The weights of `gain_logits`: a logistic regression over each text's hypotheses, from its `measures`."""
    scaling = _scaling(GAINS, np.concatenate(measures))
    inputs = [torch.from_numpy(standardised(scaling, GAINS, table)) for table in measures]
    ends = [torch.from_numpy(comparison_rows(text.hypotheses)[1][:, 1:]) for text in texts]
    priors = [torch.from_numpy(text.hypotheses.log_priors()).float() for text in texts]
    right = [torch.tensor(right_hypotheses(text)) for text in texts]
    weight, bias = torch.zeros(PLACE_MEASURES, 3, requires_grad=True), torch.zeros(3, requires_grad=True)
    weights = {f"{GAINS}.weight": weight, f"{GAINS}.bias": bias}
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        each = zip(inputs, ends, priors, strict=True)
        odds = [torch.cat(gain_logits(weights, table, its_ends)) + prior for table, its_ends, prior in each]
        value = hypothesis_loss(odds, right) + _PENALTY * weight.square().sum() / len(texts)
        value.backward()
        return value

    optimiser.step(loss)
    return scaling | {name: tensor.detach().numpy() for name, tensor in weights.items()}


def fit_gains(
    corpus: Corpus, texts: Sequence[TrainingText], logits: Sequence[Any], model: LanguageModel
) -> tuple[dict[str, Table], Floats]:
    """The weights for `texts`, whose comparisons have the held-out `logits`, and each one's held-out score."""
    folds = np.array([text.fold for text in texts])
    if len(np.unique(folds)) < 2:
        raise SpanscoreError("The documents that the language model reads lie in one fold. Raise `read_documents`.")
    lines = [corpus.lines_of(text.rows) for text in texts]
    with overall_progress("Reading", lambda: sum(tokens_to_read(text, model) for text in lines)):
        measures = [boundary_measures(read_lines(text, model)) for text in lines]
    without = {
        fold: _fit_layer(list(compress(texts, folds != fold)), list(compress(measures, folds != fold)))
        for fold in np.unique(folds)
    }
    each = zip(texts, logits, measures, strict=True)
    scores = [evidence_of(text.hypotheses, both, without[text.fold], table).total for text, both, table in each]
    return _fit_layer(texts, measures), np.array(scores)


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
