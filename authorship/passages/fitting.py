"""Training a detector. Every score that sets a p-value comes from weights that saw none of that fold's authors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from authorship.compose.takeovers import MACHINE
from authorship.passages.cases import Case, Corpus, TrainingText, first_of_each, group_of, kind_of
from authorship.passages.comparisons import Table
from authorship.passages.detector import (
    KNOWN,
    SHORT,
    SHORT_TOKENS,
    WITHIN,
    Detector,
    evidence_of,
    layer,
    pair_logits,
    standardised,
    two_sides,
)
from authorship.passages.gain_fitting import fit_gains, fit_known_gains
from authorship.passages.genres import fit_genres, profile_of
from authorship.passages.language_model import LanguageModel
from authorship.passages.pair_fitting import Pairs, pair_models
from authorship.passages.recipe import DetectorRecipe
from authorship.passages.text_fitting import TextBatches, fit_texts, text_logits
from evaluator.metrics import Floats
from evaluator.pan.corpus import Document
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress
from spanscore.seeding import derive

# A genre sets p-values of its own if it has so many held-out cases of one author. So many scores of each are kept.
_FEWEST_SCORES, _KEPT_SCORES = 100, 1000
# Each band of lengths, by its fewest words, gets its own share of missed changes.
_LENGTH_BANDS = (0, 300, 800)


def _inputs(corpus: Corpus, text: TrainingText, weights: dict[str, Table]) -> torch.Tensor:
    """The `inputs` of `hypothesis_logits` for one text, in half precision, since all texts' are kept."""
    detector = Detector(corpus.vocabulary, weights, {}, {}, [])
    return torch.from_numpy(detector.inputs(WITHIN, corpus.counts.of(text.rows), text.hypotheses.comparisons)).half()


def _kept(scores: Floats) -> list[float]:
    """At most `_KEPT_SCORES` quantiles of `scores`."""
    return list(np.quantile(scores, np.linspace(0, 1, min(len(scores), _KEPT_SCORES))).round(3).tolist())


def _by_genre(scores: Floats, genres: NDArray[np.str_]) -> dict[str, list[float]]:
    large = [str(genre) for genre in np.unique(genres) if (genres == genre).sum() >= _FEWEST_SCORES]
    return {genre: _kept(scores[genres == genre]) for genre in large} or {"all": _kept(scores)}


def _by_length(scores: Floats, genres: NDArray[np.str_], short: NDArray[np.bool_]) -> dict[str, dict[str, list[float]]]:
    """`_by_genre` for longer and for `short` texts. A genre with few of either gives the scores of all its texts."""
    of_any_length = _by_genre(scores, genres)
    groups = {}
    for group, chosen in ((WITHIN, ~short), (SHORT, short)):
        by_genre = {name: scores[chosen & (genres == name)] for name in of_any_length}
        groups[group] = of_any_length | {name: _kept(s) for name, s in by_genre.items() if len(s) >= 2 * _FEWEST_SCORES}
    return groups


def _two_authors(
    detector: Detector, corpus: Corpus, texts: Sequence[TrainingText], scores: Floats
) -> dict[str, list[float]]:
    """The `two_authors` of `detector`, from the held-out `scores` of `texts`."""
    by_band = defaultdict(list)
    for text, score in zip(texts, scores, strict=True):
        if len(text.changes) == 1:
            counts = corpus.counts.of(text.rows)
            (p_value,) = detector.p_values(np.array([score]), counts.sizes.sum(), detector.genres_of(counts))
            by_band[max(fewest for fewest in _LENGTH_BANDS if fewest <= text.words)].append(p_value)
    return {str(band): _kept(np.log(by_band[band])) for band in sorted(by_band)}


def _fit_known(detector: Detector, corpus: Corpus, recipe: DetectorRecipe) -> None:
    """Add what compares a text with known writing, unless too few authors have two works."""
    generator = np.random.default_rng(derive(recipe.seed, "known"))
    cases = list(corpus.known_cases(min(recipe.detector_known_cases, len(corpus.texts)), generator))
    pairs = Pairs.of(
        Case(*two_sides(corpus.counts, known, questioned), two_authors, genre, fold)
        for known, questioned, two_authors, genre, fold in cases
    )
    if pairs is None or len(np.unique(pairs.folds)) < 2:
        return
    folds, weights = pair_models(KNOWN, pairs, recipe)
    scores = np.zeros(len(cases))
    chosen = list(range(len(cases)))
    for fold, without in folds.items():
        rows = pairs.folds == fold
        habit_scores = layer(without, f"{KNOWN}.habits", pairs.habits[rows].float().numpy())[:, 0]
        scores[rows] = pair_logits(without, KNOWN, standardised(without, KNOWN, pairs.similarities[rows]), habit_scores)
    if model := detector.language_model:
        chosen = first_of_each([case.genre for case in cases], recipe.read_known_cases)
        of_gains, scores = fit_known_gains(corpus, [cases[n] for n in chosen], scores[chosen], model)
        weights |= of_gains
    two_authors = pairs.two_authors[chosen]
    genres = _calibration_groups(pairs.genres[chosen], recipe)
    detector.weights = {**detector.weights, **_as_stored(weights)}
    detector.one_author[KNOWN] = _by_genre(scores[~two_authors], genres[~two_authors])
    detector.unlike_known = _kept(np.log(detector.known_p_values(scores[two_authors])))


