"""`models`: the shipped models, or a table of the user's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from pan24.recipe import SHIPPED, TASK, Recipe
from spanscore.arguments import checked
from spanscore.io.files import StrPath
from spanscore.store.catalogue import listing
from spanscore.store.comparison import compare_runs


def main_scores(scores: Mapping[str, Any]) -> dict[str, float | None]:
    """Of what `train` or `blend` returns, the scores of the whole model: its stacker's, or else each member's."""
    if "weights" in scores:
        return {"blend": scores["macro_f1"]} if "macro_f1" in scores else {}
    if "stacker" in scores:
        return {"stacker": scores["stacker"]["macro_f1"], **scores["stacker"]["by_level"]}
    return {name: own["macro_f1"] for name, own in scores.items() if name != "before"}


@checked
def models(folders: Sequence[StrPath] = ()) -> list[dict[str, Any]]:
    """The shipped models, with their sizes, scores and speeds, or else a row for each of some model `folders`.

    Such a row has the model's `name`, whether it is `finished`, its held-out `scores`, its `minutes` of training,
    and under `differences` its values of the keys in which the models differ.
    """
    return compare_runs(folders, TASK, SHIPPED, Recipe, main_scores) if folders else listing(SHIPPED, TASK)
