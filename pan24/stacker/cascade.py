"""Asking the members for the scores that a stacker reads, and in a cascade only for those that it is in doubt of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan.scoring import Answers, Documents, Levels
from pan24.stacker.crf import RUN
from pan24.stacker.mixing import NO_SCORE
from pan24.stacker.model import LONE_PAIRS
from pan24.stacker.prediction import LoadedStacker
from pan24.stacker.reading import Reading
from spanscore.io.progress import revise_progress
from spanscore.plan import total_weight
from spanscore.store.manifest import Member


@dataclass
class Cascade:
    """A stacker with the members of its model.

    Attributes:
        score: Gives the weighted mean of some members at every boundary of some documents.
        work: Gives how much work that is, for the progress bar.
    """

    loaded: LoadedStacker
    members: Sequence[Member]
    score: Callable[[Sequence[Member], Documents, Levels], Floats]
    work: Callable[[Sequence[Member], Documents, Levels], int]

    def answer(self, documents: Documents, levels: Levels) -> Answers:
        """For documents of two lines or more."""
        reading = self.loaded.read(documents)
        return Answers(*self.loaded.predict(reading, self.inputs(reading, documents, levels, in_doubt=True), levels))

    def compare(self, pairs: Documents) -> Floats:
        """For documents of two lines, the probability of two authors, without PAN's rule that there is a change."""
        reading = self.loaded.read(pairs)
        return self.loaded.compare(reading, self.inputs(reading, pairs, [LONE_PAIRS] * len(pairs)))

    def inputs(self, reading: Reading, documents: Documents, levels: Levels, *, in_doubt: bool = False) -> Floats:
        """[boundaries, RUN, inputs]: a `pair_table` for each of the stacker's inputs.

        Args:
            reading: The stacker's reading of `documents`, which picks the specialists for one of no known level.
            documents: Each has two lines or more.
            levels: Each document's level, or None.
            in_doubt: The deferred inputs score only the boundaries that the stacker is in doubt of without them.
        """
        stacker = self.loaded.stacker
        groups = [[member for member in self.members if member.table in tables] for tables in stacker.inputs]
        likeliest = stacker.likeliest(reading, levels)
        deferred = stacker.deferred if in_doubt else []
        inputs = np.full((*reading.paired.shape, len(groups)), NO_SCORE)
        for number, group in enumerate(groups):
            if number not in deferred:
                inputs[..., number] = self.pair_table(group, documents, likeliest)
        if not deferred:
            return inputs

        rows = np.flatnonzero(self.loaded.in_doubt(reading, inputs, levels))
        every_pair = [(pair, level) for d, level in zip(documents, likeliest, strict=True) for pair in pairwise(d)]
        pairs = [every_pair[row][0] for row in rows]
        pair_levels = [every_pair[row][1] for row in rows]
        for number in deferred:
            work = partial(self.work, groups[number])
            revise_progress(partial(work, documents, levels), partial(work, pairs, pair_levels))
            inputs[rows, 0, number] = self.score(groups[number], pairs, pair_levels)
        return inputs

    def pair_table(self, members: Sequence[Member], documents: Documents, levels: Levels) -> Floats:
        """[boundaries, RUN]: `[b, d]` is the members' score of the line after `b` and the line `d + 1` before that.

        Neighbours get the weighted mean of all members. Only bi-encoders score further pairs, which costs them nothing.
        """
        lines = [(d, level, j) for d, level in zip(documents, levels, strict=True) for j in range(1, len(d))]
        has_pair = np.arange(RUN) < np.array([j for _, _, j in lines])[:, None]
        table = np.full(has_pair.shape, NO_SCORE)
        bi_encoders = [member for member in members if member.recipe["layout"] == "paragraphs"]
        others = [member for member in members if member.recipe["layout"] != "paragraphs"]
        if bi_encoders:
            pairs = [(d[j - gap - 1], d[j]) for d, _, j in lines for gap in range(min(j, RUN))]
            pair_levels = [level for _, level, j in lines for _ in range(min(j, RUN))]
            table[has_pair] = self.score(bi_encoders, pairs, pair_levels)
        if others:
            share_on = {level: total_weight(others, level) / total_weight(members, level) for level in set(levels)}
            share = np.array([share_on[level] for _, level, _ in lines])
            table[:, 0] = (1 - share) * table[:, 0] + share * self.score(others, documents, levels)
        return table
