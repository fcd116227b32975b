"""The part of an audit that both tasks share: the records, and each member loaded and scored again."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanscore.errors import AbsentError, SpanscoreError, UsageError
from spanscore.inference.ensemble import Ensemble
from spanscore.io.files import StrPath
from spanscore.store.audit import Check, ancestors, file_checks, guarded, lineage_checks, recipe_checks
from spanscore.store.catalogue import model_folder
from spanscore.store.manifest import Member

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

NEEDS_DATA = "needs --data with the recorded data"


def _places(model: Ensemble[Any], parent: StrPath | None) -> list[Path]:
    return [model.shipped] if parent is None else [model_folder(parent, model.shipped), model.shipped]


def record_checks(model: Ensemble[Any], parent: StrPath | None) -> list[Check]:
    folder, manifest = model.folder, model.manifest
    return [
        *file_checks(folder, manifest),
        *guarded("recipe", recipe_checks(folder, manifest, model.recipe_type)),
        *lineage_checks(folder, manifest, _places(model, parent), named=parent is not None),
    ]


def found_ancestors(model: Ensemble[Any], parent: StrPath | None, *, required: bool) -> dict[str, Path | None]:
    found = ancestors(model.folder, model.manifest, _places(model, parent))
    if required and (lost := [role for role, folder in found.items() if folder is None]):
        raise UsageError(f"--retrain needs the model's {lost[0]}. Give it with --parent.")
    return found


def member_checks(
    model: Ensemble[Any], rescore: Callable[[Member, "SpanModel"], Iterable[Check]] | None
) -> Iterator[Check]:
    """Load each member by itself, which checks its probes, and hand it to `rescore`."""
    from spanscore.store.probes import TOLERANCE

    for member in model.manifest.members:
        name = f"{member.name}: probes"
        try:
            ((_, network),) = model.networks([member])
        except SpanscoreError as error:
            yield Check(name, "not checked" if isinstance(error, AbsentError) else "failed", str(error))
            yield Check(f"{member.name}: score", "not checked", "the member did not load")
            continue
        yield Check(name, "within tolerance", f"ids equal, scores within {TOLERANCE}")
        if rescore:
            yield from guarded(f"{member.name}: score", rescore(member, network))
        else:
            yield Check(f"{member.name}: score", "not checked", NEEDS_DATA)
        del network
