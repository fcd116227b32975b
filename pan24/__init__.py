"""PAN 2024 multi-author writing style analysis. Only the names in `__all__` are public."""

from pan24.auditing import audit
from pan24.explanation import explain
from pan24.prediction import bundle, predict, score
from pan24.solutions import baseline, verify
from pan24.training import train

__all__ = ["audit", "baseline", "bundle", "explain", "predict", "score", "train", "verify"]
