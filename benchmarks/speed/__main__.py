"""`python -m benchmarks.speed`: run the races and print their table."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import torch

from benchmarks.experiments import ROOT
from benchmarks.processes import run_measured
from benchmarks.speed.suite import NAMES, ON_REQUEST, PEER_BACKENDS, Race, Races, Runner
from evaluator.report.summary import markdown_table
from spanscore import cli
from spanscore.hardware import onednn
from spanscore.hardware.devices import choose_device
from spanscore.io.files import read_json
from spanscore.training.runs import origin

HEADER = [
    "Work (items)",
    "Tool",
    "Runs",
    "Seconds",
    "Items a second",
    "Ratio",
    "Share of peak",
    "Peak memory",
    "Result",
]


def peak_flops(device: torch.device) -> float:
    """The best float32 rate of a large matrix product, by either of torch's libraries."""
    size = 2048 if device.type == "cpu" else 8192
    matrix, times = torch.ones(size, size, device=device), []
    products: list[Callable[..., torch.Tensor]] = [torch.matmul]
    if device.type == "cpu" and onednn.is_faster():
        products.append(onednn.linear)
    for product in products * 8:
        started = time.perf_counter()
        product(matrix, matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def _once(runner: Runner) -> tuple[float, float]:
    cost = run_measured(runner.command, ROOT)
    reported = read_json(runner.result) if runner.result else {}
    runner.tokens = reported.get("tokens", runner.tokens)
    seconds = reported.get("seconds", cost.seconds)
    click.echo(f"{runner.label}: {seconds:.2f} s", err=True)
    return seconds, cost.megabytes


def rows_of(race: Race, rounds: int, peak: float) -> Iterator[list[str]]:
    for runner in race.warm_ups:
        _once(runner)
    # Round by round, so that a slow spell of the machine hits every runner.
    runs = list(zip(*([_once(runner) for runner in race.runners] for _ in range(rounds)), strict=True))
    medians = [statistics.median(seconds for seconds, _ in own) for own in runs]
    for runner, own, seconds in zip(race.runners, runs, medians, strict=True):
        yield [
            f"{race.title} ({race.items:,})" if runner is race.runners[0] else "",
            runner.label,
            str(rounds),
            f"{seconds:.1f}",
            f"{race.items / seconds:,.1f}",
            f"{medians[0] / seconds:.2f}" if len(medians) > 1 else "",
            f"{runner.tokens * race.flops_a_token / seconds / peak:.0%}" if race.flops_a_token else "",
            f"{max(megabytes for _, megabytes in own):,.0f} MB",
            runner.quality(),
        ]


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.argument("names", nargs=-1, type=click.Choice(NAMES + ON_REQUEST))
@click.option("--data", default="data", type=cli.PATH, help="A folder with pan24/, uspppm/ and cpc/.")
@click.option("--runs", default="runs/speed", type=cli.PATH, help="Inputs, outputs and converted models.")
@click.option("--peer-python", default=sys.executable, help="The interpreter that has the peers installed.")
@click.option("--peer-backend", "backends", multiple=True, default=["onnx"], type=click.Choice(list(PEER_BACKENDS)))
@click.option("--rounds", default=3, type=click.IntRange(min=1), help="Runs of each; the table has their median.")
@cli.device_option
@cli.json_option
def main(
    names: tuple[str, ...],
    data: Path,
    runs: Path,
    peer_python: str,
    backends: tuple[str, ...],
    rounds: int,
    device: str,
    as_json: bool,
) -> None:
    """Time the named races, or all the short ones. The machine should be idle."""
    target = choose_device(device)
    runs.mkdir(parents=True, exist_ok=True)
    races = Races(data.resolve(), runs.resolve(), str(target), str(Path(peer_python).absolute()), backends)
    peak = peak_flops(target)
    rows = [row for name in names or NAMES for row in rows_of(getattr(races, name)(), rounds, peak)]
    here = origin(target, 1)
    if as_json:
        click.echo(json.dumps({"table": [HEADER, *rows], "hardware": here["hardware"], "commit": here["commit"]}))
    else:
        click.echo(f"{here['hardware']}, peak {peak / 1e9:,.0f} GFLOP/s\n\n{markdown_table([HEADER, *rows])}")


if __name__ == "__main__":
    main()
