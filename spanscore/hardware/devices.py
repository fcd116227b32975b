"""Choosing a device and a precision, and coping with a full GPU."""

import ctypes
import logging
import platform
import re
from collections.abc import Callable
from typing import TypeVar

import torch

from spanscore.errors import SpanscoreError, UsageError, first_line
from spanscore.hardware.cores import follow_quota

log = logging.getLogger(__name__)
T = TypeVar("T")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda[:N]` or `mps`. Only `auto` falls back, and it says so."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?|mps", name):
        raise UsageError(f"'{name}' is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    follow_quota()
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
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 from Ampere on, fp16 on Volta and Turing, and float32 elsewhere."""
    if precision != "auto":
        return DTYPES[precision]
    generation = torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0
    return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32


def prediction_precision(device: torch.device) -> str:
    """On tensor cores fp16, which is as fast as bf16 and finer. On a CPU bf16, if it has instructions for it."""
    if device.type == "cuda":
        return "fp16" if torch.cuda.get_device_capability(device)[0] >= 7 else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, which must zero it again every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


class TokenBudget:
    """The padded tokens that one pass may hold. It halves when the GPU runs out of memory."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(self, work: Callable[[int], T], longest: int) -> T:
        """Call `work(tokens)` until it fits. `longest` is the longest sequence that it holds."""
        while True:
            try:
                return work(self.tokens)
            except torch.OutOfMemoryError as error:
                if self.tokens <= longest:
                    raise SpanscoreError(
                        f"Out of GPU memory on one sequence of {longest} tokens. Use --device cpu or, in training, "
                        "--set gradient_checkpointing=true, LoRA or a lower max_length."
                    ) from error
            # Outside the handler, whose traceback holds the failed pass's tensors.
            torch.cuda.empty_cache()
            self.tokens //= 2
            log.warning("Out of GPU memory: going on with %d tokens a pass.", self.tokens)
