"""A trained passage detector: from a text's paragraphs to evidence of another author, and from that to p-values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.comparisons import Comparison, Table, habit_measures, membership, similarity_measures
from authorship.passages.gains import boundary_measures, known_measures
from authorship.passages.genres import Genres, profile_of
from authorship.passages.hypotheses import SCALES, Hypotheses, hypotheses_of
from authorship.passages.readings import read_lines
from authorship.passages.terms import Counts, Vocabulary
from evaluator.metrics import Floats

if TYPE_CHECKING:
    from authorship.passages.language_model import LanguageModel

# The two questions that comparisons answer: is there a change within one text, and is a text unlike known writing?
WITHIN, KNOWN = "within", "known"
# The linear layers that weigh a language model's measures, for each of the two questions.
GAINS, KNOWN_GAINS = "gains", "known gains"
# A share of misses is given only if it was measured on so many held-out cases.
_FEWEST_CASES = 100
# One author scores lower in a text of fewer tokens than this, so such texts are ranked among themselves.
SHORT, SHORT_TOKENS = "within a short text", 350
# Comparisons are measured in groups of neighbours, whose paragraphs are few enough to compare all with all.
_COMPARISONS_AT_ONCE = 256
# Of more known writing, paragraphs from all over it are taken, up to this many tokens.
KNOWN_TOKENS = 3000
# Past all but this share of the scores of one author's texts, their tail is taken to fall off exponentially.
_TAIL_SHARE = 0.03

Weights = Mapping[str, Table]


def measured(counts: Counts, comparisons: Sequence[Comparison]) -> Iterator[tuple[NDArray[np.intp], Table, Table]]:
    """Yield the places of some of `comparisons`, their similarity measures, and their habit measures."""
    order = np.argsort([comparison.first[0].stop for comparison in comparisons], kind="stable")
    for start in range(0, len(order), _COMPARISONS_AT_ONCE):
        places = order[start : start + _COMPARISONS_AT_ONCE]
        rows, first, second = membership([comparisons[place] for place in places])
        touched = counts.of(rows)
        habits = touched.habits.toarray()
        # Some builds of BLAS raise this flag on finite numbers.
        with np.errstate(invalid="ignore"):
            of_habits = habit_measures(first @ habits, second @ habits, first @ touched.sizes, second @ touched.sizes)
            of_similarity = similarity_measures(touched, first, second)
        yield places, of_similarity, of_habits


def layer(weights: Mapping[str, Any], name: str, inputs: Any) -> Any:
    """A linear layer. Like the functions below, it takes NumPy's arrays or, in training, torch's tensors."""
    return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def pair_logits(weights: Mapping[str, Any], question: str, measures: Any, habit_scores: Any) -> Any:
    """The log odds of two authors for each comparison by itself, from its standardised `measures`."""
    hidden = layer(weights, f"{question}.hidden", measures).clip(min=0)
    return layer(weights, f"{question}.output", hidden)[:, 0] + habit_scores


def hypothesis_logits(weights: Mapping[str, Any], inputs: Any, changes: Any, inserts: Any) -> tuple[Any, Any]:
    """The log likelihood ratios of changes and of inserts.

    Args:
        weights: The detector's.
        inputs: For each comparison, its standardised measures, its habit score and its pair logit.
        changes: For each change, the rows of its comparisons at each scale.
        inserts: For each insert, the rows of its own comparison and of the near ones at its two ends.
    """
    hidden = layer(weights, "comparison", inputs).clip(min=0)
    logits = []
    for name, rows in (("change", changes), ("insert", inserts)):
        together = hidden[rows].reshape(len(rows), rows.shape[1] * hidden.shape[1])
        logits.append(layer(weights, f"{name}.output", layer(weights, f"{name}.hidden", together).clip(min=0))[:, 0])
    return logits[0], logits[1]


def gain_logits(weights: Mapping[str, Any], measures: Any, ends: Any) -> tuple[Any, Any]:
    """The log likelihood ratios of changes and of inserts, from a language model's measures alone.

    Args:
        weights: The detector's.
        measures: For each boundary, its standardised measures.
        ends: For each insert, the boundaries before it and after it.
    """
    # Each boundary as a change, as an insert's start, and as an insert's end.
    roles = layer(weights, GAINS, measures)
    return roles[:, 0], roles[ends[:, 0], 1] + roles[ends[:, 1], 2]


def comparison_rows(hypotheses: Hypotheses) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The `changes` and `inserts` of `hypothesis_logits`, for one text."""
    count = hypotheses.boundaries
    inserts = [
        (SCALES * count + place, insert.start - 1, insert.stop - 1) for place, insert in enumerate(hypotheses.inserts)
    ]
    return np.arange(SCALES * count).reshape(SCALES, count).T.copy(), np.array(inserts, dtype=np.intp).reshape(-1, 3)


