"""What every layout does."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from evaluator.metrics import Floats
from pan24.recipe import Recipe
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """A document to train on. A teacher's labels lie between 0 and 1."""

    paragraphs: Sequence[str]
    changes: Sequence[float]


class Layout(ABC):
    # What `cut` counts.
    counted: ClassVar[str]

    def __init__(self, tokenizer: Tokenizer, recipe: Recipe) -> None:
        self.tokenizer = tokenizer
        self.recipe = recipe
        self.cut = 0

    @abstractmethod
    def for_training(self, documents: Sequence[Labelled], member: str = "", epoch: int = 1) -> Iterator[Example]:
        """An epoch's examples. `member` and `epoch` seed its random draws."""

    @abstractmethod
    def score(self, model: "SpanModel", documents: Sequence[Sequence[str]], batch_tokens: int | None = None) -> Floats:
        """The probability of a change at every boundary, document after document."""

    def warn_of_cuts(self, name: str) -> None:
        if self.cut:
            log.warning(
                "%s: %d of the %s pass the model's window of %d tokens and are read only in part.",
                name,
                self.cut,
                self.counted,
                self.recipe.max_length,
            )
