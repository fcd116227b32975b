"""Text to ids through `tokenizers` alone, with control tokens placed by id and never by text."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tokenizers

from spanscore.errors import SpanscoreError, first_line

# Tokenizing a whole book to read one window of it would take gigabytes.
MAX_CHARACTERS_PER_TOKEN = 64
# This many texts are tokenized at a time.
TEXTS_AT_ONCE = 1024


class Tokenizer:
    """A pair is laid out as `prefix + first + separator + second + suffix`."""

    def __init__(self, backend: tokenizers.Tokenizer, where: str, *, any_layout: bool = False) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        self._backend = backend
        self._control = {
            id_: token.content for id_, token in backend.get_added_tokens_decoder().items() if token.special
        }
        # Training sets this, since its texts come back in every epoch.
        self.memory: dict[str, list[int]] | None = None
        # `[TAR]` has no spelling, so no text can produce it.
        self.marker_id = max(backend.get_vocab().values()) + 1

        pair = backend.encode("a", "a")
        first, second = ([i for i, owner in enumerate(pair.sequence_ids) if owner == n] for n in (0, 1))
        if not first or not second or (not any_layout and (first[0] == 0 or second[0] == first[-1] + 1)):
            raise SpanscoreError(f"{where}: the tokenizer has no [CLS] A [SEP] B layout. Choose a BERT-like encoder.")
        self.prefix: list[int] = pair.ids[: first[0]]
        self.separator: list[int] = pair.ids[first[-1] + 1 : second[0]]
        self.suffix: list[int] = pair.ids[second[-1] + 1 :]
        self.second_type: int = pair.type_ids[second[0]]

    @classmethod
    def from_file(cls, path: Path) -> "Tokenizer":
        try:
            backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise SpanscoreError(f"{path}: not a readable tokenizer: {first_line(error)}.") from error
        return cls(backend, str(path))

    def to_json(self) -> str:
        return str(self._backend.to_str())

    def encode(self, text: str) -> list[int]:
        """The ids of `text`, where a typed `[SEP]` or `</s>` is just characters."""
        return self._ids(self._backend.encode(text, add_special_tokens=False))

    def encode_all(self, texts: Iterable[str]) -> dict[str, list[int]]:
        """The ids of each distinct text, found on all cores. While `memory` is a dict, no text is read twice."""
        known = {} if self.memory is None else self.memory
        distinct = dict.fromkeys(texts)
        new = [text for text in distinct if text not in known]
        for start in range(0, len(new), TEXTS_AT_ONCE):
            some = new[start : start + TEXTS_AT_ONCE]
            encodings = self._backend.encode_batch(some, add_special_tokens=False)
            known.update(zip(some, map(self._ids, encodings), strict=True))
        return {text: known[text] for text in distinct}

    def alone(self, texts: Sequence[str], length: int) -> Iterator[tuple[list[int], bool]]:
        """Each text as a sequence of at most `length` tokens, and whether its end was cut off."""
        room = length - len(self.prefix + self.suffix)
        max_characters = room * MAX_CHARACTERS_PER_TOKEN
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            known = self.encode_all(text[:max_characters] for text in texts[start : start + TEXTS_AT_ONCE])
            for text in texts[start : start + TEXTS_AT_ONCE]:
                ids = known[text[:max_characters]]
                yield self.prefix + ids[:room] + self.suffix, len(ids) > room or len(text) > max_characters

    def _ids(self, encoding: tokenizers.Encoding) -> list[int]:
        if self._control.keys().isdisjoint(encoding.ids):
            return list(encoding.ids)
        ids = []
        for id_, token in zip(encoding.ids, encoding.tokens, strict=True):
            # A Unigram model finds control tokens in its own vocabulary, whatever it is told.
            if self._control.get(id_) == token and len(token) > 1 and not self._is_unknown(id_):
                ids += self.encode(token[:1]) + self.encode(token[1:])
            else:
                ids.append(id_)
        return ids

    def _is_unknown(self, id_: int) -> bool:
        return self._control[id_] == getattr(self._backend.model, "unk_token", None)
