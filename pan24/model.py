"""From documents to answers: the members' scores and then, if the model has one, its stacker."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evaluator.pan.documents import boundaries
from pan24.members import member_scores
from pan24.recipe import TASK, THRESHOLD
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import open_model
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest


class Verdict(NamedTuple):
    """The probability of a change at each boundary of a document, and the one above which it is called."""

    probabilities: list[float]
    threshold: float

    @property
    def changes(self) -> list[int]:
        return [int(value > self.threshold) for value in self.probabilities]


def open_finished(folder: Path) -> Manifest:
    manifest = open_model(folder, TASK)
    if manifest.members[0].recipe.get("topic_encoder") and not manifest.stage:
        raise SpanscoreError(f"{folder}: training has not finished. Run the same `{TASK} train` command to resume.")
    return manifest


def verdicts(
    documents: Sequence[list[str]],
    levels: Sequence[str | None],
    folder: Path,
    runtime: Runtime,
    *,
    stacker: bool = True,
) -> list[Verdict]:
    """One for each document, given as paragraphs."""
    manifest = open_finished(folder)
    _require_served(levels, manifest, folder)
    if manifest.stage and stacker:
        from pan24.stacker.prediction import stacked

        scores, thresholds = stacked(documents, levels, folder, manifest, manifest.stage, runtime)
    else:
        scores = member_scores(documents, levels, folder, manifest, runtime).tolist()
        thresholds = [THRESHOLD] * len(documents)
    stream = iter(scores)
    return [Verdict(list(islice(stream, boundaries(d))), cut) for d, cut in zip(documents, thresholds, strict=True)]


def _require_served(levels: Sequence[str | None], manifest: Manifest, folder: Path) -> None:
    routes = [member.route for member in manifest.members]
    if None not in routes and (unserved := [level for level in dict.fromkeys(levels) if level not in routes]):
        trained = ", ".join(map(str, routes))
        if unserved[0] is None:
            raise UsageError(f"{folder} has one model a level ({trained}) and the input names none. Give --level.")
        raise SpanscoreError(
            f"{folder} has no model for {unserved[0]}, only for {trained}. Train that level, or choose with --level."
        )
