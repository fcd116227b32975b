"""`python -m benchmarks.studies NAME`: measurements that are more than one run of `evaluate`. Each prints a table."""

import json
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import click
import pandas

import pan24
import uspppm
from evaluator import evaluate, pearson
from evaluator.metrics import Floats
from evaluator.pan.corpus import read_corpus, runs
from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import BOILERPLATE_DOCUMENTS
from evaluator.patents.phrases import read_phrases
from evaluator.report.summary import Grid
from pan24.detection.reading import of_plain_text
from pan24.model import Model
from spanscore import cli
from spanscore.inference.prediction import score
from spanscore.io.files import read_json
from spanscore.io.sources import open_source
from spanscore.io.text import figure
from spanscore.model.network import SpanModel
from spanscore.seeding import shuffled
from spanscore.store.manifest import Member
from spanscore.training.loop import METRICS
from uspppm.folds import assign_folds
from uspppm.layouts import Items, Layout
from uspppm.recipe import CONTEXTS

_LONG_RUN, _DOCUMENTS = 4, 100
_ORDERS, _QUERIES = 4, 8


def detection(data: Path, model: str, scratch: Path) -> Grid:
    """`detect` on 100 validation documents a level, which have several authors, and on all long runs by one."""
    loaded = pan24.load(model)
    source = data / ("pan25" if loaded.unit == "sentence" else "pan24")
    with open_source(source) as entries:
        documents = read_corpus(entries, source, split="validation", level=None)
    uses = Counter(text for document in documents for text in document.paragraphs)

    def counts(texts: list[list[str]]) -> list[int | None]:
        return [found["authors"] for found in loaded.authors([of_plain_text("\n\n".join(t)) for t in texts], None)]

    grid = [
        [
            "Validation split",
            "One author: texts",
            "False alarms",
            "Several: documents",
            "Found",
            "Count: mean error",
            "Count: exact",
        ]
    ]
    cut = [(d.level, run) for d in documents for run in runs(d.paragraphs, d.changes) if len(run) >= _LONG_RUN]
    cut = [(level, run) for level, run in cut if max(uses[text] for text in run) < BOILERPLATE_DOCUMENTS]
    documents = [d for level in LEVELS for d in [d for d in documents if d.level == level][:_DOCUMENTS]]
    alone, several = counts([run for _, run in cut]), counts([document.paragraphs for document in documents])
    for level in (*LEVELS, None):
        alarms = [count > 1 for (own, _), count in zip(cut, alone, strict=True) if count and level in (own, None)]
        # A document with too little prose for a verdict counts as not found.
        found = [(n or 1, d.authors or 0) for d, n in zip(documents, several, strict=True) if level in (d.level, None)]
        grid.append(
            [
                level or "all",
                f"{len(alarms):,}",
                f"{statistics.fmean(alarms):.1%}" if alarms else "",
                f"{len(found):,}",
                f"{statistics.fmean(n > 1 for n, _ in found):.1%}",
                f"{statistics.fmean(abs(n - true) for n, true in found):.2f}",
                f"{statistics.fmean(n == true for n, true in found):.1%}",
            ]
        )
    return grid


def ranking(data: Path, model: str, scratch: Path) -> Grid:
    """How much of the top ten that scoring all 10,000 candidates gives is found through a shortlist."""
    tables = [read_phrases(data / f"uspppm/{name}.csv", labelled=False).rows for name in ("google-validation", "train")]
    candidates = list(dict.fromkeys(row.key.target for rows in tables for row in rows))[:10_000]
    queries = shuffled(sorted({(row.key.anchor, row.key.context) for row in tables[0]}), 0)[:_QUERIES]
    loaded, recalls = uspppm.load(model), {size: list[float]() for size in (50, 100, 200, 500)}
    for anchor, context in queries:
        whole = {row["index"] for row in loaded.rank(anchor, candidates, context=context, shortlist=len(candidates))}
        for size, own in recalls.items():
            found = loaded.rank(anchor, candidates, context=context, shortlist=size)
            own.append(len(whole & {row["index"] for row in found}) / len(whole))
    return [
        ["Shortlist", f"Recall of the top 10, over {_QUERIES} anchors"],
        *([str(n), f"{statistics.fmean(own):.2f}"] for n, own in recalls.items()),
    ]


def orders(data: Path, model: str, scratch: Path) -> Grid:
    """What each further order of the targets buys, on the anchors that the model held out."""
    phrases, loaded = read_phrases(data / "uspppm/train.csv", labelled=True), uspppm.load(model)
    recipe = loaded.recipe_of(loaded.manifest.members[0])
    fold_of = assign_folds(phrases, recipe.folds, recipe.fold_seed)
    rows = [row for row in phrases.rows if fold_of[row.key.anchor] == 0]
    keys, truth = [row.key for row in rows], [row.score or 0 for row in rows]

    def one_order(order: int, member: Member, network: SpanModel, served: Sequence[int]) -> Floats:
        own, titles = loaded.recipe_of(member), read_json(loaded.folder / member.name / CONTEXTS)["titles"]
        layout = Layout(Items(keys, own), network.tokenizer, own, titles)
        return score(network, layout.for_prediction(1, first=order), len(layout.items.keys))[layout.items.of_row]

    sums = accumulate(loaded.average([None] * len(keys), partial(one_order, order)) for order in range(_ORDERS))
    return [
        ["Orders", f"Pearson r, {len(rows):,} held-out rows"],
        *([str(n), figure(pearson(truth, own))] for n, own in enumerate(sums, 1)),
    ]


