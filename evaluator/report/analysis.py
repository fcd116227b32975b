"""The error analysis: where a system fails, as one self-contained page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from evaluator.items import MACRO_F1, PEARSON, Measure, Sheet
from evaluator.metrics import confusion_rows, mean_squared_error
from evaluator.pan.items import LevelSheet
from evaluator.pan.repeats import Texts, pairs_of
from evaluator.patents.items import PhraseSheet
from evaluator.report import pages
from evaluator.report.pages import Mark, bar, heat
from evaluator.report.summary import comparison_grid, notes, score_grid
from evaluator.results import systems_of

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


def _breakdown(title: str, groups: Sequence[tuple[Any, str]], sheet: Sheet, system: int, measure: Measure) -> Cells:
    """The score within each group. `groups` has a (sort key, label) for every item."""
    members = defaultdict(list)
    for item, group in enumerate(groups):
        members[group].append(item)
    rows = [
        [label, f"{len(items):,}", bar(measure.of(sheet.truth[items], sheet.systems[system][items]))]
        for (_, label), items in sorted(members.items())
    ]
    return [[title, f"{measure.item.capitalize()}s", measure.name], *rows]


def _length_group(pair: tuple[str, str]) -> tuple[int, str]:
    band = int(np.searchsorted(_WORDS, min(len(paragraph.split()) for paragraph in pair), side="right"))
    low = (0, *_WORDS)[band]
    return band, f"{low} to {_WORDS[band] - 1}" if band < len(_WORDS) else f"{low} or more"


def _worst_documents(
    sheet: LevelSheet, system: int, documents: Mapping[str, list[str]]
) -> Iterator[tuple[str, list[str], list[Mark]]]:
    wrong = sheet.systems[system] != sheet.truth
    errors = np.bincount(sheet.units, wrong)
    names = list(sheet.answers)
    for unit in np.argsort(-errors, kind="stable")[:_WORST_DOCUMENTS]:
        if errors[unit]:
            own = sheet.units == unit
            marks = [
                Mark(
                    ("Missed change" if change else "False change") if miss else ("Same author", "Change")[int(change)],
                    "wrong" if miss else "",
                )
                for change, miss in zip(sheet.truth[own], wrong[own], strict=True)
            ]
            summary = f"Problem {names[unit]}: {int(errors[unit])} of {own.sum()} boundaries wrong"
            yield summary, documents[names[unit]], marks


def _level(sheet: LevelSheet, system: int, texts: Texts) -> Section:
    counts = confusion_rows(sheet.truth, sheet.systems[system]).sum(axis=0).reshape(2, 2)
    labels, title = ("No change", "Change"), f"Level: {sheet.name}"
    authors = [(a.authors or 0, str(a.authors or "not given")) for a in sheet.answers.values() for _ in a.changes]
    grids: list[Cells] = [
        [["True \\ predicted", *labels], *([label, *heat(row)] for label, row in zip(labels, counts, strict=True))],
        _breakdown("Authors", authors, sheet, system, MACRO_F1),
    ]
    if not texts:
        return Section(title, grids, note="Give --problems for results by length and for the worst documents.")
    lengths = [_length_group(pair) for pair in pairs_of(texts[sheet.name])]
    grids.append(_breakdown("Shorter paragraph, words", lengths, sheet, system, MACRO_F1))
    return Section(title, grids, list(_worst_documents(sheet, system, texts[sheet.name])))


def _patents(sheet: PhraseSheet, system: int) -> Iterator[Section]:
    words = [min(len(row.key.target.split()), 4) for row in sheet.rows]
    sections = [(0, row.key.context[:1] or "not given") for row in sheet.rows]
    lengths = [(n, "4 or more" if n == 4 else str(n)) for n in words]
    groups = {"CPC section": sections, "Target, words": lengths}
    yield Section("By group", [_breakdown(title, own, sheet, system, PEARSON) for title, own in groups.items()])
    if not sheet.is_bounded(system):
        return

    predicted, grid = sheet.systems[system], np.zeros((len(_GRADES), len(_GRADES)))
    true_grades, predicted_grades = (np.rint(v * (len(_GRADES) - 1)).astype(int) for v in (sheet.truth, predicted))
    np.add.at(grid, (true_grades, predicted_grades), 1)
    rows: Cells = [["True \\ predicted", *(f"{grade:g}" for grade in _GRADES), "Mean prediction", "Squared error"]]
    for number, grade in enumerate(_GRADES):
        if (own := true_grades == number).any():
            error = mean_squared_error(sheet.truth[own], predicted[own])
            rows.append([f"{grade:g}", *heat(grid[number]), bar(float(predicted[own].mean())), f"{error:.4f}"])
    yield Section("Predicted against true scores, each to the nearest grade", [rows])

    worst = np.argsort(-np.abs(predicted - sheet.truth), kind="stable")[:_WORST_ROWS]
    header = [*["Anchor", "Target", "Context"][: len(sheet.rows[0].typed)], "True", "Predicted"]
    rows = [[*sheet.rows[n].typed, f"{sheet.truth[n]:g}", f"{predicted[n]:.2f}"] for n in worst]
    yield Section("The largest errors", [[header, *rows]])


def _sections(sheets: Sequence[Sheet], system: int, texts: Texts) -> Iterator[Section]:
    for sheet in sheets:
        if isinstance(sheet, PhraseSheet):
            yield from _patents(sheet, system)
        elif isinstance(sheet, LevelSheet):
            yield _level(sheet, system, texts)


def report(result: Mapping[str, Any], sheets: Sequence[Sheet], texts: Texts) -> str:
    return pages.render(
        "analysis",
        "Patent phrase matching" if result["task"] == "uspppm" else "Style change detection",
        scores=score_grid(result),
        tests="comparisons" in result and comparison_grid(result),
        notes=notes(result),
        systems=[(system["name"], _sections(sheets, n, texts)) for n, system in enumerate(systems_of(result))],
    )
