"""Documents from a data set in PAN's own layout, whose authors have no names."""

from collections.abc import Sequence

import numpy as np

from authorship.compose.corpus import Source
from authorship.compose.joins import Stretch
from evaluator.pan.corpus import Document, runs
from evaluator.pan.repeats import BOILERPLATE_DOCUMENTS


def sampled_document(
    document: Document, uses: dict[str, int], lengths: Sequence[int], kind: str, generator: np.random.Generator
) -> list[Stretch] | None:
    """One author's longest run in `document` or, for any other `kind`, a part of it that has a change.

    Args:
        document: A labelled document.
        uses: In how many documents each line stands. One with boilerplate gives None.
        lengths: The lengths of runs by one author. A part with a change gets one of them, so that length is no clue.
        kind: One of `joins.KINDS`.
        generator: The source of all random choices.
    """
    lines, changes = document.paragraphs, document.changes
    if not changes or max(uses[line] for line in lines) >= BOILERPLATE_DOCUMENTS:
        return None
    if kind == "one":
        parts = [max(runs(lines, changes), key=len)]
        if len(parts[0]) < 3:
            return None
    else:
        size = min(int(generator.choice(lengths)), len(lines))
        start = int(generator.integers(0, len(lines) - size + 1))
        parts = runs(lines[start : start + size], changes[start : start + size - 1])
        if len(parts) < 2:
            return None
    name = f"{document.level}/{document.problem}"
    return [Stretch(Source("pan", f"{name}/{number}", name, tuple(part)), part) for number, part in enumerate(parts)]
