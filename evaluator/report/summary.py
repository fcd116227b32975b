"""The figures as tables of text, Markdown or LaTeX."""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evaluator.items import MACRO_F1, PEARSON
from evaluator.results import systems_of
from spanscore.io.text import figure

Grid = list[list[str]]
ALPHA = 0.05


def with_interval(system: Mapping[str, Any], name: str, digits: int = 4) -> str:
    bounds = ", ".join(figure(bound, digits if digits < 4 else digits - 1) for bound in system["intervals"][name] or ())
    return figure(system["scores"][name], digits) + f" [{bounds}]" * bool(bounds)


def score_grid(result: Mapping[str, Any], digits: int = 4) -> Grid:
    systems, patents = systems_of(result), result["task"] == "uspppm"
    names = list(systems[0]["scores"])

    def last(scores: Sequence[Any], error: float | None = None) -> list[str]:
        """The column after the scores: the squared error, or the mean over several levels."""
        if patents or len(names) == 1:
            return ["" if error is None else figure(error, digits)] * patents
        return [figure(None if None in scores else statistics.fmean(scores), digits)]

    grid = [
        ["System", PEARSON.name, "Mean squared error"]
        if patents
        else [MACRO_F1.name, *names, *["mean"] * (len(names) > 1)]
    ]
    for system in systems:
        cells = [with_interval(system, name, digits) for name in names]
        grid.append([system["name"], *cells, *last(list(system["scores"].values()), system.get("mse"))])
        for label, values in system.get("slices", {}).items():
            cells = [f"{figure(values[n]['score'], digits)} ({values[n]['pairs']:,} pairs)" for n in names]
            grid.append([f"  {label}", *cells, *last([values[n]["score"] for n in names])])
    for baseline, scores in result["baselines"].items():
        cells, error = (
            [figure(score, digits) for score in scores.values()],
            result.get("baseline_mse", {}).get(baseline),
        )
        grid.append([f"{baseline} baseline", *cells, *last(list(scores.values()), error)])
    return grid


def score_frame(result: Mapping[str, Any]) -> Any:
    import pandas

    rows = []
    for system in systems_of(result):
        rows.append(system["scores"] | {key: system[key] for key in ("mean", "mse") if key in system})
        for name, bounds in system["intervals"].items():
            rows[-1][f"{name}_low"], rows[-1][f"{name}_high"] = bounds or (None, None)
    return pandas.DataFrame(rows, pandas.Index([s["name"] for s in systems_of(result)], name="system"), dtype=float)


def comparison_grid(result: Mapping[str, Any], digits: int = 4) -> Grid:
    grid = [["Score", "A", "B", "A - B", "p", "p (Holm)", "Better"]]
    for test in result["comparisons"]:
        first, second = (result["systems"][test[side]]["name"] for side in ("first", "second"))
        significant = test["p_holm"] is not None and test["p_holm"] < ALPHA
        verdict = ("A" if test["difference"] > 0 else "B") if significant else "not shown"
        values = [figure(test["difference"], digits), figure(test["p"]), figure(test["p_holm"])]
        grid.append([test["score"], first, second, *values, verdict])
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
        for system in systems_of(result):
            unbounded = " It leaves 0 to 1, so it has no squared error." * (system["mse"] is None)
            lines.append(f"{system['name']}: read the column {system['column']}.{unbounded}")
    if overlap := result.get("overlap"):
        counts = ", ".join(f"{name} {own['seen']:,} of {own['total']:,}" for name, own in overlap.items())
        lines.append(f"Paragraphs or sentences that the training text holds: {counts}.")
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


def render(result: Mapping[str, Any], style: str, digits: int = 4) -> str:
    table, footer = STYLES[style]
    grids = [score_grid(result, digits), *([comparison_grid(result, digits)] if "comparisons" in result else [])]
    return "\n\n".join([*map(table, grids), footer(notes(result))])
