"""`audit`: check a model's records and files, load each member, and work out its scores again from the data."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanscore.errors import AbsentError, SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.audit import (
    NEEDS_DATA,
    Check,
    ancestors,
    compare,
    compare_hash,
    file_checks,
    guarded,
    lineage_checks,
    recipe_checks,
    retrain_checks,
    verdict,
)
from spanscore.store.folders import read_manifest, what_is_missing
from spanscore.store.lineage import starting_member
from spanscore.store.manifest import ANCESTORS, MANIFEST, Manifest, Member
from spanscore.store.seen import Seen, Unit, seen_by, trained_on
from spanscore.systems.ensemble import Ensemble
from spanscore.systems.naming import folder_of
from spanscore.systems.opened import OpenModel
from spanscore.task import Audited, D, M, Task
from spanscore.training.jobs import RunOptions
from spanscore.training.teacher import Teacher
from spanscore.workflows.train import run_stages, training_of


def audit(
    task: Task[M, D],
    model: StrPath,
    data: Any = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    device: str = "auto",
    parent: StrPath | None = None,
    against: Any = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Return `passed` and the `checks`. `pan24.audit` describes the arguments."""
    shipped = task.model_type.shipped
    if ((folder := folder_of(model, shipped)) / MANIFEST).is_file():
        manifest = read_manifest(folder, task.model_type.recipe_type.task)
        if not manifest.finished:
            return verdict([Check("finished", "failed", what_is_missing(manifest))])
    opened = task.open(model, Runtime(device, precision="fp32", trust_code=trust_code))
    manifest = opened.manifest
    if retrain and (data is None or manifest.recipe is None):
        raise UsageError("--retrain needs --data, and a trained model rather than a blend.")
    places = [shipped] if parent is None else [folder_of(parent, shipped), shipped]
    audited = Audited[M, D](opened, ancestors(opened.folder, manifest, places))
    if retrain and (lost := [role for role, found in audited.ancestors.items() if found is None]):
        raise UsageError(f"--retrain needs the model's {lost[0]}. Give it with --parent.")
    other = None if against is None else task.read_unlabelled(against)

    checks: list[Check] = []
    if not opened.named_system:
        checks += file_checks(opened.folder, manifest)
        checks += guarded("recipe", recipe_checks(opened.folder, manifest, opened.recipe_type))
        checks += guarded("ancestors", lineage_checks(opened.folder, manifest, places, named=parent is not None))
    given = task.read_recorded(data, opened) if data is not None and verdict(checks)["passed"] else None
    if given is not None:
        checks += _data_checks(task, manifest, given.hashes, str(data))
        if verdict(checks)["passed"]:
            audited.data = given
            audited.jobs = {job.name: job for job in task.recorded_jobs(given, opened)}

    for member in manifest.all_members:
        checks += _member_checks(task, audited, member)
    checks += guarded("systems", _system_checks(opened))
    checks += guarded("scores", task.model_checks(audited))
    if retrain:
        checks += _retraining_checks(task, audited, encoder)
    if other is not None:
        checks += guarded(str(against), _overlap_checks(task, audited, other, str(against)))
    return verdict(checks)


def _data_checks(task: Task[M, D], manifest: Manifest, found: Mapping[str, str], where: str) -> Iterator[Check]:
    for key, recorded in manifest.data.items():
        is_a_model = key in (*ANCESTORS, "unlabelled") or key.endswith(("encoder", "stacker"))
        if is_a_model or not (name := task.data_name(key)):
            continue
        if key in found:
            yield compare_hash(name, recorded, found[key])
        else:
            yield Check(name, "not checked", f"not in {where}")


def _member_checks(task: Task[M, D], audited: Audited[M, D], member: Member) -> Iterator[Check]:
    """Load a member, which checks its probes, and score it again if its data is there."""
    from spanscore.store.probes import TOLERANCE

    assert isinstance(audited.model, Ensemble)
    try:
        ((_, network),) = audited.model.networks([member])
    except SpanscoreError as error:
        yield Check(f"{member.name}: probes", "not checked" if isinstance(error, AbsentError) else "failed", str(error))
        yield Check(f"{member.name}: score", "not checked", "the member did not load")
        return
    yield Check(f"{member.name}: probes", "within tolerance", f"ids equal, scores within {TOLERANCE}")
    if member.name in audited.jobs:
        yield from guarded(f"{member.name}: score", _score_checks(task, audited, member, network))
    else:
        yield Check(f"{member.name}: score", "not checked", NEEDS_DATA)


def _score_checks(task: Task[M, D], audited: Audited[M, D], member: Member, network: Any) -> Iterator[Check]:
    model = audited.model
    job = audited.jobs[member.name]
    job.seen = trained_on(model.folder, model.manifest, member)
    score = job.rescore(network)
    yield compare(f"{member.name}: score", member.scores[task.measure], score)
    if held_out := job.held_out_units():
        scored = [unit for unit in held_out if not job.seen.holds(unit)]
        yield _overlap(
            task, f"{member.name}: scored data that training has seen", _really_seen(audited, member), scored
        )
    yield from task.member_checks(audited, member, score)


