"""A loss of the user's own, which `loss = "FILE.py:FUNCTION"` puts in place of the binary cross-entropy."""

from pathlib import Path

import torch

from spanscore.errors import SpanscoreError
from spanscore.io.files import content_hash
from spanscore.io.user_code import UserCode


class CustomLoss:
    """The function that the recipe's key `loss` names. It gets 1-D logits and labels, and gives a loss for each.

    Attributes:
        source: The file's bytes, as they were when it was imported.
        digest: A hash of those and of the function's name.
    """

    def __init__(self, key: str) -> None:
        file, _, self.name = key.rpartition(":")
        self.code = UserCode(Path(file).expanduser())
        if not self.code.path.is_file():
            raise SpanscoreError(f"{file}: no such file, though the recipe has its loss there.")
        self.source = self.code.path.read_bytes()
        self.digest = content_hash([self.source.replace(b"\r\n", b"\n").hex(), self.name])
        self.function = self.code.function(self.name)
        # Now, so that a wrong function fails before an encoder is loaded.
        self(torch.tensor([0.5, -1.0, 2.0], requires_grad=True), torch.tensor([1.0, 0.0, 0.0]))

    def __call__(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """The summed loss of the positions that are not labelled -1."""
        labelled = labels >= 0
        where = f"{self.code.path}: {self.name}"
        try:
            losses = self.function(logits.float()[labelled], labels[labelled])
        except Exception as error:
            raise SpanscoreError(f"{where} raised {self.code.describe(error)}") from error
        if not isinstance(losses, torch.Tensor) or losses.shape != labels[labelled].shape:
            raise SpanscoreError(f'{where} must return a tensor with a loss for each label. Use reduction="none".')
        if not losses.requires_grad:
            raise SpanscoreError(f"{where} returns losses with no gradient. Compute them from the logits, in torch.")
        return losses.sum()
