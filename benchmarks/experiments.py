"""Rerunning a row of the results file, and comparing it with its record."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from evaluator.results import systems_of
from spanscore.errors import SpanscoreError
from spanscore.hardware import provenance
from spanscore.io.files import read_json
from spanscore.store.audit import RETRAIN_TOLERANCE, SCORE_TOLERANCE, Check, compare
from spanscore.store.card import training_time
from spanscore.store.manifest import MANIFEST

ROOT = Path(__file__).parent.parent
STRICTEST_SLICE = "without training text"
_MODULES = {"evaluate": "evaluator"}

Row = dict[str, Any]


def _run(command: str, places: Mapping[str, Path | str]) -> str:
    program, *arguments = (Template(word).substitute(places) for word in shlex.split(command))
    print(f"$ {shlex.join([program, *arguments])}", file=sys.stderr, flush=True)
    module = [_MODULES.get(program, program), *arguments]
    done = subprocess.run([sys.executable, "-m", *module], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise SpanscoreError(f"`{command}` failed with exit code {done.returncode}.")
    return done.stdout


def _training(folder: Path) -> str:
    manifest = read_json(folder / MANIFEST)
    parts = [*manifest["members"], manifest["stacker"], manifest.get("detector")]
    return training_time(*(part["training"] for part in parts if part))


def measure(row: Row, data: Path, runs: Path, device: str = "cuda") -> dict[str, Any]:
    """Run the row's commands. The last one prints `evaluate`'s JSON or, in a row with no systems, a table's."""
    with tempfile.TemporaryDirectory() as scratch:
        places: dict[str, Path | str] = {"DATA": data.resolve(), "RUNS": runs.resolve(), "SCRATCH": scratch}
        places["DEVICE"] = device
        result = json.loads([_run(command, places) for command in row["commands"]][-1])
    if "systems" not in row:
        return dict(result)
    systems = []
    for described, found in zip(row["systems"], systems_of(result), strict=True):
        systems.append({key: found[key] for key in ("scores", "intervals", "slices") if key in found})
        if "model" in described:
            systems[-1]["training"] = _training(ROOT / Template(described["model"]).substitute(places))
    kept = {key: result[key] for key in ("comparisons", "baselines", "coverage", "signature") if key in result}
    return {"systems": systems, **kept, "commit": provenance.commit()}


def _shares(table: Sequence[Sequence[str]]) -> dict[str, float]:
    """The percentages in a table, by their row and column."""
    header, *lines = table
    cells = ((f"{line[0]}: {title}", cell) for line in lines for title, cell in zip(header, line, strict=True))
    return {label: float(cell[:-1]) / 100 for label, cell in cells if re.fullmatch(r"[\d.]+%", cell)}


def _figures(row: Row, measured: Mapping[str, Any]) -> dict[str, float]:
    if "systems" not in row:
        return _shares(measured["table"])
    figures: dict[str, float] = {}
    for described, system in zip(row["systems"], measured["systems"], strict=True):
        figures |= {f"{described['label']}: {name}": score for name, score in system["scores"].items()}
        for name, part in system.get("slices", {}).get(STRICTEST_SLICE, {}).items():
            figures[f"{described['label']}: {name}, {STRICTEST_SLICE}"] = part["score"]
    return figures


def compared(row: Row, found: Mapping[str, Any]) -> Iterator[tuple[str, float, float | None, float]]:
    """Each recorded figure's label, its value, its value in `found`, and how far the two may lie apart."""
    if "measured" not in row:
        raise SpanscoreError("This row has no recorded figures to compare with. Use --record.")
    trains = any(shlex.split(command)[1] == "train" for command in row["commands"])
    tolerance = row.get("tolerance", RETRAIN_TOLERANCE if trains else SCORE_TOLERANCE)
    recomputed = _figures(row, found)
    for label, value in _figures(row, row["measured"]).items():
        yield label, value, recomputed.get(label), tolerance


def checks(row: Row, found: Mapping[str, Any]) -> Iterator[Check]:
    figures = list(compared(row, found))
    yield from (compare(*each) for each in figures)
    if not figures:
        same = found["table"] == row["measured"]["table"]
        yield Check("table", "equal" if same else "not checked", "" if same else f"compare by eye: {found['table']}")
