"""The engine: run an encoder over a token sequence and score marked spans.

Only the names in `__all__` are public. Importing this package does not import torch.
"""

from spanscore.errors import SpanscoreError

__version__ = "0.1.0"
__all__ = ["SpanscoreError", "__version__"]
