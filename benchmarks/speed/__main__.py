"""`python -m benchmarks.speed`: run the benchmarks and print their table."""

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
from benchmarks.speed.suite import NAMES, ON_REQUEST, PEER_BACKENDS, Benchmark, Suite, System
from evaluator.report.summary import markdown_table
from spanscore import cli
from spanscore.hardware import onednn
from spanscore.hardware.devices import choose_device, origin
from spanscore.io.files import read_json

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
    matrix = torch.ones(size, size, device=device)
    times = []
    products: list[Callable[..., torch.Tensor]] = [torch.matmul]
    if device.type == "cpu" and onednn.is_faster():
        products.append(onednn.linear)
    for product in products * 8:
        started = time.perf_counter()
        product(matrix, matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def _once(system: System) -> tuple[float, float]:
    cost = run_measured(system.command, ROOT)
    reported = read_json(system.result) if system.result else {}
    system.tokens = reported.get("tokens", system.tokens)
    seconds = reported.get("seconds", cost.seconds)
    click.echo(f"{system.label}: {seconds:.2f} s", err=True)
    return seconds, cost.megabytes


def rows_of(benchmark: Benchmark, rounds: int, peak: float) -> Iterator[list[str]]:
    for system in benchmark.warm_ups:
        _once(system)
    # Round by round, so that a slow spell of the machine hits every system.
    runs = list(zip(*([_once(system) for system in benchmark.systems] for _ in range(rounds)), strict=True))
    medians = [statistics.median(seconds for seconds, _ in timings) for timings in runs]
    for system, timings, seconds in zip(benchmark.systems, runs, medians, strict=True):
        yield [
            f"{benchmark.title} ({benchmark.items:,})" if system is benchmark.systems[0] else "",
            system.label,
            str(rounds),
            f"{seconds:.1f}",
            f"{benchmark.items / seconds:,.1f}",
            f"{medians[0] / seconds:.2f}" if len(medians) > 1 else "",
            f"{system.tokens * benchmark.flops_a_token / seconds / peak:.0%}" if benchmark.flops_a_token else "",
            f"{max(megabytes for _, megabytes in timings):,.0f} MB",
            system.quality(),
        ]


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.argument("names", nargs=-1, type=click.Choice(NAMES + ON_REQUEST))
@click.option("--data", default="data", type=cli.PATH, help="A folder with pan24/, uspppm/ and cpc/.")
@click.option("--runs", default="runs/speed", type=cli.PATH, help="Inputs, outputs and converted models.")
@click.option("--peer-python", default=sys.executable, help="The interpreter that has the peers installed.")
@click.option(
    "--peer-backend", "backends", multiple=True, type=click.Choice(list(PEER_BACKENDS)), help="Besides torch."
)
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
    """Time the named benchmarks, or all the short ones. The machine should be idle."""
    target = choose_device(device)
    runs.mkdir(parents=True, exist_ok=True)
    suite = Suite(data.resolve(), runs.resolve(), str(target), str(Path(peer_python).absolute()), backends)
    peak = peak_flops(target)
    rows = [row for name in names or NAMES for row in rows_of(getattr(suite, name)(), rounds, peak)]
    here = origin(target, 1)
    if as_json:
        click.echo(json.dumps({"table": [HEADER, *rows], "hardware": here["hardware"], "commit": here["commit"]}))
    else:
        click.echo(f"{here['hardware']}, peak {peak / 1e9:,.0f} GFLOP/s\n\n{markdown_table([HEADER, *rows])}")


if __name__ == "__main__":
    main()
