"""Running a command and measuring what it took."""

import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from spanscore.errors import SpanscoreError

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run_measured(command: list[str], folder: Path) -> Cost:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _MEASURE, *command], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SpanscoreError(f"{shlex.join(command)} failed: {done.stderr}")
    cpu_seconds, memory = map(float, done.stdout.split())
    return Cost(time.perf_counter() - started, cpu_seconds, memory / (1024**2 if sys.platform == "darwin" else 1024))
