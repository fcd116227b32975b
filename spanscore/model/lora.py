"""LoRA (Hu et al., 2021). peft trains the adapter; plain tensors store it, so prediction needs no peft."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from spanscore.errors import SpanscoreError, first_line
from spanscore.recipe import Recipe

E = TypeVar("E", bound=nn.Module)


def _targets(encoder: nn.Module, top: int) -> list[str]:
    """The linear maps of the top `top` layers; 0 means every layer."""
    stacks = [(name, module) for name, module in encoder.named_modules() if isinstance(module, nn.ModuleList)]
    if not stacks:
        raise SpanscoreError("This encoder has no list of layers for LoRA to adapt. Use --set lora_rank=0.")
    prefix, layers = max(stacks, key=lambda stack: len(stack[1]))
    if top > len(layers):
        raise SpanscoreError(f"lora_layers is {top}, but the encoder has {len(layers)} layers.")
    return [
        f"{prefix}.{index}.{name}"
        for index in range(len(layers) - top if top else 0, len(layers))
        for name, module in layers[index].named_modules()
        if isinstance(module, nn.Linear)
    ]


def attach(encoder: nn.Module, recipe: Recipe) -> None:
    """Freeze the encoder and add trainable low-rank maps."""
    from peft import LoraConfig, inject_adapter_in_model

    targets = _targets(encoder, recipe.lora_layers)
    alpha: Any = recipe.lora_alpha  # peft only divides by the rank, but declares an int
    try:
        inject_adapter_in_model(LoraConfig(r=recipe.lora_rank, lora_alpha=alpha, target_modules=targets), encoder)
    except ImportError as error:
        # peft refuses an old torchao, as Kaggle's image has, even when nothing uses it.
        fix = "pip uninstall -y torchao" if "torchao" in str(error) else "pip install --upgrade peft"
        raise SpanscoreError(f"peft cannot add LoRA here. Run `{fix}`. It says: {first_line(error)}") from error


def adapted_maps(encoder: nn.Module) -> list[nn.Module]:
    return [module for module in encoder.modules() if hasattr(module, "lora_A")]


def merge_each_step(encoder: nn.Module) -> None:
    """Multiply by `W + BA` at once. On a GPU, that is cheaper than three products over every token."""
    for module in adapted_maps(encoder):
        maps: Any = module
        down = maps.lora_A["default"].weight
        up = maps.lora_B["default"].weight
        module.forward = partial(_merged, maps.base_layer, down, up, maps.scaling["default"])


def _merged(base: nn.Linear, down: torch.Tensor, up: torch.Tensor, scale: float, inputs: torch.Tensor) -> torch.Tensor:
    return nn.functional.linear(inputs, torch.addmm(base.weight, up, down, alpha=scale), base.bias)


def extract(encoder: nn.Module) -> dict[str, torch.Tensor]:
    """The adapter as `MODULE.lora_A` and `MODULE.lora_B`."""
    return {name.removesuffix(".default.weight"): t for name, t in encoder.named_parameters() if ".lora_" in name}


def merge(encoder: nn.Module, adapter: Mapping[str, torch.Tensor], recipe: Recipe) -> None:
    """Add `alpha / rank * B @ A` to each adapted weight."""
    with torch.no_grad():
        for name in _targets(encoder, recipe.lora_layers):
            weight = encoder.get_parameter(f"{name}.weight")
            up, down = adapter[f"{name}.lora_B"].float(), adapter[f"{name}.lora_A"].float()
            weight.addmm_(up, down, alpha=recipe.lora_alpha / recipe.lora_rank)


class Adapted(nn.Module):
    """A linear map with its adapter kept apart, so that several members can share the map."""

    def __init__(self, base: nn.Module, down: torch.Tensor, up: torch.Tensor) -> None:
        super().__init__()
        self.base = base
        self.down, self.up = nn.Parameter(down, requires_grad=False), nn.Parameter(up, requires_grad=False)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.base(inputs)
        outputs.flatten(0, -2).addmm_(inputs.flatten(0, -2) @ self.down.T, self.up.T)
        return outputs


def over(base: E, adapter: Mapping[str, torch.Tensor], recipe: Recipe) -> E:
    """An adapted twin of `base` whose frozen weights lie in the same memory."""
    twin = copy.deepcopy(base, {id(p): nn.Parameter(p.data, requires_grad=False) for p in base.parameters()})
    for name in _targets(twin, recipe.lora_layers):
        linear = twin.get_submodule(name)
        like = twin.get_parameter(f"{name}.weight")
        up, down = adapter[f"{name}.lora_B"].to(like), adapter[f"{name}.lora_A"].to(like)
        twin.set_submodule(name, Adapted(linear, down, up * (recipe.lora_alpha / recipe.lora_rank)))
    return twin
