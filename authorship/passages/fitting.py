"""Training a detector. Every score that sets a p-value comes from weights that saw none of that fold's authors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from authorship.passages.cases import Case, Corpus, Text
from authorship.passages.comparisons import HABIT_MEASURES, Table
from authorship.passages.detector import (
    KNOWN,
    SHORT,
    SHORT_TOKENS,
    WITHIN,
    Detector,
    comparison_rows,
    hypothesis_logits,
    layer,
    measured,
    pair_logits,
    standardised,
)
from authorship.passages.genres import fit_genres, profile_of
from authorship.passages.hypotheses import SCALES
from authorship.passages.recipe import DetectorRecipe
from evaluator.metrics import Floats
from spanscore.errors import SpanscoreError
from spanscore.io.progress import Progress
from spanscore.seeding import derive

Tensors = dict[str, torch.Tensor]

_BATCH_PAIRS, _BATCH_TEXTS = 128, 32
# So that a small corpus is trained for long enough.
_FEWEST_STEPS = 200
# A genre sets p-values of its own if it has so many held-out cases of one author. So many scores of each are kept.
_FEWEST_SCORES, _KEPT_SCORES = 100, 1000
# Each band of lengths, by its fewest words, gets its own share of missed changes.
_LENGTH_BANDS = (0, 300, 800)


class Pairs(NamedTuple):
    """Comparisons to train on, a row each. `habits` is in half precision, since it is large."""

    similarities: Table
    habits: torch.Tensor
    two_authors: NDArray[np.bool_]
    genres: NDArray[np.str_]
    folds: NDArray[np.int_]

    @classmethod
    def of(cls, cases: Iterable[Case]) -> "Pairs | None":
        similarities, habits, described = [], [], list[Any]()
        for case in cases:
            for places, own_similarities, own_habits in measured(case.counts, case.comparisons):
                similarities.append(own_similarities)
                habits.append(torch.from_numpy(own_habits).half())
                described += [case[2:]] * len(places)
        if not described:
            return None
        two_authors, genres, folds = map(np.array, zip(*described, strict=True))
        return cls(np.concatenate(similarities), torch.cat(habits), two_authors, genres, folds)


def _new_layers(shapes: dict[str, tuple[int, int]]) -> Tensors:
    weights: Tensors = {}
    for name, (inputs, outputs) in shapes.items():
        scale = 0 if name.endswith("habits") else inputs**-0.5
        weights |= {f"{name}.weight": scale * torch.randn(inputs, outputs), f"{name}.bias": torch.zeros(outputs)}
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def _optimise(
    weights: Tensors, rows: Any, batch: int, loss: Callable[[Any], torch.Tensor], recipe: DetectorRecipe
) -> dict[str, Table]:
    """Minimise the mean `loss` of batches of `rows`, and return the weights."""
    # The habits' many weights each have little evidence, so they move slowly and are held near 0.
    groups = [
        {"params": [tensor], "lr": 1e-3, "weight_decay": recipe.detector_habit_decay}
        if name.endswith("habits.weight")
        else {"params": [tensor], "lr": 3e-3, "weight_decay": recipe.detector_weight_decay}
        for name, tensor in weights.items()
    ]
    optimiser, steps = torch.optim.AdamW(groups, fused=True), -(-len(rows) // batch)
    epochs = max(recipe.detector_epochs, _FEWEST_STEPS // steps)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * steps)
    for _ in range(epochs):
        for places in torch.randperm(len(rows)).split(batch):
            optimiser.zero_grad()
            loss(rows[places.numpy()]).backward()
            optimiser.step()
            schedule.step()
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def _fit_pairs(
    question: str, pairs: Pairs, rows: Any, scaling: dict[str, Table], recipe: DetectorRecipe
) -> dict[str, Table]:
    """The weights of `pair_logits` and of the habits, from the `rows` of `pairs`."""
    measures = torch.from_numpy(standardised(scaling, question, pairs.similarities))
    labels, centre = (
        torch.from_numpy(pairs.two_authors).float(),
        pairs.habits[rows[:: len(rows) // 2000 + 1]].float().mean(0),
    )
    width = recipe.detector_width
    shapes = {"hidden": (measures.shape[1], width), "output": (width, 1), "habits": (HABIT_MEASURES, 1)}
    weights = _new_layers({f"{question}.{name}": shape for name, shape in shapes.items()})

    def loss(batch: Any) -> torch.Tensor:
        scores = layer(weights, f"{question}.habits", pairs.habits[batch].float() - centre)[:, 0]
        return binary_cross_entropy_with_logits(pair_logits(weights, question, measures[batch], scores), labels[batch])

    fitted = _optimise(weights, rows, _BATCH_PAIRS, loss, recipe)
    fitted[f"{question}.habits.bias"] -= centre.numpy() @ fitted[f"{question}.habits.weight"]
    return fitted | scaling


def _pair_models(
    question: str, pairs: Pairs, recipe: DetectorRecipe
) -> tuple[dict[int, dict[str, Table]], dict[str, Table]]:
    """For each fold, the weights that were trained without it, and the mean of them all as one wider network."""
    scaling = {f"{question}.centre": pairs.similarities.mean(0), f"{question}.spread": pairs.similarities.std(0) + 1e-3}
    folds = {
        int(n): _fit_pairs(question, pairs, np.flatnonzero(pairs.folds != n), scaling, recipe)
        for n in np.unique(pairs.folds)
    }
    mean: dict[str, Any] = {}
    for name in next(iter(folds.values())):
        each = [own[name] for own in folds.values()]
        if ".hidden." in name:
            mean[name] = np.concatenate(each, axis=-1)
        elif name.endswith("output.weight"):
            mean[name] = np.concatenate(each) / len(each)
        else:
            mean[name] = np.mean(each, axis=0)
    return folds, mean


def _inputs(corpus: Corpus, text: Text, weights: dict[str, Table]) -> torch.Tensor:
    """The `inputs` of `hypothesis_logits` for one text, in half precision, since all texts' are kept."""
    detector = Detector(corpus.vocabulary, weights, {}, {}, [])
    return torch.from_numpy(detector.inputs(WITHIN, corpus.counts.of(text.rows), text.hypotheses.comparisons)).half()


