"""What this processor and this build of torch can do.

torch tells some of it only through private functions, which any release may drop. What is not found is taken to be
absent, and the plain path is used.
"""

from collections.abc import Sequence
from typing import Any

import torch


def _private(path: str) -> Any:
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def torch_has(*paths: str) -> bool:
    """Whether torch has each function, given as `ops.onednn.qlinear_prepack`."""
    return all(_private(path) is not None for path in paths)


def cpu_has(instructions: str) -> bool:
    """Whether the processor has `avx512_bf16`, `amx_tile` or `vnni`."""
    ask = _private(f"cpu._is_{instructions}_supported")
    return bool(ask and ask())


def foreach(operation: str, tensors: Sequence[torch.Tensor], *others: Any) -> Any:
    """A method of tensors, such as `mul_`, on each of `tensors`. Each of `others` is a number, or a list as long.

    torch's own batched form starts one kernel on a GPU, where a loop starts hundreds.
    """
    if batched := _private(f"_foreach_{operation}"):
        return batched(tensors, *others)
    each = [other if isinstance(other, Sequence) else [other] * len(tensors) for other in others]
    return [getattr(tensor, operation)(*arguments) for tensor, *arguments in zip(tensors, *each, strict=True)]
