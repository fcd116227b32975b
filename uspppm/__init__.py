"""U.S. Patent Phrase to Phrase Matching. Only the names in `__all__` are public."""

from spanscore.io.imports import claim_evaluator

claim_evaluator()

from uspppm.commands import audit, blend, bundle, export, models, train
from uspppm.kaggle_upload.submission import kaggle
from uspppm.model import Model, load
from uspppm.prediction import predict, rank, score, verify

__all__ = [
    "Model",
    "audit",
    "blend",
    "bundle",
    "export",
    "kaggle",
    "load",
    "models",
    "predict",
    "rank",
    "score",
    "train",
    "verify",
]
