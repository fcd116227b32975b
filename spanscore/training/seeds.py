"""One recipe trained with several seeds, to show how much of a score is the luck of training."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.errors import UsageError
from spanscore.io.outputs import require_writable_folder
from spanscore.settings import S
from spanscore.store.folders import seed_folders
from spanscore.training.workspace import Workspace


def seeded_runs(recipe: S, output: Path, seeds: Sequence[int] | None) -> dict[int, tuple[S, Path]]:
    """The recipe and the model folder for each of `seeds`. With None, there is one run, in `output` itself."""
    if seeds is None:
        return {recipe.seed: (recipe, output)}
    if not seeds or len(set(seeds)) < len(seeds):
        raise UsageError("--seeds needs one or more different numbers, such as 0,1,2.")
    require_writable_folder(output)
    return {seed: (recipe.with_seed(seed), output / f"seed-{seed}") for seed in seeds}


def require_same_experiment(recipe: S, output: Path, data: Mapping[str, str]) -> None:
    """Refuse a folder whose other seeds are of another recipe or other data, since they would be pooled with these."""
    for folder in seed_folders(output):
        seed = int(folder.name.removeprefix("seed-"))
        Workspace(folder, type(recipe)).require_compatible(recipe.with_seed(seed), data, {})


def over_seeds(results: Mapping[int, dict[str, Any]], scores: Sequence[Mapping[str, float | None]]) -> dict[str, Any]:
    """What `train` returns for several seeds.

    Args:
        results: What each seed's run returned.
        scores: Each run's main held-out scores, by name. Those that every run has get a mean and a standard deviation.
    """
    summary = {}
    for name in scores[0]:
        values = [score for run in scores if (score := run.get(name)) is not None]
        if len(values) == len(scores):
            deviation = statistics.stdev(values) if len(values) > 1 else None
            summary[name] = {"mean": statistics.fmean(values), "sd": deviation, "values": values}
    return {"seeds": {str(seed): result for seed, result in results.items()}, "summary": summary}
