"""PAN multi-author writing style analysis. Only the names in `__all__` are public."""

from spanscore.io.imports import claim_evaluator

claim_evaluator()

from pan24.auditing import audit
from pan24.blending import blend
from authorship.compose.documents import compose
from authorship.detecting import detect
from pan24.listing import models
from pan24.model import Model, load
from pan24.prediction import bundle, explain, predict, score
from pan24.solutions import baseline, verify
from pan24.training import train

__all__ = [
    "Model",
    "audit",
    "baseline",
    "blend",
    "bundle",
    "compose",
    "detect",
    "explain",
    "load",
    "models",
    "predict",
    "score",
    "train",
    "verify",
]
