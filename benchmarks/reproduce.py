"""`make reproduce`: recompute every score in the README, and compare it with its record."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from benchmarks import datasets
from benchmarks.experiments import Row, compared, measure
from benchmarks.results import RESULTS
from evaluator.report.summary import Grid, text_table
from spanscore import cli
from spanscore.errors import SpanscoreError
from spanscore.hardware import provenance
from spanscore.io.files import content_hash, read_json, write_json
from spanscore.io.text import figure


def _present(data: Path, needed: set[str], data_sets: Mapping[str, Any]) -> dict[str, str]:
    """The checksum of each of the `needed` data sets that is there. One that differs from its record is an error."""
    found: dict[str, str] = {}
    for name in sorted(needed):
        pattern = data_sets[name]["files"]
        if (digest := datasets.checksum(data, pattern)) not in (None, data_sets[name]["checksum"]):
            raise SpanscoreError(
                f"{data / pattern}: these files differ from those that the scores were measured on. "
                "Fetch them as docs/data.md says, or move them away to skip their rows."
            )
        found |= {name: digest} if digest else {}
    return found


def _lines(name: str, row: Row, found: Mapping[str, Any]) -> Iterator[list[str]]:
    for label, recorded, recomputed, tolerance in compared(row, found):
        holds = recomputed is not None and abs(recomputed - recorded) <= tolerance
        yield [name, label, figure(recorded), figure(recomputed), "holds" if holds else "DIFFERS"]


def reproduce(rows: Mapping[str, Row], data_sets: Mapping[str, Any], data: Path, runs: Path) -> Grid:
    """The table of recorded against recomputed figures, for the `rows` that say what they need."""
    rows = {name: row for name, row in rows.items() if "needs" in row}
    checksums = _present(data, {name for row in rows.values() for name in row["needs"]}, data_sets)
    skipped, results = {}, {}
    for name, row in rows.items():
        # A result counts only for the commit, the commands and the data that gave it.
        key = content_hash([provenance.commit(), row["commands"], [checksums.get(needed) for needed in row["needs"]]])
        results[name] = runs / "reproduced" / f"{name}-{key[:12]}.json"
        if absent := [data_sets[needed]["files"] for needed in row["needs"] if needed not in checksums]:
            skipped[name] = f"skipped, for lack of {', '.join(absent)}"
        plan = "done already" if results[name].exists() else f"about {row['minutes']} minutes on two cores"
        click.echo(f"{name}: {skipped.get(name, plan)}", err=True)
    if len(skipped) == len(rows):
        raise SpanscoreError(f"{data}: holds none of the data. docs/data.md says what goes there.")
    grid = [["Row", "Figure", "Recorded", "Recomputed", "Verdict"]]
    for name, row in rows.items():
        if name in skipped:
            grid.append([name, "", "", "", skipped[name]])
            continue
        if not results[name].exists():
            write_json(results[name], measure(row, data, runs))
        grid += _lines(name, row, read_json(results[name]))
    return grid


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.option("--data", default="data", type=cli.PATH, help="The folder that docs/data.md describes.")
@click.option("--runs", default="runs", type=cli.PATH, help="Where predictions and finished rows are kept.")
def main(data: Path, runs: Path) -> None:
    """Recompute every score in the README. The exit code is 1 if one differs from its record."""
    grid = reproduce(read_json(RESULTS), datasets.recorded(), data, runs)
    click.echo(text_table(grid))
    sys.exit(any(line[-1] == "DIFFERS" for line in grid))


if __name__ == "__main__":
    main()