def _calibration_groups(genres: NDArray[np.str_], recipe: DetectorRecipe) -> NDArray[np.str_]:
    return np.full(len(genres), "all") if recipe.calibrate_across_genres else genres


def _as_stored(weights: dict[str, Table]) -> dict[str, Table]:
    return {name: array.astype(np.float16).astype(np.float32) for name, array in weights.items()}


def _fit_comparisons(corpus: Corpus, recipe: DetectorRecipe) -> tuple[dict[str, Table], list[tuple[Table, Table]]]:
    """The weights that judge a text by its comparisons, and each text's held-out `hypothesis_logits`."""
    texts = corpus.texts
    folds = np.array([text.fold for text in corpus.texts])
    pairs: Any = Pairs.of(corpus.within_cases(np.random.default_rng(derive(recipe.seed, "within"))))
    by_fold, weights = pair_models(WITHIN, pairs, recipe)
    del pairs
    inputs = []
    with Progress("Comparing passages", sum(len(text.rows) for text in texts)) as progress:
        for text in texts:
            inputs.append(_inputs(corpus, text, by_fold[text.fold]))
            progress.advance(len(text.rows))
    batches = TextBatches(texts, inputs)
    logits = dict[int, tuple[Table, Table]]()
    with Progress("Fitting the detector", len(by_fold) + 1) as progress:
        for fold in by_fold:
            held_out = np.flatnonzero(folds == fold)
            without = fit_texts(batches, np.flatnonzero(folds != fold), recipe)
            logits |= zip(held_out.tolist(), text_logits(batches, without, held_out), strict=True)
            progress.advance()
        weights |= fit_texts(batches, np.arange(len(texts)), recipe)
    return weights, [logits[place] for place in range(len(texts))]


def fit_detector(
    documents: Sequence[Document], recipe: DetectorRecipe, languages: list[str], model: LanguageModel | None = None
) -> Detector:
    """Train a detector on `documents`, which are in `languages`, with the recipe's language `model` if it has one."""
    corpus = Corpus(documents, recipe.seed, folds_of_genres=recipe.calibrate_across_genres)
    texts = corpus.texts
    if any(len({text.fold for text in texts if bool(text.changes) == wanted}) < 2 for wanted in (True, False)):
        raise SpanscoreError(
            "The passage detector needs documents with one author and with several, in two folds or more. "
            "`pan24 compose` makes them from ten authors or more."
        )
    torch.manual_seed(derive(recipe.seed, "detector"))
    weights, logits = _fit_comparisons(corpus, recipe)
    if model:
        # By their numbers, so that any recipe reads the same documents, and can use another's readings.
        order = sorted(range(len(texts)), key=lambda place: texts[place].document.problem.zfill(20))
        groups = [group_of(texts[place].document) for place in order]
        chosen = [order[place] for place in first_of_each(groups, recipe.read_documents)]
        texts = [texts[place] for place in chosen]
        of_gains, scores = fit_gains(corpus, texts, [logits[place] for place in chosen], model)
        weights |= of_gains
    else:
        each = zip(texts, logits, strict=True)
        scores = np.array([evidence_of(text.hypotheses, both, weights, None).total for text, both in each])

    folds, genres = np.array([text.fold for text in texts]), np.array([text.genre for text in texts])
    tokens = np.array([corpus.counts.sizes[text.rows].sum() for text in texts])
    # The rate of false alarms is that of people's single works. The other kinds would leave it almost unused.
    alone = np.array([not text.changes and kind_of(text.document) not in ("works", MACHINE) for text in texts])
    alone = alone if alone.any() else np.array([not text.changes for text in texts])
    one_author = _by_length(scores[alone], _calibration_groups(genres[alone], recipe), tokens[alone] < SHORT_TOKENS)
    if len(names := sorted(one_author[WITHIN])) > 1:
        profiles = np.stack([profile_of(corpus.counts.of(text.rows)) for text in texts])
        fitted = fit_genres(names, profiles, tokens, genres, folds)
        weights |= {f"genres.{field}": array for field, array in fitted._asdict().items()}
    detector = Detector(corpus.vocabulary, _as_stored(weights), one_author, {}, languages, language_model=model)
    detector.two_authors = _two_authors(detector, corpus, texts, scores)
    _fit_known(detector, corpus, recipe)
    return detector
