"""The patent task's recipe keys."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from spanscore import recipe
from spanscore.errors import SpanscoreError
from spanscore.recipe import Count, Natural, Positive, Range, Share

TASK = "uspppm"
# In each member's folder: the classes that it trained on, and its CPC titles.
CONTEXTS = "contexts.json"
# The members of a fold are scored together, from the same files.
_SHARED = ("folds", "fold_seed", "titles", "store_predictions", "keep", "companions")


class Part(NamedTuple):
    """One of the networks of a fold. The recipe's own has no name."""

    name: str
    weight: float
    recipe: "Recipe"


@dataclass(frozen=True, kw_only=True)
class Recipe(recipe.Recipe):
    built_in = Path(__file__).parent / "recipes"
    after_training = frozenset({"orders", "store_predictions", "companions"})

    layout: Literal["v1", "v2", "v3"] = "v3"
    titles: Literal["required", "optional", "unused"] = "optional"
    group_by: Literal["context", "anchor"] = "context"
    prefix_space: bool = False
    max_targets: Count = 100
    cut_share: Share = 0.0
    lone_share: Share = 0.0
    orders: Count = 4
    anchors: Natural = 0
    folds: Annotated[int, Range(2)] = 4
    fold_seed: Annotated[int, Range(0, 2**32 - 1)] = 0
    store_predictions: bool = True
    companions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def parts(self) -> list[Part]:
        alone = replace(self, companions={})
        parts = [Part("", 1.0, alone)]
        for name, table in self.companions.items():
            keys = {key: value for key, value in table.items() if key != "weight"}
            parts.append(Part(name, table["weight"], replace(alone, **keys)))
        return parts

    def stored(self) -> dict[str, Any]:
        values = super().stored()
        for table in values["companions"].values():
            if "encoder" in table:
                table["encoder"] = recipe.without_path(table["encoder"])
        return values

    @classmethod
    def _checked(cls, values: Mapping[str, object], where: str, *, from_text: bool = False) -> dict[str, Any]:
        flat = {key: value for key, value in values.items() if key != "companions"}
        checked = super()._checked(flat, where, from_text=from_text)
        if "companions" in values:
            tables = {} if values["companions"] == "none" else values["companions"]
            if not isinstance(tables, Mapping) or not all(isinstance(table, Mapping) for table in tables.values()):
                raise SpanscoreError(f'{where}: companions must be [companions.NAME] tables or "none", not {tables!r}.')
            checked["companions"] = {name: cls._companion(name, table, where) for name, table in tables.items()}
        return checked

    @classmethod
    def _companion(cls, name: str, table: Mapping[str, object], where: str) -> dict[str, Any]:
        where = f"{where}, companion '{name}'"
        keys = dict(table)
        weight = keys.pop("weight", 1.0)
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise SpanscoreError(f"{where}: a name starts with a-z, and has only a-z, 0-9 and _.")
        try:
            weight = recipe.convert(weight, Positive, from_text=False)
        except ValueError as error:
            raise SpanscoreError(f"{where}: weight must be {error}, not {weight!r}.") from None
        if shared := [key for key in _SHARED if key in keys]:
            raise SpanscoreError(f"{where}: {shared[0]} holds for all members. Set it above the first table.")
        return {"weight": weight} | cls._checked(keys, where)

    @classmethod
    def _merged(cls, earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
        """A key that is set later holds for the companions too."""
        tables = {
            name: {key: value for key, value in table.items() if key not in later}
            for name, table in earlier.get("companions", {}).items()
        }
        return earlier | {"companions": tables} | later

    def conflicts(self) -> Iterable[str]:
        yield from super().conflicts()
        if self.compares:
            yield f'pooling = "{self.pooling}" compares two paragraphs; use "tokens" or "mean"'
        if self.layout == "v2" and self.titles != "required":
            yield 'layout v2 is made of CPC titles, so it needs titles = "required"'
        if self.group_by == "anchor" and (self.layout != "v3" or self.titles != "unused"):
            yield 'group_by = "anchor" leaves the context out, so it needs layout = "v3" and titles = "unused"'
        for part in self.parts()[1:]:
            yield from (f"In companion '{part.name}', {conflict}" for conflict in part.recipe.conflicts())
