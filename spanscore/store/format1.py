"""Format 1, upgraded on reading. No other module knows its names or its layout.

It differs from format 2 in these ways:

- A recipe's `members` were called `companions`, and some built-in recipes were others.
- A member's table, fold and start were recorded only in its name, and its level was called `route`.
- A blend was one list of members, with names that began `modelN-` and weights that were shares of the blend.
- Members and checkpoints had no keys, and nothing recorded what a model had seen or whether it was finished.
- Probes were scored in one padded batch.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.io.files import content_hash
from spanscore.plan import Plan
from spanscore.recipe import Recipe
from spanscore.store.manifest import ANCESTORS, MANIFEST, WORK, Manifest, is_ignored

Values = dict[str, Any]

_CALIBRATION = "calibration.json"
_MEMBER_NAME = re.compile(r"(?:(?P<table>.*?)-)??(?P<group>fold-(?P<fold>\d+)|[^-]+)")
_BLEND_PREFIX = re.compile(r"(?:model\d+-)*")


def upgrade_recipe(recipe: Mapping[str, Any]) -> Values:
    """A stored recipe, from a file, a card or a manifest, with today's names. One that has them is unchanged."""
    upgraded = dict(recipe)
    if "companions" in upgraded:
        old = upgraded.pop("companions")
        new = upgraded.get("members")
        upgraded["members"] = old | new if isinstance(old, dict) and isinstance(new, dict) else new or old
    return upgraded


def upgrade_manifest(old: Values, folder: Path) -> Values:
    """The values of the manifest in `folder`, in format 2."""
    values = dict(old)
    stages = values.pop("stages", [])
    if stage := values.pop("stage", None):
        stages = [stage]
    values["files"] = {path: digest for path, digest in old.get("files", {}).items() if not is_ignored(path)}
    values["scores"] = {
        "ensembles" if key == "with_companions" else key: value for key, value in old.get("scores", {}).items()
    }
    if old["recipe"] is None:
        return values | {"members": [], "blend": _blended_models(old["members"], stages)}
    values["recipe"] = upgrade_recipe(old["recipe"])
    values["members"] = _members(old["members"], "")
    values["stacker"] = _stacker(stages[0]) if stages else None
    values["calibration"] = _CALIBRATION if _CALIBRATION in values["files"] else None
    return values | _unfinished_work(values, folder)


def _members(old: Sequence[Values], prefix: str) -> list[Values]:
    """The members of one model, whose names all begin with `prefix`."""
    names = {member["name"] for member in old}
    members = []
    for member in old:
        parsed: Any = _MEMBER_NAME.fullmatch(member["name"].removeprefix(prefix))
        table = parsed["table"] or ""
        level = member["route"]
        generalist = prefix + _name(table, "all")
        flat = upgrade_recipe(member["recipe"])
        flat |= {key: {} for key in flat.keys() & {"members", "specialists"}}
        members.append(
            {key: value for key, value in member.items() if key != "route"}
            | {"table": table, "group": parsed["group"], "fold": parsed["fold"], "level": level, "recipe": flat}
            | {"replaces": generalist if level and generalist in names else None, "starts_from": None, "key": None}
        )
    return members


def _name(table: str, group: str) -> str:
    return f"{table}-{group}" if table else group


def _stacker(stage: Values) -> Values:
    return {key: stage[key] for key in ("name", "base", "scores", "training")} | {"networks_key": None, "key": None}


def _prefix(name: str) -> str:
    return _BLEND_PREFIX.findall(name)[0]  # type: ignore[no-any-return]


def _blended_models(members: Sequence[Values], stages: Sequence[Values]) -> list[Values]:
    models = []
    stacked = set()
    for stage in stages:
        upgraded = _members(
            [member for member in members if member["name"] in stage["members"]], _prefix(stage["name"])
        )
        models.append({"recipe": upgrade_recipe(stage["recipe"]), "members": upgraded, "stacker": _stacker(stage)})
        stacked.update(stage["members"])
    plain = [member for member in members if member["name"] not in stacked]
    for prefix in dict.fromkeys(_prefix(member["name"]) for member in plain):
        upgraded = _members([member for member in plain if _prefix(member["name"]) == prefix], prefix)
        models.append({"recipe": _recipe_of(upgraded), "members": upgraded})
    return [model | {"weight": None} for model in models]


def _recipe_of(members: Sequence[Values]) -> Values:
    """A blend did not keep its models' recipes, so one is put together from the members' own."""
    general = {member["table"]: member for member in members if not member["replaces"]}
    first = general.pop("", None) or general.pop(next(iter(general)))
    tables = {}
    for table, member in general.items():
        differing = {key: value for key, value in member["recipe"].items() if first["recipe"].get(key) != value}
        tables[table] = differing | {"weight": member["weight"] / first["weight"]}
    return dict(first["recipe"], members=tables)


