"""The engine: run an encoder over a token sequence and score marked spans.

Only the names in `__all__` are public. Importing this package does not import torch.
"""

import os

from spanscore.errors import SpanscoreError

# These libraries report their use to their makers unless told otherwise, and read that only when they are imported.
# Any module of ours comes through here before it imports one of them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")

__version__ = "0.2.0"
__all__ = ["SpanscoreError", "__version__"]