class TextBatches:
    """Scores every hypothesis of several `texts` at once. `inputs` has each text's comparisons."""

    def __init__(self, texts: Sequence[Text], inputs: Sequence[torch.Tensor]) -> None:
        self.texts, self.inputs = texts, inputs
        self.rows = [tuple(map(torch.from_numpy, comparison_rows(text.hypotheses))) for text in texts]
        self.priors = [torch.from_numpy(text.hypotheses.log_priors()).float() for text in texts]
        self.right = [torch.tensor(_right_hypotheses(text)) for text in texts]

    def log_odds(self, weights: Tensors, batch: Sequence[int], shift: float = 0) -> torch.Tensor:
        """[texts, hypotheses], filled up with minus infinity.

        In training, all of a text's inputs move by one random offset of spread `shift`, as a new genre would move them.
        """
        inputs = [self.inputs[n].float() for n in batch]
        if shift:
            inputs = [own + shift * torch.randn(own.shape[1]) for own in inputs]
        starts = np.cumsum([0] + [len(self.inputs[n]) for n in batch])
        rows = [
            torch.cat([self.rows[n][kind] + int(start) for n, start in zip(batch, starts, strict=False)])
            for kind in (0, 1)
        ]
        logits = hypothesis_logits(weights, torch.cat(inputs), *rows)
        changes, inserts = (own.split([len(self.rows[n][kind]) for n in batch]) for kind, own in enumerate(logits))
        each = [torch.cat(own) + self.priors[n] for n, *own in zip(batch, changes, inserts, strict=True)]
        return torch.nn.utils.rnn.pad_sequence(each, batch_first=True, padding_value=-torch.inf)

    def loss(self, weights: Tensors, batch: Sequence[int], shift: float) -> torch.Tensor:
        """Cross-entropy over all hypotheses and that of one author, whose log odds are 0."""
        odds = self.log_odds(weights, batch, shift)
        right = torch.nn.utils.rnn.pad_sequence([self.right[n] for n in batch], batch_first=True)
        one_author = torch.where(right.any(1, keepdim=True), -torch.inf, 0.0)
        of_right = torch.cat([odds.masked_fill(~right, -torch.inf), one_author], 1).logsumexp(1)
        return (torch.nn.functional.pad(odds, (0, 1)).logsumexp(1) - of_right).mean()


def _right_hypotheses(text: Text) -> list[bool]:
    """The hypothesis that is the whole truth or, if there is none, those that are a part of it."""
    changes = text.hypotheses.changes()
    return [own == text.changes if text.changes in changes else set(own) <= set(text.changes) for own in changes]


def fit_texts(batches: TextBatches, rows: Any, recipe: DetectorRecipe) -> dict[str, Table]:
    """The weights of `hypothesis_logits`, from the texts `rows`."""
    width = recipe.detector_width
    shapes = {"comparison": (batches.inputs[0].shape[1], width)}
    for name, comparisons in (("change", SCALES), ("insert", 3)):
        shapes |= {f"{name}.hidden": (comparisons * width, width), f"{name}.output": (width, 1)}
    weights = _new_layers(shapes)
    return _optimise(
        weights, rows, _BATCH_TEXTS, lambda batch: batches.loss(weights, batch, recipe.detector_shift), recipe
    )


