"""From scored items to figures: scores, intervals, baselines and comparisons, as plain data."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator.items import PEARSON, Measure, ScoredItems
from evaluator.metrics import Floats, mean_squared_error, precision_and_recall
from evaluator.significance import RESAMPLES, SWAPS, holm, interval, paired_p, unit_sums
from spanscore import __version__
from spanscore.io.files import content_hash

# For each level, named masks over its items.
Masks = Mapping[str, Mapping[str, NDArray[np.bool_]]]
MEAN = "mean"


class System(NamedTuple):
    """What is compared. `runs` has the places of its predictions, one for each seed, in `ScoredItems.predictions`."""

    name: str
    runs: list[int]


def _mean(values: Iterable[float | None]) -> float | None:
    scores: list[Any] = list(values)
    return None if None in scores else statistics.fmean(scores)


def _sums(system: System, items: ScoredItems, measure: Measure) -> Floats:
    return np.stack([unit_sums(measure, items.truth, items.predictions[run], items.units) for run in system.runs])


def _scores(system: System, levels: Sequence[ScoredItems], measure: Measure, masks: Masks, seed: int) -> dict[str, Any]:
    result: dict[str, Any] = {"name": system.name, "scores": {}, "intervals": {}}
    for items in levels:
        runs = [items.predictions[run] for run in system.runs]
        each = [measure.of(items.truth, predicted) for predicted in runs]
        result["scores"][items.name] = _mean(each)
        bounds = interval(measure, [_sums(system, items, measure)], seed)
        result["intervals"][items.name] = bounds and list(bounds)
        if len(runs) > 1:
            result.setdefault("seeds", {})[items.name] = each
        if measure is PEARSON:
            # r does not depend on the scale, but an error does.
            bounded = all(map(items.is_bounded, system.runs))
            result["mse"] = _mean(mean_squared_error(items.truth, predicted) for predicted in runs) if bounded else None
        else:
            precisions, recalls = zip(*(precision_and_recall(items.truth, answers) for answers in runs), strict=True)
            result.setdefault("precision", {})[items.name] = _mean(precisions)
            result.setdefault("recall", {})[items.name] = _mean(recalls)
        for label, mask in masks.get(items.name, {}).items():
            result.setdefault("slices", {}).setdefault(label, {})[items.name] = {
                "score": _mean(measure.of(items.truth[mask], predicted[mask]) for predicted in runs),
                "pairs": int(mask.sum()),
            }
    if len(levels) > 1:
        bounds = interval(measure, [_sums(system, items, measure) for items in levels], seed)
        result |= {MEAN: _mean(result["scores"].values()), "mean_interval": bounds and list(bounds)}
    return result


def _comparisons(
    systems: Sequence[System],
    results: Sequence[Mapping[str, Any]],
    family: Mapping[str, Sequence[ScoredItems]],
    measure: Measure,
    seed: int,
) -> list[dict[str, Any]]:
    """Test every pair of systems on each score of `family`, which has a score's levels by its name."""
    tests: list[dict[str, Any]] = []
    for name, levels in family.items():
        sums = [[_sums(system, items, measure) for items in levels] for system in systems]
        scores = [result[MEAN] if name == MEAN else result["scores"][name] for result in results]
        for a, b in combinations(range(len(systems)), 2):
            p = paired_p(measure, sums[a], sums[b], seed)
            gap = None if p is None else scores[a] - scores[b]
            tests.append({"score": name, "first": a, "second": b, "difference": gap, "p": p})
    return [test | {"p_holm": p} for test, p in zip(tests, holm([test["p"] for test in tests]), strict=True)]


def figures(
    systems: Sequence[System], levels: Sequence[ScoredItems], measure: Measure, masks: Masks, seed: int
) -> dict[str, Any]:
    """What `evaluate --json` prints. docs/evaluation.md lists the keys.

    Args:
        systems: One or more.
        levels: PAN's levels, or all patent rows as one.
        measure: The task's.
        masks: Slices of the items, which are scored too.
        seed: The seed of the resampling.
    """
    scored = [items for items in levels if len(items.truth)]
    results = [_scores(system, scored, measure, masks, seed) for system in systems]
    # Sorted within each unit, so that the order of rows in the truth does not change the signature.
    truth = content_hash(
        [items.name, sorted(zip(items.units.tolist(), items.truth.tolist(), strict=True))] for items in scored
    )
    signature = f"{measure.name.lower().replace(' ', '-')}|truth:{truth[:10]}|by:{measure.unit}|boot:{RESAMPLES}"
    result: dict[str, Any] = {"task": "uspppm" if measure is PEARSON else "pan24"}
    if len(systems) == 1:
        result |= results[0]
    else:
        tests = _comparisons(systems, results, {items.name: [items] for items in scored}, measure, seed)
        if len(scored) > 1:
            tests += _comparisons(systems, results, {MEAN: scored}, measure, seed)
        result |= {"systems": results, "comparisons": tests}
        signature += f"|swaps:{SWAPS}|holm"
    if any(len(system.runs) > 1 for system in systems):
        signature += f"|runs:{','.join(str(len(system.runs)) for system in systems)}"
    result["baselines"] = {
        name: {items.name: measure.of(items.truth, items.baselines[name]) for items in scored}
        for name in scored[0].baselines
    }
    if measure is PEARSON:
        (rows,) = scored
        result["baseline_mse"] = {
            name: mean_squared_error(rows.truth, guesses) for name, guesses in rows.baselines.items()
        }
    result["coverage"] = {items.name: {"scored": len(items.truth), "total": items.total} for items in levels}
    result["signature"] = f"{signature}|seed:{seed}|spanscore:{__version__}"
    return result


def systems_of(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Each system's figures in a `result`, whether it has one or several."""
    return list(result.get("systems", [result]))
