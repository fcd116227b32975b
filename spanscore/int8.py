"""The int8 back end: ONNX Runtime multiplies, and torch does the rest.

Each linear map becomes a graph of its own. That needs no export, so it takes seconds, suits every
encoder, and keeps the pass that skips padding.
"""

import logging
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from spanscore.errors import SpanscoreError, UsageError
from spanscore.examples import Example, Span
from spanscore.model import SpanModel
from spanscore.prediction import embed, score

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise UsageError(
        f"The int8 back end needs {error.name}. Run `pip install 'spanscore[int8]'`, or use --backend torch."
    ) from error

log = logging.getLogger(__name__)

# The error of the texts' vectors, as a share of how much they differ, and the mean change of their scores.
VECTOR_DRIFT, SCORE_DRIFT = 0.2, 0.03
# Without VNNI, a CPU adds two products in 16 bits, which full 8-bit weights would overflow.
_WEIGHT_STEPS = 63
_DOMAIN = "com.microsoft"
_SIZING_TEXTS = (
    "The council voted on Tuesday to close the old bridge. Nobody I know was asked, and now it takes 40 minutes!",
    "honestly i dont get why ppl keep saying that... its been tried, it didn\u2019t work, move on lol",
    'She called it "a temporary measure" (her words, not mine); three years later, here we are.',
    "rotary valve: spindle, ball cock, fluid pressure regulator, sealing ring, aqueous polymer dispersion",
)
_CHECKING_TEXTS = (
    "If prices keep rising at this rate, a family on two wages will not be able to rent anywhere near the city.",
    "No. That's NOT what the report says - read page 12 before you post it again.",
    "my dog ate half a sock last night and the vet just laughed at me",
    "Both armies were short of fuel by November, so the front hardly moved until the thaw.",
    "optical waveguide: fibre core, cladding layer, light guide, refractive index",
    "Who pays for it, though? You can\u2019t just print the money and hope.",
    "gear housing: transmission casing, drive shaft, bearing seat, garden shed",
    "I tried the recipe twice, and both times the middle was still raw.",
)


class Int8Linear(nn.Module):
    """`reach` is the largest size that each input has been seen to take.

    A pass's tokens share one scale, unless `by_token` gives each its own: slower, with about half the error.
    """

    def __init__(self, linear: nn.Linear, reach: torch.Tensor, *, by_token: bool = False) -> None:
        super().__init__()
        weight = linear.weight.detach()
        # A few inputs are far larger than the rest. The weights take over a part of that range.
        shrink = (weight.abs().amax(0).clamp(min=1e-6) / reach.clamp(min=reach.mean() + 1e-6)).sqrt()
        weight = weight / shrink
        step = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        constants = {
            "shrink": shrink,
            "weight": (weight / step[:, None]).round().to(torch.int8).T.contiguous(),
            "step": step,
            "bias": torch.zeros_like(step) if linear.bias is None else linear.bias.detach(),
        }
        make, number = onnx.helper, onnx.TensorProto.FLOAT
        node, product = make.make_node, partial(make.make_node, "DynamicQuantizeMatMul", domain=_DOMAIN)
        nodes = [node("Mul", ["x", "shrink"], ["even"])]
        if by_token:
            constants["least"] = torch.tensor(1e-20)
            nodes += [
                node("Abs", ["even"], ["sizes"]),
                node("ReduceMax", ["sizes"], ["largest"], axes=[1]),
                node("Max", ["largest", "least"], ["scale"]),
                node("Div", ["even", "scale"], ["scaled"]),
                product(["scaled", "weight", "step"], ["small"]),
                node("Mul", ["small", "scale"], ["full"]),
                node("Add", ["full", "bias"], ["y"]),
            ]
        else:
            nodes.append(product(["even", "weight", "step", "", "bias"], ["y"]))
        graph = make.make_graph(
            nodes,
            "linear",
            [make.make_tensor_value_info("x", number, ["rows", linear.in_features])],
            [make.make_tensor_value_info("y", number, ["rows", linear.out_features])],
            [onnx.numpy_helper.from_array(value.numpy(), name) for name, value in constants.items()],
        )
        versions = [make.make_opsetid("", 17), make.make_opsetid(_DOMAIN, 1)]
        options = onnxruntime.SessionOptions()
        # Whole passes run side by side instead, since this pool and torch's would fight over the cores.
        options.intra_op_num_threads = 1
        # Each of the many sessions would keep an arena of its own.
        options.enable_cpu_mem_arena = False
        self.session = onnxruntime.InferenceSession(
            make.make_model(graph, ir_version=9, opset_imports=versions).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        (outputs,) = self.session.run(None, {"x": inputs.flatten(0, -2).contiguous().numpy()})
        return torch.from_numpy(outputs).view(*inputs.shape[:-1], -1)


def convert(model: SpanModel, where: str) -> None:
    """Turn the encoder's linear maps to int8, and refuse if that changes what it gives for some fixed texts."""
    checks = _examples(model, _CHECKING_TEXTS)
    vectors, scores = _read(model, checks)
    linears = {name: (model.encoder.get_submodule(name), reach) for name, reach in _reaches(model).items()}
    model.side_by_side = True
    for by_token in (False, True):
        for name, (linear, reach) in linears.items():
            model.encoder.set_submodule(name, Int8Linear(cast(nn.Linear, linear), reach, by_token=by_token))
        new_vectors, new_scores = _read(model, checks)
        vector_drift = np.sqrt((new_vectors - vectors).var(0).sum() / vectors.var(0).sum())
        score_drift = np.abs(new_scores - scores).mean()
        found = f"its vectors move by {vector_drift:.1%} of their spread and its scores by {score_drift:.3f}"
        if vector_drift <= VECTOR_DRIFT and score_drift <= SCORE_DRIFT:
            log.info("%s: in int8%s, %s.", where, ", with a scale for each token" * by_token, found)
            return
    raise SpanscoreError(
        f"{where}: drifts in int8: {found}, and the limits are {VECTOR_DRIFT:.0%} and {SCORE_DRIFT}. "
        "Use --backend torch."
    )


def _read(model: SpanModel, examples: Sequence[Example]) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    return embed(model, examples, len(examples)), score(model, examples, len(examples))


def _examples(model: SpanModel, texts: Sequence[str]) -> list[Example]:
    tokenizer, examples = model.tokenizer, []
    parts = [tokenizer.prefix + tokenizer.encode(t)[: model.recipe.max_length - 4] + tokenizer.suffix for t in texts]
    for item, ids in enumerate(parts):
        other = parts[item - 1] if model.recipe.pooling == "contrast" else []
        span = Span(0, len(ids), item, versus=(len(ids), len(ids + other)))
        examples.append(Example(ids + other, len(ids + other), (span,), (len(ids), len(other)) if other else ()))
    return examples


def _reaches(model: SpanModel) -> dict[str, torch.Tensor]:
    reaches: dict[str, torch.Tensor] = {}

    def note(name: str, module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        reach = inputs[0].abs().flatten(0, -2).amax(0)
        reaches[name] = reach.maximum(reaches.get(name, reach))

    linears = [(name, module) for name, module in model.encoder.named_modules() if isinstance(module, nn.Linear)]
    hooks = [module.register_forward_pre_hook(partial(note, name)) for name, module in linears]
    embed(model, _examples(model, _SIZING_TEXTS), len(_SIZING_TEXTS))
    for hook in hooks:
        hook.remove()
    return reaches
