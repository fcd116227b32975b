"""What the organisers define: file formats, measures and baselines. Only the names in `__all__` are public."""

from evaluator.evaluation import evaluate
from evaluator.metrics import macro_f1, pearson

__all__ = ["evaluate", "macro_f1", "pearson"]
