"""How much work an encoder does, for estimates of the time left. Imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spanscore.io.files import read_json


def work_per_token(config: Path | Mapping[str, Any]) -> int:
    """A number proportional to the multiplications for one token, from a `config.json` or its values."""
    values = read_json(config) if isinstance(config, Path) else config
    # DistilBERT and a few other families have names of their own.
    layers = values.get("num_hidden_layers") or values.get("n_layers") or 1
    width = values.get("hidden_size") or values.get("dim") or values.get("d_model") or 1
    return int(layers * width**2)
