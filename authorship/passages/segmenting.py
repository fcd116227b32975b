"""From a detector's evidence to a text's changes of author, and to the passages that are unlike known writing."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.detector import WITHIN, Detector, Evidence
from authorship.passages.readings import tokens_to_read
from authorship.passages.terms import Counts
from evaluator.metrics import Floats
from spanscore.io.progress import overall_progress

# A shorter stretch, in tokens, is not searched for further changes.
_SHORTEST_STRETCH = 120
# Changes this many tokens apart are measured on different text, so both can be taken at once.
_INDEPENDENT_TOKENS = 3000
# A segment is compared with so many before it.
_LOOK_BACK = 8
# Known writing is compared with passages of at least so many tokens.
_PASSAGE_TOKENS = 250


class Findings(NamedTuple):
    """What any method of `detect` finds in a text of two lines or more. Boundary b follows line b.

    Attributes:
        p_value: How often one author's text of this length scores as high, or None if the model cannot say.
        probabilities: The probability of a change at each boundary.
        p_values: For each boundary, how often one author's text has a place that scores as high.
        changes: The boundaries that are taken for changes, in order.
        authors: The author, from 1, of each segment between them.
        genres: The training genres that the text resembles, or None if the model does not tell genres apart.
    """

    p_value: float | None
    probabilities: Floats
    p_values: Floats | None
    changes: list[int]
    authors: list[int]
    genres: list[str] | None = None


def _probabilities(evidence: Evidence) -> Floats:
    """With even odds beforehand that the text has another author."""
    return np.asarray(np.exp(evidence.by_boundary() - np.logaddexp(0, evidence.total)))


def _best_hypotheses(evidence: Evidence, sizes: Floats, enough: NDArray[np.bool_]) -> list[tuple[int, ...]]:
    """The best hypothesis and, in a long text, any others far from it that would each be `enough` alone."""
    places = np.cumsum(sizes)
    chosen = list[tuple[int, ...]]()
    taken = np.zeros(len(sizes), dtype=bool)
    for number in np.argsort(-evidence.log_odds, kind="stable"):
        if chosen and not enough[number]:
            break
        if not taken[(changes := evidence.changes[number])[0]]:
            chosen.append(changes)
            low, high = np.searchsorted(places, places[changes[0]] + np.array([-1, 1]) * _INDEPENDENT_TOKENS)
            taken[low : high + 1] = True
    return chosen


def find_in_each(detector: Detector, texts: Sequence[Sequence[str]], false_alarms: float) -> list[Findings]:
    """`find_changes` in texts of two lines or more, with progress shown."""
    model = detector.language_model
    findings = []
    with overall_progress(
        "Reading", lambda: sum(tokens_to_read(t, model) if model else len(t) for t in texts)
    ) as shown:
        for lines in texts:
            findings.append(find_changes(detector, detector.read(lines), false_alarms))
            # A language model counts its own tokens.
            shown.advance(0 if model else len(lines))
    return findings


def find_changes(detector: Detector, counts: Counts, false_alarms: float) -> Findings:
    """Test the whole text and, if it has another author, split it at the best place and test each part in turn."""
    whole = detector.evidence(counts)
    genres = detector.genres_of(counts)
    tokens = counts.sizes.sum()
    probabilities = _probabilities(whole)
    changes = list[int]()
    returns: set[tuple[int, int]] = set()
    waiting = [(0, len(counts.sizes))]
    while waiting:
        start, stop = waiting.pop()
        part = counts.of(slice(start, stop))
        evidence = detector.evidence(part) if changes else whole
        # The parts share the rate by their length, so that together they add no more false changes than one text.
        rate = false_alarms * part.sizes.sum() / tokens if changes else false_alarms
        if detector.p_values(np.array([evidence.total]), part.sizes.sum(), genres)[0] > rate:
            continue
        enough = detector.p_values(evidence.log_odds, part.sizes.sum(), genres) <= rate
        best = _best_hypotheses(evidence, part.sizes.astype(float), enough)
        found = sorted({boundary for hypothesis in best for boundary in hypothesis})
        probabilities[[start + boundary for boundary in found]] = _probabilities(evidence)[found]
        returns |= {(start + ends[0], start + ends[1]) for ends in best if len(ends) == 2}
        changes += [start + boundary for boundary in found]
        for first, last in pairwise([start, *(start + boundary + 1 for boundary in found), stop]):
            if last - first > 1 and counts.sizes[first:last].sum() >= _SHORTEST_STRETCH:
                waiting.append((first, last))
    changes.sort()
    p_value = float(detector.p_values(np.array([whole.total]), tokens, genres)[0])
    p_values = detector.p_values(whole.by_boundary(), tokens, genres)
    return Findings(p_value, probabilities, p_values, changes, _authors(detector, counts, changes, returns), genres)


def _authors(detector: Detector, counts: Counts, changes: Sequence[int], returns: set[tuple[int, int]]) -> list[int]:
    """Each segment's author: a new one, unless it follows an insert or is likelier than not by an earlier one."""
    segments = [range(*ends) for ends in pairwise([0, *(boundary + 1 for boundary in changes), len(counts.sizes)])]
    authors = list[int]()
    highest = 0
    for place, segment in enumerate(segments):
        if place >= 2 and (changes[place - 2], changes[place - 1]) in returns:
            authors.append(authors[-2])
            continue
        earlier = [other for other in range(max(0, place - _LOOK_BACK), place - 1) if authors[other] != authors[-1]]
        odds = [(detector.log_odds(WITHIN, counts, segments[other], segment), authors[other]) for other in earlier]
        if odds and min(odds)[0] < 0:
            authors.append(min(odds)[1])
        else:
            highest += 1
            authors.append(highest)
    return authors


