"""The figures as tables of text, Markdown or LaTeX."""

import re
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from evaluator.items import MACRO_F1, PEARSON
from evaluator.results import systems_of
from evaluator.tables import number
from spanscore.io.text import figure

Grid = list[list[str]]
ALPHA = 0.05
_ERROR = "Mean squared error"


def _with_bounds(score: float | None, bounds: Sequence[float] | None, digits: int) -> str:
    if not bounds:
        return figure(score, digits)
    low, high = (figure(bound, digits if digits < 4 else digits - 1) for bound in bounds)
    return f"{figure(score, digits)} [{low}, {high}]"


def with_interval(system: Mapping[str, Any], name: str, digits: int = 4) -> str:
    """A system's score on the level `name`, with its interval in brackets."""
    return _with_bounds(system["scores"][name], system["intervals"][name], digits)


def score_grid(result: Mapping[str, Any], digits: int = 4) -> Grid:
    """The table of every system's and baseline's scores, with `digits` decimals."""
    systems = systems_of(result)
    patents = result["task"] == "uspppm"
    names = list(systems[0]["scores"])
    items = "rows" if patents else "pairs"

    def last_column(scores: Sequence[Any], error: float | None = None, bounds: Any = None) -> list[str]:
        """The squared error, the mean over several levels, or nothing."""
        if patents:
            return ["" if error is None else figure(error, digits)]
        if len(names) == 1:
            return []
        return [_with_bounds(None if None in scores else statistics.fmean(scores), bounds, digits)]

    if patents:
        grid = [["System", PEARSON.name, _ERROR]]
    else:
        grid = [[MACRO_F1.name, *names, "mean"] if len(names) > 1 else [MACRO_F1.name, *names]]
    for system in systems:
        cells = [with_interval(system, name, digits) for name in names]
        last = last_column(list(system["scores"].values()), system.get("mse"), system.get("mean_interval"))
        grid.append([system["name"], *cells, *last])
        if seeds := system.get("seeds"):
            cells = [figure(None if None in seeds[n] else statistics.stdev(seeds[n]), digits) for n in names]
            grid.append([f"  standard deviation of {len(seeds[names[0]])} seeds", *cells, *("" for _ in last)])
        for name in ("precision", "recall") if "precision" in system else ():
            cells = [figure(value, digits) for value in system[name].values()]
            grid.append([f"  {name} of changes", *cells, *last_column(list(system[name].values()))])
        for label, values in system.get("slices", {}).items():
            cells = [f"{figure(values[n]['score'], digits)} ({values[n]['pairs']:,} {items})" for n in names]
            grid.append([f"  {label}", *cells, *last_column([values[n]["score"] for n in names])])
    for baseline, scores in result["baselines"].items():
        cells = [figure(score, digits) for score in scores.values()]
        error = result.get("baseline_mse", {}).get(baseline)
        grid.append([f"{baseline} baseline", *cells, *last_column(list(scores.values()), error)])
    return grid


def score_frame(result: Mapping[str, Any]) -> Any:
    """A DataFrame with a row for each system."""
    import pandas

    rows = []
    for system in systems_of(result):
        rows.append(system["scores"] | {key: system[key] for key in ("mean", "mse") if key in system})
        mean = {"mean": system["mean_interval"]} if "mean" in system else {}
        for name, bounds in (system["intervals"] | mean).items():
            rows[-1][f"{name}_low"], rows[-1][f"{name}_high"] = bounds or (None, None)
    return pandas.DataFrame(rows, pandas.Index([s["name"] for s in systems_of(result)], name="system"), dtype=float)


def comparison_grid(result: Mapping[str, Any], digits: int = 4) -> Grid:
    """The table of paired tests."""
    grid = [["Score", "A", "B", "A - B", "p", "p (Holm)", "Better"]]
    for test in result["comparisons"]:
        first, second = (result["systems"][test[side]]["name"] for side in ("first", "second"))
        significant = test["p_holm"] is not None and test["p_holm"] < ALPHA
        verdict = ("A" if test["difference"] > 0 else "B") if significant else "not shown"
        values = [figure(test["difference"], digits), figure(test["p"]), figure(test["p_holm"])]
        grid.append([test["score"], first, second, *values, verdict])
    return grid


def notes(result: Mapping[str, Any]) -> list[str]:
    """The lines under the tables."""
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
            unbounded = " It leaves 0 to 1, so it has no squared error." if system["mse"] is None else ""
            lines.append(f"{system['name']}: read the column {system['column']}.{unbounded}")
    if any("seeds" in system for system in systems_of(result)):
        lines.append("A score of several seeds is their mean. Its interval and tests also count how much they differ.")
    if patents and "overlap" in result:
        seen, total = result["overlap"]["pearson"].values()
        lines.append(
            f"Rows whose anchor or pair the training data holds, and so are not held out: {seen:,} of {total:,}."
        )
    elif overlap := result.get("overlap"):
        counts = ", ".join(f"{name} {count['seen']:,} of {count['total']:,}" for name, count in overlap.items())
        lines.append(f"Paragraphs or sentences that the training text holds: {counts}.")
    if "comparisons" in result:
        lines.append(f"A system is better where p, corrected for the number of tests, is below {ALPHA}.")
    return [*lines, f"Signature: {result['signature']}"]


def text_table(grid: Grid) -> str:
    """A table in aligned columns, for a terminal."""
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


def _latex(grid: Grid, best: Collection[tuple[int, int]] = ()) -> str:
    """For the package booktabs. The first number of each of the cells `best`, as row and column, is bold."""

    def cell(row: int, column: int) -> str:
        text = grid[row][column].strip().translate(_LATEX)
        if (row, column) in best:
            return re.sub(r"\S+", lambda number: rf"\textbf{{{number[0]}}}", text, count=1)
        # After a line's end, LaTeX would take a bracket or a star for that command's own.
        text = f"{{}}{text}" if text.startswith(("[", "*")) else text
        return rf"\quad {text}" if grid[row][column].startswith("  ") else text

    header, *body = (" & ".join(cell(r, c) for c in range(len(row))) + r" \\" for r, row in enumerate(grid))
    start = rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _best_cells(grid: Grid) -> set[tuple[int, int]]:
    """In each column of a `score_grid`, the systems' and baselines' cells with the best score as it is printed."""
    best = set()
    for column, title in enumerate(grid[0][1:], 1):
        shown = {row: cells[column].partition(" ")[0] for row, cells in enumerate(grid) if row and cells[0][:2] != "  "}
        scores = {row: score for row, text in shown.items() if (score := number(text)) is not None}
        top = (min if title == _ERROR else max)(scores.values(), default=None)
        best |= {(row, column) for row, score in scores.items() if score == top}
    return best


STYLES: dict[str, tuple[Callable[[Grid], str], Callable[[Sequence[str]], str]]] = {
    "text": (text_table, "\n".join),
    "markdown": (markdown_table, lambda lines: "\n".join(map(_escape_markdown, lines))),
    "latex": (_latex, lambda lines: "\n".join(f"% {line}" for line in lines)),
}


def render(result: Mapping[str, Any], style: str, digits: int = 4) -> str:
    """What `evaluate` prints, in one of `STYLES`."""
    table, footer = STYLES[style]
    scores = score_grid(result, digits)
    tables = [_latex(scores, _best_cells(scores)) if style == "latex" else table(scores)]
    tables += [table(comparison_grid(result, digits))] if "comparisons" in result else []
    return "\n\n".join([*tables, footer(notes(result))])
