"""U.S. Patent Phrase to Phrase Matching. Only the names in `__all__` are public."""

from spanscore.io.imports import claim_evaluator

claim_evaluator()

from uspppm.auditing import audit
from uspppm.blending import blend
from uspppm.kaggle_upload.submission import kaggle
from uspppm.listing import models
from uspppm.model import Model, load
from uspppm.prediction import bundle, predict, rank, score, verify
from uspppm.training import train

__all__ = [
    "Model",
    "audit",
    "blend",
    "bundle",
    "kaggle",
    "load",
    "models",
    "predict",
    "rank",
    "score",
    "train",
    "verify",
]
