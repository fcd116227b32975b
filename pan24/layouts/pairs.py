"""The cross-encoder's layout: two neighbouring paragraphs in one sequence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from evaluator.metrics import Floats
from evaluator.pan.corpus import Pair
from pan24.layouts.base import Labelled, Layout
from spanscore.model.examples import UNLABELLED, Example, Span
from spanscore.model.tokenizer import MAX_CHARACTERS_PER_TOKEN, TEXTS_AT_ONCE
from spanscore.seeding import uniform

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


def share_room(first: int, second: int, room: int) -> tuple[int, int]:
    """How many tokens each paragraph keeps. The longer one gives way first."""
    kept = min(first, max(room // 2, room - second))
    return kept, min(second, room - kept)


class PairLayout(Layout):
    """`starts` keeps the start of each paragraph. `boundary` keeps the text where the two meet."""

    counted = "pairs"

    def examples(self, pairs: Sequence[Pair], labels: Sequence[float] | None = None) -> Iterator[Example]:
        """One for each pair, whose place is its item."""
        tokenizer = self.tokenizer
        recipe = self.recipe
        from_end = self.recipe.truncation == "boundary"
        room = recipe.max_length - len(tokenizer.prefix + tokenizer.separator + tokenizer.suffix)
        max_characters = room * MAX_CHARACTERS_PER_TOKEN
        for start in range(0, len(pairs), TEXTS_AT_ONCE):
            read = [
                (a[-max_characters:] if from_end else a[:max_characters], b[:max_characters])
                for a, b in pairs[start : start + TEXTS_AT_ONCE]
            ]
            known = tokenizer.encode_all(text for pair in read for text in pair)
            for item, pair in enumerate(read, start):
                first, second = known[pair[0]], known[pair[1]]
                a, b = share_room(len(first), len(second), room)
                self.cut += a + b < len(first) + len(second) or max(map(len, pairs[item])) > max_characters
                head = tokenizer.prefix + (first[len(first) - a :] if from_end else first[:a]) + tokenizer.separator
                ids = head + second[:b] + tokenizer.suffix
                label = UNLABELLED if labels is None else labels[item]
                if recipe.compares:
                    span = Span(0, len(head), item, label, (len(head), len(ids)))
                else:
                    span = Span(0, 1 if recipe.span == "first" else len(ids), item, label)
                yield Example(ids, len(head), (span,))

    def for_training(self, documents: Sequence[Labelled], member: str = "", epoch: int = 1) -> Iterator[Example]:
        recipe = self.recipe
        seen = Counter[tuple[Pair, float]]()
        most = 1 if recipe.unique_pairs else recipe.max_repeats
        pairs: list[Pair] = []
        labels = []
        for document in documents:
            for pair, label in zip(pairwise(document.paragraphs), document.changes, strict=True):
                seen[pair, label] += 1
                if not most or seen[pair, label] <= most:
                    draw = uniform(recipe.seed, member, "swap", epoch, len(pairs)) if recipe.swap_share else 1
                    pairs.append((pair[1], pair[0]) if draw < recipe.swap_share else pair)
                    labels.append(label)
        return self.examples(pairs, labels)

    def score(self, model: "SpanModel", documents: Sequence[Sequence[str]], batch_tokens: int | None = None) -> Floats:
        from spanscore.inference.prediction import score

        # Boilerplate repeats whole pairs, and each is scored once.
        distinct: dict[Pair, int] = {}
        items = [distinct.setdefault(pair, len(distinct)) for document in documents for pair in pairwise(document)]
        return score(model, self.examples(list(distinct)), len(distinct), batch_tokens)[items]

    def tokens(self, documents: Sequence[Sequence[str]]) -> int:
        pairs = list({pair for document in documents for pair in pairwise(document)})
        return sum(len(example.ids) for example in self.examples(pairs))
