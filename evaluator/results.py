"""Sheets to figures: scores, intervals, baselines and comparisons, as plain data."""

import statistics
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluator.items import PEARSON, Measure, Sheet
from evaluator.metrics import mean_squared_error
from evaluator.significance import RESAMPLES, SWAPS, holm, interval, paired_p, unit_sums
from spanscore import __version__
from spanscore.io.files import content_hash

# For each sheet, named masks over its items.
Masks = Mapping[str, Mapping[str, NDArray[np.bool_]]]


def _system(
    name: str, number: int, sheets: Sequence[Sheet], measure: Measure, masks: Masks, seed: int
) -> dict[str, Any]:
    result: dict[str, Any] = {"name": name, "scores": {}, "intervals": {}}
    for sheet in sheets:
        predicted = sheet.systems[number]
        result["scores"][sheet.name] = measure.of(sheet.truth, predicted)
        bounds = interval(measure, unit_sums(measure, sheet.truth, predicted, sheet.units), seed)
        result["intervals"][sheet.name] = bounds and list(bounds)
        if measure is PEARSON:
            # r does not care about the scale, but an error does.
            result["mse"] = mean_squared_error(sheet.truth, predicted) if sheet.is_bounded(number) else None
        for label, mask in masks.get(sheet.name, {}).items():
            result.setdefault("slices", {}).setdefault(label, {})[sheet.name] = {
                "score": measure.of(sheet.truth[mask], predicted[mask]),
                "pairs": int(mask.sum()),
            }
    if len(sheets) > 1:
        result["mean"] = statistics.fmean(result["scores"].values())
    return result


def _comparisons(
    systems: Sequence[dict[str, Any]], sheets: Sequence[Sheet], measure: Measure, seed: int
) -> list[dict[str, Any]]:
    tests: list[dict[str, Any]] = []
    for sheet in sheets:
        sums = [unit_sums(measure, sheet.truth, predicted, sheet.units) for predicted in sheet.systems]
        for a, b in combinations(range(len(systems)), 2):
            p = paired_p(measure, sums[a], sums[b], seed)
            gap = None if p is None else systems[a]["scores"][sheet.name] - systems[b]["scores"][sheet.name]
            tests.append({"score": sheet.name, "first": a, "second": b, "difference": gap, "p": p})
    return [test | {"p_holm": p} for test, p in zip(tests, holm([test["p"] for test in tests]), strict=True)]


def figures(names: Sequence[str], sheets: Sequence[Sheet], measure: Measure, masks: Masks, seed: int) -> dict[str, Any]:
    """What `evaluate --json` prints. docs/evaluation.md lists the keys."""
    scored = [sheet for sheet in sheets if len(sheet.truth)]
    systems = [_system(name, number, scored, measure, masks, seed) for number, name in enumerate(names)]
    # Sorted within each unit, so that the order of rows in the truth does not change the signature.
    truth = content_hash(
        [sheet.name, sorted(zip(sheet.units.tolist(), sheet.truth.tolist(), strict=True))] for sheet in scored
    )
    signature = f"{measure.name.lower().replace(' ', '-')}|truth:{truth[:10]}|by:{measure.unit}|boot:{RESAMPLES}"
    result: dict[str, Any] = {"task": "uspppm" if measure is PEARSON else "pan24"}
    if len(systems) == 1:
        result |= systems[0]
    else:
        result |= {"systems": systems, "comparisons": _comparisons(systems, scored, measure, seed)}
        signature += f"|swaps:{SWAPS}|holm"
    result["baselines"] = {
        name: {sheet.name: measure.of(sheet.truth, sheet.baselines[name]) for sheet in scored}
        for name in scored[0].baselines
    }
    if measure is PEARSON:
        result["baseline_mse"] = {
            name: mean_squared_error(scored[0].truth, v) for name, v in scored[0].baselines.items()
        }
    result["coverage"] = {sheet.name: {"scored": len(sheet.truth), "total": sheet.total} for sheet in sheets}
    result["signature"] = f"{signature}|seed:{seed}|spanscore:{__version__}"
    return result


def systems_of(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list(result.get("systems", [result]))
