"""The int8 back end: ONNX Runtime multiplies, and torch does the rest.

Each linear map becomes a graph of its own. That needs no export, so it takes seconds, suits every
encoder, and keeps the pass that skips padding.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch import nn

from spanscore import __version__
from spanscore.errors import SpanscoreError, UsageError
from spanscore.hardware.integers import SAFE_WEIGHT_STEPS
from spanscore.hardware.memory import release_freed_memory
from spanscore.inference.drift import DriftGate, examples_of
from spanscore.inference.prediction import embed
from spanscore.io.files import content_hash, sha256, write_text
from spanscore.io.outputs import cache_folder
from spanscore.model.network import SpanModel
from spanscore.store.tensors import opened_tensors, write_tensors

try:
    import onnx
    import onnxruntime
except ImportError as error:
    raise UsageError(
        f"The int8 back end needs {error.name}. Run `pip install 'spanscore[int8]'`, or use --backend torch."
    ) from error

log = logging.getLogger(__name__)

_DOMAIN = "com.microsoft"
_SIZING_TEXTS = (
    "The council voted on Tuesday to close the old bridge. Nobody I know was asked, and now it takes 40 minutes!",
    "honestly i dont get why ppl keep saying that... its been tried, it didn\u2019t work, move on lol",
    'She called it "a temporary measure" (her words, not mine); three years later, here we are.',
    "rotary valve: spindle, ball cock, fluid pressure regulator, sealing ring, aqueous polymer dispersion",
)


Constants = dict[str, torch.Tensor]
_NAMES = ("shrink", "weight", "step", "bias", "outliers", "outlier_weight")
# An input is an outlier if it gets this many times as large as the mean input does.
_OUTLIER_FACTOR = 10


def quantised(linear: nn.Linear, largest: torch.Tensor) -> Constants:
    """A linear layer's constants in 8 bits. `largest` has the largest absolute value seen of each of its inputs."""
    weight = linear.weight.detach()
    # Outliers stay in float32 (Dettmers et al., 2022). DeBERTa's are so large that, on a scale shared with them,
    # the other inputs' weights would round to almost nothing.
    outliers = (largest > _OUTLIER_FACTOR * largest.mean()).nonzero()[:, 0]
    outlier_weight = weight[:, outliers].T.contiguous()
    largest = largest.index_fill(0, outliers, 0)
    # The others still differ in size. SmoothQuant (Xiao et al., 2023) moves a part of that range into the weights.
    shrink = (weight.abs().amax(0).clamp(min=1e-6) / largest.clamp(min=largest.mean() + 1e-6)).sqrt()
    weight = (weight / shrink).index_fill_(1, outliers, 0)
    shrink[outliers] = 0
    step = weight.abs().amax(1).clamp(min=1e-12) / SAFE_WEIGHT_STEPS
    integers = weight.div_(step[:, None]).round_().to(torch.int8).T.contiguous()  # [inputs, outputs]
    bias = torch.zeros_like(step) if linear.bias is None else linear.bias.detach().clone()
    return dict(zip(_NAMES, (shrink, integers, step, bias, outliers, outlier_weight), strict=True))


def _declared(name: str, value: torch.Tensor) -> onnx.TensorProto:
    """The weight stays outside the graph, whose bytes a session keeps beside its own packed copy."""
    if name != "weight":
        return onnx.numpy_helper.from_array(value.numpy(), name)
    return onnx.TensorProto(
        name=name,
        dims=value.shape,
        data_type=onnx.TensorProto.INT8,
        data_location=onnx.TensorProto.EXTERNAL,
        external_data=[onnx.StringStringEntryProto(key="location", value=name)],
    )


