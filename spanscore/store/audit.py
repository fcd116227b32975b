"""The checks of a model folder that both tasks share, and how checks are reported."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from spanscore.errors import AbsentError, SpanscoreError
from spanscore.recipe import Recipe
from spanscore.store.manifest import MANIFEST, WORK, Manifest, Member

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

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


def file_checks(folder: Path, manifest: Manifest) -> Iterator[Check]:
    faults = manifest.faults(folder, manifest.files)
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    strays = sorted(path for path in present - {MANIFEST, *manifest.files} if not path.startswith(f"{WORK}/"))
    faults += [f"{path}: not in the manifest" for path in strays]
    yield Check("files", "failed" if faults else "equal", "; ".join(faults) or f"{len(manifest.files)} hashes")


def member_checks(
    folder: Path,
    manifest: Manifest,
    recipe_type: type[Recipe],
    device: str,
    rescore: Callable[[Member, "SpanModel"], Iterator[Check]] | None,
) -> Iterator[Check]:
    """Load each member, which checks its probes, and hand it to `rescore`."""
    from spanscore.hardware.devices import choose_device
    from spanscore.store.members import load_member
    from spanscore.store.probes import TOLERANCE

    target = choose_device(device)
    for member in manifest.members:
        name = f"{member.name}: probes"
        try:
            recipe = recipe_type.from_dict(member.recipe, str(folder / MANIFEST))
            model = load_member(folder, manifest, member, recipe, target)
        except SpanscoreError as error:
            yield Check(name, "not checked" if isinstance(error, AbsentError) else "failed", str(error))
            yield Check(f"{member.name}: score", "not checked", "the member did not load")
            continue
        yield Check(name, "within tolerance", f"ids equal, scores within {TOLERANCE}")
        if rescore:
            yield from rescore(member, model)
        else:
            yield Check(f"{member.name}: score", "not checked", "needs --data with the recorded data")
        del model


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
