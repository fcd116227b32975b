"""The `pan24` command."""

import json
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import pan24
from evaluator.cli import blank_lines_option, level_option, split_option, year_option
from pan24.detection.authors import for_terminal
from pan24.tira import rehearsal, submission
from spanscore import cli
from spanscore.cli import PATH
from spanscore.io.text import figure

_INPUT_VARIABLES = ["inputDataset", "TIRA_INPUT_DATASET"]
_OUTPUT_VARIABLES = ["outputDir", "TIRA_OUTPUT_DIR"]


class _PredictByDefault(cli.Group):
    """PAN calls `software -i IN -o OUT`, with no subcommand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags_only = bool(args) and args[0].startswith("-") and args[0] not in ("-h", "--help", "--version")
        on_tira = not args and any(os.environ.get(name) for name in _INPUT_VARIABLES)
        return super().parse_args(ctx, ["predict", *args] if flags_only or on_tira else args)


_folders = cli.options(
    click.option(
        "-i",
        "--input",
        "source",
        required=True,
        type=PATH,
        envvar=_INPUT_VARIABLES,
        show_envvar=True,
        help="A folder or archive of problem-N.txt: flat, in LEVEL/ or in LEVEL/SPLIT/.",
    ),
    click.option(
        "-o",
        "--output",
        required=True,
        type=PATH,
        envvar=_OUTPUT_VARIABLES,
        show_envvar=True,
        help="The folder of solutions.",
    ),
    split_option,
    level_option,
    blank_lines_option,
)
_keep_going = click.option("--keep-going", is_flag=True, help="Give an unreadable document an all-0 answer.")
_threshold = click.option("--threshold", type=click.FloatRange(0, 1), help="Call a change above this probability.")
_model = cli.model_option("PAN24_MODEL")


@click.group(cls=_PredictByDefault, context_settings=cli.SETTINGS)
@cli.version_option
def main() -> None:
    """Find where the author changes between paragraphs or sentences.

    `pan24 -i IN -o OUT ...` is short for `pan24 predict -i IN -o OUT ...`.
    """


@main.command()
@_folders
@_model
@click.option("--probabilities", type=PATH, help="Also write level,problem,boundary,probability to this CSV file.")
@_threshold
@cli.force_option
@click.option("--stacker/--no-stacker", default=True, help="Without it, the encoders answer alone.")
@click.option("--ignore-level", is_flag=True, help="Do not tell the model which level a document is of.")
@_keep_going
@cli.device_option
@cli.batch_tokens_option
@cli.backend_option
@cli.precision_option
def predict(**arguments: Any) -> None:
    """Write a solution for every problem."""
    click.echo(f"Wrote {pan24.predict(**arguments):,} solutions to {arguments['output']}")


@main.command()
@cli.training_options
@level_option
@blank_lines_option
def train(**arguments: Any) -> None:
    """Train a model, by default one for each level."""
    for name, scores in cli.trained(pan24.train, arguments).items():
        if scores["macro_f1"] is None:
            click.echo(f"{name}: trained, with nothing held out")
            continue
        caveat = ", which also chose the epoch" if scores["chose_the_epoch"] else ""
        click.echo(f"{name}: macro-F1 {figure(scores['macro_f1'])} on {scores['on']}{caveat}")
        for level, value in scores.get("by_level", {}).items():
            click.echo(f"  {level}: {figure(value)}")


@main.command()
@_folders
@click.option("--predict", "answer", required=True, type=click.Choice(["0", "1", "random"]), help="The answer.")
@click.option("--seed", default=0, help="The seed of the random answers.")
@_keep_going
def baseline(**arguments: Any) -> None:
    """Write solutions that need no model."""
    click.echo(f"Wrote {pan24.baseline(**arguments):,} solutions to {arguments['output']}")


@main.command()
@_folders
def verify(**arguments: Any) -> None:
    """Check the presence, length and values of every solution."""
    click.echo(f"OK: {pan24.verify(**arguments):,} solutions")


@main.command()
@click.argument("file", type=PATH)
@click.option("-o", "--output", required=True, type=PATH, help="The HTML page to write.")
@_model
@level_option
@blank_lines_option
@cli.device_option
@cli.force_option
def explain(**arguments: Any) -> None:
    """Show one document with its predicted changes."""
    pan24.explain(**arguments)
    click.echo(f"Wrote {arguments['output']}")


@main.command()
@click.argument("source", metavar="FILE|DIR|-")
@click.option("-m", "--model", envvar="PAN24_MODEL", metavar="MODEL", help="[default: the shipped one for the unit]")
@click.option("--unit", type=click.Choice(["paragraph", "sentence"]), help="Where an author may change.")
@cli.json_option
@click.option("--html", type=PATH, help="Also write the segments to this page.")
@cli.device_option
@cli.force_option
def detect(as_json: bool, **arguments: Any) -> None:
    """Find the authors in text, Markdown, Word or PDF files."""
    results = pan24.detect(**arguments)
    read = [result for result in results if "error" not in result]
    click.echo(json.dumps(results, indent=1) if as_json else "\n".join(for_terminal(read)))
    if len(read) < len(results):
        raise click.ClickException("\n".join(result["error"] for result in results[len(read) :]))


@main.command()
@cli.blend_options
@_threshold
@split_option
@level_option
@blank_lines_option
def blend(**arguments: Any) -> None:
    """Blend models, or turn --probabilities files into solutions."""
    scores = pan24.blend(**arguments)
    for model, (label, weight) in zip(arguments["models"], scores["weights"].items(), strict=True):
        own = f", macro-F1 {figure(scores['models'][label])}" if "models" in scores else ""
        click.echo(f"{model}: weight {weight:.3f}{own}")
    if "macro_f1" in scores:
        how = ", each scored with weights fitted on other documents" * scores["fitted"]
        click.echo(f"Blend: macro-F1 {figure(scores['macro_f1'])} on {scores['pairs']:,} pairs{how}")
    click.echo(f"Wrote {arguments['output']}")


@main.command()
@cli.json_option
def models(as_json: bool) -> None:
    """List the shipped models."""
    cli.show_models(pan24.models(), as_json=as_json)


@main.command()
@cli.audit_options
@click.option("--against", type=PATH, help="Documents of any year: count their lines that the training data holds.")
@split_option
@blank_lines_option
def audit(as_json: bool, **arguments: Any) -> None:
    """Check a model's files, probes and recorded scores."""
    cli.show_audit(pan24.audit(**arguments), as_json=as_json)


