"""PAN multi-author writing style analysis. Only the names in `__all__` are public."""

from spanscore.io.imports import claim_evaluator

claim_evaluator()

from pan24.commands import audit, blend, bundle, export, models, train
from pan24.documents import compose
from pan24.loading import load
from pan24.model import Model
from pan24.prediction import detect, explain, predict, score
from pan24.solutions import baseline, verify

__all__ = [
    "Model",
    "audit",
    "baseline",
    "blend",
    "bundle",
    "compose",
    "detect",
    "explain",
    "export",
    "load",
    "models",
    "predict",
    "score",
    "train",
    "verify",
]