class Int8Linear(nn.Module):
    """A micro-batch's tokens share one scale, unless `by_token` gives each its own: slower, with half the error."""

    def __init__(self, constants: Constants, *, by_token: bool = False) -> None:
        super().__init__()
        constants, (inputs, outputs) = dict(constants), constants["weight"].shape
        make = onnx.helper
        number = onnx.TensorProto.FLOAT
        node = make.make_node
        product = partial(make.make_node, "DynamicQuantizeMatMul", domain=_DOMAIN)
        nodes = [node("Mul", ["x", "shrink"], ["even"])]
        has_outliers = len(constants["outliers"]) > 0
        rounded = "rounded" if has_outliers else "y"
        if by_token:
            constants["least"] = torch.tensor(1e-20)
            nodes += [
                node("Abs", ["even"], ["sizes"]),
                node("ReduceMax", ["sizes"], ["largest"], axes=[1]),
                node("Max", ["largest", "least"], ["scale"]),
                node("Div", ["even", "scale"], ["scaled"]),
                product(["scaled", "weight", "step"], ["small"]),
                node("Mul", ["small", "scale"], ["full"]),
                node("Add", ["full", "bias"], [rounded]),
            ]
        else:
            nodes.append(product(["even", "weight", "step", "", "bias"], [rounded]))
        if has_outliers:
            nodes += [
                node("Gather", ["x", "outliers"], ["large"], axis=1),
                node("Gemm", ["large", "outlier_weight", rounded], ["y"]),
            ]
        else:
            del constants["outliers"], constants["outlier_weight"]
        graph = make.make_graph(
            nodes,
            "linear",
            [make.make_tensor_value_info("x", number, ["rows", inputs])],
            [make.make_tensor_value_info("y", number, ["rows", outputs])],
            [_declared(name, value) for name, value in constants.items()],
        )
        versions = [make.make_opsetid("", 17), make.make_opsetid(_DOMAIN, 1)]
        options = onnxruntime.SessionOptions()
        # Whole micro-batches run side by side instead, since this pool and torch's would fight over the cores.
        options.intra_op_num_threads = 1
        # Each of the many sessions would keep an arena of its own.
        options.enable_cpu_mem_arena = False
        # Or a plan for every number of rows, and those small blocks keep the heap from being reused.
        options.enable_mem_pattern = False
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(constants["weight"].numpy())]
        options.add_external_initializers(["weight"], values)
        self.session = onnxruntime.InferenceSession(
            make.make_model(graph, ir_version=9, opset_imports=versions).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        (outputs,) = self.session.run(None, {"x": inputs.flatten(0, -2).contiguous().numpy()})
        return torch.from_numpy(outputs).view(*inputs.shape[:-1], -1)


def cache_path(key: str) -> Path:
    """Where the conversion of the member with these files is kept, beside Hugging Face's downloads."""
    name = content_hash([key, SAFE_WEIGHT_STEPS, __version__, _NAMES])[:32]
    return cache_folder() / f"int8-{name}.safetensors"


def is_intact(cache: Path) -> bool:
    """Whether the conversion `cache` exists, and has the checksum that was written beside it."""
    try:
        return cache.with_suffix(".sha256").read_bytes() == sha256(cache).encode()
    except OSError:
        return False


def convert(model: SpanModel, where: str, cache: Path | None = None) -> None:
    """Turn the encoder's linear maps to int8, and refuse if that changes what it gives for some fixed texts."""
    gate = DriftGate(model)
    maps = {}
    for name, largest in _largest_inputs(model).items():
        maps[name] = quantised(cast(nn.Linear, model.encoder.get_submodule(name)), largest)
        # At once, so that the two forms are never both whole in memory.
        model.encoder.set_submodule(name, nn.Identity())
    _attach(model, maps.items, gate, where, "--backend torch")
    if cache:
        tensors = {f"{name}/{key}": value for name, constants in maps.items() for key, value in constants.items()}
        try:
            write_tensors(
                cache, tensors | {"vectors": torch.from_numpy(gate.vectors), "scores": torch.from_numpy(gate.scores)}
            )
            write_text(cache.with_suffix(".sha256"), sha256(cache))
        except SpanscoreError as error:
            log.info("%s The next start converts again.", error)


def restore(model: SpanModel, where: str, cache: Path) -> None:
    """Take the conversion from `cache`, and hold it to what the float32 model gave then."""
    with opened_tensors(cache) as file:
        known = file.get_tensor("vectors").clone().numpy(), file.get_tensor("scores").clone().numpy()
        keys = file.keys()

    def maps() -> Iterator[tuple[str, Constants]]:
        for name in dict.fromkeys(key.partition("/")[0] for key in keys if "/" in key):
            # Opened anew, so that only one map's pages count as memory at a time.
            with opened_tensors(cache) as file:
                yield name, {key: file.get_tensor(f"{name}/{key}") for key in _NAMES}

    _attach(model, maps, DriftGate(model, known), where, f"--backend torch, or delete {cache}")


def _attach(
    model: SpanModel, maps: Callable[[], Iterable[tuple[str, Constants]]], gate: DriftGate, where: str, fix: str
) -> None:
    model.parallel = True
    for by_token in (False, True):
        for name, constants in maps():
            model.encoder.set_submodule(name, Int8Linear(constants, by_token=by_token))
            # A session packs a copy of the weight, and the holes that this leaves add up to the model's size again.
            release_freed_memory()
        if (drift := gate.measure(model)).passes:
            log.debug("%s: in int8%s, %s.", where, ", with a scale for each token" if by_token else "", drift)
            return
    raise drift.refusal(where, "int8", fix)


def _largest_inputs(model: SpanModel) -> dict[str, torch.Tensor]:
    """For each linear layer, the largest absolute value that each input takes on some fixed texts."""
    largest: dict[str, torch.Tensor] = {}

    def note(name: str, module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        highest = inputs[0].abs().flatten(0, -2).amax(0)
        largest[name] = highest.maximum(largest.get(name, highest))

    linears = [(name, module) for name, module in model.encoder.named_modules() if isinstance(module, nn.Linear)]
    hooks = [module.register_forward_pre_hook(partial(note, name)) for name, module in linears]
    embed(model, examples_of(model, _SIZING_TEXTS), len(_SIZING_TEXTS))
    for hook in hooks:
        hook.remove()
    return largest
