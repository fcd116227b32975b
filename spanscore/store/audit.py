"""The checks of a model folder that both tasks share, and how checks are reported."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from spanscore.errors import AbsentError, SpanscoreError
from spanscore.plan import Group, plan_members
from spanscore.recipe import Recipe
from spanscore.settings import Settings
from spanscore.store.card import CARD, recipes_of, recipes_on
from spanscore.store.catalogue import find
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import ANCESTORS, MANIFEST, Manifest
from spanscore.store.seen import seen_by, trained_on

_GENERATIONS = 20
# The same weights on other hardware differ by rounding, which can flip a boundary or two.
SCORE_TOLERANCE = 0.002
# Training on other hardware takes another path from the first rounding on, like another seed.
RETRAIN_TOLERANCE = 0.02
_WEIGHTS = ".safetensors"
NEEDS_DATA = "needs --data with the recorded data"

Status = Literal["equal", "within tolerance", "failed", "not checked", "counted"]


@dataclass(frozen=True)
class Check:
    """One line of an audit. The status `counted` is for a finding that is shown but is not the model's fault."""

    name: str
    status: Status
    detail: str = ""


def compare(name: str, recorded: float | None, found: float | None, tolerance: float = SCORE_TOLERANCE) -> Check:
    """Check a score that was `found` again against the `recorded` one. None is a score that does not exist."""
    detail = f"recorded {recorded}, found {found}"
    if recorded is None or found is None:
        return Check(name, "equal" if recorded == found else "failed", detail)
    gap = abs(recorded - found)
    if gap < 1e-9:
        return Check(name, "equal", f"{found:.6f}")
    return Check(name, "within tolerance" if gap <= tolerance else "failed", f"{detail}, tolerance {tolerance}")


def compare_hash(name: str, recorded: str | None, found: str) -> Check:
    if recorded == found:
        return Check(name, "equal", found[:16])
    return Check(name, "failed", f"recorded {str(recorded)[:16]}, found {found[:16]}")


