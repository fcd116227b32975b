"""Where and how a model predicts. Imports torch only once it is used."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from spanscore.errors import UsageError, suggestion

if TYPE_CHECKING:
    import torch

    from spanscore.model.network import SpanModel

T = TypeVar("T")
BACKENDS = ("torch", "int8")
PRECISIONS = ("auto", "fp32", "bf16", "fp16")


@dataclass
class Runtime:
    """The values of `--device`, `--batch-tokens`, `--backend`, `--precision`, `--trust-code` and `--keep-going`.

    Attributes:
        shared: Whether every process of `torchrun` makes the same calls, so that they can share the work.
    """

    device_name: str = "auto"
    batch_tokens: int | None = None
    backend: str = "torch"
    precision: str = "auto"
    trust_code: bool = False
    keep_going: bool = False
    shared: bool = False

    def __post_init__(self) -> None:
        for value, known, what in ((self.backend, BACKENDS, "back end"), (self.precision, PRECISIONS, "precision")):
            if value not in known:
                raise UsageError(f"'{value}' is not a {what}. {suggestion(value, known)}")
        if self.backend == "int8" and self.device_name not in ("auto", "cpu"):
            raise UsageError(f"The int8 back end runs on the CPU, not on {self.device_name}. Drop one of the two.")
        if self.backend == "int8" and self.precision not in ("auto", "fp32"):
            raise UsageError(f"The int8 back end does not run in {self.precision}. Drop one of the two.")

    @cached_property
    def device(self) -> "torch.device":
        from spanscore.hardware.devices import choose_device

        return choose_device("cpu" if self.backend == "int8" else self.device_name)

    @property
    def processes(self) -> int:
        return int(os.environ.get("WORLD_SIZE", "1")) if self.shared else 1

    @property
    def rank(self) -> int:
        """This process's number among those that share the work. Only the first writes the output."""
        return int(os.environ.get("RANK", "0")) if self.processes > 1 else 0

    @cached_property
    def accelerator(self) -> Any:
        """What joins the processes that share the work, or None if there is only this one."""
        if self.processes == 1:
            return None
        from spanscore.hardware.processes import joined

        return joined(cpu=self.device.type == "cpu")

    def gathered(self, value: T) -> list[T]:
        """The `value` of every process."""
        if self.accelerator is None:
            return [value]
        from accelerate.utils import gather_object

        return list(gather_object([value]))

    @contextmanager
    def loading(self) -> Iterator[None]:
        """A block in which to build modules: it leaves torch's random state alone, and works in inference mode too."""
        import torch

        from spanscore.hardware.cores import within_quota

        with torch.random.fork_rng([]), torch.inference_mode(False), within_quota():
            yield

    def load(self, load: Callable[["torch.device"], T]) -> T:
        """Return `load(device)`. If the GPU is too full, and `auto` chose it, this and later loads use the CPU."""
        from spanscore.hardware.devices import load_on

        with self.loading():
            loaded, self.device = load_on(self.device, self.device_name, load)
        return loaded

    def place(self, model: "SpanModel", where: str) -> None:
        """Put a frozen encoder, which messages call `where`, on the device and the back end."""
        self.load(lambda device: self.prepare({where: model.to(device)}))

    def prepare(self, models: Mapping[str, "SpanModel"]) -> None:
        """Put loaded and checked models, by the names that messages give them, on the back end."""
        if self.backend == "int8":
            from spanscore.inference.int8 import convert

            for where, model in models.items():
                convert(model, where)
        else:
            from spanscore.inference import half

            half.convert(models, self.precision)
            for model in models.values():
                model.parallel = model.device.type == "cpu"
                model.positions = {}
        for model in models.values():
            model.accelerator = self.accelerator