def _really_seen(audited: Audited[M, D], member: Member) -> Seen:
    """What a member has seen, from the data and from its ancestors' own records, and not from its own record."""
    model = audited.model
    job = audited.jobs[member.name]
    seen = job.training_data()
    if model.manifest.recipe is None:
        # A blend does not name its models' ancestors, so its members' records stand for them.
        return seen | job.seen
    while job.spec.replaces and "parent" not in audited.ancestors:
        job = audited.jobs[job.spec.replaces]
        seen |= job.training_data()
    for role, folder in audited.ancestors.items():
        if folder is None:
            seen |= Seen(complete=False)
            continue
        ancestor = read_manifest(folder, model.task)
        parts: Sequence[Any] = [*ancestor.all_members, *ancestor.systems]
        if role == "parent":
            parts = [starting_member(ancestor, member, model.manifest)]
        seen |= seen_by(folder, ancestor, parts)
    return seen


def _system_checks(model: OpenModel[Any]) -> Iterator[Check]:
    """A user's own system has no recorded score, so all that can be checked is that it loads."""
    if model.manifest.has_code and not (model.named_system or model.runtime.trust_code):
        yield Check("systems", "not checked", "they hold code, which runs only with --trust-code")
        return
    for record, (_, system) in zip(model.manifest.systems, model.systems(), strict=True):
        system.load()
        yield Check(f"{record.name}: loading", "equal", f"a {record.kind}")
        yield Check(f"{record.name}: training data", "not checked", "we cannot know what an outside system has seen")


def _retraining_checks(task: Task[M, D], audited: Audited[M, D], encoder: StrPath | None) -> Iterator[Check]:
    model = audited.model
    manifest = audited.model.manifest
    has_all_jobs = all(member.name in audited.jobs for member in manifest.members)
    if audited.data is None or not has_all_jobs or "unlabelled" in manifest.data:
        yield Check("retraining", "not checked", NEEDS_DATA)
        return
    losses = {
        m.recipe["loss"]: str(model.folder / m.name / m.recipe["loss"])
        for m in manifest.members
        if m.recipe.get("loss")
    }
    if losses and not model.runtime.trust_code:
        yield Check("retraining", "not checked", "its loss is code, which runs only with --trust-code")
        return
    stored = manifest.recipe or {}
    # A manifest has only the names of local files.
    paths = losses | ({stored["encoder"]: str(encoder)} if encoder else {})
    recipe = model.recipe_type.from_dict(_with_paths(stored, paths), str(model.folder / MANIFEST))
    options = RunOptions(model.runtime.device_name, parent=audited.ancestors.get("parent"))
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        output = Path(scratch) / "model"
        teacher = None
        if folder := audited.ancestors.get("teacher"):
            runtime = Runtime(options.device, trust_code=model.runtime.trust_code)
            teacher = Teacher(task.open(folder, runtime), [], output, options)
        run_stages(task, training_of(task, recipe, audited.data, output, options, teacher), teacher)
        yield from retrain_checks(manifest, read_manifest(output, model.task), task.measure)


def _with_paths(keys: Any, paths: Mapping[str, str]) -> Any:
    """A recipe's `keys`, with a path in place of each encoder's or loss's name that `paths` has."""
    if isinstance(keys, list):
        return [_with_paths(table, paths) for table in keys]
    if not isinstance(keys, dict):
        return keys
    named = {key: paths[keys[key]] for key in ("encoder", "topic_encoder", "loss") if str(keys.get(key)) in paths}
    return {key: _with_paths(value, paths) for key, value in keys.items()} | named


def _overlap_checks(task: Task[M, D], audited: Audited[M, D], other: Sequence[Any], where: str) -> Iterator[Check]:
    """For `--against`: fail if the model has seen `other`, by its record or by its training data."""
    model = audited.model
    seen = audited.model.seen()
    if audited.jobs:
        from_data = Seen.union(job.training_data() for job in audited.jobs.values())
        has_ancestor = bool(audited.ancestors) or model.manifest.recipe is None
        seen = Seen((seen | from_data).hashes, seen.complete or not has_ancestor)
    yield _overlap(task, f"{where}: {task.units} that the model has seen", seen, task.units_in(other))
    if audited.data is not None:
        yield from task.overlap_checks(audited.data, other, where)


def _overlap(task: Task[M, D], name: str, seen: Seen, units: Sequence[Unit]) -> Check:
    count = sum(map(seen.holds, units))
    if count > task.repeated_share * len(units):
        return Check(name, "failed", f"{count:,} of {len(units):,}, so a score on all of them is not held out")
    if not seen.complete:
        return Check(name, "not checked", "the model or an ancestor is absent, or has no record of its training data")
    return Check(name, "counted" if count else "equal", f"{count:,} of {len(units):,}")
