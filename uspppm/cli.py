"""The `uspppm` command."""

from pathlib import Path
from typing import Any

import click

import uspppm
from spanscore import cli
from spanscore.cli import PATH, figure

_input = click.option(
    "-i", "--input", "source", required=True, type=PATH, help="A table, or a folder or zip with test.csv."
)
_model = cli.model_option("USPPPM_MODEL")


@click.group(cls=cli.Group, context_settings=cli.SETTINGS)
@cli.version_option
def main() -> None:
    """Score how alike two phrases are in a patent class."""


@main.command()
@_input
@click.option("-o", "--output", required=True, type=PATH, help="A .csv file, or a folder for submission.csv.")
@_model
@click.option("--orders", type=click.IntRange(min=1), help="Orders of targets to average.  [default: the model's]")
@click.option("--alone", is_flag=True, help="Score each row without its anchor's other targets: slower and weaker.")
@cli.device_option
@cli.batch_tokens_option
@cli.backend_option
@cli.precision_option
def predict(**arguments: Any) -> None:
    """Write a score for every row, in the input's order."""
    click.echo(f"Wrote {uspppm.predict(**arguments)}")


@main.command()
@cli.training_options
@click.option("--cpc", type=PATH, help="CPC titles: the official lists (folder or archive) or a code,title CSV.")
@click.option("--fold", "folds", type=int, multiple=True, help="Train only this fold, counted from 0. May repeat.")
def train(**arguments: Any) -> None:
    """Train one model a fold and keep the out-of-fold predictions."""
    scores = uspppm.train(**arguments)
    for name, r in scores["folds"].items():
        click.echo(f"{name}: held-out Pearson r {figure(r)}")
    for name, r in scores.get("with_companions", {}).items():
        click.echo(f"{name} with its companions: held-out Pearson r {figure(r)}")
    if "cv" in scores:
        click.echo(f"CV: Pearson r {figure(scores['cv'])} on {scores['rows']:,} out-of-fold rows")


def _weights(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | str | None:
    if text is None or text == "paper":
        return text
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers such as 0.6,0.4, or the word paper.") from None


@main.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("-o", "--output", required=True, type=PATH, help="A new folder for the blend.")
@click.option("--weights", metavar="W,W,...|paper", callback=_weights, help="Fixed weights.  [default: fitted]")
def blend(models: tuple[str, ...], output: Path, weights: list[float] | str | None) -> None:
    """Blend models that were trained on the same folds."""
    scores = uspppm.blend(models, output, weights=weights)
    for model, (label, weight) in zip(models, scores["weights"].items(), strict=True):
        click.echo(f"{model}: weight {weight:.3f}, CV Pearson r {figure(scores['models'][label])}")
    how = ", each scored with weights fitted on other anchors" if scores["fitted"] else ""
    click.echo(f"Blend: CV Pearson r {figure(scores['cv'])} on {scores['rows']:,} rows{how}")


@main.command()
@_input
@click.option("-o", "--output", "submission", required=True, type=PATH, help="The submission, or its folder.")
def verify(source: Path, submission: Path) -> None:
    """Check that a submission has one valid score for every input row."""
    click.echo(f"OK: {uspppm.verify(source, submission):,} rows")


@main.command()
@cli.audit_options
def audit(as_json: bool, **arguments: Any) -> None:
    """Check a model's files, probes and recorded scores."""
    cli.show_audit(uspppm.audit(**arguments), as_json=as_json)


@main.command()
@cli.bundle_options
def bundle(model: str, output: Path) -> None:
    """Copy a model with its base encoders, so that it needs no network."""
    click.echo(f"Wrote {uspppm.bundle(model, output)}")


@main.command()
@click.option("-o", "--output", required=True, type=PATH, help="A new folder for dataset/ and notebook/.")
@click.option("--owner", required=True, help="Your Kaggle user name.")
@click.option("--name", default="spanscore-uspppm", help="The data set's name on Kaggle.")
@_model
def kaggle(**arguments: Any) -> None:
    """Write an offline Kaggle submission, and print the commands that upload it."""
    click.echo("\n".join(uspppm.kaggle(**arguments)))
