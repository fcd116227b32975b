"""PAN's own script is called `evaluator.py`, and in the working folder it hides our package."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def claim_evaluator() -> None:
    """Import the `evaluator` that lies beside this package, whatever comes first on the path."""
    if other := sys.modules.get("evaluator"):
        if not hasattr(other, "__path__"):
            raise ImportError(f"{other.__file__} hides spanscore's package `evaluator`. Give that file another name.")
    elif (spec := PathFinder.find_spec("evaluator", [str(Path(__file__).parents[2])])) and spec.loader:
        sys.modules["evaluator"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
