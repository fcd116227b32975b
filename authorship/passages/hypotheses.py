"""The ways in which a text could have a second author, and the passages to compare for each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.comparisons import Comparison

# In tokens. Text further from a place than the first does not count, so that time grows linearly with length.
_FAR, _MIDDLE, _NEAR = 1500, 350, 100
# Each boundary is compared at so many scales. The middle one finds a passage of several paragraphs.
SCALES = 3
_FAR_PARAGRAPHS = 150
# A passage that was put in has at most so many paragraphs. A longer one shows as two changes.
_LONGEST_INSERT = 2


class Hypotheses(NamedTuple):
    """For a text of P paragraphs: a change at each of the P - 1 boundaries, and each short passage being another's.

    Attributes:
        inserts: Those passages.
        comparisons: For each boundary, its near neighbours; then the far text on either side; then the middle way.
            Last, for each insert, it against the text around it.
    """

    boundaries: int
    inserts: list[range]
    comparisons: list[Comparison]

    def changes(self) -> list[tuple[int, ...]]:
        """For each hypothesis, the boundaries that it takes for changes. Boundary b follows paragraph b."""
        return [(b,) for b in range(self.boundaries)] + [(insert.start - 1, insert.stop - 1) for insert in self.inserts]

    def log_priors(self) -> NDArray[np.float64]:
        """Three quarters for a change and a quarter for an insert, shared equally. So length gives no advantage."""
        share = 0.75 if self.inserts else 1.0
        return np.log([share / self.boundaries] * self.boundaries + [0.25 / len(self.inserts) for _ in self.inserts])


def hypotheses_of(sizes: NDArray[np.float32]) -> Hypotheses:
    """For a text whose paragraphs, two or more, have these numbers of tokens."""
    count = len(sizes)
    starts = np.concatenate([[0], np.cumsum(sizes, dtype=np.float64)])

    def before(place: int, tokens: int) -> range:
        first = int(np.searchsorted(starts, starts[place] - tokens, side="right")) - 1
        return range(max(first, place - _FAR_PARAGRAPHS, 0), place)

    def after(place: int, tokens: int) -> range:
        return range(place, min(int(np.searchsorted(starts, starts[place] + tokens)), place + _FAR_PARAGRAPHS, count))

    comparisons = [
        Comparison([before(p, tokens)], [after(p, tokens)])
        for tokens in (_NEAR, _FAR, _MIDDLE)
        for p in range(1, count)
    ]
    inserts = [range(p, p + n) for p in range(1, count) for n in range(1, _LONGEST_INSERT + 1) if p + n < count]
    comparisons += [Comparison([insert], [before(insert.start, _FAR), after(insert.stop, _FAR)]) for insert in inserts]
    return Hypotheses(count - 1, inserts, comparisons)
