"""The `uspppm` command."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

import uspppm
from evaluator.cli import show_models
from evaluator.tables import as_text, table_text
from spanscore import cli
from spanscore.cli import PATH
from spanscore.hardware.memory import keep_freed_memory
from spanscore.io.text import figure
from spanscore.store.card import pooled_label
from uspppm.kaggle_upload.submission import later_upload
from uspppm.ranking import FIRST_STAGE, SHORTLIST

_input = click.option(
    "-i", "--input", "source", required=True, type=PATH, help="A table, or a folder or zip with test.csv."
)
_model = cli.model_option("USPPPM_MODEL")


@click.group(cls=cli.Group, context_settings=cli.SETTINGS)
@cli.version_option
def main() -> None:
    """Score how similar two phrases are in a patent class."""


@main.command()
@_input
@click.option(
    "-o", "--output", required=True, type=PATH, help="A .csv or .parquet file, or a folder for submission.csv."
)
@_model
@click.option("--orders", type=click.IntRange(min=1), help="Orders of targets to average.  [default: the model's]")
@click.option("--alone", is_flag=True, help="Score each row without its anchor's other targets: slower and weaker.")
@cli.device_option
@cli.batch_tokens_option
@cli.backend_option
@cli.precision_option
@cli.force_option
@click.option("--keep-going", is_flag=True, help="Give 0 to a row that a system.py fails on.")
@cli.trust_code_option
def predict(**arguments: Any) -> None:
    """Write a score for every row, in the input's order."""
    cli.echo(f"Wrote {uspppm.predict(**arguments)}")


@main.command()
@cli.training_options
@click.option("--cpc", type=PATH, help="CPC titles: the official lists (folder or archive) or a code,title CSV.")
@click.option("--fold", "folds", type=int, multiple=True, help="Train only this fold, counted from 0. May repeat.")
@click.option("--refit", is_flag=True, help="After the folds, train on all of the data, and predict with that.")
def train(**arguments: Any) -> None:
    """Train one model a fold and keep the out-of-fold predictions."""
    keep_freed_memory()
    cli.show_training(uspppm.train(**arguments), _training_lines)


def _training_lines(scores: Mapping[str, Any]) -> Iterator[str]:
    notes = dict(scores.get("notes", {}))
    for name, r in scores.get("before", {}).items():
        held_out = (
            "no score, as the parent has seen it or is constant" if r is None else f"held-out Pearson r {figure(r)}"
        )
        yield f"{name} before training: {held_out}"
    for name, r in scores.get("folds", {}).items():
        note = notes.pop(name, None)
        if r is None and note:
            yield f"{name}: {note}"
        else:
            yield f"{name}: held-out Pearson r {figure(r)}" + (f". {note}" if note else "")
    for name, r in scores.get("ensembles", {}).items():
        if r is not None:
            yield f"{name} with all its members: held-out Pearson r {figure(r)}"
    if "cv" in scores:
        yield f"{pooled_label(scores)}: Pearson r {figure(scores['cv'])} on {scores['rows']:,} out-of-fold rows"
    yield from (f"{name}: {note}" for name, note in notes.items())


@main.command()
@cli.blend_options
@click.option("--column", metavar="NAME", help="The files' column of predictions.")
def blend(**arguments: Any) -> None:
    """Blend models, or submissions. `--weights paper` takes the paper's."""
    scores = uspppm.blend(**arguments)
    kind, pooled = (pooled_label(scores), scores["cv"]) if "cv" in scores else ("Held out", scores.get("pearson"))
    cli.show_blend(scores, f"{kind} Pearson r", pooled, "rows", "anchors")


@main.command()
@click.argument("anchor", nargs=-1, required=True)
@click.option("--targets", required=True, type=PATH, help="One phrase a line, or a table with a column target.")
@click.option("--context", metavar="CLASS", help="A CPC class, such as A47.")
@click.option("--top", default=10, type=click.IntRange(min=1), help="How many to print.")
@click.option("--shortlist", default=SHORTLIST, type=click.IntRange(min=1), help="How many the model scores.")
@click.option("--first-stage", default=FIRST_STAGE, metavar="ENCODER", help="The sentence encoder that picks them.")
@_model
@cli.json_option
@cli.device_option
@cli.backend_option
@cli.precision_option
@cli.trust_code_option
def rank(anchor: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Print the phrases that are closest to each ANCHOR, as CSV."""
    found = uspppm.rank(anchor if anchor[1:] else anchor[0], **arguments)
    if as_json:
        cli.echo(json.dumps(found, indent=1))
        return
    columns = list(dict.fromkeys(name for row in found for name in row if name != "index"))
    rows = (
        [f"{row[name]:.6f}" if name == "score" else as_text(row.get(name, "")) for name in columns] for row in found
    )
    cli.echo(table_text(list(map(as_text, columns)), rows).rstrip("\n"))


@main.command()
@click.argument("folders", nargs=-1, metavar="[FOLDER]...")
@cli.json_option
def models(folders: tuple[str, ...], as_json: bool) -> None:
    """List the shipped models, or compare the runs in some model folders."""
    show_models(uspppm.models(folders), as_json=as_json)


@main.command()
@_input
@click.option("-o", "--output", "submission", required=True, type=PATH, help="The submission, or its folder.")
def verify(source: Path, submission: Path) -> None:
    """Check that a submission has one valid score for every input row."""
    cli.echo(f"OK: {uspppm.verify(source, submission):,} rows")


@main.command()
@cli.audit_options
def audit(as_json: bool, **arguments: Any) -> None:
    """Check a model's files, probes and recorded scores."""
    cli.show_audit(uspppm.audit(**arguments), as_json=as_json)


@main.command()
@cli.bundle_options
def bundle(model: str, output: Path) -> None:
    """Copy a model with its base encoders, so that it needs no network."""
    cli.echo(f"Wrote {uspppm.bundle(model, output)}")


@main.command()
@cli.export_options
def export(**arguments: Any) -> None:
    """Write a model's members for plain transformers, or as ONNX."""
    cli.echo(f"Wrote {uspppm.export(**arguments)}")


@main.command()
@click.option("-o", "--output", required=True, type=PATH, help="A new folder for dataset/ and notebook/.")
@click.option("--owner", required=True, help="Your Kaggle user name.")
@click.option("--name", default="spanscore-uspppm", help="The data set's name on Kaggle.")
@_model
@cli.trust_code_option
def kaggle(**arguments: Any) -> None:
    """Write an offline Kaggle submission, and print the commands that upload it."""
    create, push = uspppm.kaggle(**arguments)
    cli.echo(f"# The first time. If the data set exists, this uploads nothing and still exits with 0:\n{create}")
    cli.echo(f"# Every later time:\n{later_upload(arguments['output'])}")
    cli.echo(f"# Once `kaggle datasets status {arguments['owner']}/{arguments['name']}` says ready:\n{push}")
