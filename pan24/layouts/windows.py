"""The layout that reads many paragraphs, or sentences, in one sequence and scores every boundary in it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from evaluator.metrics import Floats
from pan24.layouts.base import Labelled, Layout
from spanscore.model.examples import UNLABELLED, Example, Span
from spanscore.model.tokenizer import MAX_CHARACTERS_PER_TOKEN, TEXTS_AT_ONCE
from spanscore.seeding import derive, uniform

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


def windows(sizes: Sequence[int], room: int, overlap: int, first: int | None = None) -> Iterator[range]:
    """Runs of at most `room` tokens that cover every boundary. The first has at most `first` units.

    Each repeats up to `overlap` units of the one before, but never more than half of it.
    """
    start = covered = 0
    while covered < len(sizes) - 1:
        while sum(sizes[start : covered + 2]) > room:
            start += 1
        end = start
        used = 0
        while end < len(sizes) and used + sizes[end] <= room and (covered or end != first):
            used += sizes[end]
            end += 1
        yield range(start, end)
        start, covered = end - min(overlap, (end - start) // 2), end - 1


class WindowLayout(Layout):
    """`[CLS] a [SEP] b [SEP] c [SEP]`. A unit takes half a window at most, and a longer one loses its middle."""

    counted = "paragraphs"

    def _examples(self, documents: Sequence[Labelled], seed: int | None) -> Iterator[Example]:
        tokenizer = self.tokenizer
        recipe = self.recipe
        item = 0
        room = recipe.max_length - len(tokenizer.prefix + tokenizer.suffix) + 1
        half = (room // 2 - 1) // 2
        max_characters = half * MAX_CHARACTERS_PER_TOKEN
        for start in range(0, len(documents), TEXTS_AT_ONCE // 8):
            some = documents[start : start + TEXTS_AT_ONCE // 8]
            read = [
                [t if len(t) <= 2 * max_characters else t[:max_characters] + t[-max_characters:] for t in d.paragraphs]
                for d in some
            ]
            known = tokenizer.encode_all(text for texts in read for text in texts)
            for number, (document, texts) in enumerate(zip(some, read, strict=True), start):
                units = [known[text] for text in texts]
                self.cut += sum(len(ids) > 2 * half for ids in units)
                units = [ids if len(ids) <= 2 * half else ids[:half] + ids[-half:] for ids in units]
                first = None
                if seed is not None and len(units) > 2 and uniform(seed, number, "cut") < recipe.cut_share:
                    first = 2 + derive(seed, number, "place") % (len(units) - 2)
                for run in windows([len(ids) + 1 for ids in units], room, recipe.window_overlap, first):
                    yield self._example(units[run.start : run.stop], document.changes[run.start :], item + run.start)
                item += len(document.changes)

    def _example(self, units: Sequence[list[int]], labels: Sequence[float], item: int) -> Example:
        tokenizer = self.tokenizer
        parts = [(tokenizer.separator[-1:] if number else tokenizer.prefix) + ids for number, ids in enumerate(units)]
        places = list(pairwise([0, *accumulate(map(len, parts))]))
        spans = []
        for number, (before, after) in enumerate(pairwise(places)):
            if self.recipe.compares:
                spans.append(Span(*before, item + number, labels[number], after))
            else:
                end = after[0] + 1 if self.recipe.span == "first" else after[1]
                spans.append(Span(after[0], end, item + number, labels[number]))
        ids = [id_ for part in parts for id_ in part] + tokenizer.suffix
        return Example(ids, len(ids), tuple(spans))

    def for_training(self, documents: Sequence[Labelled], member: str = "", epoch: int = 1) -> Iterator[Example]:
        return self._examples(documents, derive(self.recipe.seed, member, "windows", epoch))

    def score(self, model: "SpanModel", documents: Sequence[Sequence[str]], batch_tokens: int | None = None) -> Floats:
        from spanscore.inference.prediction import score

        blank = _unlabelled(documents)
        return score(model, self._examples(blank, None), sum(len(d.changes) for d in blank), batch_tokens)

    def tokens(self, documents: Sequence[Sequence[str]]) -> int:
        return sum(len(example.ids) for example in self._examples(_unlabelled(documents), None))


def _unlabelled(documents: Sequence[Sequence[str]]) -> list[Labelled]:
    return [Labelled(texts, [UNLABELLED] * (len(texts) - 1)) for texts in documents]
