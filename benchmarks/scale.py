"""`python -m benchmarks.scale`: time and memory at the real sizes and at ten times them, with a tiny encoder."""

import json
import random
import re
import string
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.experiments import ROOT
from benchmarks.processes import run_measured
from evaluator.pan.layout import LEVELS, PROBLEM, TRUTH
from evaluator.report.summary import markdown_table
from evaluator.tables import write_table
from spanscore import cli

# PAN's validation split and Kaggle's hidden test set.
DOCUMENTS, ROWS = 2_700, 12_000
_TINY = ROOT / "tests/stored/format-1"
_COMMANDS = {
    "pan24 predict": ["pan24", "-i", "in", "-o", "out", "-m", str(_TINY / "pan24")],
    "pan24 verify": ["pan24", "verify", "-i", "in", "-o", "out"],
    "pan24 detect, a tenth of the files": ["pan24", "detect", "essays", "--json"],
    "pan24 detect, those as one file": ["pan24", "detect", "book.txt", "--json"],
    "evaluate, PAN": ["evaluator", "-p", "out", "-t", "in"],
    "uspppm predict": ["uspppm", "predict", "-i", "in.csv", "-o", "out.csv", "-m", str(_TINY / "uspppm"), "--orders=1"],
    "uspppm verify": ["uspppm", "verify", "-i", "in.csv", "-o", "out.csv"],
    "evaluate, patents": ["evaluator", "-p", "out.csv", "-t", "in.csv"],
}


def _writer(generator: random.Random) -> Callable[[int], str]:
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 7))) for _ in range(20_000)]
    return lambda count: " ".join(generator.choices(words, k=count))


def _write_inputs(folder: Path, factor: int) -> None:
    """Random words, so that no cache of repeated text helps, in paragraphs and groups of the real lengths."""
    generator = random.Random(0)
    text = _writer(generator)
    for number in range(DOCUMENTS * factor):
        level = folder / "in" / LEVELS[number % len(LEVELS)]
        level.mkdir(parents=True, exist_ok=True)
        (level / PROBLEM.name(str(number))).write_text("\n".join(text(generator.randint(15, 85)) for _ in range(5)))
        (level / TRUTH.name(str(number))).write_text(json.dumps({"changes": generator.choices((0, 1), k=4)}))
    # English, since a text in an unknown language is not judged.
    sentences = re.findall(r"[A-Z][^.\n]{40,}\. ", (ROOT / "examples/essay.md").read_text(encoding="utf-8"))
    essays = [
        "\n".join("".join(generator.sample(sentences, 3)) for _ in range(5)) for _ in range(DOCUMENTS * factor // 10)
    ]
    (folder / "essays").mkdir()
    for number, essay in enumerate(essays):
        (folder / "essays" / f"{number}.txt").write_text(essay, encoding="utf-8")
    (folder / "book.txt").write_text("\n".join(essays), encoding="utf-8")
    anchors = [text(2) for _ in range(ROWS * factor // 50)]
    rows = ([n, anchors[n // 50], text(2), "B65", generator.randint(0, 4) / 4] for n in range(ROWS * factor))
    write_table(folder / "in.csv", ["id", "anchor", "target", "context", "score"], rows)


def _cost(words: list[str], folder: Path) -> str:
    cost = run_measured([sys.executable, "-m", *words], folder)
    return f"{cost.cpu_seconds:.1f} s, {cost.megabytes:,.0f} MB"


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
def main() -> None:
    """Print each command's CPU time and peak memory."""
    grid = [["Command"], *([name] for name in _COMMANDS)]
    for factor in (1, 10):
        with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
            _write_inputs(Path(scratch), factor)
            grid[0].append(f"{DOCUMENTS * factor:,} documents or {ROWS * factor:,} rows")
            for row, words in zip(grid[1:], _COMMANDS.values(), strict=True):
                row.append(_cost(words, Path(scratch)))
    click.echo(markdown_table(grid))


if __name__ == "__main__":
    main()
