"""The docs' tables, made from the results file."""

import re
from collections.abc import Mapping
from typing import Any

from benchmarks.experiments import Row
from evaluator.report.summary import Grid, markdown_table, with_interval
from spanscore.io.text import figure

_BLOCK = re.compile(r"(<!-- (headline|results): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _training(system: Mapping[str, Any]) -> str:
    if "training" not in system:
        return ""
    machine = system["training"]["hardware"]
    cores = machine["threads"] * machine["processes"]
    return f"{system['training']['seconds'] / 60:.0f} min, {cores} core{'s' * (cores > 1)}"


def _scores(row: Row, *, sliced: bool) -> Grid:
    measured = row["measured"]
    names = list(measured["systems"][0]["scores"])
    grid = [[row["split"], *("Pearson r" if name == "pearson" else f"F1 {name}" for name in names), "Training"]]
    for described, system in zip(row["systems"], measured["systems"], strict=True):
        grid.append([described["label"], *(with_interval(system, name) for name in names), _training(system)])
        for label, values in system.get("slices", {}).items() if sliced else ():
            grid.append([f"The same, {label}", *(figure(values[name]["score"]) for name in names), ""])
    for label, scores in measured["baselines"].items():
        if None not in scores.values():
            grid.append([f"Baseline: {label}", *map(figure, scores.values()), ""])
    grid += [[label, *values, ""] for label, values in row.get("papers", {}).items()]
    return grid if any(line[-1] for line in grid[1:]) else [line[:-1] for line in grid]


def _tests(row: Row) -> Grid:
    labels = [system["label"] for system in row["systems"]]
    grid = [["Level", "A", "B", "A - B", "p (Holm)"]]
    for test in row["measured"]["comparisons"]:
        systems = labels[test["first"]], labels[test["second"]]
        grid.append([test["score"], *systems, figure(test["difference"]), figure(test["p_holm"])])
    return grid if len({line[0] for line in grid[1:]}) > 1 else [line[1:] for line in grid]


def section(name: str, row: Row) -> str:
    measured = row["measured"]
    parts = [markdown_table(_scores(row, sliced=True))]
    if "comparisons" in measured:
        parts.append(markdown_table(_tests(row)))
    commands = "\n".join(row["commands"])
    parts.append(
        f"<details><summary>The commands of <code>{name}</code></summary>\n\n```sh\n{commands}\n```\n\n"
        f"Signature: `{measured['signature']}`\n\n</details>"
    )
    return "\n\n".join(parts)


def filled(page: str, rows: Mapping[str, Row]) -> str:
    """`page` with what stands between `<!-- results: ROW -->`, or `headline`, and `<!-- end -->` made anew."""

    def block(match: re.Match[str]) -> str:
        start, kind, name, end = match.groups()
        text = section(name, rows[name]) if kind == "results" else markdown_table(_scores(rows[name], sliced=False))
        return f"{start}{text}\n{end}"

    return _BLOCK.sub(block, page)
