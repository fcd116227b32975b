"""The `evaluate` command, and the flags and tables that the tasks' commands share with it."""

import json
from typing import Any

import click

from evaluator.evaluation import evaluate
from evaluator.pan.editions import EDITIONS
from evaluator.pan.layout import LEVELS
from evaluator.report.summary import STYLES, render, text_table
from spanscore import cli
from spanscore.cli import PATH
from spanscore.io.text import figure

split_option = click.option("--split", help="The split to use where a PAN folder holds several, such as validation.")
level_option = click.option(
    "--level",
    type=click.Choice(LEVELS, case_sensitive=False),
    help="Use only this PAN level's folder, or name the level of flat files.",
)
year_option = click.option("--year", type=click.Choice(list(EDITIONS)), help="PAN's edition.")
blank_lines_option = click.option(
    "--keep-blank-lines", is_flag=True, help="Count every line feed as a boundary, as PAN's verifier does."
)


def show_models(rows: list[dict[str, Any]], *, as_json: bool) -> None:
    """Print what a task's `models` returned: the shipped models, or a table of runs."""
    if as_json:
        cli.echo(json.dumps(rows, indent=1))
    elif "differences" in rows[0]:
        scores = dict.fromkeys(name for row in rows for name in row["scores"])
        keys = list(rows[0]["differences"])
        grid = [["Model", *scores, "Minutes", *keys]]
        for row in rows:
            cells = [figure(row["scores"][name]) if name in row["scores"] else "" for name in scores]
            settings = ["" if value is None else str(value) for value in row["differences"].values()]
            grid.append(
                [
                    row["name"] if row["finished"] else f"{row['name']} (unfinished)",
                    *cells,
                    str(row["minutes"]),
                    *settings,
                ]
            )
        cli.echo(text_table(grid))
    else:
        for row in rows:
            cli.echo(f"{row['name']}: {row.get('about', '')}")
            downloads = f"; the first use downloads {', '.join(row['encoders'])}" if row["encoders"] else ""
            cli.echo(f"  size    {row['megabytes']} MB{downloads}")
            for key in ("scores", "speed"):
                cli.echo(f"  {key:<8}{row.get(key, 'not measured')}")


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@cli.version_option
@click.option(
    "-p",
    "--predictions",
    required=True,
    multiple=True,
    type=PATH,
    help="Predictions, or a folder of seed-N. May repeat.",
)
@click.option("-t", "--truth", required=True, type=PATH, help="PAN's truth files, or a table of scored phrases.")
@click.option("-o", "--output", type=PATH, help="A folder for evaluation.prototext.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--format", "style", default="text", type=click.Choice(list(STYLES)), help="The tables' format.")
@click.option("--html", type=PATH, help="Write the error analysis to this page.")
@click.option("--subset", is_flag=True, help="Score predictions that cover only a part of the truth.")
@split_option
@level_option
@click.option("--problems", type=PATH, help="PAN's documents: also score without boilerplate.")
@click.option("--train", multiple=True, type=PATH, help="Training data: also score without what it holds.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="Replace the thresholds in a table of probabilities.")
@click.option("--column", multiple=True, metavar="NAME", help="The column of the predictions: once, or for each -p.")
@click.option(
    "--name", "names", multiple=True, metavar="NAME", help="One for each -p. Equal names are one system's seeds."
)
@click.option("--digits", default=4, type=click.IntRange(0, 15), help="The tables' decimals.")
@year_option
@cli.force_option
@blank_lines_option
@click.option("--seed", default=0, type=click.IntRange(min=0), help="The seed of the intervals and tests.")
def main(as_json: bool, style: str, digits: int, **arguments: Any) -> None:
    """Score predictions for either task, beside its baselines. The truth tells which task."""
    result = evaluate(**arguments)
    cli.echo(json.dumps(result, indent=1) if as_json else render(result, style, digits))
