"""Phrase rows to sequences: the paper's inputs V1, V2 and V3."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evaluator.patents.phrases import Key
from spanscore.errors import SpanscoreError
from spanscore.io import limits
from spanscore.model.examples import UNLABELLED, Example, Grade, Span
from spanscore.model.tokenizer import Tokenizer
from spanscore.seeding import derive, shuffled, uniform
from uspppm.cpc import context_texts
from uspppm.recipe import Recipe

# An anchor and its context; the context is empty when targets are grouped by anchor alone.
Group = tuple[str, str]
# Some or all of a target's tokens, with the target's item.
Piece = tuple[list[int], int]


class Label(NamedTuple):
    """What training aims for: a score and, unless only a teacher has labelled the row, its true grade."""

    score: float
    grade: Grade | None = None


class Items:
    """The distinct things to score, in an order that the rows' own order cannot affect.

    Attributes:
        keys: The items. An item's number is its place here.
        of_row: The item of each of the rows that were given.
        groups: The items of each anchor and context.
    """

    def __init__(self, keys: Sequence[Key], recipe: Recipe) -> None:
        seen = [key._replace(context="") for key in keys] if recipe.group_by == "anchor" else keys
        self.keys = sorted(set(seen))
        index = {key: item for item, key in enumerate(self.keys)}
        self.of_row = [index[key] for key in seen]
        self.groups: dict[Group, list[int]] = defaultdict(list)
        for item, key in enumerate(self.keys):
            self.groups[key.anchor, key.context].append(item)
        for (anchor, _), items in self.groups.items():
            if len(items) > limits.GROUP_TARGETS:
                raise SpanscoreError(
                    f"The anchor '{anchor}' has {len(items):,} targets, past the limit of {limits.GROUP_TARGETS:,}. "
                    "Split the file."
                )


class Layout:
    """Turns items into sequences.

    The anchor and the context may each fill a quarter of one. Targets are never cut off.
    """

    def __init__(self, items: Items, tokenizer: Tokenizer, recipe: Recipe, titles: Mapping[str, str]) -> None:
        self.items = items
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.share = (recipe.max_length - 6) // 4
        # A byte-level vocabulary holds most words only with the space before them.
        space = " " if recipe.prefix_space else ""
        known = tokenizer.encode_all(space + text for key in items.keys for text in (key.anchor, key.target))
        self.ids = {text.removeprefix(space): ids for text, ids in known.items()}
        self.contexts = {
            context: [tokenizer.encode(text) for text in context_texts(context, titles, recipe.layout)]
            for context in {context for _, context in items.groups}
        }

    def cut_warnings(self) -> Iterator[str]:
        """What to tell the user if anchors or titles are too long."""
        anchors = {anchor for anchor, _ in self.items.groups if len(self.ids[anchor]) > self.share}
        classes = {context for context, texts in self.contexts.items() if len(texts[0]) > self.share}
        for what, cut in (("anchors", anchors), ("class titles", classes)):
            if cut:
                yield f"{len(cut)} {what} are read only up to token {self.share}, such as '{min(cut):.60}'."

    def for_prediction(self, orders: int, *, alone: bool = False) -> Iterator[Example]:
        """Each group in `orders` seeded orders, which depend on nothing outside the group, or each target `alone`."""
        for group, items in self.items.groups.items():
            seed = derive(self.recipe.seed, "prediction", *group)
            if alone or self.recipe.layout != "v3" or len(items) == 1:
                yield from self._sequences(group, items, 1, None)
                continue
            # Every other order is the one before it, backwards, so each target is once early and once late.
            for order in range(orders):
                targets = shuffled(items, seed, order // 2)[:: -1 if order % 2 else 1]
                yield from self._sequences(group, targets, self.recipe.max_targets, None)

    def for_training(self, labels: Sequence[Label], seed: int) -> list[Example]:
        """One shuffle of every group, with some targets alone or in small groups if the recipe asks."""
        recipe = self.recipe
        examples = list[Example]()
        for group, items in self.items.groups.items():
            group_seed = derive(seed, *group)
            order = shuffled(items, group_seed)
            lone = int(recipe.lone_share * len(order) + uniform(group_seed, "lone"))
            size = recipe.max_targets
            if uniform(group_seed, "cut") < recipe.cut_share:
                size = round(min(size, len(order)) ** uniform(group_seed, "size"))
            examples += self._sequences(group, order[:lone], 1, labels)
            examples += self._sequences(group, order[lone:], size, labels)
        return examples

    def lone_pairs(self, labels: Sequence[Label]) -> list[Example]:
        """Every item as a training example of its own."""
        return [
            example
            for group, items in self.items.groups.items()
            for example in self._sequences(group, items, 1, labels)
        ]

    def _sequences(
        self, group: Group, items: Sequence[int], size: int, labels: Sequence[Label] | None
    ) -> Iterator[Example]:
        tokenizer = self.tokenizer
        grouped = self.recipe.layout == "v3"
        head = tokenizer.prefix + self.ids[group[0]][: self.share] + tokenizer.separator
        first, *further = self.contexts[group[1]]
        context = first[: self.share]
        mark = [tokenizer.marker_id] if grouped else tokenizer.separator
        room = self.recipe.max_length - len(head) - len(context) - len(tokenizer.suffix)

        pieces = [piece for item in items for piece in self._pieces(item, room - len(mark))]
        for run in _pack(pieces, room, len(mark), size if grouped else 1):
            ids = list(head)
            spans = []
            for tokens, item in run:
                # V1 and V2 read their score from the first token. So does a target with no tokens, from its mark.
                start, end = (len(ids), len(ids) + max(len(tokens), 1)) if grouped else (0, 1)
                label = Label(UNLABELLED) if labels is None else labels[item]
                spans.append(Span(start, end, item, label.score, grade=label.grade))
                ids += tokens + mark
            ids += context
            for title in further:
                if len(ids) + len(mark) + len(title) + len(tokenizer.suffix) > self.recipe.max_length:
                    break
                ids += mark + title
            yield Example(ids + tokenizer.suffix, len(head), tuple(spans))

    def _pieces(self, item: int, room: int) -> list[Piece]:
        tokens = self.ids[self.items.keys[item].target]
        return [(tokens[start : start + room], item) for start in range(0, max(len(tokens), 1), room)]


def _pack(pieces: Sequence[Piece], room: int, gap: int, size: int) -> Iterator[list[Piece]]:
    """Cut `pieces` into runs of about equal size, so that none is left nearly alone at the end."""
    if not pieces:
        return
    tokens = sum(len(piece[0]) + gap for piece in pieces)
    runs = max(math.ceil(len(pieces) / size), math.ceil(tokens / room))
    even = math.ceil(len(pieces) / runs)
    run: list[Piece] = []
    used = 0
    for piece in pieces:
        if run and (len(run) == even or used + len(piece[0]) + gap > room):
            yield run
            run = []
            used = 0
        run.append(piece)
        used += len(piece[0]) + gap
    yield run
