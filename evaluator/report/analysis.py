"""The error analysis: where a system fails, as one self-contained page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evaluator.metrics import confusion_rows, mean_squared_error
from evaluator.pan.repeats import Texts, pairs_of
from evaluator.report import pages
from evaluator.report.pages import Html, bar, element, heat, table
from evaluator.report.summary import comparison_grid, notes, score_grid
from evaluator.results import systems_of
from evaluator.sheets import MACRO_F1, PEARSON, Measure, Sheet

_WORST_ROWS = 25
_WORST_DOCUMENTS = 3
_WORDS = (20, 40, 80)
_GRADES = (0.0, 0.25, 0.5, 0.75, 1.0)


def _breakdown(title: str, groups: Sequence[tuple[Any, str]], sheet: Sheet, system: int, measure: Measure) -> Html:
    """The score within each group. `groups` has a (sort key, label) for every item."""
    members = defaultdict(list)
    for item, group in enumerate(groups):
        members[group].append(item)
    rows = [
        [label, f"{len(items):,}", bar(measure.of(sheet.truth[items], sheet.systems[system][items]))]
        for (_, label), items in sorted(members.items())
    ]
    return table([title, f"{measure.item.capitalize()}s", measure.name], rows)


def _length_group(pair: tuple[str, str]) -> tuple[int, str]:
    band = int(np.searchsorted(_WORDS, min(len(paragraph.split()) for paragraph in pair), side="right"))
    low = (0, *_WORDS)[band]
    return band, f"{low} to {_WORDS[band] - 1}" if band < len(_WORDS) else f"{low} or more"


def _worst_documents(sheet: Sheet, system: int, documents: Mapping[str, list[str]]) -> Iterator[Html]:
    wrong = sheet.systems[system] != sheet.truth
    errors = np.bincount(sheet.units, wrong)
    names = list(sheet.answers)
    for unit in np.argsort(-errors, kind="stable")[:_WORST_DOCUMENTS]:
        if errors[unit]:
            own = sheet.units == unit
            marks = [
                pages.boundary(
                    ("Missed change" if change else "False change") if miss else ("Same author", "Change")[int(change)],
                    "wrong" if miss else "",
                )
                for change, miss in zip(sheet.truth[own], wrong[own], strict=True)
            ]
            summary = element("summary", f"Problem {names[unit]}: {int(errors[unit])} of {own.sum()} boundaries wrong")
            yield element("details", summary, pages.document(documents[names[unit]], marks))


def _level(sheet: Sheet, system: int, texts: Texts) -> Iterator[Html]:
    counts = confusion_rows(sheet.truth, sheet.systems[system]).sum(axis=0).reshape(2, 2)
    labels = ("No change", "Change")
    authors = [(a.authors or 0, str(a.authors or "not given")) for a in sheet.answers.values() for _ in a.changes]
    tables = [
        table(["True \\ predicted", *labels], [[label, *heat(row)] for label, row in zip(labels, counts, strict=True)]),
        _breakdown("Authors", authors, sheet, system, MACRO_F1),
    ]
    if texts:
        lengths = [_length_group(pair) for pair in pairs_of(texts[sheet.name])]
        tables.append(_breakdown("Shorter paragraph, words", lengths, sheet, system, MACRO_F1))
    yield element("h3", f"Level: {sheet.name}")
    yield element("div", *tables, css="row")
    if texts:
        yield from _worst_documents(sheet, system, texts[sheet.name])
    else:
        yield element("p", "Give --problems for results by length and for the worst documents.", css="note")


def _patents(sheet: Sheet, system: int) -> Iterator[Html]:
    predicted = sheet.systems[system]
    grid = np.zeros((len(_GRADES), len(_GRADES)))
    true_grades, predicted_grades = (
        np.rint(values * (len(_GRADES) - 1)).astype(int) for values in (sheet.truth, predicted)
    )
    np.add.at(grid, (true_grades, predicted_grades), 1)
    rows = []
    for number, grade in enumerate(_GRADES):
        if (own := true_grades == number).any():
            error = mean_squared_error(sheet.truth[own], predicted[own])
            rows.append([f"{grade:g}", *heat(grid[number]), bar(float(predicted[own].mean())), f"{error:.4f}"])
    yield element("h3", "Predicted against true scores, each to the nearest grade")
    yield table(["True \\ predicted", *(f"{grade:g}" for grade in _GRADES), "Mean prediction", "Squared error"], rows)

    words = [min(len(row.key.target.split()), 4) for row in sheet.rows]
    yield element(
        "div",
        _breakdown("CPC section", [(0, row.key.context[0]) for row in sheet.rows], sheet, system, PEARSON),
        _breakdown("Target, words", [(n, "4 or more" if n == 4 else str(n)) for n in words], sheet, system, PEARSON),
        css="row",
    )
    worst = np.argsort(-np.abs(predicted - sheet.truth), kind="stable")[:_WORST_ROWS]
    yield element("h3", "The largest errors")
    yield table(
        ["Anchor", "Target", "Context", "True", "Predicted"],
        [[*sheet.rows[n].typed, f"{sheet.truth[n]:g}", f"{predicted[n]:.2f}"] for n in worst],
    )


def report(result: Mapping[str, Any], sheets: Sequence[Sheet], texts: Texts) -> str:
    patents = result["task"] == "uspppm"
    header, *rows = score_grid(result)
    body = [element("h2", "Scores against the baselines"), table(header, rows)]
    if "comparisons" in result:
        header, *rows = comparison_grid(result)
        body += [element("h2", "Paired tests"), table(header, rows)]
    body += [element("p", line, css="note") for line in notes(result)]
    for number, system in enumerate(systems_of(result)):
        body.append(element("h2", f"Errors of {system['name']}"))
        for sheet in sheets:
            body += _patents(sheet, number) if patents else _level(sheet, number, texts)
    return pages.page("Patent phrase matching" if patents else "Style change detection", body)