def _unfinished_work(values: Values, folder: Path) -> Values:
    """What the run still lacked: members of the folds or levels that it had begun, and the steps after them."""
    recipe, members = values["recipe"], values["members"]
    groups = {member["group"] for member in members if not member["replaces"]}
    levels = [key.removesuffix("/train") for key in values["data"] if key.endswith("/train")]
    planned = {path.parent.name for path in folder.glob(f"{WORK}/*/checkpoint.safetensors")}
    for table, of_table in {"": {}, **recipe.get("members", {})}.items():
        keys = recipe | of_table
        planned |= {_name(table, group) for group in groups}
        for level, specialist in keys.get("specialists", {}).items():
            if level in levels and not keys["per_level"] and (keys | specialist).get(f"{level}_share", 1):
                planned.add(_name(table, level))
    pending = sorted(planned - {member["name"] for member in members})
    steps = []
    if recipe.get("topic_encoder") and not values["stacker"]:
        steps.append("stacker")
    if recipe.get("calibrate") and not values["calibration"]:
        steps.append("calibration")
    if pending or steps:
        steps.append("scores")
    return {"pending": dict.fromkeys(pending), "pending_steps": steps}


def _has_data(manifest: Manifest, recipe: Recipe, data: Mapping[str, str]) -> bool:
    """Whether the run of `manifest` had the same data, held-out split, parent and teacher."""
    inputs = [key for key in {*data, *ANCESTORS, "unlabelled"} if not key.endswith("encoder")]
    # A task without folds draws its held-out data with the whole recipe's seed, which is not always a member's.
    same_split = "folds" in data or manifest.seed == recipe.seed
    return same_split and all(manifest.data.get(key) == data.get(key) for key in inputs)


def assign_keys(manifest: Manifest, plan: Plan) -> None:
    """Give each part that has no key the key of the planned part that is the same training, if there is one.

    `manifest` is changed in memory only.
    """
    _assign_member_keys(manifest, plan)
    if plan.stacker and manifest.stacker and _has_same_stacker_networks(manifest, plan.recipe, plan.data):
        manifest.stacker.networks_key = plan.stacker.networks_key
        manifest.stacker.key = manifest.stacker_key(*plan.stacker)


def assign_checkpoint_keys(folder: Path, manifest: Manifest, keys: Mapping[str, str]) -> None:
    """Write their `keys` into the checkpoints of a run that is about to go on, and that `manifest` lists without."""
    from spanscore.store.tensors import read_tensors, write_tensors

    for name, key in keys.items():
        path = folder / WORK / name / "checkpoint.safetensors"
        if name in manifest.pending and manifest.pending[name] is None and path.exists():
            tensors, note = read_tensors(path)
            write_tensors(path, tensors, json.dumps({"key": key} | json.loads(note)))


def _assign_member_keys(manifest: Manifest, plan: Plan) -> None:
    recipe, data = plan.recipe, plan.data
    if manifest.recipe is None or not _has_data(manifest, recipe, data):
        return
    for spec, encoder in plan.members:
        for member in manifest.members:
            if member.key or (member.group, bool(member.replaces)) != (spec.group, bool(spec.replaces)):
                continue
            stored = type(recipe).from_dict(member.recipe, MANIFEST)
            if member.base:
                same_encoder = member.base.hashes == encoder
            else:
                # Only the whole folder has a hash, of all of its members' encoders.
                hashes = (data.get("encoder"), content_hash(encoder.values()))
                same_encoder = (
                    manifest.data.get("encoder") in hashes and stored.encoder == spec.recipe.stored()["encoder"]
                )
            if "parent" in data:
                same_start = member.table == spec.table
                same_encoder = True
            else:
                start = manifest.member(member.replaces) if member.replaces else None
                same_start = (start and start.key) == spec.starts_from
            if same_encoder and same_start and stored.training_keys() == spec.recipe.training_keys():
                member.key, member.starts_from = spec.key, spec.starts_from


def _has_same_stacker_networks(manifest: Manifest, recipe: Recipe, data: Mapping[str, str]) -> bool:
    """Whether `manifest` has a stacker without keys whose networks are those that `recipe` would fit on `data`."""
    if manifest.recipe is None or manifest.stacker is None or manifest.stacker.key:
        return False
    theirs, ours = type(recipe).from_dict(manifest.recipe, MANIFEST).stored(), recipe.stored()
    keys = [key for key in ours if key.startswith("stacker_") and key not in ("stacker_inputs", "stacker_cascade")]
    keys += ["topic_length", "seed", "documents", "held_out_share"]
    inputs = [key for key in data if "/" in key] + ["levels", "parent", "topic encoder"]
    same_data = all(manifest.data.get(key) == data.get(key) for key in inputs)
    return same_data and all(theirs[key] == ours[key] for key in keys)
