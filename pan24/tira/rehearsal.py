"""Running the command of `tira.json` as TIRA would."""

import contextlib
import logging
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from evaluator.pan.editions import DEFAULT_YEAR, EDITIONS
from evaluator.pan.layout import PROBLEM, find
from pan24.solutions import verify
from pan24.tira.image import CHOSEN, install
from pan24.tira.submission import Submission, submitted, unit_fault
from spanscore.errors import SpanscoreError, UsageError
from spanscore.io import limits
from spanscore.io.files import StrPath
from spanscore.io.isolation import bare_environment, network_cut
from spanscore.io.sources import open_source
from spanscore.store.catalogue import BUNDLES

log = logging.getLogger(__name__)

_FORMAT = "multi-author-writing-style-analysis-solutions"


def _mount(source: StrPath, target: Path, split: str | None, level: str | None, *, flat: bool) -> None:
    """TIRA's layout: `LEVEL/SPLIT/problem-N.txt`, or one level `flat`, read-only and with no truth."""
    with open_source(source) as entries:
        collections = find(entries, source, PROBLEM, split=split, level=level)
        if flat and len(collections) > 1:
            raise UsageError(f"{source}: has several levels, and this year's runs have one each. Give --level.")
        for collection in collections:
            if collection.level is None and not flat:
                raise UsageError(f"{source}: names no level, and TIRA's input always has one. Give --level.")
            folder = target if flat else target / str(collection.level) / "test"
            folder.mkdir(parents=True)
            for name, entry in collection.files.items():
                (folder / PROBLEM.name(name)).write_bytes(entry.read(limits.TABLE_BYTES))
    for path in [*target.rglob("*"), target]:
        path.chmod(0o555 if path.is_dir() else 0o444)


def _run(command: str, root: Path) -> int:
    cut = network_cut()
    if not cut:
        log.warning("This system cannot cut a command's network, so only the model hub is switched off.")
    environment = bare_environment(root / "cache", cut=bool(cut)) | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        "PAN24_MODEL": str(root / "models" / CHOSEN),
        BUNDLES: str(root / "models"),
        **dict.fromkeys(("inputDataset", "TIRA_INPUT_DATASET"), str(root / "input")),
        **dict.fromkeys(("outputDir", "TIRA_OUTPUT_DIR"), str(root / "output")),
    }
    return subprocess.run([*cut, "sh", "-c", f"sleep .1; {command}"], cwd=root / "cwd", env=environment).returncode


def rehearse(
    checkout: Path,
    source: StrPath | None,
    model: StrPath,
    split: str | None,
    level: str | None,
    year: int | None = None,
    *,
    trust_code: bool = False,
) -> int:
    """Run the submission's command, then our verifier and TIRA's format check. Returns the number of solutions."""
    if not shutil.which("sh"):
        raise SpanscoreError("TIRA runs its command with `sh`, which this system lacks. On Windows, use WSL.")
    command = Submission.read(checkout).command_for(model, trust_code=trust_code)
    flat = EDITIONS[year or DEFAULT_YEAR].flat
    if fault := unit_fault(submitted(model, trust_code=trust_code), year):
        raise SpanscoreError(fault)
    try:
        from tira.check_format import check_format
    except ImportError as error:
        raise SpanscoreError("The rehearsal needs TIRA's format check. Run `pip install '.[tira]'`.") from error
    if source is None:
        source = checkout / "examples/pan24"
        split = split or "validation"
        level = level or ("hard" if flat else None)
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        root = Path(scratch)
        _mount(source, root / "input", split, level, flat=flat)
        install(root / "models", str(model), [])
        for name in ("output", "cwd"):
            (root / name).mkdir()
        if code := _run(command, root):
            raise SpanscoreError(f"`{command}` exited with code {code}. TIRA would not tell you.")
        count = verify(root / "input", root / "output", keep_blank_lines=True)
        # The check wants one level's name in each path, and looks in all of it, so it is given a short one.
        checked = (root / "output").rename(root / "hard") if flat else root / "output"
        with contextlib.chdir(root):
            status, message = check_format(Path(checked.name), _FORMAT)
    if status.name != "OK":
        raise SpanscoreError(f"TIRA's format check, which wants three problems or more, failed: {message}")
    return count
