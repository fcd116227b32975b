"""The recipe of a fine-tuned model, which its parent hands on or constrains."""

import logging
from collections.abc import Mapping
from pathlib import Path

from spanscore.recipe import R, Recipe
from spanscore.settings import Table
from spanscore.store.catalogue import shipped_twin
from spanscore.store.lineage import members_by_table, members_of_table
from spanscore.store.manifest import MANIFEST, Manifest
from spanscore.store.recipe_files import load_recipe, with_overrides
from spanscore.systems.opened import OpenModel

log = logging.getLogger(__name__)

_ADAPTER_KEYS = ("lora_rank", "lora_alpha", "lora_layers")
# These belong to the parent's own run, and not to its method. The copy of its loss is a record, and is never run.
_FRESH_START = {"extra_epochs": 0, "teacher_copies": 0, "loss": ""}


def _recipe_of(kind: type[Recipe], manifest: Manifest, where: str) -> Table:
    """The parent's recipe or, for a blend, one recipe with a table for each member of each of its models."""
    tables: dict[str, tuple[float, Table]] = {}
    for name, (member, *_) in members_by_table(manifest).items():
        model = next(model for model in manifest.models if any(other is member for other in model.members))
        siblings = kind.from_dict(model.recipe, where).tables()
        weight, recipe = siblings.get(member.table, siblings[""])
        share = model.weight_on(member.level) * weight / sum(weight for weight, _ in siblings.values())
        keys = recipe.stored()
        # A chain of specialists goes on from its end.
        for level, stages in keys.get("specialists", {}).items():
            keys["specialists"][level] = stages[-1] if isinstance(stages, list) and stages else stages
        tables[name] = share, keys
    top_share, top = tables.pop("") if "" in tables else tables.pop(next(iter(tables)))
    members = {}
    for name, (share, keys) in tables.items():
        differing = {key: value for key, value in keys.items() if key not in kind.shared and top[key] != value}
        members[name] = differing | {"weight": round(share / top_share, 9)}
    return top | {"members": members}


def keys_to_hand_on(parent: OpenModel[R]) -> Table:
    """The recipe that fine-tuning `parent` starts from, before any key is changed."""
    # A shipped model's last training may be one short step, which would teach a few hundred rows almost nothing.
    if shipped := shipped_twin(parent.manifest, parent.shipped):
        return load_recipe(parent.recipe_type, shipped).stored()
    return _recipe_of(parent.recipe_type, parent.manifest, str(parent.folder / MANIFEST))


def handed_on(parent: OpenModel[R], for_little_data: Mapping[str, object], overrides: Mapping[str, object]) -> R:
    """The recipe of `parent`, with keys that fit it to a small data set, and with the user's `--set`."""
    kind = parent.recipe_type
    where = str(parent.folder / MANIFEST)
    if any(member.recipe.get("loss") for member in parent.manifest.all_members) and "loss" not in overrides:
        log.warning("%s trained with a loss of its own. To go on with that, name it with --set loss=.", parent.folder)
    changes = {**_FRESH_START, **for_little_data, **overrides}
    return with_overrides(kind, keys_to_hand_on(parent), changes, where)


def fitted_to(parent: OpenModel[R], recipe: R) -> R:
    """`recipe` with the encoders of `parent`, and with the shapes of its adapters."""
    manifest = parent.manifest
    inherited = {}
    used = set()
    for table, (_, child) in recipe.tables().items():
        member = members_of_table(manifest, table)[0]
        inherited[table] = _inherited_keys(child, parent.recipe_of(member), parent.folder)
        used.add(member.name)
    if unused := [members[0].name for members in members_by_table(manifest).values() if members[0].name not in used]:
        log.warning("This recipe has no member that starts from %s of %s.", ", ".join(unused), parent.folder)
    members = {name: {**table, **inherited[name]} for name, table in recipe.members.items()}
    return recipe.changed(members=members, **inherited[""])


def _inherited_keys(child: Recipe, parent: Recipe, folder: Path) -> Table:
    """The keys that `child` must take from `parent` for the parent's weights to fit."""
    keys = ["encoder", "encoder_layers"]
    if parent.lora_rank and child.lora_rank:
        keys += _ADAPTER_KEYS
    for key in keys:
        if child.stored()[key] != getattr(parent, key):
            log.warning("%s is %r, as in %s, whose weights need it.", key, getattr(parent, key), folder)
    return {key: getattr(parent, key) for key in [*keys, "encoder_revision"]}