class Unlike(NamedTuple):
    """How a text compares with known writing.

    Attributes:
        p_value: How often the known author's own text, or a passage of it, is as unlike their other writing.
        passages: Each passage's paragraphs, its own p-value, and whether it is taken to be another's.
    """

    p_value: float
    passages: list[tuple[range, float, bool]]


def _passages(sizes: Floats, changes: Sequence[int]) -> list[range]:
    """Runs of paragraphs that are long enough to compare, none of which crosses a change."""
    passages = []
    for start, stop in pairwise([0, *(boundary + 1 for boundary in changes), len(sizes)]):
        ends = np.cumsum(sizes[start:stop])
        count = max(1, int(ends[-1] // _PASSAGE_TOKENS))
        cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count) + 1
        passages += [range(*pair) for pair in pairwise(sorted({start, *(start + cuts).tolist(), stop}))]
    return passages


def compare_with_known(
    detector: Detector, lines: Sequence[str], known: int, changes: Sequence[int], rate: float
) -> Unlike:
    """Compare a text with known writing, as a whole and passage by passage.

    Args:
        detector: One that `compares_with_known`.
        lines: The paragraphs of the known writing, and then those of the text.
        known: How many of them are known.
        changes: The text's changes of author.
        rate: The rate of false alarms.
    """
    counts = detector.vocabulary.count(lines)
    sizes = counts.sizes[known:].astype(float)
    passages = _passages(sizes, changes)
    compared = [range(len(sizes)), *passages]
    odds = [
        detector.known_log_odds(lines, counts, range(known), range(known + rows.start, known + rows.stop))
        for rows in compared
    ]
    of_whole, *p = detector.known_p_values(np.array(odds)).tolist()
    if len(passages) == 1:
        return Unlike(of_whole, [(passages[0], of_whole, of_whole <= rate)])
    # Half of the rate goes to the whole text, and half to the best passage by Simes's test.
    of_passages = float((np.sort(p) * len(p) / np.arange(1, len(p) + 1)).min())
    p_value = min(2 * of_whole, 2 * of_passages, 1.0)
    # Where only the whole is unlike the known writing, no one passage stands out.
    limit = rate if min(p) <= rate else 1.0
    return Unlike(
        p_value,
        [
            (rows, of_passage, p_value <= rate and of_passage <= limit)
            for rows, of_passage in zip(passages, p, strict=True)
        ],
    )
