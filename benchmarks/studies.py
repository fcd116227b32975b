"""`python -m benchmarks.studies NAME`: measurements that are more than one run of `evaluate`. Each prints a table."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas
from scipy.stats import ttest_1samp
from sklearn.metrics import ndcg_score

import uspppm
from benchmarks.detection import detection, known, reddit
from benchmarks.unseen_documents import unseen
from evaluator.patents.phrases import read_phrases
from evaluator.report.summary import Grid
from spanscore import cli
from spanscore.inference.runtime import Runtime
from spanscore.io.text import figure
from uspppm.model import Model


def ranking(data: Path, runs: Path) -> Grid:
    """nDCG@10 when every anchor of Google's validation file ranks the targets of all of them.

    A target's gain is its labelled score for that anchor, and 0 if it was labelled only for other anchors.
    """
    rows = read_phrases(data / "uspppm/google-validation.csv", labelled=True).rows
    anchors, targets = sorted({row.key.anchor for row in rows}), sorted({row.key.target for row in rows})
    labels = pandas.DataFrame([(*row.key[:2], row.score) for row in rows], columns=["anchor", "target", "score"])
    gains = labels.pivot_table("score", "anchor", "target", fill_value=0).loc[anchors, targets].to_numpy()
    cosines = Model("fast", Runtime(precision="fp32")).first_stage().cosines(anchors, targets)
    systems: dict[str, Any] = {"all-MiniLM-L6-v2's cosine": cosines}
    for name in ("fast", "default"):
        scores = np.zeros(gains.shape)
        for found in uspppm.load(name, precision="fp32").rank(anchors, targets):
            scores[anchors.index(found["anchor"]), found["index"]] = found["score"]
        systems[f"rank -m {name}"] = scores
    grid = [[f"{len(anchors)} anchors, {len(targets):,} candidates", "nDCG@10", "Above the cosine"]]
    for label, scores in systems.items():
        gaps = [
            ndcg_score([g], [ranked], k=10) - ndcg_score([g], [c], k=10)
            for g, ranked, c in zip(gains, scores, cosines, strict=True)
        ]
        above = ""
        if scores is not cosines:
            low, high = ttest_1samp(gaps, 0).confidence_interval()
            above = f"{np.mean(gaps):.3f} [{low:.3f}, {high:.3f}]"
        grid.append([label, figure(ndcg_score(gains, scores, k=10), 3), above])
    return grid


STUDIES: dict[str, Callable[[Path, Path], Grid]] = {
    study.__name__: study for study in (unseen, detection, reddit, known, ranking)
}


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.argument("name", type=click.Choice(list(STUDIES)))
@click.option("--data", default="data", type=cli.PATH, help="The folder that docs/data.md describes.")
@click.option(
    "--runs", "kept", type=cli.PATH, help="Keep the documents that it composes in this folder, and reuse them."
)
def main(name: str, data: Path, kept: Path | None) -> None:
    """Run a study and print its table, and the hardware, as JSON."""
    from spanscore.hardware.devices import choose_device, origin

    with tempfile.TemporaryDirectory() as scratch:
        result: dict[str, Any] = {"table": STUDIES[name](data, kept or Path(scratch))}
    here = origin(choose_device(), 1)
    click.echo(json.dumps(result | {key: here[key] for key in ("hardware", "commit")}))


if __name__ == "__main__":
    main()
