"""The installed product: its wheel, its imports and its public names."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import metadata

import pytest
from packaging.specifiers import SpecifierSet

import evaluator
import pan24
import spanscore
import uspppm

import tiny
from surface import surface

PACKAGES = ("spanscore", "evaluator", "authorship", "pan24", "uspppm")
WITHOUT_TORCH = """
import sys
from click.testing import CliRunner
import evaluator.cli, pan24.cli, uspppm.cli
pan, patents, out = sys.argv[1:]
truth = patents + "/test-truth.csv"
calls = [(group, [name, "--help"]) for group in (pan24.cli.main, uspppm.cli.main) for name in group.commands]
calls += [
    (pan24.cli.main, ["--help"]),
    (pan24.cli.main, ["baseline", "-i", pan, "-o", out, "--split", "train", "--predict", "1"]),
    (pan24.cli.main, ["verify", "-i", pan, "-o", out, "--split", "train"]),
    (evaluator.cli.main, ["-p", out, "-t", pan, "--split", "train", "--html", out + "/page.html"]),
    (uspppm.cli.main, ["verify", "-i", patents, "-o", truth]),
    (evaluator.cli.main, ["-p", truth, "-t", truth]),
]
codes = {CliRunner().invoke(command, arguments).exit_code for command, arguments in calls}
print(codes, sorted({"torch", "transformers", "sklearn", "scipy"} & set(sys.modules)))
"""


def test_help_verify_and_evaluate_import_no_torch(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, tiny.PAN, tiny.EXAMPLES / "uspppm", tmp_path]
    assert subprocess.run(command, cwd=tiny.ROOT, capture_output=True, text=True, check=True).stdout == "{0} []\n"


@pytest.mark.parametrize("package", [spanscore, evaluator, pan24, uspppm])
def test_every_public_name_is_documented(package):
    manual = (tiny.ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in package.__all__ if f"`{package.__name__}.{name}" not in manual] == []


def test_the_wheel_is_whole_and_runs_outside_the_checkout(patent_model, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(tiny.ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE", "LICENSE-MODELS"):
        shutil.copy(tiny.ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, source], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, wheel], check=True)

    def installed(command, *arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            [site / "bin" / command, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    assert installed("pan24", "--version") == f"spanscore {spanscore.__version__}\n"
    installed("uspppm", "predict", "-i", tiny.EXAMPLES / "uspppm", "-o", "out", "-m", patent_model)
    assert "16 of 16" in installed("evaluate", "-p", "out", "-t", tiny.EXAMPLES / "uspppm/test-truth.csv")


@pytest.mark.parametrize(
    "record", sorted((tiny.ROOT / "tests/stored").glob("surface-*.json")), ids=lambda path: path.stem
)
def test_every_released_signature_and_flag_still_holds(record):
    now = surface()
    for name, released in json.loads(record.read_text()).items():
        for key, (kind, default) in released.items():
            # What was required may have become optional.
            assert now[name][key] == [kind, now[name][key][1] if default is None else default], (name, key)
        assert [key for key, (_, default) in now[name].items() if default is None and key not in released] == [], name


def test_the_newest_record_has_the_whole_surface():
    assert json.loads(max((tiny.ROOT / "tests/stored").glob("surface-*.json")).read_text()) == surface()


def test_every_pin_installs_on_debian_12s_python():
    """It has 3.11.2, and some libraries ask for a later 3.11."""
    for line in (tiny.ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines():
        if pin := re.match(r"([\w.-]+)==", line):
            assert "3.11.2" in SpecifierSet(metadata(pin[1]).get("Requires-Python", "")), line
