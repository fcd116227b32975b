"""The figures as tables of text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evaluator.results import systems_of
from evaluator.sheets import MACRO_F1, PEARSON
from spanscore.cli import figure

Grid = list[list[str]]
ALPHA = 0.05


def with_interval(system: Mapping[str, Any], name: str) -> str:
    bounds = system["intervals"][name]
    return figure(system["scores"][name]) + (f" [{bounds[0]:.3f}, {bounds[1]:.3f}]" if bounds else "")


def score_grid(result: Mapping[str, Any]) -> Grid:
    systems, patents = systems_of(result), result["task"] == "uspppm"
    names = list(systems[0]["scores"])
    grid = [["System", PEARSON.name, "Mean squared error"] if patents else [MACRO_F1.name, *names]]
    for system in systems:
        grid.append([system["name"], *(with_interval(system, name) for name in names)])
        if patents:
            grid[-1].append(figure(system["mse"]))
        for label, values in system.get("slices", {}).items():
            grid.append(
                [f"  {label}", *(f"{figure(values[n]['score'])} ({values[n]['pairs']:,} pairs)" for n in names)]
            )
    for baseline, scores in result["baselines"].items():
        grid.append([f"{baseline} baseline", *map(figure, scores.values())])
        if patents:
            grid[-1].append(figure(result["baseline_mse"][baseline]))
    return grid


def comparison_grid(result: Mapping[str, Any]) -> Grid:
    grid = [["Score", "A", "B", "A - B", "p", "p (Holm)", "Better"]]
    for test in result["comparisons"]:
        first, second = (result["systems"][test[side]]["name"] for side in ("first", "second"))
        significant = test["p_holm"] is not None and test["p_holm"] < ALPHA
        verdict = ("A" if test["difference"] > 0 else "B") if significant else "not shown"
        grid.append([test["score"], first, second, *(figure(test[k]) for k in ("difference", "p", "p_holm")), verdict])
    return grid


def notes(result: Mapping[str, Any]) -> list[str]:
    patents = result["task"] == "uspppm"
    measure = PEARSON if patents else MACRO_F1
    coverage = ", ".join(
        f"{'' if patents else name + ' '}{counts['scored']:,} of {counts['total']:,}"
        for name, counts in result["coverage"].items()
    )
    lines = [f"Coverage in {measure.item}s: {coverage}. In brackets: 95% intervals, by bootstrap over {measure.unit}s."]
    if patents:
        lines.append("Pearson r of a constant is undefined; word overlap is the floor to beat.")
    if "comparisons" in result:
        lines.append(f"A system is better where p, corrected for the number of tests, is below {ALPHA}.")
    return [*lines, f"Signature: {result['signature']}"]


def _text(grid: Grid) -> str:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in grid)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_`<])", r"\\\1", text)


def markdown_table(grid: Grid) -> str:
    rows = [grid[0], ["---"] * len(grid[0]), *grid[1:]]
    return "\n".join(f"| {' | '.join(_escape_markdown(cell.strip()) for cell in row)} |" for row in rows)


_LATEX = {ord(c): f"\\{c}" for c in "&%$#_{}"} | {
    ord("\\"): r"\textbackslash{}",
    ord("~"): r"\textasciitilde{}",
    ord("^"): r"\textasciicircum{}",
}


def _latex(grid: Grid) -> str:
    header, *body = (" & ".join(cell.strip().translate(_LATEX) for cell in row) + r" \\" for row in grid)
    start = rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}"
    return "\n".join([start, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


STYLES: dict[str, tuple[Callable[[Grid], str], Callable[[Sequence[str]], str]]] = {
    "text": (_text, "\n".join),
    "markdown": (markdown_table, lambda lines: "\n".join(map(_escape_markdown, lines))),
    "latex": (_latex, lambda lines: "\n".join(f"% {line}" for line in lines)),
}


def render(result: Mapping[str, Any], style: str) -> str:
    table, footer = STYLES[style]
    grids = [score_grid(result), *([comparison_grid(result)] if "comparisons" in result else [])]
    return "\n\n".join([*map(table, grids), footer(notes(result))])
