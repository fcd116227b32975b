"""Prediction with the encoder's weights in 16 bits. The head stays in float32."""

import logging

import torch

from spanscore.hardware.devices import DTYPES, prediction_precision
from spanscore.inference.drift import DriftGate
from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)

# Below this width the products are too small a part of the work to repay the rounding.
_NARROW = 256


def convert(model: SpanModel, precision: str, where: str) -> None:
    """A model that drifts stays in float32 under `auto`, with a warning, and is refused otherwise."""
    chosen = prediction_precision(model.device) if precision == "auto" else precision
    if chosen == "fp32" or (precision == "auto" and model.encoder.config.hidden_size < _NARROW):
        return
    gate, parameters = DriftGate(model), list(model.encoder.parameters())
    exact = [parameter.data for parameter in parameters]
    _assign(parameters, [weight.to(DTYPES[chosen]) for weight in exact])
    if (drift := gate.measure(model)).passes:
        log.info("%s: in %s, %s.", where, chosen, drift)
        return
    if precision != "auto":
        raise drift.refusal(where, chosen, "--precision fp32")
    log.warning("%s: in %s, %s, so it runs in fp32.", where, chosen, drift)
    _assign(parameters, exact)


def _assign(parameters: list[torch.nn.Parameter], weights: list[torch.Tensor]) -> None:
    for parameter, weight in zip(parameters, weights, strict=True):
        parameter.data = weight
