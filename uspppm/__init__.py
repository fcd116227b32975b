"""U.S. Patent Phrase to Phrase Matching. Only the names in `__all__` are public."""

from uspppm.blending import blend
from uspppm.prediction import predict, score, verify
from uspppm.training import train

__all__ = ["blend", "predict", "score", "train", "verify"]
