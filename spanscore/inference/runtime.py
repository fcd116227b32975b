"""Where and how a model predicts. Imports torch only once it is used."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from spanscore.errors import UsageError, suggestion

if TYPE_CHECKING:
    import torch

    from spanscore.model.network import SpanModel

BACKENDS = ("torch", "int8")
PRECISIONS = ("auto", "fp32", "bf16", "fp16")


@dataclass
class Runtime:
    device_name: str = "auto"
    batch_tokens: int | None = None
    backend: str = "torch"
    precision: str = "fp32"
    keep_loaded: bool = False
    loaded: dict[str, "SpanModel"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise UsageError(f"'{self.backend}' is not a back end. {suggestion(self.backend, BACKENDS)}")
        if self.backend == "int8" and self.device_name not in ("auto", "cpu"):
            raise UsageError(f"The int8 back end runs on the CPU, not on {self.device_name}. Drop one of the two.")

    @cached_property
    def device(self) -> "torch.device":
        from spanscore.hardware.devices import choose_device

        return choose_device("cpu" if self.backend == "int8" else self.device_name)

    def prepare(self, model: "SpanModel", where: str) -> None:
        """Put a loaded and checked model on the back end."""
        if self.backend == "int8":
            from spanscore.inference.int8 import convert

            convert(model, where)
        else:
            from spanscore.inference import half

            half.convert(model, self.precision, where)
