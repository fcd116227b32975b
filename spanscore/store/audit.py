"""The checks of a model folder that both tasks share, and how checks are reported."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from spanscore.errors import AbsentError, SpanscoreError
from spanscore.recipe import Recipe
from spanscore.store.card import CARD, recipes_of, recipes_on
from spanscore.store.catalogue import find
from spanscore.store.manifest import MANIFEST, Manifest

# The keys of a manifest's `data` that hold another model's fingerprint.
ANCESTORS = ("parent", "teacher")
_GENERATIONS = 20
# The same weights on other hardware differ by rounding, which can flip a boundary or two.
SCORE_TOLERANCE = 0.002
# Training on other hardware takes another path from the first rounding on, like another seed.
RETRAIN_TOLERANCE = 0.02
_WEIGHTS = ".safetensors"

Status = Literal["equal", "within tolerance", "failed", "not checked", "counted"]


@dataclass(frozen=True)
class Check:
    """`counted` is a finding that is shown but is not the model's fault."""

    name: str
    status: Status
    detail: str = ""


def compare(name: str, recorded: float | None, found: float | None, tolerance: float = SCORE_TOLERANCE) -> Check:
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
    """A manifest is a stranger's claim: where it lacks what a check reads, that check fails."""
    try:
        yield from checks
    except AbsentError as error:
        yield Check(name, "not checked", str(error))
    except SpanscoreError as error:
        yield Check(name, "failed", str(error))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        yield Check(name, "failed", f"the record is incomplete or malformed ({type(error).__name__}: {error})")


def file_checks(folder: Path, manifest: Manifest) -> Iterator[Check]:
    faults = manifest.faults(folder, manifest.files)
    faults += [f"{path}: not in the manifest" for path in manifest.strays(folder)]
    yield Check("files", "failed" if faults else "equal", "; ".join(faults) or f"{len(manifest.files)} hashes")


def recipe_checks(folder: Path, manifest: Manifest, kind: type[Recipe]) -> Iterator[Check]:
    """The recipe stands in the manifest, in each member's record and on the hashed card. All must agree."""

    def differing(first: Recipe, second: Mapping[str, Any]) -> str:
        other = kind.from_dict(second, MANIFEST).stored()
        return ", ".join(key for key, value in first.stored().items() if other[key] != value)

    faults, shown = [], recipes_on((folder / CARD).read_text(encoding="utf-8") if (folder / CARD).is_file() else "")
    claimed = recipes_of(manifest)
    # An old blend's card shows no recipe.
    for title in claimed | shown if shown or manifest.recipe else ():
        if title not in claimed or title not in shown:
            faults.append(f"'{title}' is not in both the manifest and {CARD}")
        elif keys := differing(kind.from_dict(claimed[title], MANIFEST), shown[title]):
            faults.append(f"{CARD} has another {keys}")
    if manifest.recipe:
        recipe = kind.from_dict(manifest.recipe, MANIFEST)
        faults += ["the manifest has another seed"] * (manifest.seed != recipe.seed)
        for member in manifest.members:
            part = {part.name: part for part in recipe.parts()}[member.part].of_route(member.route)
            if keys := differing(part.recipe, member.recipe) or "weight" * (member.weight != part.weight):
                faults.append(f"{member.name} has another {keys}")
    if faults or shown:
        yield Check("recipe", "failed" if faults else "equal", "; ".join(faults))
    else:
        yield Check("recipe", "not checked", f"{CARD} shows none")


def ancestors(folder: Path, manifest: Manifest, places: list[Path]) -> dict[str, Path | None]:
    """Where the model's parent and teacher lie, if it has them: in `places` or beside it."""
    places = [*places, folder.resolve().parent]
    return {
        role: find(manifest.data[role], manifest.task, places, folder) for role in ANCESTORS if role in manifest.data
    }


def lineage_checks(
    folder: Path, manifest: Manifest, places: list[Path], *, named: bool, above: str = ""
) -> Iterator[Check]:
    """Follow the parent and the teacher, and theirs. If one was `named`, it is a fault that none is found."""
    found = ancestors(folder, manifest, places)
    for role, ancestor in found.items():
        name, digest = f"{above}{role}", manifest.data[role][:16]
        if ancestor is None:
            status: Status = "failed" if named and not any(found.values()) else "not checked"
            yield Check(name, status, f"no model with the hash {digest} is shipped, beside this one or at --parent")
            continue
        earlier = Manifest.read(ancestor, manifest.task)
        faults = earlier.faults(ancestor, earlier.files)
        yield Check(name, "failed" if faults else "equal", "; ".join(faults) or f"{digest}, in {ancestor}")
        if above.count("'s") < _GENERATIONS:
            yield from lineage_checks(ancestor, earlier, places, named=False, above=f"{name}'s ")


def retrain_checks(manifest: Manifest, score: str, train: Callable[[Path], Manifest]) -> Iterator[Check]:
    """Call `train` with a scratch folder and compare weights or, failing that, each member's `score`."""
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        again = train(Path(scratch) / "model")
    yield compare_hash("retraining: encoder", manifest.data.get("encoder"), again.data["encoder"])
    twins = {member.name: member for member in again.parts}
    for member in manifest.parts:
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
    if as_json:
        return json.dumps(report, indent=1)
    lines = [f"{c['status']:<17}{c['name']}{': ' * bool(c['detail'])}{c['detail']}" for c in report["checks"]]
    skipped = sum(check["status"] == "not checked" for check in report["checks"])
    return "\n".join(
        [*lines, ("Passed" if report["passed"] else "FAILED") + f", with {skipped} not checked" * bool(skipped)]
    )
