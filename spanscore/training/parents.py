"""The recipe of a run: the user's, or the one that a parent model hands on."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from spanscore.errors import SpanscoreError, UsageError
from spanscore.systems.ensemble import Ensemble
from spanscore.io.files import StrPath
from spanscore.recipe import R, Recipe, Table
from spanscore.store.lineage import members_by_table, members_of_table
from spanscore.store.manifest import MANIFEST, Manifest
from spanscore.store.recipe_files import load_recipe, with_overrides
from spanscore.training.workspace import Workspace, differences

log = logging.getLogger(__name__)

_ADAPTER_KEYS = ("lora_rank", "lora_alpha", "lora_layers")
# These belong to the parent's own run, and not to its method.
_FRESH_START = {"extra_epochs": 0, "teacher_copies": 0}


def _recipe_of(kind: type[Recipe], manifest: Manifest, where: str) -> Table:
    """The parent's recipe or, for a blend, one recipe with a table for each member of each of its models."""
    tables: dict[str, tuple[float, Table]] = {}
    for name, (member, *_) in members_by_table(manifest).items():
        model = next(model for model in manifest.models if any(own is member for own in model.members))
        own = kind.from_dict(model.recipe, where).tables()
        weight, recipe = own.get(member.table, own[""])
        share = model.weight_on(member.level) * weight / sum(weight for weight, _ in own.values())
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


def choose_recipe(
    kind: type[R],
    source: StrPath | None,
    overrides: Mapping[str, object] | None,
    parent: Ensemble[R] | None,
    for_little_data: Mapping[str, object],
    continued: Workspace,
) -> R:
    """The recipe of a run. With a parent, its encoders and the shapes of its adapters are always the parent's.

    Args:
        kind: The task's recipe class.
        source: The user's recipe. With None, the parent's is used.
        overrides: The user's `--set`.
        parent: The model to fine-tune, if any.
        for_little_data: Keys that fit the parent's recipe to a small data set.
        continued: The folder whose run this one may go on from: that of `--from`, or else the output.
    """
    if parent is None:
        if source is None:
            raise UsageError("Give --recipe, or --init with a model to start from.")
        return _as_begun(kind, source, overrides, continued)
    manifest, where = parent.manifest, str(parent.folder / MANIFEST)
    if source is None:
        changes = {**_FRESH_START, **for_little_data, **(overrides or {})}
        recipe = with_overrides(kind, _recipe_of(kind, manifest, where), changes, where)
    else:
        recipe = _as_begun(kind, source, overrides, continued)

    inherited, used = {}, set()
    for table, (_, own) in recipe.tables().items():
        member = members_of_table(manifest, table)[0]
        inherited[table] = _inherited_keys(own, parent.recipe_of(member), parent.folder)
        used.add(member.name)
    if unused := [members[0].name for members in members_by_table(manifest).values() if members[0].name not in used]:
        log.warning("This recipe has no member that starts from %s of %s.", ", ".join(unused), parent.folder)
    members = {name: {**table, **inherited[name]} for name, table in recipe.members.items()}
    return recipe.changed(members=members, **inherited[""])


def _as_begun(kind: type[R], source: StrPath, overrides: Mapping[str, object] | None, run: Workspace) -> R:
    """The recipe `source`. If the `run` began when a built-in recipe had other keys, it keeps those."""
    # A fault in the recipe is reported below, and one in the folder when the run opens it.
    with suppress(SpanscoreError):
        if (manifest := run.manifest()) and manifest.recipe:
            old = load_recipe(kind, source, overrides, of_format_1=True)
            begun = old.changed(extra_epochs=manifest.recipe.get("extra_epochs", 0))
            if not differences(run.folder, manifest, begun, manifest.data):
                return old
    return load_recipe(kind, source, overrides)


def _inherited_keys(child: Recipe, parent: Recipe, folder: Path) -> Table:
    """The keys that `child` must take from `parent` for the parent's weights to fit."""
    keys = ["encoder", "encoder_layers"]
    if parent.lora_rank and child.lora_rank:
        keys += _ADAPTER_KEYS
    for key in keys:
        if child.stored()[key] != getattr(parent, key):
            log.warning("%s is %r, as in %s, whose weights need it.", key, getattr(parent, key), folder)
    return {key: getattr(parent, key) for key in [*keys, "encoder_revision"]}
