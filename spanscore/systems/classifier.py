"""A transformers sequence classifier, a `CrossEncoder` or a peft adapter, scored as its own library scores a pair."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from spanscore.errors import SpanscoreError
from spanscore.io.files import content_hash, read_json, sha256
from spanscore.settings import STRICT, Natural, Share, validate
from spanscore.systems.base import Case, Floats, System

if TYPE_CHECKING:
    from spanscore.systems.checkpoint import Checkpoint
    from spanscore.systems.pair_network import PairNetwork

ADAPTER_CONFIG = "adapter_config.json"
_DATA_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")


class Options(BaseModel):
    """How a classifier is read. docs/own-system.md describes every key."""

    model_config = STRICT

    output: Literal["auto", "sigmoid", "softmax", "regression"] = "auto"
    label_scores: dict[str, Share] = Field(default_factory=dict)
    range: Annotated[list[float], Field(min_length=2, max_length=2)] = Field(default_factory=lambda: [0.0, 1.0])
    first: str = ""
    second: str = ""
    max_length: Natural = 0
    threshold: Share = 0.5


def checked_options(values: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The options that differ from their defaults, which is how a manifest holds them."""
    options = validate(Options, dict(values), where, strict=True)
    if options.range[0] >= options.range[1]:
        raise SpanscoreError(f"{where}: range must be the lowest label and then the highest, not {options.range}.")
    return options.model_dump(exclude_defaults=True)


class Classifier(System):
    """Its options are those of `Options`."""

    kind = "classifier"

    @cached_property
    def _settings(self) -> Options:
        return Options(**checked_options(self.options, str(self.folder)))

    def _base(self) -> Path | None:
        """For an adapter, the folder of the model that it adapts."""
        if not (self.folder / ADAPTER_CONFIG).is_file():
            return None
        from spanscore.store import hub

        hub.require_one_model(self.folder)
        config = read_json(self.folder / ADAPTER_CONFIG)
        if not (name := config.get("base_model_name_or_path")):
            raise SpanscoreError(f"{self.folder / ADAPTER_CONFIG}: names no base_model_name_or_path. Add it.")
        return hub.locate(name, config.get("revision") or "")

    def identity(self) -> str:
        folders = filter(None, [self.folder, self._base()])
        files = [path for folder in folders for path in sorted(folder.iterdir()) if path.suffix in _DATA_SUFFIXES]
        return content_hash(map(sha256, files))

    def _checkpoint(self) -> "Checkpoint":
        from spanscore.systems.checkpoint import read_checkpoint

        with self.runtime.loading():
            return read_checkpoint(self.folder, self._base(), self._settings)

    def write(self, target: Path) -> None:
        self._checkpoint().write(target)

    @cached_property
    def _network(self) -> "PairNetwork":
        from spanscore.systems.pair_network import PairNetwork

        with self.runtime.loading():
            network = PairNetwork(self._checkpoint())
        network.prepare(self.runtime, str(self.folder))
        return network

    def load(self) -> None:
        _ = self._network

    def threshold(self) -> float:
        return self._settings.threshold

    def score(self, cases: Sequence[Case]) -> Floats:
        pairs = [self._texts(fields) for case in cases for fields in case.pairs]
        # Sorted, so that the input's order cannot change a batch, and with it the rounding.
        distinct = {pair: number for number, pair in enumerate(sorted(set(pairs)))}
        scores = self._network.score(list(distinct), self.runtime.batch_tokens)
        return np.asarray(scores[[distinct[pair] for pair in pairs]])

    def _texts(self, fields: Mapping[str, str]) -> tuple[str, str]:
        first, second, *_ = fields.values()
        templates = self._settings.first, self._settings.second
        try:
            filled = [template.format_map(fields) for template in templates]
        except (LookupError, ValueError, AttributeError) as error:
            names = ", ".join(f"{{{name}}}" for name in fields)
            raise SpanscoreError(f"{self.folder}: a template may name only {names}, and not {error}.") from error
        return filled[0] if templates[0] else first, filled[1] if templates[1] else second
