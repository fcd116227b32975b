"""One recipe trained with several seeds, to show how much of a score is the luck of training."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.errors import UsageError
from spanscore.io.outputs import require_writable_folder
from spanscore.recipe import R


def seeded_runs(recipe: R, output: Path, seeds: Sequence[int] | None) -> dict[int, tuple[R, Path]]:
    """The recipe and the model folder for each of `seeds`. With None, there is one run, in `output` itself."""
    if seeds is None:
        return {recipe.seed: (recipe, output)}
    if not seeds or len(set(seeds)) < len(seeds):
        raise UsageError("--seeds needs one or more different numbers, such as 0,1,2.")
    require_writable_folder(output)
    return {seed: (recipe.with_seed(seed), output / f"seed-{seed}") for seed in seeds}


def over_seeds(results: Mapping[int, dict[str, Any]], scores: Sequence[Mapping[str, float | None]]) -> dict[str, Any]:
    """What `train` returns for several seeds.

    Args:
        results: What each seed's run returned.
        scores: Each run's main held-out scores, by name. Those that every run has get a mean and a standard deviation.
    """
    summary = {}
    for name in scores[0]:
        values = [score for own in scores if (score := own.get(name)) is not None]
        if len(values) == len(scores):
            deviation = statistics.stdev(values) if len(values) > 1 else None
            summary[name] = {"mean": statistics.fmean(values), "sd": deviation, "values": values}
    return {"seeds": {str(seed): result for seed, result in results.items()}, "summary": summary}
