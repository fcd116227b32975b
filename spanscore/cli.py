"""What the three commands share: logging, error handling and common flags."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
from tqdm import tqdm

from spanscore import __version__
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import BACKENDS, PRECISIONS
from spanscore.io.text import counted, figure, printable
from spanscore.store.audit import render
from spanscore.training.tracking import TRACKERS

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)
SETTINGS = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 100}
_ALLOCATIONS_PER_COLLECTION = 200_000


def echo(text: str, **style: Any) -> None:
    """Print a result. Everything that a command shows goes through `printable`, since it may hold a user's text.

    `style` is the arguments of `click.style`.
    """
    click.echo(click.style(printable(text), **style) if style else printable(text))


class _Stderr(logging.Handler):
    """Shows messages above any progress bar, and each warning once."""

    def __init__(self) -> None:
        super().__init__()
        self._warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno < logging.WARNING:
            tqdm.write(message, file=sys.stderr)
        elif message not in self._warnings:
            self._warnings.add(message)
            tqdm.write(f"Warning: {message}", file=sys.stderr)


@contextmanager
def _printable_errors() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        error.message = printable(error.message)  # type: ignore[misc]
        raise


class Command(click.Command):
    """Shows a user's mistake as a message, with exit code 1 for bad data and 2 for bad usage."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(click.Option(["-v", "--verbose"], is_flag=True, help="Also say what was checked."))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_errors():
            return super().parse_args(ctx, args)

    @_printable_errors()
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            # A file's name may hold what the terminal's encoding cannot.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        # Python's last collection would take a second to free torch's and transformers' modules one by one.
        atexit.register(gc.freeze)
        # At Python's own threshold, collections take another second while those modules load.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        handler = _Stderr()
        verbose = ctx.params.pop("verbose")
        loggers = [logging.getLogger(name) for name in ("spanscore", "evaluator", "authorship", "pan24", "uspppm")]
        levels = [logger.level for logger in loggers]
        for logger in loggers:
            logger.addHandler(handler)
            logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error), ctx) from error
        except SpanscoreError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error.filename}: {error.strerror}." if error.filename else str(error)
            ) from error
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.removeHandler(handler)
                logger.setLevel(level)


class Group(click.Group):
    command_class = Command


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Several click options as one decorator."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _overrides(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if bad := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"'{bad[0]}' is not of the form key=value.")
    return {key.strip(): value.strip() for key, _, value in (item.partition("=") for item in values)}


