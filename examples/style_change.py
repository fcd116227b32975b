"""Load a style change model, fine-tune it, blend the two and compare them: `style_change.py OUT [MODEL]`."""

import sys
from pathlib import Path

import evaluator
import pan24

DATA = Path(__file__).parent / "pan24"


def main(out: str, name: str = "default") -> None:
    model = pan24.load(name)
    text = (DATA / "easy/validation/problem-1.txt").read_text(encoding="utf-8")
    print("Probabilities of a change:", model.score([text], level="easy")[0], "Cut:", model.thresholds["easy"])

    mine, blend = Path(out, "mine"), Path(out, "blend")
    scores = pan24.train(None, DATA, mine, init=name, overrides={"epochs": 1})
    print("Held out:", {part: own["macro_f1"] for part, own in scores.items()})
    pan24.blend([name, mine], blend, weights=[1, 1])

    systems = {"start": name, "fine-tuned": str(mine), "blend": str(blend)}
    for label, system in systems.items():
        pan24.predict(DATA, Path(out, f"{label}-solutions"), system, split="validation")
    solutions = [Path(out, f"{label}-solutions") for label in systems]
    table = evaluator.evaluate(solutions, DATA, split="validation", names=list(systems), as_frame=True)
    print(table[["easy", "medium", "hard", "mean"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
