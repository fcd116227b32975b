"""Which of the training genres a text resembles, so that its score is ranked among texts of its own kind."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from authorship.passages.comparisons import Table
from authorship.passages.terms import Counts

# The limits are set so that these shares of a genre's own texts are too untypical, or too long, to resemble it.
_UNTYPICAL_SHARE, _TOO_LONG_SHARE = 0.1, 0.01


def _unit(vectors: Table) -> Table:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9))


def profile_of(counts: Counts) -> Table:
    """How often a whole text has each habit, as a unit vector."""
    return _unit(np.sqrt(np.asarray(counts.habits.sum(axis=0)).ravel()))


class Genres(NamedTuple):
    """A text resembles a genre if its profile lies in that direction from the `centre`, and it is not too long.

    Attributes:
        centre: The mean of the genres' mean profiles.
        directions: [genres, habits]: unit vectors from there.
        least_cosines: For each genre, how close to its direction a text must lie.
        log_most_tokens: For each genre, the logarithm of the greatest length, which itself could overflow fp16.
    """

    centre: Table
    directions: Table
    least_cosines: Table
    log_most_tokens: Table

    def resembled(self, profile: Table, tokens: float) -> NDArray[np.bool_]:
        """For each genre, whether a text of this `profile` and length resembles it."""
        cosines = self.directions @ _unit(profile - self.centre)
        return np.asarray((cosines >= self.least_cosines) & (np.log(tokens) <= self.log_most_tokens))


def fit_genres(
    names: Sequence[str], profiles: Table, tokens: Table, genres: NDArray[np.str_], folds: NDArray[np.int_]
) -> Genres:
    """Learn the genres `names`, two or more, from texts with these `profiles`, `tokens`, `genres` and `folds`."""
    means = np.stack([profiles[genres == name].mean(0) for name in names])
    centre = means.mean(0)
    least = []
    most = []
    for name in names:
        centred = profiles[genres == name] - centre
        their_folds = folds[genres == name]
        # An author's texts lie closer to a mean that they are a part of than a new author's would.
        cosines = [
            _unit(centred[their_folds == fold]) @ _unit(centred[their_folds != fold].sum(0))
            for fold in np.unique(their_folds)
        ]
        least.append(np.quantile(np.concatenate(cosines), _UNTYPICAL_SHARE))
        most.append(np.quantile(tokens[genres == name], 1 - _TOO_LONG_SHARE))
    return Genres(centre, _unit(means - centre), np.array(least, np.float32), np.log(most).astype(np.float32))