def tail_probability(scores: Floats, values: Floats) -> Floats:
    """How often one author's text, whose sorted `scores` are given, scores as high as each of `values`.

    It has no floor.
    """
    observed = (len(scores) - np.searchsorted(scores, values) + 1) / (len(scores) + 1)
    top = min(max(10, round(_TAIL_SHARE * len(scores))), len(scores) - 1)
    threshold = scores[-top - 1]
    scale = max(float((scores[len(scores) - top :] - threshold).sum()) / max(top, 1), 0.5)
    tail = (top + 1) / (len(scores) + 1) * np.exp(-np.maximum(values - threshold, 0) / scale)
    return np.where(values > threshold, tail, observed)


def _highest_tail(groups: Iterable[Sequence[float]], values: Floats) -> Floats:
    return np.asarray(np.max([tail_probability(np.array(scores), values) for scores in groups], axis=0))


class Evidence(NamedTuple):
    """What one text says of each of its hypotheses, which are given as the boundaries that they take for changes.

    Attributes:
        log_odds: Each one's log likelihood ratio plus its log prior.
    """

    changes: list[tuple[int, ...]]
    log_odds: Floats

    @property
    def total(self) -> float:
        """The log Bayes factor of another author anywhere. For one author it does not grow with the text's length."""
        return float(np.logaddexp.reduce(self.log_odds))

    def by_boundary(self) -> Floats:
        """The same for a change at each boundary."""
        totals = np.full(max(max(boundaries) for boundaries in self.changes) + 1, -np.inf)
        for end in (0, 1):
            chosen = [place for place, boundaries in enumerate(self.changes) if end < len(boundaries)]
            np.logaddexp.at(
                totals, np.array([self.changes[place][end] for place in chosen], dtype=np.intp), self.log_odds[chosen]
            )
        return totals


def evidence_of(hypotheses: Hypotheses, logits: tuple[Any, Any], weights: Weights, measures: Table | None) -> Evidence:
    """From the `logits` of a text's comparisons, and from its `boundary_measures` if a language model has read it."""
    log_ratios = np.concatenate(logits)
    if measures is not None and not np.isnan(measures).any():
        ends = comparison_rows(hypotheses)[1][:, 1:]
        of_gains = np.concatenate(gain_logits(weights, standardised(weights, GAINS, measures), ends))
        # The mean of the two ratios, so that either is enough. The comparisons see little where authors share their
        # subject, and in one network with the language model's measures they would outvote those.
        log_ratios = np.logaddexp(log_ratios, of_gains) - np.log(2)
    return Evidence(hypotheses.changes(), log_ratios + hypotheses.log_priors())


