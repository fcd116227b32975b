"""`python -m benchmarks.agreement`: every shipped encoder model on a device, against its float32 scores on the CPU."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click
import numpy as np
import pandas
import torch

import pan24
import uspppm
from benchmarks.experiments import ROOT
from spanscore import cli
from spanscore.errors import SpanscoreError
from spanscore.hardware.devices import choose_device, origin

# The mean difference in scores that half precision may make.
_TOLERANCE = 0.01


def _scorers() -> Iterator[tuple[str, Callable[..., Any]]]:
    """Each model's name, and a call that scores the examples with it."""
    paths = sorted((ROOT / "examples/pan24").glob("*/validation/problem-*.txt"))
    documents = [path.read_text(encoding="utf-8") for path in paths]
    rows = pandas.read_csv(ROOT / "examples/uspppm/test.csv")
    for task, inputs in ((pan24, documents), (uspppm, rows)):
        for model in task.models():
            if model["encoders"]:
                yield f"{task.__name__} {model['name']}", partial(task.score, inputs, model["name"])


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@cli.device_option
def main(device: str) -> None:
    """Print a table as JSON, and fail if any model differs. It needs no network once the encoders are cached."""
    target = choose_device(device)
    differing = []
    on_a_gpu = target.type == "cuda"
    table = [["Model", "Mean difference", "Largest", "Seconds", "Peak GPU memory"]]
    for name, score in _scorers():
        reference = np.hstack(list(score(device="cpu", precision="fp32")))
        if on_a_gpu:
            torch.cuda.reset_peak_memory_stats(target)
        started = time.perf_counter()
        gaps = np.abs(np.hstack(list(score(device=str(target)))) - reference)
        memory = f"{torch.cuda.max_memory_allocated(target) / 2**20:,.0f} MB" if on_a_gpu else ""
        table.append([name, f"{gaps.mean():.4f}", f"{gaps.max():.4f}", f"{time.perf_counter() - started:.1f}", memory])
        if not gaps.mean() <= _TOLERANCE:
            differing.append(name)
    here = origin(target, 1)
    click.echo(json.dumps({"table": table, "hardware": here["hardware"], "commit": here["commit"]}))
    if differing:
        raise SpanscoreError(
            f"On {target}, scores differ by more than {_TOLERANCE} on average: {', '.join(differing)}."
        )


if __name__ == "__main__":
    main()
