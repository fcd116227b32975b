"""Rerunning a row of the results file, and comparing it with its record."""

import json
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


def checks(row: Row, found: Mapping[str, Any]) -> Iterator[Check]:
    if "measured" not in row:
        raise SpanscoreError("This row has no recorded figures to compare with. Use --record.")
    if "systems" not in row:
        same = found["table"] == row["measured"]["table"]
        yield Check("table", "equal" if same else "not checked", "" if same else f"compare by eye: {found['table']}")
        return
    trains = any(shlex.split(command)[1] == "train" for command in row["commands"])
    systems: Sequence[Any] = [row["systems"], row["measured"]["systems"], found["systems"]]
    for described, recorded, system in zip(*systems, strict=True):
        for name, score in recorded["scores"].items():
            tolerance = RETRAIN_TOLERANCE if trains else SCORE_TOLERANCE
            yield compare(f"{described['label']}: {name}", score, system["scores"].get(name), tolerance)
