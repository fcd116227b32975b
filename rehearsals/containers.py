"""`python -m rehearsals.containers`: build both images, run them offline, and compare with a plain run."""

import shutil
import tempfile
from pathlib import Path

import click

import pan24
import uspppm
from pan24.tira.submission import MODELS, Submission
from rehearsals import engines
from rehearsals.comparison import ROOT, run, same_scores, same_solutions
from spanscore import cli


def _context(folder: Path, models: dict[str, str]) -> dict[str, str]:
    """Copy the checkout's own files and the models. Returns each target's MODEL argument."""
    for name in run(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, folder / name)
    folders = {target: model for target, model in models.items() if Path(model).is_dir()}
    for target, model in folders.items():
        shutil.copytree(model, folder / MODELS / target)
    return models | {target: f"{MODELS}/{target}" for target in folders}


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.option("--pan24-model", default="default", help="The model of the pan24 image.")
@click.option("--uspppm-model", default="default", help="The model of the uspppm image.")
def main(pan24_model: str, uspppm_model: str) -> None:
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        work = Path(scratch)
        work.chmod(0o755)
        documents = shutil.copytree(
            ROOT / "examples/pan24", work / "in", ignore=shutil.ignore_patterns("train", "*.json")
        )
        phrases = ROOT / "examples/uspppm"
        pan24.predict(documents, work / "plain", pan24_model, keep_blank_lines=True, device="cpu", trust_code=True)
        plain = uspppm.predict(phrases, work / "plain.csv", uspppm_model, device="cpu", trust_code=True)

        arguments = _context(work / "context", {"pan24": pan24_model, "uspppm": uspppm_model})
        engine = engines.choose(work)
        click.echo(f"Engine: {engine.description}")

        def outputs(target: str, command: str, source: Path) -> Path:
            output = work / target
            output.mkdir()
            output.chmod(0o777)
            engine.build(work / "context", target, arguments[target])
            engine.run(target, f"sleep .1; {command}", source, output)
            return output

        solutions = outputs("pan24", Submission.read(ROOT).command_for(pan24_model, trust_code=True), documents)
        click.echo(f"pan24: {same_solutions(work / 'plain', solutions)}")
        submission = outputs("uspppm", "uspppm predict -i $inputDataset -o $outputDir --trust-code", phrases)
        click.echo(f"uspppm: {same_scores(phrases, plain, submission)}")


if __name__ == "__main__":
    main()
