"""The loaded model: from rows of phrases, in any of the forms that Python has for them, to scores."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import Floats
from evaluator.patents.phrases import PHRASE_COLUMNS, Key, key_of
from evaluator.tables import is_frame, read_table
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.ensemble import Ensemble
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.recipe import Count
from spanscore.store.catalogue import listing
from spanscore.store.manifest import Member
from uspppm.layouts import Items, Layout
from uspppm.recipe import CONTEXTS, SHIPPED, TASK, Recipe

if TYPE_CHECKING:
    from spanscore.inference.embedding import Embedder
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

FIRST_STAGE = "sentence-transformers/all-MiniLM-L6-v2"
SHORTLIST = 100
_PHRASE_TOKENS = 64


class Model(Ensemble[Recipe]):
    """A phrase similarity model. `uspppm.load` gives one."""

    task, shipped, recipe_type = TASK, SHIPPED, Recipe

    @cached_property
    def _first_stages(self) -> dict[str, "Embedder"]:
        return {}

    @checked
    def score(self, rows: Any, *, orders: int | None = None, alone: bool = False) -> Any:
        """Score rows from 0 to 1. An anchor's targets inform each other, unless `alone`.

        Rows are (anchor, target[, context]) tuples, records with those keys, or a DataFrame, which gives a Series.
        """
        scores = self.score_keys(_keys(rows), orders, alone=alone).tolist()
        if is_frame(rows):
            import pandas

            return pandas.Series(scores, rows.index, dtype=float, name="score")
        return scores

    @checked
    def rank(
        self,
        anchor: str,
        targets: Any,
        top: Count | None = 10,
        *,
        context: str | None = None,
        shortlist: Count = SHORTLIST,
        first_stage: StrPath = FIRST_STAGE,
    ) -> list[dict[str, Any]]:
        """The `top` closest of `targets`, best first, each with its `index`, `target` and `score`.

        Of many targets, only the `shortlist` that the sentence encoder `first_stage` finds nearest are scored.
        """
        if isinstance(targets, str | Mapping) or is_frame(targets) or not isinstance(targets, Iterable):
            raise UsageError("targets must be a list, or a Series, of phrases.")
        given = list(targets)
        keys = _keys([(anchor, target, *([] if context is None else [context])) for target in given])
        distinct, size = sorted(set(keys)), max(shortlist, 2 * top) if top else len(keys)
        if len(distinct) > size:
            texts = [keys[0].anchor, *(key.target for key in distinct)]
            vectors = self._embedder(str(first_stage)).of(texts, self.runtime.batch_tokens).numpy()
            distinct = [distinct[n] for n in np.argsort(-(vectors[1:] @ vectors[0]), kind="stable")[:size]]
        scores = dict(zip(distinct, self.score_keys(distinct).tolist(), strict=True))
        best = sorted((n for n, key in enumerate(keys) if key in scores), key=lambda n: (-scores[keys[n]], keys[n]))
        return [{"index": n, "target": given[n], "score": scores[keys[n]]} for n in best[:top]]

    def _embedder(self, name: str) -> "Embedder":
        from spanscore.inference.embedding import Embedder
        from spanscore.model.encoders import load_tokenizer
        from spanscore.store.hub import locate

        if name not in self._first_stages:
            folder = locate(name)
            with self.runtime.loading():
                embedder = Embedder(folder, folder / "config.json", load_tokenizer(folder), _PHRASE_TOKENS)
                self.runtime.prepare({name: embedder.model.to(self.runtime.device)})
            self._first_stages[name] = embedder
        return self._first_stages[name]

    def score_keys(self, keys: Sequence[Key], orders: int | None = None, *, alone: bool = False) -> Floats:
        if orders is not None and orders < 1:
            raise UsageError(f"orders must be at least 1, not {orders}.")
        warned: set[tuple[str, int]] = set()

        def score(member: Member, network: "SpanModel", served: Sequence[int]) -> Floats:
            from spanscore.inference import prediction

            recipe, known = self.recipe_of(member), read_json(self.folder / member.name / CONTEXTS)
            require_contexts(keys, known["titles"], str(self.folder))
            layout = Layout(Items(keys, recipe), network.tokenizer, recipe, known["titles"])
            if (recipe.encoder, recipe.max_length) not in warned:
                layout.warn_of_cuts()
            if not warned and (
                new := sorted({key.context for key in keys} - {"", *known["classes"], *known["titles"]})
            ):
                log.warning("The model does not know the CPC class %.200s. Those rows are scored too.", ", ".join(new))
            warned.add((recipe.encoder, recipe.max_length))
            examples, items = layout.for_prediction(orders or recipe.orders, alone=alone), list(layout.items.of_row)
            return prediction.score(network, examples, max(items) + 1, self.runtime.batch_tokens)[items]

        return self.average([None] * len(keys), score)


def require_contexts(keys: Sequence[Key], titles: Mapping[str, str], where: str) -> None:
    if titles and not all(key.context for key in keys):
        raise SpanscoreError(f"{where}: reads the title of each row's CPC class. Give a context, such as A47.")


def _keys(rows: Any) -> list[Key]:
    if is_frame(rows):
        table = read_table(rows, "", PHRASE_COLUMNS[:2], PHRASE_COLUMNS[2:])
        return [key_of(cells, f"{table.where}, {place}") for place, cells in table.rows]
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise UsageError("rows must be a DataFrame, or a list of (anchor, target, context) tuples or of records.")
    keys = []
    for number, row in enumerate(rows):
        named = row._asdict() if {"anchor", "target"} <= set(getattr(row, "_fields", ())) else row
        if isinstance(named, Mapping) or (is_frame(named, "Series") and "anchor" in named):
            cells = {str(name).lower(): cell for name, cell in named.items() if str(name).lower() in PHRASE_COLUMNS}
        elif isinstance(row, str | bytes | set) or not isinstance(row, Iterable) or len(row := list(row)) not in (2, 3):
            raise UsageError(f"Row {number} is {row!r:.60}, not (anchor, target, context). For one row, give [row].")
        else:
            cells = dict(zip(PHRASE_COLUMNS, row, strict=False))
        for name in dict.fromkeys([*PHRASE_COLUMNS[:2], *cells]):
            if not isinstance(cell := cells.get(name), str) or not cell.encode(errors="ignore").decode() == cell:
                raise SpanscoreError(f"Row {number}: the {name} is {cell!r:.60}. Give text, or leave the row out.")
        keys.append(key_of(cells, f"Row {number}"))
    return keys


@checked
def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
) -> Model:
    """Read and check a shipped model or a folder once, for any number of calls."""
    return Model(model, Runtime(device, batch_tokens, backend, precision)).load()


def models() -> list[dict[str, Any]]:
    """The shipped models, with their sizes, scores and speeds."""
    return listing(SHIPPED, TASK)