@dataclass
class Detector:
    """Everything that training has learnt.

    Attributes:
        weights: The networks' layers, the habits' weights, the centre and spread of the measures, and the `Genres`.
        one_author: For `WITHIN`, `SHORT` and `KNOWN`, by genre, the sorted scores of held-out cases of one author.
        two_authors: By the fewest words of a band of lengths, the log p-values of held-out texts with a change.
        languages: Those of its training texts.
        unlike_known: The log p-values of held-out texts beside another author's known writing.
        language_model: The one that it was trained with, if any.
    """

    vocabulary: Vocabulary
    weights: Weights
    one_author: dict[str, dict[str, list[float]]]
    two_authors: dict[str, list[float]]
    languages: list[str]
    unlike_known: Sequence[float] = ()
    language_model: "LanguageModel | None" = None

    @property
    def compares_with_known(self) -> bool:
        """Whether it could be trained for known writing, which takes authors with several works."""
        return KNOWN in self.one_author

    def inputs(self, question: str, counts: Counts, comparisons: Sequence[Comparison]) -> Table:
        """For each comparison, its standardised measures, its habit score and, last, its pair logit."""
        weights = self.weights
        inputs = np.zeros((len(comparisons), len(weights[f"{question}.centre"]) + 2), dtype=np.float32)
        for places, similarities, habits in measured(counts, comparisons):
            measures = standardised(weights, question, similarities)
            with np.errstate(invalid="ignore"):
                scores = layer(weights, f"{question}.habits", habits)[:, 0]
                inputs[places] = np.column_stack([measures, scores, pair_logits(weights, question, measures, scores)])
        return inputs

    def read(self, lines: Sequence[str]) -> Counts:
        """All that `evidence` needs of a text of two lines or more."""
        counts = self.vocabulary.count(lines)
        return counts._replace(readings=read_lines(lines, self.language_model)) if self.language_model else counts

    def evidence(self, counts: Counts) -> Evidence:
        hypotheses = hypotheses_of(counts.sizes)
        inputs = self.inputs(WITHIN, counts, hypotheses.comparisons)
        with np.errstate(invalid="ignore"):
            logits = hypothesis_logits(self.weights, inputs, *comparison_rows(hypotheses))
            measures = boundary_measures(counts.readings) if counts.readings else None
            return evidence_of(hypotheses, logits, self.weights, measures)

    def log_odds(self, question: str, counts: Counts, first: Sequence[int], second: Sequence[int]) -> float:
        """The log odds that the paragraphs `first` and the paragraphs `second` are by two authors."""
        return float(self.inputs(question, *two_sides(counts, first, second))[0, -1])

    def known_log_odds(self, lines: Sequence[str], counts: Counts, known: range, questioned: range) -> float:
        """The log odds that the `questioned` ones of `lines` are not by the author of the `known` ones."""
        odds = self.log_odds(KNOWN, counts, known, questioned)
        if self.language_model is None:
            return odds
        sides = ([lines[row] for row in rows] for rows in (known, questioned))
        measures = np.array([odds, *known_measures(next(sides), next(sides), self.language_model)], dtype=np.float32)
        return float(layer(self.weights, KNOWN_GAINS, standardised(self.weights, KNOWN_GAINS, measures))[0])

    def genres_of(self, counts: Counts) -> list[str] | None:
        """The training genres that a text resembles, or None if there was only one."""
        if len(names := sorted(self.one_author[WITHIN])) < 2:
            return None
        genres = Genres(*(self.weights[f"genres.{field}"] for field in Genres._fields))
        return list(compress(names, genres.resembled(profile_of(counts), counts.sizes.sum())))

    def p_values(self, scores: Floats, tokens: float, genres: Sequence[str] | None) -> Floats:
        """How often one author's text of so many `tokens` scores as high, in the worst of `genres`, or else of all."""
        by_genre = self.one_author[SHORT if tokens < SHORT_TOKENS else WITHIN]
        return _highest_tail([by_genre[name] for name in genres or by_genre], scores)

    def known_p_values(self, log_odds: Floats) -> Floats:
        """How often an author's text is as unlike their other writing, in the genre where that is most often."""
        return _highest_tail(self.one_author[KNOWN].values(), log_odds)

    def missed_share(self, words: int, false_alarms: float) -> float | None:
        """The share of held-out texts of about so many `words` whose change is missed at that rate of false alarms."""
        if not (bands := [int(fewest) for fewest in self.two_authors]):
            return None
        band = max((fewest for fewest in bands if fewest <= words), default=min(bands))
        return _share_missed(self.two_authors[str(band)], false_alarms)

    def known_missed_share(self, false_alarms: float) -> float | None:
        """The share of held-out texts by another author that pass for the known author's, at that rate."""
        return _share_missed(self.unlike_known, false_alarms)


def _share_missed(log_p_values: Sequence[float], false_alarms: float) -> float | None:
    return float(np.mean(np.exp(log_p_values) > false_alarms)) if len(log_p_values) >= _FEWEST_CASES else None


def standardised(weights: Weights, name: str, measures: Table) -> Table:
    """Measures in standard deviations, and no further out than training saw them. One that is missing is 0."""
    deviations = (measures - weights[f"{name}.centre"]) / weights[f"{name}.spread"]
    return np.asarray(np.nan_to_num(deviations.clip(-4, 4)))


def two_sides(counts: Counts, first: Sequence[int], second: Sequence[int]) -> tuple[Counts, list[Comparison]]:
    """Two sets of paragraphs as a text of their own with one comparison. A long set is thinned evenly."""

    def thinned(rows: Sequence[int]) -> list[int]:
        count = int(np.ceil(len(rows) * min(KNOWN_TOKENS / counts.sizes[list(rows)].sum(), 1)))
        return [rows[place] for place in np.linspace(0, len(rows) - 1, min(count, 300)).round().astype(int)]

    a, b = thinned(first), thinned(second)
    return counts.of(np.array(a + b)), [Comparison([range(len(a))], [range(len(a), len(a) + len(b))])]
