"""The `pan24` command."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import pan24
from evaluator.cli import blank_lines_option, level_option, show_models, split_option, year_option
from evaluator.pan.layout import LEVELS
from pan24.documents import KINDS, SENTENCE_ENCODER, terminal_lines
from pan24.tira import rehearsal, submission
from spanscore import cli
from spanscore.cli import PATH
from spanscore.hardware.memory import keep_freed_memory
from spanscore.store.card import held_out_sentence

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
_keep_going = click.option("--keep-going", is_flag=True, help="Give an all-0 answer to a document that fails.")
_threshold = click.option("--threshold", type=click.FloatRange(0, 1), help="Predict a change above this probability.")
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
@click.option("--probabilities", type=PATH, help="Also write each boundary's probability to this CSV or Parquet file.")
@_threshold
@cli.force_option
@click.option("--stacker/--no-stacker", default=True, help="Without it, the encoders answer alone.")
@click.option("--ignore-level", is_flag=True, help="Do not tell the model which level a document is of.")
@click.option("--fingerprint", metavar="HASH", help="Fail unless the model has this hash, as `pan24 tira` prints it.")
@_keep_going
@cli.device_option
@cli.batch_tokens_option
@cli.backend_option
@cli.precision_option
@cli.trust_code_option
def predict(**arguments: Any) -> None:
    """Write a solution for every problem."""
    if written := pan24.predict(**arguments):
        cli.echo(f"Wrote {written:,} solutions to {arguments['output']}")


@main.command()
@cli.training_options
@level_option
@blank_lines_option
def train(**arguments: Any) -> None:
    """Train a model, by default one for each level."""
    keep_freed_memory()
    cli.show_training(pan24.train(**arguments), _training_lines)


def _training_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    return (f"{name}: {held_out_sentence(of_part)}" for name, of_part in scores.items())


@main.command()
@_folders
@click.option("--predict", "answer", required=True, type=click.Choice(["0", "1", "random"]), help="The answer.")
@click.option("--seed", default=0, help="The seed of the random answers.")
@_keep_going
def baseline(**arguments: Any) -> None:
    """Write solutions that need no model."""
    cli.echo(f"Wrote {pan24.baseline(**arguments):,} solutions to {arguments['output']}")


@main.command()
@_folders
def verify(**arguments: Any) -> None:
    """Check the presence, length and values of every solution."""
    cli.echo(f"OK: {pan24.verify(**arguments):,} solutions")


@main.command()
@click.argument("file", type=PATH)
@click.option("-o", "--output", required=True, type=PATH, help="The HTML page to write.")
@_model
@level_option
@blank_lines_option
@cli.device_option
@cli.force_option
@cli.trust_code_option
def explain(**arguments: Any) -> None:
    """Show one document with its predicted changes."""
    pan24.explain(**arguments)
    cli.echo(f"Wrote {arguments['output']}")


@main.command()
@click.argument("source", metavar="FILE|DIR|-")
@click.option(
    "-m", "--model", envvar="PAN24_MODEL", metavar="MODEL", help="[default: prose, or sentences for that unit]"
)
@click.option("--unit", type=click.Choice(["paragraph", "sentence"]), help="Where an author may change.")
@click.option("--known", type=PATH, help="A file or folder of writing that is surely the author's, to compare with.")
@click.option(
    "--false-alarms",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="RATE",
    help="The share of one author's texts in which a change may be found.  [default: 0.05, or your model's own]",
)
@cli.json_option
@click.option("--html", type=PATH, help="Also write the results to this page.")
@cli.device_option
@cli.force_option
@cli.trust_code_option
def detect(as_json: bool, **arguments: Any) -> None:
    """Find the authors in text, Markdown, HTML, Word, OpenDocument or PDF files."""
    results = pan24.detect(**arguments)
    read = [result for result in results if "error" not in result]
    for line, style in [(json.dumps(results, indent=1), {})] if as_json else terminal_lines(read):
        cli.echo(line, **style)
    if len(read) < len(results):
        raise click.ClickException("\n".join(result["error"] for result in results[len(read) :]))


@main.command()
@click.argument("corpus", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, type=PATH, help="A new folder for the documents.")
@click.option("--unit", type=click.Choice(["paragraph", "sentence"]), default="paragraph", help="What a line is.")
@click.option("--difficulty", type=click.Choice(LEVELS), help="The harder, the nearer in subject.  [default: all]")
@click.option("--documents", type=click.IntRange(1), default=1000, help="Training documents of each level and genre.")
@click.option("--kind", "kinds", multiple=True, metavar="KIND[=SHARE]", help=f"Only these: {', '.join(KINDS)}.")
@click.option("--reorder", is_flag=True, help="Put long sentences in a new order, as in PAN 2026.")
@click.option("--encoder", default=SENTENCE_ENCODER, help="The sentence encoder that --reorder goes by.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same documents.")
@cli.device_option
def compose(**arguments: Any) -> None:
    """Build labelled documents from texts by known authors.

    A CORPUS is JSON Lines, a folder with a folder of documents for each author, or a data set of PAN.
    """
    for folder, count in pan24.compose(**arguments).items():
        cli.echo(f"Wrote {count:,} documents to {arguments['output'] / folder}")


@main.command()
@cli.blend_options
@_threshold
@split_option
@level_option
@blank_lines_option
def blend(**arguments: Any) -> None:
    """Blend models, --probabilities files or folders of solutions."""
    scores = pan24.blend(**arguments)
    cli.show_blend(scores, "macro-F1", scores.get("macro_f1"), "pairs", "documents")
    cli.echo(f"Wrote {arguments['output']}")


@main.command()
@click.argument("folders", nargs=-1, metavar="[FOLDER]...")
@cli.json_option
def models(folders: tuple[str, ...], as_json: bool) -> None:
    """List the shipped models, or compare the runs in some model folders."""
    show_models(pan24.models(folders), as_json=as_json)


@main.command()
@cli.audit_options
@split_option
@blank_lines_option
def audit(as_json: bool, **arguments: Any) -> None:
    """Check a model's files, probes and recorded scores."""
    cli.show_audit(pan24.audit(**arguments), as_json=as_json)


