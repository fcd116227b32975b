"""The loaded model: from rows of phrases, in any of the forms that Python has for them, to scores."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from evaluator.metrics import Floats
from evaluator.patents.phrases import PHRASE_COLUMNS, Key, Row, key_of
from evaluator.tables import distinct_names, is_frame, read_table
from spanscore.arguments import checked, require_text
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.io.progress import overall_progress
from spanscore.model.tokenizer import Tokenizer
from spanscore.plan import serving
from spanscore.settings import Count
from spanscore.store.manifest import Member
from spanscore.systems.base import Case, System
from spanscore.systems.ensemble import Ensemble, weighted_mean
from uspppm.layouts import Items, Layout
from uspppm.ranking import FIRST_STAGE, SHORTLIST, FirstStage
from uspppm.recipe import CONTEXTS, SHIPPED, Recipe

log = logging.getLogger(__name__)


class Model(Ensemble[Recipe]):
    """A phrase similarity model. `uspppm.load` gives one."""

    shipped = SHIPPED
    recipe_type = Recipe

    @cached_property
    def _first_stages(self) -> dict[str, FirstStage]:
        return {}

    def first_stage(self, name: str = FIRST_STAGE) -> FirstStage:
        """The sentence encoder `name`, which stays loaded."""
        if name not in self._first_stages:
            self._first_stages[name] = FirstStage(name, self.runtime)
        return self._first_stages[name]

    @checked
    def score(self, rows: Any, *, orders: int | None = None, alone: bool = False) -> Any:
        """Score rows from 0 to 1. An anchor's targets are read together, and inform each other.

        Args:
            rows: (anchor, target[, context]) tuples, records with those keys, or a DataFrame.
            orders: How many seeded orders of an anchor's targets to average. By default, as the model's recipe says.
            alone: Scores each row by itself, which is slower and weaker, but depends on no other row.

        Returns:
            A list of scores. A DataFrame gives a Series on its index.
        """
        scores = self.score_rows(_rows(rows), orders, alone=alone).tolist()
        if is_frame(rows):
            import pandas

            return pandas.Series(scores, rows.index, dtype=float, name="score")
        return scores

    @checked
    def rank(
        self,
        anchor: str | Sequence[str],
        targets: Any,
        top: Count | None = 10,
        *,
        context: str | None = None,
        shortlist: Count = SHORTLIST,
        first_stage: StrPath = FIRST_STAGE,
    ) -> list[dict[str, Any]]:
        """The closest targets, best first. A target's score does not depend on the others.

        Args:
            anchor: A phrase, or several.
            targets: A list or Series of phrases, or a DataFrame with a column `target`. Phrases that differ only in
                case or spacing take one place, with a record for each of their rows whose other columns differ.
            top: How many to return for each anchor. None scores and returns them all.
            context: A CPC class.
            shortlist: Of more targets, only so many are scored, and at least twice `top`.
            first_stage: The sentence encoder that picks those, as the nearest to the anchor.

        Returns:
            Records with the `index` in `targets`, the `target`, its `score`, and a DataFrame's other columns. With
            several anchors, they come anchor by anchor, and each has its `anchor` too.
        """
        anchors = [anchor] if isinstance(anchor, str) else list(anchor)
        records = _target_records(targets)
        given = {} if context is None else {"context": context}
        queries = _rows([{"anchor": text, "target": text, **given} for text in anchors])
        # Records with the same phrase share its score and its rank, and each keeps its other columns.
        places: dict[str, list[int]] = defaultdict(list)
        for place, row in enumerate(_rows([("-", record["target"]) for record in records])):
            if all(_others(records[place]) != _others(records[earlier]) for earlier in places[row.key.target]):
                places[row.key.target].append(place)
        candidates = sorted(places)
        shortlists = [candidates] * len(queries)
        if queries and top and len(candidates) > (size := max(shortlist, 2 * top)):
            shortlists = self.first_stage(str(first_stage)).shortlists(
                [q.key.anchor for q in queries], candidates, size
            )
        pairs = [
            {"anchor": text, "target": records[places[phrase][0]]["target"], **given}
            for text, phrases in zip(anchors, shortlists, strict=True)
            for phrase in phrases
        ]
        stream = iter(self.score_rows(_rows(pairs), alone=True).tolist())
        results = []
        for text, phrases in zip(anchors, shortlists, strict=True):
            scores = dict(zip(phrases, islice(stream, len(phrases)), strict=True))
            for phrase in sorted(phrases, key=lambda phrase: (-scores[phrase], phrase))[:top]:
                for place in places[phrase]:
                    result: dict[str, Any] = {} if isinstance(anchor, str) else {"anchor": text}
                    result |= {"index": place, "target": records[place]["target"], "score": scores[phrase]}
                    results.append(_with_other_columns(result, records[place]))
        return results

    def score_keys(self, keys: Sequence[Key], orders: int | None = None, *, alone: bool = False) -> Floats:
        """`score` for normalised rows."""
        rows = [Row(f"the row {', '.join(key)}", None, key, key, None) for key in keys]
        return self.score_rows(rows, orders, alone=alone)

    def score_rows(self, rows: Sequence[Row], orders: int | None = None, *, alone: bool = False) -> Floats:
        """`score` for rows that have been read. A blend gives the weighted mean of its models."""
        if orders is not None and orders < 1:
            raise UsageError(f"orders must be at least 1, not {orders}.")
        if not rows:
            return np.zeros(0)
        # Systems run first, since they are the likelier to fail.
        each = [_system_scores(system, rows) for _, system in self.systems()]
        weights = [weight for weight, _ in self.systems()]
        if models := self.manifest.models:
            members = [member for model in models for member in serving(model.members, None)]
            scores = self._member_scores(members, [row.key for row in rows], orders, alone=alone)
            each += [weighted_mean(model.members, [None] * len(rows), scores) for model in models]
            weights += [model.weight_on(None) for model in models]
        # A row that a system has failed on is NaN, and gets 0.
        return np.asarray(np.nan_to_num(np.average(each, axis=0, weights=weights)))

    def _member_scores(
        self, members: Sequence[Member], keys: Sequence[Key], orders: int | None, *, alone: bool
    ) -> dict[str, Floats]:
        from spanscore.inference.prediction import score

        scores = {}
        warnings = list[str]()
        with overall_progress("Scoring", partial(self._work, members, keys, orders, alone=alone)):
            for member, network in self.networks(members):
                layout = self._layout(member, network.tokenizer, keys)
                examples = layout.for_prediction(orders or layout.recipe.orders, alone=alone)
                items = score(network, examples, len(layout.items.keys), self.runtime.batch_tokens)
                scores[member.name] = items[layout.items.of_row]
                warnings += layout.cut_warnings()
                del network
        if not self.is_teaching:
            self._warn(members[0], keys, warnings)
        return scores

    def titles_of(self, member: Member) -> dict[str, str]:
        """The CPC titles that a member was trained with, by code."""
        return dict(read_json(self.folder / member.name / CONTEXTS)["titles"])

    def _layout(self, member: Member, tokenizer: Tokenizer, keys: Sequence[Key]) -> Layout:
        recipe = self.recipe_of(member)
        titles = self.titles_of(member)
        if recipe.needs_context:
            require_contexts(keys, titles, str(self.folder))
        return Layout(Items(keys, recipe), tokenizer, recipe, titles)

    def _work(self, members: Sequence[Member], keys: Sequence[Key], orders: int | None, *, alone: bool) -> int:
        """The tokens that `score_keys` reads, each weighted by the size of the encoder that reads it."""
        work = 0
        for member in members:
            tokenizer, cost = self.tokenizer_and_cost(member)
            layout = self._layout(member, tokenizer, keys)
            examples = layout.for_prediction(orders or layout.recipe.orders, alone=alone)
            work += cost * sum(len(example.ids) for example in examples)
        return work

    def _warn(self, member: Member, keys: Sequence[Key], warnings: Sequence[str]) -> None:
        for warning in dict.fromkeys(warnings):
            log.warning("%s", warning)
        known = read_json(self.folder / member.name / CONTEXTS)
        if new := sorted({key.context for key in keys} - {"", *known["classes"], *known["titles"]}):
            log.warning("The model does not know the CPC class %.200s. Those rows are scored too.", ", ".join(new))


def _system_scores(system: System, rows: Sequence[Row]) -> Floats:
    """A system gets each distinct row once, as it was typed, and sorted, since a file's order can give labels away."""
    typed = [(*row.typed, "")[:3] for row in rows]
    first_rows = dict(zip(reversed(typed), reversed(rows), strict=True))
    cases = [
        Case(row.place, phrases, (), [dict(zip(PHRASE_COLUMNS, phrases, strict=True))], row.key.anchor)
        for phrases, row in sorted(first_rows.items())
    ]
    scores = dict(zip(sorted(first_rows), system.score(cases).tolist(), strict=True))
    return np.array([scores[phrases] for phrases in typed])


