"""Prediction with the encoder's weights in 16 bits. The head stays in float32."""

import logging
from collections.abc import Mapping

import torch

from spanscore.hardware.devices import DTYPES, choose_precision
from spanscore.inference.drift import DriftGate
from spanscore.model.network import SpanModel

log = logging.getLogger(__name__)


def convert(models: Mapping[str, SpanModel], precision: str) -> None:
    """A model that drifts stays in float32 under `auto`, with a warning, and is refused otherwise."""
    # By their place in memory, so that weights that members share stay shared.
    rounded: dict[int, torch.Tensor] = {}
    originals = []  # held, so that no place is used twice
    for where, model in models.items():
        chosen = choose_precision(precision, model.device, model.encoder.config.hidden_size, training=False)
        if chosen == "fp32":
            continue
        gate = DriftGate(model)
        exact = {parameter: parameter.data for parameter in model.encoder.parameters()}
        originals.append(exact)
        for parameter, weight in exact.items():
            if weight.data_ptr() not in rounded:
                rounded[weight.data_ptr()] = weight.to(DTYPES[chosen])
            parameter.data = rounded[weight.data_ptr()]
        if (drift := gate.measure(model)).passes:
            log.debug("%s: in %s, %s.", where, chosen, drift)
        elif precision != "auto":
            raise drift.refusal(where, chosen, "--precision fp32")
        else:
            log.warning("%s: in %s, %s, so it runs in fp32.", where, chosen, drift)
            for parameter, weight in exact.items():
                parameter.data = weight