def text_scores(batches: TextBatches, weights: dict[str, Table], rows: Any) -> Floats:
    """`Evidence.total` of the texts `rows`."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    parts = np.array_split(rows, len(rows) // 256 + 1)
    return torch.cat([batches.log_odds(tensors, part.tolist()).logsumexp(1) for part in parts]).double().numpy()


def _kept(scores: Floats) -> list[float]:
    """At most `_KEPT_SCORES` quantiles of `scores`."""
    return list(np.quantile(scores, np.linspace(0, 1, min(len(scores), _KEPT_SCORES))).round(3).tolist())


def _by_genre(scores: Floats, genres: NDArray[np.str_]) -> dict[str, list[float]]:
    large = [str(genre) for genre in np.unique(genres) if (genres == genre).sum() >= _FEWEST_SCORES]
    return {genre: _kept(scores[genres == genre]) for genre in large} or {"all": _kept(scores)}


def _by_length(scores: Floats, genres: NDArray[np.str_], short: NDArray[np.bool_]) -> dict[str, dict[str, list[float]]]:
    """`_by_genre` for longer and for `short` texts. A genre with few of either gives the scores of all its texts."""
    of_any_length, groups = _by_genre(scores, genres), {}
    for group, chosen in ((WITHIN, ~short), (SHORT, short)):
        own = {name: scores[chosen & (genres == name)] for name in of_any_length}
        groups[group] = of_any_length | {name: _kept(s) for name, s in own.items() if len(s) >= 2 * _FEWEST_SCORES}
    return groups


def _two_authors(detector: Detector, corpus: Corpus, scores: Floats) -> dict[str, list[float]]:
    """The `two_authors` of `detector`, from the held-out `scores` of all texts."""
    by_band = defaultdict(list)
    for text, score in zip(corpus.texts, scores, strict=True):
        if len(text.changes) == 1:
            counts = corpus.counts.of(text.rows)
            (p_value,) = detector.p_values(np.array([score]), counts.sizes.sum(), detector.genres_of(counts))
            by_band[max(fewest for fewest in _LENGTH_BANDS if fewest <= text.words)].append(p_value)
    return {str(band): _kept(np.log(by_band[band])) for band in sorted(by_band)}


def _fit_known(corpus: Corpus, recipe: DetectorRecipe) -> tuple[dict[str, Table], dict[str, list[float]]] | None:
    """The weights for known writing and the held-out scores of one author, unless too few authors have two works."""
    generator = np.random.default_rng(derive(recipe.seed, "known"))
    pairs = Pairs.of(corpus.known_cases(min(recipe.detector_known_cases, len(corpus.texts)), generator))
    if pairs is None or len(np.unique(pairs.folds)) < 2:
        return None
    folds, weights = _pair_models(KNOWN, pairs, recipe)
    scores = np.zeros(len(pairs.folds))
    for fold, own in folds.items():
        rows = pairs.folds == fold
        habit_scores = layer(own, f"{KNOWN}.habits", pairs.habits[rows].float().numpy())[:, 0]
        scores[rows] = pair_logits(own, KNOWN, standardised(own, KNOWN, pairs.similarities[rows]), habit_scores)
    return weights, _by_genre(scores[~pairs.two_authors], pairs.genres[~pairs.two_authors])


def fit_detector(corpus: Corpus, recipe: DetectorRecipe, languages: list[str]) -> Detector:
    """Train a detector on `corpus`, whose texts are in `languages`."""
    texts = corpus.texts
    folds, genres = np.array([text.fold for text in texts]), np.array([text.genre for text in texts])
    changed = np.array([bool(text.changes) for text in texts])
    if len(set(folds[changed])) < 2 or len(set(folds[~changed])) < 2:
        raise SpanscoreError(
            "The passage detector needs documents with one author and with several, in two folds or more. "
            "`pan24 compose` makes them from ten authors or more."
        )
    torch.manual_seed(derive(recipe.seed, "detector"))
    pairs: Any = Pairs.of(corpus.within_cases(np.random.default_rng(derive(recipe.seed, "within"))))
    by_fold, weights = _pair_models(WITHIN, pairs, recipe)
    del pairs
    inputs = []
    with Progress("Comparing passages", sum(len(text.rows) for text in texts)) as progress:
        for text in texts:
            inputs.append(_inputs(corpus, text, by_fold[text.fold]))
            progress.advance(len(text.rows))
    batches, scores = TextBatches(texts, inputs), np.zeros(len(texts))
    with Progress("Fitting the detector", len(by_fold) + 1) as progress:
        for fold in by_fold:
            held_out = np.flatnonzero(folds == fold)
            scores[held_out] = text_scores(batches, fit_texts(batches, np.flatnonzero(folds != fold), recipe), held_out)
            progress.advance()
        weights |= fit_texts(batches, np.arange(len(texts)), recipe)

    tokens = np.array([corpus.counts.sizes[text.rows].sum() for text in texts])
    one_author = _by_length(scores[~changed], genres[~changed], tokens[~changed] < SHORT_TOKENS)
    if len(names := sorted(one_author[WITHIN])) > 1:
        profiles = np.stack([profile_of(corpus.counts.of(text.rows)) for text in texts])
        fitted = fit_genres(names, profiles, tokens, genres, folds)
        weights |= {f"genres.{field}": array for field, array in fitted._asdict().items()}
    if known := _fit_known(corpus, recipe):
        weights |= known[0]
        one_author[KNOWN] = known[1]
    # Rounded as they are stored.
    weights = {name: array.astype(np.float16).astype(np.float32) for name, array in weights.items()}
    detector = Detector(corpus.vocabulary, weights, one_author, {}, languages)
    detector.two_authors = _two_authors(detector, corpus, scores)
    return detector
