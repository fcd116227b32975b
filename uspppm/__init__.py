"""U.S. Patent Phrase to Phrase Matching. Only the names in `__all__` are public."""

from uspppm.auditing import audit
from uspppm.blending import blend
from uspppm.prediction import predict, score, verify
from uspppm.training import train

__all__ = ["audit", "blend", "predict", "score", "train", "verify"]