def _weights(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | str | None:
    if text is None or text == "paper":
        return text
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers such as 0.6,0.4.") from None


def _seeds(ctx: click.Context, param: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise click.BadParameter("give whole numbers such as 0,1,2.")
    return [int(part) for part in text.split(",")]


def show_training(scores: Mapping[str, Any], lines_of: Callable[[Mapping[str, Any]], Iterable[str]]) -> None:
    """Print what a task's `train` returned. `lines_of` words one run's scores."""
    if "paused" in scores:
        echo(f"{scores['paused']} The same command goes on from there.")
    elif "seeds" in scores:
        for seed, of_seed in scores["seeds"].items():
            for line in lines_of(of_seed):
                echo(f"Seed {seed}, {line}")
        for name, summary in scores["summary"].items():
            deviation = f"standard deviation {figure(summary['sd'])}"
            echo(f"{name} over {counted(len(summary['values']), 'seed')}: mean {figure(summary['mean'])}, {deviation}")
    else:
        for line in lines_of(scores):
            echo(line)


def show_blend(scores: Mapping[str, Any], measure: str, value: float | None, items: str, units: str) -> None:
    """Print what a task's `blend` returned. `value` is the blend's `measure`, on `items` from held-out `units`."""
    for name, (label, weight) in zip(scores["inputs"], scores["weights"].items(), strict=True):
        alone = f", {measure} {figure(scores['models'][label])}" if "models" in scores else ""
        echo(f"{name}: weight {weight:.3f}{alone}")
    if "thresholds" in scores:
        echo(f"Thresholds: {', '.join(f'{level} {value:.3f}' for level, value in scores['thresholds'].items())}")
    if items in scores:
        how = f", each scored with weights fitted on other {units}" if scores["fitted"] else ""
        echo(f"Blend: {measure} {figure(value)} on {scores[items]:,} {items}{how}")
    if "note" in scores:
        echo(scores["note"])


def show_audit(report: dict[str, Any], *, as_json: bool) -> None:
    """Print an audit, and exit with 1 if it failed."""
    echo(render(report, as_json=as_json))
    if not report["passed"]:
        sys.exit(1)


def model_option(variable: str) -> Callable[[F], F]:
    """The option `-m`. The environment `variable` lets a container name its own model without changing the command."""
    return click.option(
        "-m",
        "--model",
        default="default",
        envvar=variable,
        show_envvar=True,
        metavar="MODEL",
        help="A shipped model, a model folder, a transformers classifier or a system.py.",
    )


version_option = click.version_option(__version__, message="spanscore %(version)s")
device_option = click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]|mps", help="auto prefers a GPU.")
force_option = click.option("--force", is_flag=True, help="Replace a file that is not an unchanged earlier output.")
trust_code_option = click.option("--trust-code", is_flag=True, help="Allow the code in a model folder to run.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
batch_tokens_option = click.option(
    "--batch-tokens", type=click.IntRange(min=1), help="Padded tokens a micro-batch.  [default: by device]"
)
precision_option = click.option(
    "--precision", default="auto", type=click.Choice(PRECISIONS), help="auto is 16 bits where the hardware has them."
)
backend_option = click.option(
    "--backend", default="torch", type=click.Choice(BACKENDS), help="int8 is faster on a CPU, and an extra."
)
training_options = options(
    click.option("--recipe", metavar="NAME|FILE", help="A built-in recipe or a TOML file.  [default: that of --init]"),
    click.option("--data", required=True, type=PATH, help="The training data, unpacked or as downloaded."),
    click.option("-o", "--output", required=True, type=PATH, help="The model folder. A stopped run in it resumes."),
    click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", callback=_overrides, help="Change a key."),
    click.option("--from", "start_from", metavar="MODEL", help="A finished model to train extra_epochs on from."),
    click.option("--init", metavar="MODEL", help="Fine-tune: start from this model's weights."),
    click.option("--member", "members", multiple=True, metavar="NAME", help="Train only this member. May repeat."),
    click.option("--hours", type=click.FloatRange(min=0), help="Stop cleanly after this long."),
    click.option("--small-checkpoint", is_flag=True, help="With --hours: a third of the size, in 16 bits."),
    click.option("--unlabelled", type=PATH, help="More text, for --teacher to label."),
    click.option("--reuse", multiple=True, metavar="MODEL", help="Take the members that this model has trained."),
    click.option("--teacher", metavar="MODEL", help="Learn from this model's scores as well as from the labels."),
    click.option("--seeds", metavar="N,N,...", callback=_seeds, help="Train a model for each, into OUTPUT/seed-N."),
    click.option("--track", type=click.Choice(TRACKERS), help="Also send the metrics to this tracker."),
    click.option("--checkpoint-minutes", default=5.0, type=click.FloatRange(min=0), help="Time between checkpoints."),
    device_option,
    trust_code_option,
)
blend_options = options(
    click.argument("models", nargs=-1, required=True, metavar="MODEL|FILE.csv..."),
    click.option("-o", "--output", required=True, type=PATH, help="A new model folder or, for files, the predictions."),
    click.option("--weights", metavar="W,W,...", callback=_weights, help="Fixed weights, in the order given."),
    click.option("-t", "--truth", type=PATH, help="Labelled data that no member has seen: fit the weights on it."),
    click.option("-i", "--input", "source", type=PATH, help="What the files predict. Models are run on it."),
    click.option("--fit-on", multiple=True, type=PATH, help="For each input, its held-out predictions of --truth."),
    force_option,
    device_option,
    trust_code_option,
)
bundle_options = options(
    click.argument("model"),
    click.option("-o", "--output", required=True, type=PATH, help="A new folder."),
)
export_options = options(
    bundle_options,
    click.option(
        "--format", default="transformers", type=click.Choice(["transformers", "onnx"]), help="What loads it."
    ),
)
audit_options = options(
    click.argument("model"),
    click.option("--data", type=PATH, help="The training data: also check its hashes, the scores and leaks."),
    click.option("--retrain", is_flag=True, help="Also train again from the manifest and compare."),
    click.option("--encoder", metavar="FOLDER", help="For --retrain: the encoder, if it was a local folder."),
    click.option("--parent", metavar="MODEL", help="The model that this one started or learnt from."),
    click.option("--against", type=PATH, help="Data to be scored: fail if the model has seen it in training."),
    json_option,
    device_option,
    trust_code_option,
)
