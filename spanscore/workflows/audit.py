"""The part of an audit that both tasks share: the records, and each member loaded again."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanscore.errors import AbsentError, SpanscoreError, UsageError
from spanscore.systems.ensemble import Ensemble
from spanscore.io.files import StrPath
from spanscore.store.audit import Check, ancestors, file_checks, guarded, lineage_checks, recipe_checks
from spanscore.store.catalogue import model_folder
from spanscore.store.folders import read_manifest, what_is_missing
from spanscore.store.lineage import starting_member
from spanscore.store.manifest import Member
from spanscore.store.seen import Seen, Unit, seen_by

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

NEEDS_DATA = "needs --data with the recorded data"


def unfinished(kind: type[Ensemble[Any]], model: StrPath) -> Check | None:
    """The failed check of a `model` whose training has not finished, or None if it has."""
    manifest = read_manifest(model_folder(model, kind.shipped), kind.task)
    return None if manifest.finished else Check("finished", "failed", what_is_missing(manifest))


def _places(model: Ensemble[Any], parent: StrPath | None) -> list[Path]:
    return [model.shipped] if parent is None else [model_folder(parent, model.shipped), model.shipped]


def record_checks(model: Ensemble[Any], parent: StrPath | None) -> list[Check]:
    """Check the files, the recipe and the ancestors of `model`. `parent` is where the user says that one lies."""
    folder, manifest = model.folder, model.manifest
    return [
        *file_checks(folder, manifest),
        *guarded("recipe", recipe_checks(folder, manifest, model.recipe_type)),
        *guarded("ancestors", lineage_checks(folder, manifest, _places(model, parent), named=parent is not None)),
    ]


def found_ancestors(model: Ensemble[Any], parent: StrPath | None, *, required: bool) -> dict[str, Path | None]:
    """The folders of the model's `parent` and `teacher`, for those that it has.

    `required` makes a lost one an error.
    """
    found = ancestors(model.folder, model.manifest, _places(model, parent))
    if required and (lost := [role for role, folder in found.items() if folder is None]):
        raise UsageError(f"--retrain needs the model's {lost[0]}. Give it with --parent.")
    return found


def load_checked(model: Ensemble[Any], member: Member) -> tuple["SpanModel | None", list[Check]]:
    """Load one member, which checks its probes. Returns its network, or None if it did not load, and the checks."""
    from spanscore.store.probes import TOLERANCE

    name = f"{member.name}: probes"
    try:
        ((_, network),) = model.networks([member])
    except SpanscoreError as error:
        failure = Check(name, "not checked" if isinstance(error, AbsentError) else "failed", str(error))
        return None, [failure, Check(f"{member.name}: score", "not checked", "the member did not load")]
    return network, [Check(name, "within tolerance", f"ids equal, scores within {TOLERANCE}")]


def probe_checks(model: Ensemble[Any]) -> Iterator[Check]:
    """What can be checked of each member without the training data."""
    for member in model.manifest.all_members:
        network, checks = load_checked(model, member)
        yield from checks
        if network:
            yield Check(f"{member.name}: score", "not checked", NEEDS_DATA)
        del network


def leak_check(
    model: Ensemble[Any], member: Member, scored: Sequence[Unit], seen: Seen, ancestors: dict[str, Path | None]
) -> Check:
    """Check that nothing behind a member's recorded score has seen the units that were scored.

    Args:
        model: The audited model.
        member: One of its members.
        scored: The held-out units that its score counts.
        seen: What it trained on itself, as worked out from the data rather than read from its record.
        ancestors: As from `found_ancestors`. Their own records are read, and not the model's copy of them.
    """
    name = f"{member.name}: scored data that training has seen"
    for role, folder in ancestors.items():
        if folder is None:
            seen |= Seen(complete=False)
            continue
        earlier = read_manifest(folder, model.task)
        members = [starting_member(earlier, member)] if role == "parent" else earlier.all_members
        seen |= seen_by(folder, earlier, members)
    return _overlap(model, name, seen, scored)


def overlap_check(model: Ensemble[Any], units: Sequence[Unit], name: str, training: Seen | None) -> Check:
    """For `--against`: fail if `model` has seen any of `units`.

    `training` is its training data, if the user gave it.
    """
    seen = model.seen()
    if not seen.hashes and training:
        seen = Seen(training.hashes, complete=not any(role in model.manifest.data for role in ("parent", "teacher")))
    return _overlap(model, name, seen, units)


def _overlap(model: Ensemble[Any], name: str, seen: Seen, units: Sequence[Unit]) -> Check:
    count = sum(map(seen.holds, units))
    if count > model.repeated_share * len(units):
        return Check(name, "failed", f"{count:,} of {len(units):,}, so a score on all of them is not held out")
    if not seen.complete:
        return Check(name, "not checked", "the model or an ancestor is absent, or has no record of its training data")
    return Check(name, "counted" if count else "equal", f"{count:,} of {len(units):,}")