def _others(record: Mapping[str, Any]) -> str:
    return repr([value for name, value in record.items() if name != "target"])


def _target_records(targets: Any) -> list[dict[str, Any]]:
    """Each candidate as a record with its `target`, and a DataFrame's other columns."""
    if is_frame(targets):
        frame = targets.rename(columns=lambda name: "target" if str(name).strip().lower() == "target" else name)
        if list(frame.columns).count("target") != 1:
            raise UsageError("A DataFrame of targets needs one column `target`. Or give the column that holds them.")
        return list(frame.set_axis(distinct_names(list(frame.columns)), axis=1).to_dict("records"))
    if isinstance(targets, str | bytes | Mapping) or not isinstance(targets, Iterable):
        raise UsageError("targets must be a list or a Series of phrases, or a DataFrame with a column `target`.")
    return [
        dict(target) if isinstance(target, Mapping) and "target" in target else {"target": target} for target in targets
    ]


def _with_other_columns(result: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """`result` with the rest of a candidate's `record`.

    A column whose name is taken, as `score` is, gets `input_` before it.
    """
    for name, value in record.items():
        if name != "target":
            while name in result:
                name = f"input_{name}"
            result[name] = value
    return result


def require_contexts(keys: Sequence[Key], titles: Mapping[str, str], where: str) -> None:
    """Refuse rows with no CPC class if the model, which messages call `where`, reads `titles`."""
    if titles and not all(key.context for key in keys):
        raise SpanscoreError(f"{where}: reads the title of each row's CPC class. Give a context, such as A47.")


def _rows(rows: Any) -> list[Row]:
    if is_frame(rows):
        table = read_table(rows, "", PHRASE_COLUMNS[:2], PHRASE_COLUMNS[2:])
        return [_row(cells, f"{table.where}, {place}") for place, cells in table.rows]
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise UsageError("rows must be a DataFrame, or a list of (anchor, target, context) tuples or of records.")
    found = []
    for number, row in enumerate(rows):
        named = row._asdict() if {"anchor", "target"} <= set(getattr(row, "_fields", ())) else row
        if isinstance(named, Mapping) or (is_frame(named, "Series") and "anchor" in named):
            cells = {str(name).lower(): cell for name, cell in named.items() if str(name).lower() in PHRASE_COLUMNS}
        elif isinstance(row, str | bytes | set) or not isinstance(row, Iterable) or len(row := list(row)) not in (2, 3):
            raise UsageError(f"Row {number} is {row!r:.60}, not (anchor, target, context). For one row, give [row].")
        else:
            cells = dict(zip(PHRASE_COLUMNS, row, strict=False))
        for name in dict.fromkeys([*PHRASE_COLUMNS[:2], *cells]):
            require_text(cells.get(name), f"Row {number}: the {name}")
        found.append(_row(cells, f"Row {number}"))
    return found


def _row(cells: Mapping[str, str], place: str) -> Row:
    return Row(place, None, key_of(cells, place), tuple(cells[name] for name in PHRASE_COLUMNS if name in cells), None)


@checked
def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
    trust_code: bool = False,
) -> Model:
    """Read and check a model once, for any number of calls.

    Args:
        model: A shipped model's name, a model folder, a transformers classifier or a `system.py`.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        batch_tokens: The padded tokens in a micro-batch. By default it depends on the device.
        backend: `torch`, or `int8` for more speed on a CPU.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
        trust_code: Allows the code in a model folder to run.
    """
    return Model(model, Runtime(device, batch_tokens, backend, precision, trust_code)).load()
