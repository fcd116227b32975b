"""Auditing a style change model against its manifest and its training data."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from evaluator.layout import LEVELS
from pan24.prediction import SHIPPED
from pan24.recipe import TASK, Recipe
from pan24.training import plan_jobs, read_data, train_levels
from spanscore.audit import Check, compare, compare_hash, file_checks, member_checks, retrain_checks, verdict
from spanscore.ensemble import model_folder, open_model
from spanscore.errors import UsageError
from spanscore.files import StrPath
from spanscore.manifest import MANIFEST, Member

if TYPE_CHECKING:
    from spanscore.model import SpanModel


def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Check `model`'s files and probes and, given its training `data`, its scores and repeated pairs."""
    folder = model_folder(model, SHIPPED, TASK)
    manifest = open_model(folder, TASK)
    if retrain and data is None:
        raise UsageError("--retrain needs --data.")
    checks = list(file_checks(folder, manifest))
    if data is None:
        return verdict([*checks, *member_checks(folder, manifest, Recipe, device, None)])

    stored = manifest.members[0].recipe
    recipe = Recipe.from_dict(stored | ({"encoder": encoder} if encoder else {}), str(folder / MANIFEST))
    levels = [level for level in LEVELS if f"{level}/train" in manifest.data]
    training, validation = read_data(
        data, recipe, levels[0] if len(levels) == 1 else None, keep_blank_lines=keep_blank_lines
    )
    planned, hashes = plan_jobs([d for d in training if d.level in levels or not levels], validation, recipe, str(data))
    for key, recorded in manifest.data.items():
        if "/" in key:
            absent = Check(f"data: {key}", "not checked", f"not in {data}")
            checks.append(compare_hash(absent.name, recorded, hashes[key]) if key in hashes else absent)
    same = verdict(checks)["passed"] and hashes.get("levels") == manifest.data.get("levels")
    jobs = {job.name: job for job in planned if same}

    def rescore(member: Member, network: "SpanModel") -> Iterator[Check]:
        if member.name not in jobs:
            yield Check(f"{member.name}: score", "not checked", "needs --data with the recorded data")
            return
        job = jobs[member.name]
        found = job.validate(network)
        yield compare(f"{member.name}: score", member.scores["macro_f1"], found)
        yield compare(f"{member.name}: score in the summary", manifest.scores[member.name]["macro_f1"], found)
        seen = {pair for document in job.training for pair in document.pairs()}
        held_out = [pair for document in job.held_out for pair in document.pairs()]
        repeated = f"{sum(pair in seen for pair in held_out):,} of {len(held_out):,}"
        yield Check(f"{member.name}: held-out pairs that training repeats", "counted", repeated)

    checks += member_checks(folder, manifest, Recipe, device, rescore)
    if retrain and all(member.name in jobs for member in manifest.members):
        again = [jobs[member.name] for member in manifest.members]
        checks += retrain_checks(manifest, "macro_f1", lambda out: train_levels(recipe, again, hashes, out, device))
    elif retrain:
        checks.append(Check("retraining", "not checked", "needs --data with the recorded data"))
    return verdict(checks)
