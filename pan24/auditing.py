"""Auditing a style change model against its manifest and its training data."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.pan.corpus import Document
from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import read_unlabelled, seen_in
from pan24.distillation import Lessons
from pan24.jobs import Level, plan_jobs, read_data
from pan24.model import Model
from pan24.recipe import TASK, Recipe
from pan24.training import score_before, train_levels
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.auditing import NEEDS_DATA, found_ancestors, member_checks, record_checks
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.audit import SCORE_TOLERANCE, Check, compare, compare_hash, guarded, retrain_checks, verdict
from spanscore.store.manifest import MANIFEST, Manifest, Member, Stage
from spanscore.training.jobs import RunOptions

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


@checked
def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    parent: StrPath | None = None,
    against: StrPath | None = None,
    split: str | None = None,
) -> dict[str, Any]:
    """Check `model`'s files and probes and, given its training `data`, its scores and repeated text.

    `against` is documents of any year, in `split`: the audit counts how much of them the training data holds.
    """
    opened = Model(model, Runtime(device, precision="fp32"))
    folder, manifest = opened.folder, opened.manifest
    if (retrain or against is not None) and (data is None or manifest.recipe is None):
        raise UsageError("--retrain and --against need --data, and a trained model rather than a blend.")
    checks, ancestors = record_checks(opened, parent), found_ancestors(opened, parent, required=retrain)
    if data is None or manifest.recipe is None or any(c.name == "recipe" and c.status == "failed" for c in checks):
        return verdict([*checks, *member_checks(opened, None), *_stacker_checks(opened, None, ancestors)])

    stored = manifest.recipe
    named = [key for key in ("encoder", "topic_encoder") if encoder and stored.get(key) == stored["encoder"]]
    recipe = Recipe.from_dict(stored | dict.fromkeys(named, encoder), str(folder / MANIFEST))
    levels = [level for level in LEVELS if f"{level}/train" in manifest.data]
    training, validation = read_data(
        data, recipe, levels[0] if len(levels) == 1 else None, keep_blank_lines=keep_blank_lines
    )
    training = [document for document in training if document.level in levels or not levels]
    planned, hashes = plan_jobs(training, validation, recipe, str(data))
    for key, recorded in manifest.data.items():
        if "/" in key:
            absent = Check(f"data: {key}", "not checked", f"not in {data}")
            checks.append(compare_hash(absent.name, recorded, hashes[key]) if key in hashes else absent)
    same = verdict(checks)["passed"] and hashes.get("levels") == manifest.data.get("levels")
    jobs = {job.name: job for job in planned if same}

    checks += member_checks(opened, lambda member, network: _member_checks(manifest, member, network, jobs))
    checks += _stacker_checks(opened, jobs["all"].held_out if "all" in jobs else None, ancestors)
    if "before" in manifest.scores and jobs and (earlier := ancestors.get("parent")):
        found = score_before(Model(earlier, opened.runtime), planned).get("before", {}).get("macro_f1")
        checks.append(compare("the parent's score", manifest.scores["before"].get("macro_f1"), found))
    if against is not None:
        checks += _overlap(training, read_unlabelled(against, split, keep_blank_lines=keep_blank_lines), str(against))
    if retrain and all(member.name in jobs for member in manifest.members) and "unlabelled" not in manifest.data:
        again = [job for job in planned if any(member.name == job.name for member in manifest.members)]
        options, teacher = RunOptions(device, parent=ancestors.get("parent")), ancestors.get("teacher")

        def retrained(out: Path) -> Manifest:
            lessons = Lessons(Model(teacher, Runtime(device)), [], out, options) if teacher else None
            for job in again:
                job.lessons = lessons
            return train_levels(recipe, again, hashes, out, options) or Manifest.read(out, TASK)

        checks += retrain_checks(manifest, "macro_f1", retrained)
    elif retrain:
        checks.append(Check("retraining", "not checked", NEEDS_DATA))
    return verdict(checks)


def _member_checks(
    manifest: Manifest, member: Member, network: "SpanModel", jobs: Mapping[str, Level]
) -> Iterator[Check]:
    if not (job := jobs.get(member.name)):
        yield Check(f"{member.name}: score", "not checked", NEEDS_DATA)
        return
    yield from _recorded(manifest, member, job.validate(network))
    read = job.ever_read()
    seen = {pair for document in read for pair in document.pairs()}
    held_out = [pair for document in job.held_out for pair in document.pairs()]
    repeated = f"{sum(pair in seen for pair in held_out):,} of {len(held_out):,}"
    yield Check(f"{member.name}: held-out pairs that training repeats", "counted", repeated)


def _recorded(manifest: Manifest, part: Member | Stage, found: float | None) -> Iterator[Check]:
    yield compare(f"{part.name}: score", part.scores["macro_f1"], found)
    yield compare(f"{part.name}: score in the summary", manifest.scores[part.name]["macro_f1"], found)


def _overlap(
    training: Sequence[Document], other: Sequence[tuple[str | None, list[str]]], where: str
) -> Iterator[Check]:
    known = seen_in((d.paragraphs for d in training), (text for _, texts in other for text in texts))
    for level in dict.fromkeys(level for level, _ in other):
        lines = [text for own, texts in other if own == level for text in texts]
        count = f"{sum(text in known for text in lines):,} of {len(lines):,}"
        yield Check(f"{where}, {level or 'all'}: lines that the training data holds", "counted", count)


def _stacker_checks(
    model: Model, held_out: Sequence[Document] | None, ancestors: Mapping[str, Path | None]
) -> Iterator[Check]:
    from pan24.stacker.training import mix
    from spanscore.store.probes import TOLERANCE

    def probed(stage: Stage) -> Iterator[Check]:
        model.stacker(stage)
        yield Check(f"{stage.name}: probes", "within tolerance", f"scores within {TOLERANCE}")

    def rescored(stage: Stage, documents: Sequence[Document]) -> Iterator[Check]:
        own, members = model.stacker(stage), model.manifest.members
        own.stacker.mixing.zero_()
        if earlier := ancestors.get("parent"):
            parent = Model(earlier, model.runtime)
            for other in (parent.stacker(theirs).stacker for theirs in parent.manifest.stages):
                if other.idf.equal(own.stacker.idf) and other.levels == own.stacker.levels:
                    own.stacker.mixing.copy_(other.mixing)
        found = mix(own.stacker, own.topics, documents, members, model.member_scores, model.recipe_of(stage))
        yield from _recorded(model.manifest, stage, found["macro_f1"])
        for level, value in found["by_level"].items():
            for record in (stage.scores, model.manifest.scores[stage.name]):
                # A level has a third of the boundaries, so one that flips counts three times as much.
                if (
                    check := compare(f"{stage.name}: {level}", record["by_level"][level], value, 3 * SCORE_TOLERANCE)
                ).status == "failed":
                    yield check

    for stage in model.manifest.stages:
        yield from (checks := list(guarded(f"{stage.name}: probes", probed(stage))))
        if checks[0].status != "within tolerance":
            continue
        if held_out is None or ("parent" in ancestors and not ancestors["parent"]):
            yield Check(f"{stage.name}: score", "not checked", "needs --parent" if held_out else NEEDS_DATA)
        else:
            yield from guarded(f"{stage.name}: score", rescored(stage, held_out))
