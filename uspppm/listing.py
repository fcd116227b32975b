"""`models`: the shipped models, or a table of the user's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanscore.arguments import checked
from spanscore.io.files import StrPath
from spanscore.store.card import pooled_label
from spanscore.store.catalogue import listing
from spanscore.store.comparison import compare_runs
from uspppm.recipe import SHIPPED, TASK, Recipe


def main_scores(scores: Mapping[str, Any]) -> dict[str, float | None]:
    """Of what `train` or `blend` returns, the scores that stand for the whole model: the pooled r, or each fold's."""
    if "cv" in scores:
        return {pooled_label(scores): scores["cv"]}
    if "pearson" in scores:
        return {"blend": scores["pearson"]}
    return dict(scores.get("ensembles", scores.get("folds", {})))


@checked
def models(folders: Sequence[StrPath] = ()) -> list[dict[str, Any]]:
    """The shipped models, with their sizes, scores and speeds, or else a row for each of some model `folders`.

    Such a row has the model's `name`, whether it is `finished`, its held-out `scores`, its `minutes` of training,
    and under `differences` its values of the keys in which the models differ.
    """
    return compare_runs(folders, TASK, SHIPPED, Recipe, main_scores) if folders else listing(SHIPPED, TASK)
