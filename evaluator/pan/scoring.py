"""What every model of style change does the same way: from texts, in Python's forms for them, to probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from evaluator.metrics import Floats
from evaluator.pan.documents import DocumentReader, boundaries
from evaluator.pan.layout import LEVELS
from evaluator.pan.probabilities import THRESHOLD, Prediction
from evaluator.tables import is_frame
from spanscore.arguments import checked, require_text
from spanscore.errors import UsageError, suggestion

# Each document as its lines, which are paragraphs or sentences, and each one's level, or None.
Documents = Sequence[Sequence[str]]
Levels = Sequence[str | None]


class Answers(NamedTuple):
    """The probability of a change at every boundary of some documents, and the threshold of every document."""

    probabilities: Floats
    thresholds: Floats


class DocumentScorer(ABC):
    @abstractmethod
    def _answer(self, documents: Documents, levels: Levels, names: Sequence[str], *, stacker: bool) -> Answers:
        """For one document or more, of two lines or more each."""

    def predictions(
        self, documents: Documents, levels: Levels, *, stacker: bool = True, names: Sequence[str] = ()
    ) -> list[Prediction]:
        """A prediction for each document.

        Args:
            documents: Each as its lines.
            levels: Each one's level, or None.
            stacker: If false, the members answer alone.
            names: What messages call the documents. By default, they are counted from 0.
        """
        if wrong := sorted(set(filter(None, levels)) - set(LEVELS)):
            raise UsageError(f"'{wrong[0]}' is not a level. {suggestion(wrong[0], LEVELS)}")
        results = [Prediction([], THRESHOLD) for _ in documents]
        if not (places := [place for place, document in enumerate(documents) if boundaries(document)]):
            return results
        answers = self._answer(
            [documents[place] for place in places],
            [levels[place] for place in places],
            [names[place] if names else f"document {place}" for place in places],
            stacker=stacker,
        )
        stream = iter(answers.probabilities.clip(0, 1).tolist())
        for place, threshold in zip(places, answers.thresholds.tolist(), strict=True):
            results[place] = Prediction(list(islice(stream, boundaries(documents[place]))), threshold)
        return results

    @checked
    def score(self, documents: Any, *, level: str | None = None, keep_blank_lines: bool = False) -> Any:
        """For each text, the probability that the author changes between each line and the next.

        Args:
            documents: A list or Series of texts, or a DataFrame with a column `text` and perhaps `level`.
            level: `easy`, `medium` or `hard`, for all of them.
            keep_blank_lines: Counts every line feed as a boundary.

        Returns:
            A list of probabilities for each text. A Series or a DataFrame gives a Series on its index.
        """
        texts, levels = _texts_and_levels(documents, level)
        reader = DocumentReader(keep_blank_lines)
        lines = [reader.split(text, f"document {number}") for number, text in enumerate(texts)]
        reader.warn()
        found = [prediction.probabilities for prediction in self.predictions(lines, levels)]
        if is_frame(documents) or is_frame(documents, "Series"):
            import pandas

            return pandas.Series(found, documents.index, dtype=object, name="probabilities")
        return found


def _texts_and_levels(documents: Any, level: str | None) -> tuple[list[str], list[str | None]]:
    given = None
    if is_frame(documents):
        frame = documents.rename(columns=lambda name: str(name).strip().lower())
        if list(frame.columns).count("text") != 1:
            raise UsageError("A DataFrame of documents needs one column `text`. Or give the column that holds them.")
        documents = frame["text"]
        if "level" in frame:
            given = frame["level"].astype(object).where(frame["level"].notna(), None)
    if isinstance(documents, str | bytes | dict) or not isinstance(documents, Iterable):
        raise UsageError("documents must be a list of texts. For one text, give [text].")
    texts = list(documents)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise UsageError(f"Document {number} is {text!r:.60}. Give one text, with a line feed between paragraphs.")
        require_text(text, f"Document {number}")
    if level or given is None:
        return texts, [level] * len(texts)
    return texts, [str(value) if value else None for value in given]
