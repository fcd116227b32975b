"""`python -m benchmarks.results`: list, rerun and publish the rows of `results.json`."""

from pathlib import Path

import click

from benchmarks.experiments import ROOT, checks, measure
from benchmarks.tables import catalogues, filled
from spanscore import cli
from spanscore.errors import UsageError, suggestion
from spanscore.io.files import read_json, write_json, write_text
from spanscore.store.audit import verdict
from spanscore.store.catalogue import INDEX

RESULTS = ROOT / "benchmarks/results.json"
PAGES = (ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in ("results", "speed", "detect", "data")))


@click.group(cls=cli.Group, context_settings=cli.SETTINGS)
def main() -> None:
    """Every published score, with the commands that made it."""


@main.command("list")
def list_rows() -> None:
    """Name the rows."""
    for name, row in read_json(RESULTS).items():
        click.echo(f"{name}: {'; '.join(system['label'] for system in row.get('systems', [])) or row['commands'][-1]}")


@main.command()
@click.argument("name", metavar="ROW")
@click.option("--data", default="data", type=cli.PATH, help="The folder that docs/data.md describes.")
@click.option("--runs", default="runs", type=cli.PATH, help="Models and predictions. Finished models are reused.")
@click.option("--record", is_flag=True, help="Store the new figures instead of comparing with the old ones.")
@click.option("--into", type=cli.PATH, help="With --record, store them in this file, and not in results.json.")
@click.option("--device", default="cuda", help="The device of the rows that end in -gpu.")
def rerun(name: str, data: Path, runs: Path, record: bool, into: Path | None, device: str) -> None:
    """Run a row's commands and compare its scores with the recorded ones."""
    rows = read_json(RESULTS)
    if name not in rows:
        raise UsageError(f"There is no row '{name}'. {suggestion(name, rows)}")
    found = measure(rows[name], data, runs, device)
    if record:
        target = into or RESULTS
        # Read again: another row may have been recorded in the meantime.
        write_json(target, (read_json(target) if target.exists() else {}) | {name: rows[name] | {"measured": found}})
    else:
        cli.show_audit(verdict(list(checks(rows[name], found))), as_json=False)


@main.command()
def docs() -> None:
    """Write the recorded figures into the README, the docs and the lists of shipped models."""
    for page in PAGES:
        write_text(page, filled(page.read_text(encoding="utf-8"), read_json(RESULTS)))
    for package, index in catalogues(read_json(RESULTS)).items():
        write_json(ROOT / package / "models" / INDEX, index)


if __name__ == "__main__":
    main()
