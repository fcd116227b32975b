"""Auditing a style change model against its manifest and its training data."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.pan.corpus import Document
from evaluator.pan.layout import LEVELS
from pan24.model import open_finished
from pan24.prediction import SHIPPED
from pan24.recipe import TASK, Recipe
from pan24.training import plan_jobs, read_data, train_levels
from spanscore.errors import AbsentError, SpanscoreError, UsageError
from spanscore.inference.ensemble import model_folder
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.audit import Check, compare, compare_hash, file_checks, member_checks, retrain_checks, verdict
from spanscore.store.manifest import MANIFEST, Manifest, Member

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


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
    manifest = open_finished(folder)
    if retrain and data is None:
        raise UsageError("--retrain needs --data.")
    checks = list(file_checks(folder, manifest))
    if data is None:
        checks += member_checks(folder, manifest, Recipe, device, None)
        return verdict([*checks, *_stacker_checks(folder, manifest, None, device)])

    stored = manifest.members[0].recipe
    named = [key for key in ("encoder", "topic_encoder") if encoder and stored.get(key) == stored["encoder"]]
    recipe = Recipe.from_dict(stored | dict.fromkeys(named, encoder), str(folder / MANIFEST))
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
    checks += _stacker_checks(folder, manifest, jobs["all"].held_out if "all" in jobs else None, device)
    if retrain and all(member.name in jobs for member in manifest.members):
        again = [jobs[member.name] for member in manifest.members]
        checks += retrain_checks(manifest, "macro_f1", lambda out: train_levels(recipe, again, hashes, out, device))
    elif retrain:
        checks.append(Check("retraining", "not checked", "needs --data with the recorded data"))
    return verdict(checks)


def _stacker_checks(
    folder: Path, manifest: Manifest, held_out: Sequence[Document] | None, device: str
) -> Iterator[Check]:
    if not (stage := manifest.stage):
        return
    from pan24.stacker.storage import load_stacker
    from pan24.stacker.training import mix
    from spanscore.store.probes import TOLERANCE

    runtime = Runtime(device)
    try:
        stacker, topics = load_stacker(folder, manifest, stage, runtime.device)
    except SpanscoreError as error:
        yield Check(f"{stage.name}: probes", "not checked" if isinstance(error, AbsentError) else "failed", str(error))
        return
    yield Check(f"{stage.name}: probes", "within tolerance", f"scores within {TOLERANCE}")
    if held_out is None:
        yield Check(f"{stage.name}: score", "not checked", "needs --data with the recorded data")
        return
    try:
        found = mix(stacker, topics.of([text for d in held_out for text in d.paragraphs]), held_out, folder, runtime)
    except SpanscoreError:
        yield Check(f"{stage.name}: score", "not checked", "the member did not load")
        return
    yield compare(f"{stage.name}: score", stage.scores["macro_f1"], found["macro_f1"])
    yield compare(f"{stage.name}: score in the summary", manifest.scores[stage.name]["macro_f1"], found["macro_f1"])
