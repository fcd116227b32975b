"""`pan24 tira`, against the `tira` package's own parsers and format check."""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from tira import tira_cli, tira_run

import pan24
from pan24.tira import image, submission

import tiny
from helpers import edit_manifest, write_tree

DESCRIBED = json.loads((tiny.ROOT / "tira.json").read_text())


class Parsed(Exception):
    pass


def parse(module, line, monkeypatch):
    """The package's own reading of `line`, stopped before it goes on to Docker or the server."""

    def stop(parser):
        arguments, unknown = parser.parse_known_args()
        assert unknown == []
        raise Parsed(arguments)

    monkeypatch.setattr(sys, "argv", shlex.split(line))
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", stop)
    with pytest.raises(Parsed) as parsed:
        module.parse_args()
    return parsed.value.args[0]


def git(folder, *words):
    subprocess.run(["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@invalid", *words], check=True)


@pytest.fixture
def checkout(pan_model, tmp_path, monkeypatch):
    folder = write_tree(tmp_path / "clone", {"tira.json": DESCRIBED, "Dockerfile": "", ".gitignore": "/models/\n"})
    shutil.copytree(pan_model, folder / "models/mine")
    for words in ("init -q", "add .", "commit -qm first", "remote add origin ../elsewhere"):
        git(folder, *words.split())
    monkeypatch.setattr(submission, "working_engine", lambda: "docker")
    return folder


def test_the_printed_commands_parse_in_tiras_own_tools(run, checkout, monkeypatch):
    output = run("pan24", "tira", "--path", checkout, "-m", checkout / "models/mine").stdout
    dry, real, build, run_image = (line for line in output.splitlines() if line and not line.startswith("#"))
    command = f"{DESCRIBED['command']} --fingerprint {pan24.load(checkout / 'models/mine').fingerprint()[:16]}"
    for line, dry_run in ((dry, True), (real, False)):
        parsed = parse(tira_cli, line, monkeypatch)
        assert {key: getattr(parsed, key) for key in DESCRIBED} == DESCRIBED | {"command": command}
        assert (parsed.path, parsed.dry_run) == (str(checkout), dry_run)
        assert parsed.build_args.endswith("--provenance=false --build-arg MODEL=models/mine")
    parsed = parse(tira_run, run_image, monkeypatch)
    assert (parsed.command, parsed.push) == (command, "true")
    assert parsed.input_dataset == f"{DESCRIBED['task']}/{DESCRIBED['dataset']}"
    assert f"MODEL=models/mine -t {parsed.image} " in build


@pytest.mark.parametrize(
    ("spoil", "need"),
    [
        (lambda folder, patch: git(folder, "remote", "remove", "origin"), "git remote"),
        (lambda folder, patch: git(folder, "checkout", "-q", "--detach"), "git branch"),
        (lambda folder, patch: (folder / "notes.txt").touch(), "clean tree"),
        (lambda folder, patch: patch.setattr(submission, "working_engine", lambda: None), "container engine"),
        (lambda folder, patch: (folder / "models/mine/hard/head.safetensors").unlink(), "model"),
        (lambda folder, patch: edit_manifest(folder / "models/mine", lambda v: v["members"].pop()), "model"),
    ],
)
def test_each_unmet_need_is_named(run, checkout, monkeypatch, spoil, need):
    spoil(checkout, monkeypatch)
    result = run("pan24", "tira", "--path", checkout, "-m", checkout / "models/mine", code=1)
    assert f"Not ready to submit: {need}." in result.stderr


def test_a_model_that_the_build_cannot_see_is_refused(run, checkout, pan_model):
    assert "The build cannot see" in run("pan24", "tira", "--path", checkout, "-m", pan_model, code=1).stdout


def test_the_real_command_passes_both_checks(run, pan_model):
    assert "OK: 18 solutions" in run("pan24", "tira", "--rehearse", "--path", tiny.ROOT, "-m", pan_model).stdout


@pytest.mark.parametrize(
    ("command", "problems", "message"),
    [
        ("exit 3", 3, "exited with code 3"),
        ('pan24 -i "$inputDataset"', 3, "double quotes"),
        ("pan24 -i $inputDataset -o $outputDir", 3, "has 1 changes"),
        ("pan24 --keep-blank-lines", 2, "TIRA's format check"),
    ],
)
def test_a_command_that_would_fail_on_tira_fails_the_rehearsal(run, pan_model, tmp_path, command, problems, message):
    files = {f"in/hard/problem-{number}.txt": "One.\n\nTwo." for number in range(problems)}
    write_tree(tmp_path, {"tira.json": DESCRIBED | {"command": command}, **files})
    result = run("pan24", "tira", "--rehearse", "--path", tmp_path, "-i", tmp_path / "in", "-m", pan_model, code=1)
    assert message in result.stderr


def test_a_rebuilt_image_runs_the_right_model_or_fails(run, checkout, monkeypatch, tmp_path):
    printed = run("pan24", "tira", "--path", checkout, "-m", checkout / "models/mine").stdout
    assert 'add "model": "models/mine" to tira.json' in printed
    fingerprint = re.search(r"--fingerprint (\w+)", printed)[1]
    flags = ["-i", tiny.PAN, "--split", "train", "-o", tmp_path / "out", "--fingerprint", fingerprint]
    assert "is not the model" in run("pan24", *flags, code=1).stderr

    write_tree(checkout, {"tira.json": DESCRIBED | {"model": "models/mine"}})
    git(checkout, "add", "-f", ".")
    git(checkout, "commit", "-qm", "second")
    assert "rebuild" not in run("pan24", "tira", "--path", checkout).stdout
    git(tmp_path, "clone", "-q", checkout, "rebuilt")
    monkeypatch.chdir(tmp_path / "rebuilt")
    image.main(str(tmp_path / "models"))
    run("pan24", *flags, env={"PAN24_MODEL": str(tmp_path / "models/chosen")})


def test_a_paragraph_model_is_not_ready_for_a_year_of_sentences(run, checkout):
    flags = ["--path", checkout, "-m", checkout / "models/mine", "--year", "2026"]
    assert "was trained on paragraphs" in run("pan24", "tira", *flags, code=1).stdout
    assert "was trained on paragraphs" in run("pan24", "tira", "--rehearse", *flags, code=1).stderr
