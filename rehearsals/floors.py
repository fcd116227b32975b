"""`python -m rehearsals.floors`: train and predict with the lowest version of each library that we declare."""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import click

from rehearsals.comparison import ROOT, Words, run
from spanscore import cli

_TEST_TOOLS = ("hypothesis", "pytest", "python-docx", "reportlab")
# Both tasks' tiny models from training to a score, the stored models of earlier releases, and every reader.
_TESTS = (
    "tests/test_manual.py",
    "tests/spanscore/test_third_task.py",
    "tests/spanscore/store/test_format1.py",
    "tests/pan24/test_detection.py",
    "tests/pan24/test_reading.py",
    "tests/evaluator/test_tables.py",
)


def lowest_versions() -> list[str]:
    """Each of the project's requirements, pinned to its floor."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in declared]


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.option("--environment", type=cli.PATH, help="Keep the environment here for the next run.")
def main(environment: Path | None) -> None:
    """Install the floors into a new environment, and run the end-to-end tests there."""
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        folder = (environment or Path(scratch)).absolute()
        if not (python := folder / "bin/python").exists():
            run([sys.executable, "-m", "venv", folder])
        install: Words = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:"]
        run([*install, *lowest_versions(), *_TEST_TOOLS], stderr=subprocess.STDOUT)
        output = run([python, "-m", "pytest", "-q", "--tb=short", *_TESTS], cwd=ROOT, stderr=subprocess.STDOUT)
        click.echo(output.splitlines()[-1])


if __name__ == "__main__":
    main()