@main.command()
@cli.bundle_options
def bundle(model: str, output: Path) -> None:
    """Copy a model with its base encoders, so that it needs no network."""
    click.echo(f"Wrote {pan24.bundle(model, output)}")


@main.command()
@click.option("--path", "checkout", default=".", type=PATH, help="The clone that holds tira.json and the Dockerfile.")
@click.option("--rehearse", is_flag=True, help="Run the command as TIRA would, and check its output.")
@click.option("-i", "--input", "source", type=PATH, help="Documents to rehearse on.  [default: the examples]")
@_model
@split_option
@level_option
@year_option
@click.option("--task", help="TIRA's name of the task.  [default: the year's]")
@click.option("--dataset", help="TIRA's name of the data set.  [default: the year's smoke test]")
def tira(
    checkout: Path,
    rehearse: bool,
    source: Path | None,
    model: str,
    split: str | None,
    level: str | None,
    **edition: Any,
) -> None:
    """Check what a TIRA submission needs, and print its commands."""
    chosen = click.get_current_context().get_parameter_source("model") is not ParameterSource.DEFAULT
    model = model if chosen else submission.shipped_for(edition["year"])
    if rehearse:
        count = rehearsal.rehearse(checkout, source, model, split, level, edition["year"])
        click.echo(f"OK: {count:,} solutions pass our verifier and TIRA's format check")
        return
    if source or split or level:
        raise click.UsageError("-i, --split and --level are for --rehearse.")
    described, engine = submission.Submission.read(checkout).of(**edition), submission.working_engine()
    needs = submission.needs(checkout, model, engine)
    for need in needs:
        click.echo(f"# {need.name}: {f'NOT READY. {need.fault}' if need.fault else 'ok'}".replace("\n", "\n#"))
    for purpose, lines in submission.commands(described, checkout, model, engine or "docker").items():
        click.echo("\n".join(["", f"# {purpose}", *lines]))
    if unmet := [need.name for need in needs if need.fault]:
        raise click.ClickException(f"Not ready to submit: {', '.join(unmet)}.")
