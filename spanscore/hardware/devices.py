"""Choosing a device and a precision, and coping with a full GPU."""

import logging
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from spanscore.errors import SpanscoreError, UsageError, first_line
from spanscore.hardware import provenance
from spanscore.hardware.features import cpu_has

log = logging.getLogger(__name__)
T = TypeVar("T")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Below this width the products are too small a part of the work to repay the rounding.
_NARROW = 256


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda[:N]` or `mps`. Only `auto` falls back, and it says so."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?|mps", name):
        raise UsageError(f"'{name}' is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    if name in ("auto", "cuda") and "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        # Each rank of torchrun has a GPU of its own, and would leave a context on any other that it probed.
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    if name != "auto":
        if fault := _fault(name):
            raise SpanscoreError(f"Device {name} does not work: {fault}. Use --device cpu.")
        return torch.device(name)
    for candidate, present in (("cuda", torch.cuda.is_available()), ("mps", torch.backends.mps.is_available())):
        if present:
            if not (fault := _fault(candidate)):
                return torch.device(candidate)
            log.warning("The GPU (%s) is present but does not work: %s.", candidate, fault)
    log.info("No working GPU: running on the CPU.")
    return torch.device("cpu")


def _fault(name: str) -> str | None:
    # A card that this torch has no kernels for is "available" until its first operation.
    try:
        ones = torch.ones(2, 2, device=name)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error)
    return None


def choose_precision(precision: str, device: torch.device, width: int, *, training: bool) -> str:
    """What `auto` means for an encoder of that hidden size.

    Tensor cores predict in fp16, which is as fast as bf16 and finer, and train in bf16 from Ampere on.
    A CPU uses bf16 if it has instructions for it.
    """
    if precision != "auto":
        return precision
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        if training or width >= _NARROW:
            return "bf16" if training and generation >= 8 else "fp16" if generation >= 7 else "fp32"
    return "bf16" if device.type == "cpu" and width >= _NARROW and cpu_has("avx512_bf16") else "fp32"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error`, or the error that caused it, says that a GPU is full. MPS has no class of its own for that."""
    if isinstance(error, torch.OutOfMemoryError) or (isinstance(error, RuntimeError) and "out of memory" in str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


def load_on(device: torch.device, asked_for: str, load: Callable[[torch.device], T]) -> tuple[T, torch.device]:
    """Return `load(device)` and the device. If a GPU that `auto` chose is too full for that, the CPU is used instead.

    `asked_for` is the user's `--device`.
    """
    try:
        return load(device), device
    except (RuntimeError, SpanscoreError) as error:
        if device.type == "cpu" or not is_out_of_memory(error):
            raise
        if asked_for != "auto":
            raise SpanscoreError(f"The model does not fit in the free memory of {device}. Use --device cpu.") from error
    torch.cuda.empty_cache()
    log.warning("The model does not fit in the free memory of the GPU (%s), so it runs on the CPU.", device)
    return load(torch.device("cpu")), torch.device("cpu")


class TokenBudget:
    """The padded tokens that one micro-batch may hold. It halves when the GPU runs out of memory."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(self, work: Callable[[int], T], longest: int) -> T:
        """Call `work(tokens)` until it fits. `longest` is the longest sequence that it holds."""
        while True:
            try:
                return work(self.tokens)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.tokens <= longest:
                    raise SpanscoreError(
                        f"Out of GPU memory on one sequence of {longest} tokens. Use --device cpu or, in training, "
                        "--set gradient_checkpointing=true, LoRA or a lower max_length."
                    ) from error
            # Outside the handler, whose traceback holds the failed micro-batch's tensors.
            torch.cuda.empty_cache()
            self.tokens //= 2
            log.warning("Out of GPU memory: going on with %d tokens a micro-batch.", self.tokens)


def origin(device: torch.device, processes: int) -> dict[str, Any]:
    """The hardware, commit and libraries with which `processes` processes are working on `device`, for the record."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    hardware = provenance.hardware() | {"device": name, "threads": torch.get_num_threads(), "processes": processes}
    return {"hardware": hardware, "commit": provenance.commit(), "versions": provenance.versions()}
