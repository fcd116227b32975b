"""U.S. Patent Phrase to Phrase Matching. Only the names in `__all__` are public."""

from uspppm.auditing import audit
from uspppm.blending import blend
from uspppm.kaggle_upload.submission import kaggle
from uspppm.prediction import bundle, predict, score, verify
from uspppm.training import train

__all__ = ["audit", "blend", "bundle", "kaggle", "predict", "score", "train", "verify"]
