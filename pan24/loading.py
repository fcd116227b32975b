"""Opening whatever `-m` names."""

from typing import Any, cast

from evaluator.pan.task import DocumentTask
from pan24.documents import DetectorModel, DetectorTask, is_detector
from pan24.model import Model
from pan24.task import StyleChange
from spanscore.arguments import checked
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.settings import Count

# A detector has all the public members of a model of encoders, and none of its insides.
Model.register(DetectorModel)


def task_of(model: StrPath) -> type[DocumentTask[Any]]:
    return DetectorTask if is_detector(model) else StyleChange


def open_model(model: StrPath, runtime: Runtime | None = None) -> Model:
    """`model`, with none of its weights read yet."""
    return cast(Model, task_of(model)().open(model, runtime))


@checked
def load(
    model: StrPath = "default",
    *,
    device: str = "auto",
    batch_tokens: Count | None = None,
    backend: str = "torch",
    precision: str = "auto",
    trust_code: bool = False,
) -> Model:
    """Read and check a model once, for any number of calls.

    Args:
        model: A shipped model's name, a model folder, a transformers classifier or a `system.py`.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        batch_tokens: The padded tokens in a micro-batch. By default it depends on the device.
        backend: `torch`, or `int8` for more speed on a CPU.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
        trust_code: Allows the code in a model folder to run.
    """
    return open_model(model, Runtime(device, batch_tokens, backend, precision, trust_code)).load()
