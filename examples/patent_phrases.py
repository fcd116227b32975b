"""Load a patent model, fine-tune it, blend the two and compare them: `patent_phrases.py OUT [MODEL]`."""

import sys
from pathlib import Path

import pandas

import evaluator
import uspppm

DATA = Path(__file__).parent / "uspppm"


def main(out: str, name: str = "default") -> None:
    training, test = (pandas.read_csv(DATA / file, dtype={"id": str}) for file in ("train.csv", "test-truth.csv"))
    model = uspppm.load(name)
    print(pandas.DataFrame(model.rank("hinged lid", training["target"], top=3, context="B65")))

    mine, blend = Path(out, "mine"), Path(out, "blend")
    scores = uspppm.train(None, training, mine, init=name, overrides={"epochs": 1})
    print("Held out, before:", scores["before"], "After:", scores["folds"])
    uspppm.blend([name, mine], blend, weights=[1, 1])

    systems = {"start": model.score(test), "fine-tuned": uspppm.score(test, mine), "blend": uspppm.score(test, blend)}
    print(evaluator.evaluate(list(systems.values()), test, names=list(systems), as_frame=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
