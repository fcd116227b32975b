"""`python -m rehearsals.notebook`: run the Kaggle notebook offline, on Kaggle's library versions."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

import uspppm
from rehearsals.comparison import HALF_TOLERANCE, ROOT, TOLERANCE, TORCH, run, same_scores
from spanscore import cli
from spanscore.hardware.devices import choose_device, choose_precision
from spanscore.io.isolation import bare_environment, network_cut
from uspppm.kaggle_upload.submission import COMPETITION, NOTEBOOK

LIBRARIES = (
    "transformers==5.0.0",
    "tokenizers==0.22.2",
    "pandas==2.2.2",
    "numpy==2.0.2",
    "pydantic",
    "beautifulsoup4",
)
# Where the competition and our data set are mounted, and whether the model's archive kept its folder.
LAYOUTS = {
    "flat": (COMPETITION, "spanscore-uspppm", True),
    "nested": (f"competitions/{COMPETITION}", "datasets/owner/spanscore-uspppm", False),
}
_RUN_CELLS = """
import json, sys
for cell in json.load(open(sys.argv[1]))["cells"]:
    if cell["cell_type"] == "code":
        exec(cell["source"])
"""


def run_notebook(python: Path, upload: Path, test: Path, layout: str, root: Path) -> Path:
    """Mount `upload` and `test` under `root` as Kaggle does, run the notebook's cells, and return its submission."""
    competition, dataset, wrapped = LAYOUTS[layout]
    for folder in (root / "input" / competition, root / "working"):
        folder.mkdir(parents=True)
    shutil.copyfile(test, root / "input" / competition / "test.csv")
    (root / "input" / competition / "sample_submission.csv").write_text("id,score\n")
    mounted = shutil.copytree(upload / "dataset", root / "input" / dataset)
    for path in [] if wrapped else list((mounted / "model").iterdir()):
        path.rename(mounted / path.name)
    cut = network_cut()
    environment = bare_environment(root / "cache", cut=bool(cut)) | {"KAGGLE_ROOT": str(root)}
    run([*cut, python, "-c", _RUN_CELLS, upload / NOTEBOOK], cwd=root / "working", env=environment)
    return root / "working/submission.csv"


def _kaggle_python(folder: Path) -> Path:
    """An environment with nothing of ours: no accelerate, no peft, no scikit-learn."""
    python = folder / "bin/python"
    if not python.exists():
        run([sys.executable, "-m", "venv", folder])
    run([python, "-m", "pip", "install", "--quiet", "--no-compile", TORCH, *LIBRARIES], stderr=subprocess.STDOUT)
    return python


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.option("-m", "--model", default="default", help="A model folder.")
@click.option("-i", "--input", "tests", multiple=True, type=cli.PATH, help="A test.csv. May repeat.")
@click.option("--environment", type=cli.PATH, help="Keep the environment here for the next run.")
def main(model: str, tests: tuple[Path, ...], environment: Path | None) -> None:
    """Compare the notebook's scores with a plain run's, under both of Kaggle's layouts."""
    network = "network cut" if network_cut() else "hub switched off, as this system cannot cut the network"
    exact = choose_precision("auto", choose_device(), width=1024, training=False) == "fp32"
    tolerance = TOLERANCE if exact else HALF_TOLERANCE
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        work = Path(scratch)
        python = _kaggle_python((environment or work / "environment").absolute())
        uspppm.kaggle(work / "upload", "owner", model, trust_code=True)
        for test in tests or [ROOT / "examples/uspppm/test.csv"]:
            plain = uspppm.predict(test, work / "plain.csv", model, device="cpu", precision="fp32", trust_code=True)
            for layout in LAYOUTS:
                submission = run_notebook(python, work / "upload", test, layout, work / "kaggle")
                click.echo(f"{test}, {layout} layout, {network}: {same_scores(test, plain, submission, tolerance)}")
                shutil.rmtree(work / "kaggle")


if __name__ == "__main__":
    main()
