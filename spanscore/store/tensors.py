"""safetensors files, written whole or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from spanscore.errors import SpanscoreError
from spanscore.io.files import atomic


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], note: str | None = None) -> None:
    # One metadata key only: safetensors writes several in a random order, which would change the hash.
    metadata = {"format": "pt"} if note is None else {"note": note}
    with atomic(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        # safetensors makes its files private; a container's user must be able to read them.
        scratch.chmod(mode)


@contextmanager
def opened_tensors(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise SpanscoreError(f"{path}: not a readable safetensors file ({error}).") from error


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], str]:
    """The tensors, and the note that was written with them."""
    with opened_tensors(path) as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, (file.metadata() or {}).get("note", "")
