"""The docs' tables, made from the results file."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from benchmarks import datasets
from benchmarks.experiments import STRICTEST_SLICE, Row
from evaluator.report.summary import Grid, markdown_table, with_interval
from spanscore.io.text import figure

_BLOCK = re.compile(r"(<!-- (models|data|results): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _scores(row: Row) -> Grid:
    measured = row["measured"]
    names = list(measured["systems"][0]["scores"])
    grid = [[row["split"], *("Pearson r" if name == "pearson" else f"F1 {name}" for name in names), "Training"]]
    for described, system in zip(row["systems"], measured["systems"], strict=True):
        grid.append([described["label"], *(with_interval(system, name) for name in names), system.get("training", "")])
        if values := system.get("slices", {}).get(STRICTEST_SLICE):
            grid.append([f"The same, {STRICTEST_SLICE}", *(figure(values[name]["score"]) for name in names), ""])
    for label, scores in measured["baselines"].items():
        if None not in scores.values():
            grid.append([f"Baseline: {label}", *map(figure, scores.values()), ""])
    grid += [[label, *values, ""] for label, values in row.get("papers", {}).items()]
    return _without_empty_columns(grid)


def _tests(row: Row) -> str:
    labels = [system["label"] for system in row["systems"]]
    tests = (
        f"{labels[test['first']]} against {labels[test['second']]}, {figure(test['p_holm'])}"
        for test in row["measured"]["comparisons"]
    )
    return f"p, with Holm's correction: {'; '.join(tests)}."


def _machine(hardware: Mapping[str, Any]) -> str:
    if hardware["device"] != "cpu":
        return str(hardware["device"])
    return f"{hardware['cpu']}, {hardware['threads']} thread{'s' if hardware['threads'] > 1 else ''}"


def _without_empty_columns(grid: Grid) -> Grid:
    columns = [column for column in zip(*grid, strict=True) if any(column[1:])]
    return [list(line) for line in zip(*columns, strict=True)]


def section(name: str, row: Row) -> str:
    if not (measured := row.get("measured")):
        parts = ["This has not been run."]
        note = ""
    elif "table" in measured:
        parts = [markdown_table(_without_empty_columns(measured["table"]))]
        note = _machine(measured["hardware"])
    else:
        parts = [markdown_table(_scores(row))]
        note = f"Signature: `{measured['signature']}`"
        parts += [_tests(row)] if "comparisons" in measured else []
    commands = "\n".join(re.sub("^benchmarks", "python -m benchmarks", command) for command in row["commands"])
    details = [
        f"<details><summary>The commands of <code>{name}</code></summary>",
        f"```sh\n{commands}\n```",
        note,
        "</details>",
    ]
    return "\n\n".join(filter(None, [*parts, *details]))


def _headline(row: Row) -> str:
    """A shipped model's scores or, if its row is a table, the range of one column."""
    if "table" in row["measured"]:
        header, *lines = row["measured"]["table"]
        name = row["shipped"]["column"]
        cells = {line[0]: line[header.index(name)] for line in lines}
        shares = sorted(cells.values(), key=lambda share: float(share.rstrip("%")))
        return f"{name}: {shares[0]} to {shares[-1]} by genre (composed validation documents)"
    scores = row["measured"]["systems"][0]["scores"]
    values = " / ".join(figure(value, 3) for value in scores.values())
    return f"{'r' if 'pearson' in scores else 'F1'} {values} ({row['split']})"


def catalogues(rows: Mapping[str, Row]) -> dict[str, dict[str, dict[str, str]]]:
    """For each package, what `TASK models` says of each model that has a row with `shipped`."""
    found: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for row in rows.values():
        if shipped := row.get("shipped"):
            entry = found[shipped.get("package", shipped["task"])][shipped["name"]] = {
                key: shipped[key] for key in ("about", "download")
            }
            entry["scores"] = _headline(row)
            if benchmark := shipped.get("speed"):
                measured = rows[benchmark["row"]]["measured"]
                (line,) = (line for line in measured["table"] if line[1] == benchmark["tool"])
                entry["speed"] = f"{line[4]} {benchmark['items']} a second ({_machine(measured['hardware'])})"
    return dict(found)


def _models(rows: Mapping[str, Row]) -> Grid:
    grid = [["Model", "Score", "Speed, whole process", "Download"]]
    index = catalogues(rows)
    for shipped in (row["shipped"] for row in rows.values() if "shipped" in row):
        entry = index[shipped.get("package", shipped["task"])][shipped["name"]]
        grid.append(
            [
                f"{shipped['task']} {shipped['name']}",
                entry["scores"],
                entry.get("speed", "not measured"),
                entry["download"],
            ]
        )
    return grid


def _data_sets() -> Grid:
    rows = ([entry["files"], entry["source"], entry["checksum"][:16]] for entry in datasets.recorded().values())
    return [["Files", "Source", "Checksum"], *rows]


def filled(page: str, rows: Mapping[str, Row]) -> str:
    """`page` with each block made anew, from `<!-- results: ROW -->` or `<!-- KIND: all -->` to `<!-- end -->`."""

    def block(match: re.Match[str]) -> str:
        start, kind, name, end = match.groups()
        if kind == "results":
            return f"{start}{section(name, rows[name])}\n{end}"
        return f"{start}{markdown_table(_models(rows) if kind == 'models' else _data_sets())}\n{end}"

    return _BLOCK.sub(block, page)