def guarded(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    """Run `checks`.

    A manifest may come from anyone, so an error in them is a failed check called `name`, not a crash.
    """
    try:
        yield from checks
    except AbsentError as error:
        yield Check(name, "not checked", str(error))
    except SpanscoreError as error:
        yield Check(name, "failed", str(error))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        yield Check(name, "failed", f"the record is incomplete or malformed ({type(error).__name__}: {error})")


def file_checks(folder: Path, manifest: Manifest) -> Iterator[Check]:
    """Every listed file must have its recorded hash, and there must be no others."""
    faults = manifest.faults(folder, manifest.files)
    faults += [f"{path}: not in the manifest" for path in manifest.unlisted_files(folder)]
    yield Check("files", "failed" if faults else "equal", "; ".join(faults) or f"{len(manifest.files)} hashes")


def recipe_checks(folder: Path, manifest: Manifest, kind: type[Settings]) -> Iterator[Check]:
    """The recipe stands in the manifest, in each member's record and on the hashed card. All must agree."""
    card = (folder / CARD).read_text(encoding="utf-8") if (folder / CARD).is_file() else ""
    faults = []
    shown = recipes_on(card, kind)
    claimed = recipes_of(manifest)
    if manifest.recipe is None and not shown:
        yield Check("recipe", "not checked", f"{CARD} shows none")
        return
    for title in claimed | shown:
        if title not in claimed or title not in shown:
            faults.append(f"'{title}' is not in both the manifest and {CARD}")
            continue
        recipes = [kind.from_dict(values[title], MANIFEST) for values in (claimed, shown)]
        if manifest.recipe is None:
            recipes = [recipe.flat() for recipe in recipes if isinstance(recipe, Recipe)]
        if keys := _differing_keys(*recipes):
            faults.append(f"{CARD} has another {keys}")
    if manifest.recipe and isinstance(whole := kind.from_dict(manifest.recipe, MANIFEST), Recipe):
        faults += _member_faults(manifest, whole)
    yield Check("recipe", "failed" if faults else "equal", "; ".join(faults))


def _differing_keys(first: Settings, second: Settings) -> str:
    other = second.stored()
    return ", ".join(key for key, value in first.stored().items() if other[key] != value)


def _member_faults(manifest: Manifest, recipe: Recipe) -> Iterator[str]:
    """How the members differ from those that `recipe` plans for the same folds and levels."""
    if manifest.seed != recipe.seed:
        yield "the manifest has another seed"
    groups = dict.fromkeys(Group(m.group, m.fold, m.level) for m in manifest.members if not m.replaces)
    levels = [key.removesuffix("/train") for key in manifest.data if key.endswith("/train")]
    planned = {spec.name: spec for spec in plan_members(recipe, list(groups), levels)}
    for name, spec in planned.items():
        if manifest.member(name) is None:
            yield f"{name} is missing"
            continue
        member: Any = manifest.member(name)
        fields = [f for f in ("table", "fold", "level", "weight", "replaces") if getattr(member, f) != getattr(spec, f)]
        if keys := _differing_keys(spec.recipe, type(recipe).from_dict(member.recipe, MANIFEST)) or ", ".join(fields):
            yield f"{name} has another {keys}"
    yield from (f"the recipe has no member {m.name}" for m in manifest.members if m.name not in planned)


def ancestors(folder: Path, manifest: Manifest, places: list[Path]) -> dict[str, Path | None]:
    """Where the model's parent and teacher lie, if it has them: in `places` or beside it."""
    places = [*places, folder.resolve().parent]
    return {
        role: find(manifest.data[role], manifest.task, places, folder) for role in ANCESTORS if role in manifest.data
    }


def lineage_checks(
    folder: Path, manifest: Manifest, places: list[Path], *, named: bool, above: str = ""
) -> Iterator[Check]:
    """Find the model's parent and teacher, and theirs in turn, and check their files.

    Args:
        folder: The model folder.
        manifest: Its manifest.
        places: The folders to look in, besides the one that holds the model.
        named: Whether the user named an ancestor, in which case it is a fault that none is found.
        above: The start of the checks' names, as "parent's ".
    """
    found = ancestors(folder, manifest, places)
    for role, ancestor in found.items():
        name = f"{above}{role}"
        digest = manifest.data[role][:16]
        if ancestor is None:
            status: Status = "failed" if named and not any(found.values()) else "not checked"
            yield Check(name, status, f"no model with the hash {digest} is shipped, beside this one or at --parent")
            continue
        earlier = read_manifest(ancestor, manifest.task)
        faults = earlier.faults(ancestor, earlier.files)
        yield Check(name, "failed" if faults else "equal", "; ".join(faults) or f"{digest}, in {ancestor}")
        if not faults and not above:
            yield _inheritance_check(folder, manifest, role, ancestor, earlier)
        if above.count("'s") < _GENERATIONS:
            yield from lineage_checks(ancestor, earlier, places, named=False, above=f"{name}'s ")


def _inheritance_check(folder: Path, manifest: Manifest, role: str, ancestor: Path, earlier: Manifest) -> Check:
    """Each member must count as seen all that its teacher saw, or all that one member of its parent saw."""
    name = f"what the {role} has seen"
    sources = [[member] for member in earlier.all_members] if role == "parent" else [earlier.all_members]
    inherited = [seen_by(ancestor, earlier, members) for members in sources]
    for member in manifest.members:
        recorded = trained_on(folder, manifest, member)
        if not recorded.hashes or not all(seen.hashes for seen in inherited):
            return Check(name, "not checked", f"this model or its {role} has no record of its training data")
        if not any(seen.hashes <= recorded.hashes for seen in inherited):
            return Check(name, "failed", f"the record of what {member.name} has seen lacks some of it")
    return Check(name, "equal", "in every member's record")


def retrain_checks(manifest: Manifest, again: Manifest, score: str) -> Iterator[Check]:
    """Compare a model with one that was trained `again`: the weights or, if they differ, each part's `score`."""
    if "encoder" in again.data:
        yield compare_hash("retraining: encoder", manifest.data.get("encoder"), again.data["encoder"])
    twins = {member.name: member for member in again.trained_parts}
    for member in manifest.trained_parts:
        name = f"{member.name}: retrained"
        weights = [path for path in manifest.files_of(member) if path.endswith(_WEIGHTS)]
        if all(again.files.get(path) == manifest.files[path] for path in weights):
            yield Check(name, "equal", "the same weights, byte for byte")
        elif member.scores[score] is None:
            yield Check(name, "failed", "other weights, and no held-out score to compare")
        else:
            check = compare(name, member.scores[score], twins[member.name].scores[score], RETRAIN_TOLERANCE)
            status: Status = "failed" if check.status == "failed" else "within tolerance"
            yield Check(name, status, f"other weights; score: {check.detail}")


def verdict(checks: Sequence[Check]) -> dict[str, Any]:
    """What `audit --json` prints."""
    return {"passed": all(check.status != "failed" for check in checks), "checks": [asdict(check) for check in checks]}


def render(report: dict[str, Any], *, as_json: bool) -> str:
    """The text that `audit` prints for a `verdict`."""
    if as_json:
        return json.dumps(report, indent=1)
    lines = []
    for check in report["checks"]:
        detail = f": {check['detail']}" if check["detail"] else ""
        lines.append(f"{check['status']:<17}{check['name']}{detail}")
    summary = "Passed" if report["passed"] else "FAILED"
    if skipped := sum(check["status"] == "not checked" for check in report["checks"]):
        summary += f", with {skipped} not checked"
    return "\n".join([*lines, summary])