def rdrop_leg(data: Path, model: str, scratch: Path) -> Grid:
    """The shipped cross-encoder's last leg for hard, and the same leg without R-Drop, on the held-out documents."""
    recipe, name = Path(__file__).with_name("recipes") / "plain-leg.toml", "pairs-hard"
    plain = pan24.train(recipe, data / "pan24", scratch, reuse=[model], members=["pairs-all", name])[name]
    shipped = Model(model).manifest.scores[name]
    return [
        [f"{plain['pairs']:,} held-out pairs of hard", "F1 of the cross-encoder alone"],
        ["Without R-Drop", figure(plain["macro_f1"])],
        ["With R-Drop", figure(shipped["macro_f1"])],
    ]


def longer_leg(data: Path, model: str, scratch: Path) -> Grid:
    """The shipped cross-encoder's learning curve on easy, and that of further epochs from where it ends."""
    recipe, name = Path(__file__).with_name("recipes") / "longer-leg.toml", "pairs-easy"
    longer = pan24.train(recipe, data / "pan24", scratch, level="easy", init=model, members=[name])[name]
    grid = [[f"{longer['pairs']:,} held-out pairs of easy", "F1 of the cross-encoder alone"]]
    for label, folder in (("Epoch", Model(model).folder), ("Further epoch", scratch)):
        lines = map(json.loads, (folder / name / METRICS).read_text(encoding="utf-8").splitlines())
        grid += [[f"{label} {line['epoch']}", figure(line["held_out"])] for line in lines if "held_out" in line]
    return grid


def adapt_pan(data: Path, model: str, scratch: Path) -> Grid:
    """The paragraph model, fine-tuned on 200 sentence-level documents, on 60 validation documents a level."""
    for number, level in enumerate(LEVELS):
        for split, count in (("train", 66 + (number > 0)), ("validation", 60)):
            (folder := scratch / "data" / level / split).mkdir(parents=True, exist_ok=True)
            for problem in range(1, count + 1):
                for path in (data / "pan25").rglob(f"{level}/{split}/*problem-{problem}.*"):
                    shutil.copy(path, folder)
    pan24.train(None, scratch / "data", scratch / "model", init=model, overrides={"unit": "sentence"})
    grid = [["2025 validation, 180 documents", *(f"F1 {level}" for level in LEVELS)]]
    for label, own in (("Before", model), ("After", str(scratch / "model"))):
        pan24.predict(scratch / "data", scratch / label, own, split="validation")
        grid.append(
            [label, *map(figure, evaluate(scratch / label, scratch / "data", split="validation")["scores"].values())]
        )
    return grid


def adapt_patents(data: Path, model: str, scratch: Path) -> Grid:
    """The `quick` recipe without chemistry, fine-tuned on some or all of it, on the validation rows of chemistry."""
    training, validation = (
        pandas.read_csv(data / f"uspppm/{name}.csv", dtype=str) for name in ("train", "google-validation")
    )
    chemistry = training[training["context"].str.startswith("C")]
    anchors = shuffled(sorted(set(chemistry["anchor"])), 0)
    validation = validation[validation["context"].str.startswith("C")]
    models = {"Before": scratch / "Before"}
    uspppm.train("quick", training[~training["anchor"].isin(anchors)], models["Before"], folds=[0])
    for count in (20, len(anchors)):
        mine = chemistry[chemistry["anchor"].isin(anchors[:count])]
        models[f"After {count} anchors, {len(mine):,} rows"] = folder = scratch / f"After-{count}"
        uspppm.train(None, mine, folder, init=models["Before"])
    grid = [[f"Section C: {len(validation):,} rows of {validation['anchor'].nunique()} anchors", "Pearson r"]]
    for label, folder in models.items():
        grid.append([label, figure(evaluate(uspppm.score(validation, folder), validation)["scores"]["pearson"])])
    return grid


STUDIES: dict[str, Callable[[Path, str, Path], Grid]] = {
    study.__name__: study for study in (detection, ranking, orders, rdrop_leg, longer_leg, adapt_pan, adapt_patents)
}


@click.command(cls=cli.Command, context_settings=cli.SETTINGS)
@click.argument("name", type=click.Choice(list(STUDIES)))
@click.option("--data", default="data", type=cli.PATH, help="A folder with pan24/, pan25/ and uspppm/.")
@click.option("-m", "--model", default="default")
@click.option("--runs", "kept", type=cli.PATH, help="Keep the study's models in this folder, and reuse finished ones.")
def main(name: str, data: Path, model: str, kept: Path | None) -> None:
    """Run a study and print its table, and the hardware, as JSON."""
    from spanscore.hardware.devices import choose_device
    from spanscore.training.runs import origin

    with tempfile.TemporaryDirectory() as scratch:
        result: dict[str, Any] = {"table": STUDIES[name](data, model, kept or Path(scratch))}
    here = origin(choose_device(), 1)
    click.echo(json.dumps(result | {key: here[key] for key in ("hardware", "commit")}))


if __name__ == "__main__":
    main()
