"""`export`: a model's members as plain transformers checkpoints or as ONNX, with a card and a script that runs them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from spanscore import __version__
from spanscore.errors import UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, write_json, write_text
from spanscore.io.outputs import new_folder
from spanscore.plan import serving, total_weight
from spanscore.store.card import CARD, cell, recipes_of
from spanscore.store.manifest import ANY_LEVEL, Manifest
from spanscore.systems.ensemble import Ensemble
from spanscore.task import D, M, Task

_HERE = Path(__file__).parent


def export(task: Task[M, D], name: StrPath, output: Path, form: Literal["transformers", "onnx"]) -> Path:
    """Write the new folder `output`, and return it."""
    from spanscore.store import exports

    model = task.open(name, Runtime("cpu", precision="fp32"))
    manifest = model.manifest
    if not isinstance(model, Ensemble) or not manifest.all_members:
        raise UsageError(f"{model.folder}: has no member that we trained, so there is nothing to export.")
    weights = _weights(manifest)
    members = [m for m in manifest.all_members if any(m.name in shares for shares in weights.values())]
    write_member = exports.write_onnx if form == "onnx" else exports.write_transformers
    settings = {}
    loads_with_head = []
    with new_folder(output) as target:
        # One at a time, so that each adapter is merged into an encoder of its own.
        for member in members:
            ((_, network),) = model.networks([member])
            if write_member(network, target / member.name):
                loads_with_head.append(member.name)
            settings[member.name] = exports.settings_of(network) | dict(task.export_settings(model, member))
            del network
        write_json(target / "export.json", {"weights": weights, "members": settings})
        values = {
            "task": model.task,
            "form": form,
            "version": __version__,
            "manifest": manifest,
            "members": members,
            "loads_with_head": loads_with_head,
            "stackers": [whole.stacker for whole in manifest.models if whole.stacker],
            "measure": task.measure,
            "credits": dict.fromkeys(filter(None, (recipe.get("credits") for recipe in recipes_of(manifest).values()))),
            "has_example": task.example is not None,
            "cell": cell,
        }
        write_text(target / CARD, _rendered(_HERE / "export.md.jinja", values))
        if task.example:
            write_text(target / "example.py", _rendered(task.example, values))
    return output


def _weights(manifest: Manifest) -> dict[str, dict[str, float]]:
    """For an input of each level that has members of its own, and for any other, each member's share of the score."""
    weights = {}
    for level in dict.fromkeys([None, *(member.level for member in manifest.all_members)]):
        if all(serving(model.members, level) for model in manifest.models):
            whole = sum(model.weight_on(level) for model in manifest.models)
            weights[level or ANY_LEVEL] = {
                member.name: model.weight_on(level) / whole * member.weight / total_weight(model.members, level)
                for model in manifest.models
                for member in serving(model.members, level)
            }
    return weights


def _rendered(template: Path, values: Mapping[str, Any]) -> str:
    import jinja2

    loader = jinja2.FileSystemLoader([template.parent, _HERE])
    templates = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return templates.get_template(template.name).render(values).rstrip() + "\n"
