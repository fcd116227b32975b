"""Fine-tuning: which member of a finished model each new member starts from, and with what recipe."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spanscore.errors import UsageError
from spanscore.inference.ensemble import Ensemble
from spanscore.io.files import StrPath
from spanscore.recipe import R
from spanscore.store.manifest import MANIFEST, Manifest, Member

log = logging.getLogger(__name__)

_ADAPTER_KEYS = ("lora_rank", "lora_alpha", "lora_layers")
# What belongs to the parent's own run, and not to its method.
_FRESH = {"extra_epochs": 0, "teacher_copies": 0}


def ancestor_of(manifest: Manifest, part: str, group: str = "") -> Member:
    """The member of the same part and the same fold or level, or else the nearest to that."""
    return max(manifest.members, key=lambda m: (m.part == part, m.name.endswith(group), m.weight))


def choose_recipe(
    kind: type[R],
    source: StrPath | None,
    overrides: Mapping[str, object] | None,
    parent: Ensemble[R] | None,
    for_little_data: Mapping[str, object],
) -> R:
    """The recipe `source`, or else the parent's with `for_little_data`. The encoders are always the parent's."""
    if parent is None:
        if source is None:
            raise UsageError("Give --recipe, or --init with a model to start from.")
        return kind.load(source, overrides)
    manifest, where = parent.manifest, str(parent.folder / MANIFEST)
    if source is not None:
        recipe = kind.load(source, overrides)
    else:
        if manifest.recipe is None:
            log.warning(
                "%s is a blend, so training starts from %s alone.", parent.folder, ancestor_of(manifest, "").name
            )
        own = manifest.recipe or ancestor_of(manifest, "").recipe
        recipe = kind.overridden(own, {**_FRESH, **for_little_data, **(overrides or {})}, where)

    inherited: dict[str, dict[str, Any]] = {}
    for part in recipe.parts():
        saved = parent.recipe_of(ancestor_of(manifest, part.name))
        keys = ["encoder", "encoder_layers", *(_ADAPTER_KEYS if saved.lora_rank and part.recipe.lora_rank else ())]
        inherited[part.name] = {key: getattr(saved, key) for key in [*keys, "encoder_revision"]}
        for key in keys:
            if part.recipe.stored()[key] != getattr(saved, key):
                log.warning("%s is %r, as in %s, whose weights need it.", key, getattr(saved, key), parent.folder)
    members = {name: {**table, **inherited[name]} for name, table in recipe.members.items()}
    return replace(recipe, members=members, **inherited[""])
