"""Joining the other processes that `torchrun` or `accelerate launch` has started."""

import atexit

# If it were imported once a group exists, its default arguments would keep that group's threads alive for good.
import torch.distributed.nn
from accelerate import Accelerator


def _leave() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


# A group's threads that outlive the interpreter abort the process, after all of its work is done.
atexit.register(_leave)


def joined(*, cpu: bool) -> Accelerator:
    """An accelerator that leaves precision and the accumulation of gradients to us."""
    return Accelerator(cpu=cpu, mixed_precision="no", gradient_accumulation_steps=1)
