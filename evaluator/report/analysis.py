"""The error analysis: where a system fails, as one self-contained page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evaluator.items import MACRO_F1, PEARSON, Measure, ScoredItems
from evaluator.metrics import Floats, confusion_rows, macro_f1, mean_squared_error
from evaluator.pan.items import LevelItems
from evaluator.pan.repeats import Texts, pairs_of
from evaluator.patents.items import PhraseItems
from evaluator.report import pages
from evaluator.report.pages import Curve, Mark, bar, heat
from evaluator.report.summary import comparison_grid, notes, score_grid
from evaluator.results import System

_WORST_ROWS = 25
_WORST_DOCUMENTS = 3
_WORDS = (20, 40, 80)
_GRADES = (0.0, 0.25, 0.5, 0.75, 1.0)


Cells = list[list[Any]]


class Section(NamedTuple):
    """Each of `documents` has its summary, its paragraphs and their marks."""

    title: str
    grids: list[Cells]
    documents: Sequence[tuple[str, list[str], list[Mark]]] = ()
    note: str = ""
    curve: Curve | None = None


def _breakdown(
    title: str, groups: Sequence[tuple[Any, str]], item_set: ScoredItems, system: int, measure: Measure
) -> Cells:
    """The score within each group. `groups` has a (sort key, label) for every item."""
    members = defaultdict(list)
    for item, group in enumerate(groups):
        members[group].append(item)
    rows = [
        [label, f"{len(items):,}", bar(measure.of(item_set.truth[items], item_set.predictions[system][items]))]
        for (_, label), items in sorted(members.items())
    ]
    return [[title, f"{measure.item.capitalize()}s", measure.name], *rows]


def _length_group(pair: tuple[str, str]) -> tuple[int, str]:
    band = int(np.searchsorted(_WORDS, min(len(paragraph.split()) for paragraph in pair), side="right"))
    low = (0, *_WORDS)[band]
    return band, f"{low} to {_WORDS[band] - 1}" if band < len(_WORDS) else f"{low} or more"


def _worst_documents(
    item_set: LevelItems, system: int, documents: Mapping[str, list[str]]
) -> Iterator[tuple[str, list[str], list[Mark]]]:
    wrong = item_set.predictions[system] != item_set.truth
    errors = np.bincount(item_set.units, wrong)
    names = list(item_set.answers)
    for unit in np.argsort(-errors, kind="stable")[:_WORST_DOCUMENTS]:
        if errors[unit]:
            in_unit = item_set.units == unit
            marks = [
                Mark(
                    ("Missed change" if change else "False change") if miss else ("Same author", "Change")[int(change)],
                    "wrong" if miss else "",
                )
                for change, miss in zip(item_set.truth[in_unit], wrong[in_unit], strict=True)
            ]
            summary = f"Problem {names[unit]}: {int(errors[unit])} of {in_unit.sum()} boundaries wrong"
            yield summary, documents[names[unit]], marks


def _f1_by_threshold(truth: Floats, probabilities: Floats) -> Curve:
    points = [(step / 50, macro_f1(truth, probabilities > step / 50)) for step in range(51)]
    threshold, best = max(points, key=lambda point: point[1])
    caption = (
        f"Macro-F1 by threshold. It is highest, {best:.4f}, at {threshold:.2f}. "
        "A threshold chosen here makes a score on this data optimistic."
    )
    return Curve(points, "Threshold", "Macro-F1", caption)


def _level(item_set: LevelItems, system: int, texts: Texts) -> Section:
    counts = confusion_rows(item_set.truth, item_set.predictions[system]).sum(axis=0).reshape(2, 2)
    labels = ("No change", "Change")
    title = f"Level: {item_set.name}"
    authors = [(a.authors or 0, str(a.authors or "not given")) for a in item_set.answers.values() for _ in a.changes]
    grids: list[Cells] = [
        [["True \\ predicted", *labels], *([label, *heat(row)] for label, row in zip(labels, counts, strict=True))],
        _breakdown("Authors", authors, item_set, system, MACRO_F1),
    ]
    probabilities = item_set.probabilities[system]
    curve = None if probabilities is None else _f1_by_threshold(item_set.truth, probabilities)
    if not texts:
        return Section(title, grids, (), "Give --problems for results by length and for the worst documents.", curve)
    lengths = [_length_group(pair) for pair in pairs_of(texts[item_set.name])]
    grids.append(_breakdown("Shorter paragraph, words", lengths, item_set, system, MACRO_F1))
    return Section(title, grids, list(_worst_documents(item_set, system, texts[item_set.name])), curve=curve)


def _patents(item_set: PhraseItems, system: int) -> Iterator[Section]:
    words = [min(len(row.key.target.split()), 4) for row in item_set.rows]
    sections = [(0, row.key.context[:1] or "not given") for row in item_set.rows]
    lengths = [(n, "4 or more" if n == 4 else str(n)) for n in words]
    groups = {"CPC section": sections, "Target, words": lengths}
    yield Section(
        "By group", [_breakdown(title, labels, item_set, system, PEARSON) for title, labels in groups.items()]
    )
    if not item_set.is_bounded(system):
        return

    predicted = item_set.predictions[system]
    grid = np.zeros((len(_GRADES), len(_GRADES)))
    true_grades, predicted_grades = (np.rint(v * (len(_GRADES) - 1)).astype(int) for v in (item_set.truth, predicted))
    np.add.at(grid, (true_grades, predicted_grades), 1)
    rows: Cells = [["True \\ predicted", *(f"{grade:g}" for grade in _GRADES), "Mean prediction", "Squared error"]]
    for number, grade in enumerate(_GRADES):
        if (in_grade := true_grades == number).any():
            error = mean_squared_error(item_set.truth[in_grade], predicted[in_grade])
            rows.append([f"{grade:g}", *heat(grid[number]), bar(float(predicted[in_grade].mean())), f"{error:.4f}"])
    yield Section("Predicted against true scores, each to the nearest grade", [rows])

    worst = np.argsort(-np.abs(predicted - item_set.truth), kind="stable")[:_WORST_ROWS]
    header = [*["Anchor", "Target", "Context"][: len(item_set.rows[0].typed)], "True", "Predicted"]
    rows = [[*item_set.rows[n].typed, f"{item_set.truth[n]:g}", f"{predicted[n]:.2f}"] for n in worst]
    yield Section("The largest errors", [[header, *rows]])


def _sections(item_sets: Sequence[ScoredItems], system: int, texts: Texts) -> Iterator[Section]:
    for item_set in item_sets:
        if isinstance(item_set, PhraseItems):
            yield from _patents(item_set, system)
        elif isinstance(item_set, LevelItems):
            yield _level(item_set, system, texts)


def report(result: Mapping[str, Any], systems: Sequence[System], item_sets: Sequence[ScoredItems], texts: Texts) -> str:
    """The page for a `result`. A system with several seeds shows its first one's errors. `texts` may be empty."""
    return pages.render(
        "analysis",
        "Patent phrase matching" if result["task"] == "uspppm" else "Style change detection",
        scores=score_grid(result),
        tests="comparisons" in result and comparison_grid(result),
        notes=notes(result),
        systems=[(system.name, _sections(item_sets, system.runs[0], texts)) for system in systems],
    )
