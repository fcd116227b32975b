"""Whether a rehearsed run gave what a plain one does."""

import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from evaluator.patents.phrases import read_phrases
from evaluator.patents.submissions import read_submission
from spanscore.errors import SpanscoreError

ROOT = Path(__file__).parent.parent
# In 16 bits, two versions of a library round differently.
TOLERANCE, HALF_TOLERANCE = 1e-4, 0.02
# The installed release, without its build tag.
TORCH = f"torch=={metadata.version('torch').partition('+')[0]}"

Words = Sequence[str | Path]


def run(command: Words, **options: Any) -> str:
    """Run `command` and return what it printed. Its errors go to our stderr."""
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if done.returncode:
        raise SpanscoreError(f"{done.stdout}`{' '.join(map(str, command))}` exited with code {done.returncode}.")
    return str(done.stdout).strip()


def same_scores(test: Path, plain: Path, rehearsed: Path, tolerance: float = TOLERANCE) -> str:
    rows = read_phrases(test, labelled=False)
    pairs = zip(read_submission(plain, rows), read_submission(rehearsed, rows), strict=True)
    gap = max(abs((ours or 0) - (theirs or 0)) for ours, theirs in pairs)
    if gap > tolerance:
        raise SpanscoreError(f"{rehearsed}: differs from a plain run by {gap:g}, more than {tolerance:g}.")
    return f"{len(rows.rows):,} rows, largest difference {gap:.6f}"


def same_solutions(plain: Path, rehearsed: Path) -> str:
    ours, theirs = ({p.relative_to(top): p.read_bytes() for p in top.rglob("*.json")} for top in (plain, rehearsed))
    if not ours or ours != theirs:
        raise SpanscoreError(f"{rehearsed}: its solutions are not those of a plain run.")
    return f"{len(ours):,} solutions, byte for byte"
