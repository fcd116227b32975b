"""What every layout does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from evaluator.metrics import Floats
from pan24.recipe import Recipe
from spanscore.model.examples import Example
from spanscore.model.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


class Labelled(NamedTuple):
    """A document to train on. A teacher's labels lie between 0 and 1."""

    paragraphs: Sequence[str]
    changes: Sequence[float]


class Layout(ABC):
    """Turns documents into an encoder's sequences. `cut` counts the pairs or paragraphs that did not fit in one."""

    # What `cut` counts, in the plural.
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

    @abstractmethod
    def tokens(self, documents: Sequence[Sequence[str]]) -> int:
        """How many tokens `score` reads for `documents`."""

    def cut_warning(self) -> str | None:
        """What to tell the user if some text did not fit."""
        if not self.cut:
            return None
        window = self.recipe.max_length
        return (
            f"{self.cut:,} of the {self.counted} pass the model's window of {window} tokens and are read only in part."
        )