@main.command()
@cli.bundle_options
def bundle(model: str, output: Path) -> None:
    """Copy a model with its base encoders, so that it needs no network."""
    cli.echo(f"Wrote {pan24.bundle(model, output)}")


@main.command()
@cli.export_options
def export(**arguments: Any) -> None:
    """Write a model's members for plain transformers, or as ONNX."""
    cli.echo(f"Wrote {pan24.export(**arguments)}")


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
@cli.trust_code_option
def tira(
    checkout: Path,
    rehearse: bool,
    source: Path | None,
    model: str,
    split: str | None,
    level: str | None,
    trust_code: bool,
    **edition: Any,
) -> None:
    """Check what a TIRA submission needs, and print its commands."""
    described = submission.Submission.read(checkout)
    year = edition["year"] or described.year
    if click.get_current_context().get_parameter_source("model") is ParameterSource.DEFAULT:
        model = described.chosen_model(checkout) or submission.shipped_for(year)
    if rehearse:
        count = rehearsal.rehearse(checkout, source, model, split, level, year, trust_code=trust_code)
        cli.echo(f"OK: {count:,} solutions pass our verifier and TIRA's format check")
        return
    if source or split or level:
        raise click.UsageError("-i, --split and --level are for --rehearse.")
    described = described.of(**edition)
    engine = submission.working_engine()
    needs = submission.needs(checkout, model, engine, year, trust_code=trust_code)
    for need in needs:
        cli.echo(f"# {need.name}: {f'NOT READY. {need.fault}' if need.fault else 'ok'}".replace("\n", "\n#"))
    if not any(need.fault for need in needs if need.name == "model"):
        if advice := submission.rebuild_advice(described, checkout, model):
            cli.echo(f"# {advice}")
        for purpose, lines in submission.commands(
            described, checkout, model, engine or "docker", trust_code=trust_code
        ).items():
            cli.echo("\n".join(["", f"# {purpose}", *lines]))
    if unmet := [need.name for need in needs if need.fault]:
        raise click.ClickException(f"Not ready to submit: {', '.join(unmet)}.")
