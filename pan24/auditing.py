"""Auditing a style change model against its manifest and its training data."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.pan.corpus import Document, document_units
from evaluator.pan.layout import LEVELS
from evaluator.pan.repeats import read_unlabelled, seen_in
from pan24.distillation import Teacher, Unlabelled
from pan24.jobs import LevelJob, Split, plan_jobs, read_data, seen_in_training, split_documents, units_of, unseen
from pan24.model import Model
from authorship.passages.training import detector_scores
from authorship.passages.storage import PROBE_TOLERANCE
from pan24.recipe import TASK, Recipe
from pan24.training import score_before, train_model
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference import auditing
from spanscore.inference.auditing import NEEDS_DATA
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath
from spanscore.store.audit import SCORE_TOLERANCE, Check, compare, compare_hash, guarded, retrain_checks, verdict
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import MANIFEST, Manifest, Member, Part, WholeModel
from spanscore.store.seen import Seen, trained_on
from spanscore.training.jobs import RunOptions

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

# The folders of a model's `parent` and `teacher`, or None where one was not found.
Ancestors = dict[str, Path | None]
# A rate counts some hundred documents, of which rounding may flip one or two.
_RATE_TOLERANCE = 0.02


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
    """Check a model's files and probes and, given its training data, its scores and leaks.

    Args:
        model: A shipped model's name, or a model folder.
        data: What it was trained on.
        retrain: Also trains it again, and compares.
        encoder: For `retrain`, the encoder's folder if it was a local one.
        keep_blank_lines: As in its training.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        parent: Its parent or teacher, if that is neither shipped nor beside it.
        against: Documents of any year. The audit fails if the model has seen more than one in ten.
        split: The split of `against`.

    Returns:
        `passed`, and the `checks`, each with its `name`, `status` and `detail`.
    """
    if failure := auditing.unfinished(Model, model):
        return verdict([failure])
    opened = Model(model, Runtime(device, precision="fp32"))
    manifest = opened.manifest
    if retrain and (data is None or manifest.recipe is None):
        raise UsageError("--retrain needs --data, and a trained model rather than a blend.")
    checks = auditing.record_checks(opened, parent)
    ancestors = auditing.found_ancestors(opened, parent, required=retrain)
    other = None if against is None else read_unlabelled(against, split, keep_blank_lines=keep_blank_lines)

    training: list[Document] = []
    if data is None or manifest.recipe is None or any(c.name == "recipe" and c.status == "failed" for c in checks):
        checks += auditing.probe_checks(opened)
        checks += _stacker_checks(opened, None, ancestors)
        checks += guarded("detector", _detector_checks(opened, None))
    else:
        stored = manifest.recipe
        local = [key for key in ("encoder", "topic_encoder") if encoder and stored.get(key) == stored["encoder"]]
        recipe = Recipe.from_dict(stored | dict.fromkeys(local, encoder), str(opened.folder / MANIFEST))
        levels = [level for level in LEVELS if f"{level}/train" in manifest.data]
        only = levels[0] if len(levels) == 1 else None
        training, validation = read_data(data, recipe, only, keep_blank_lines=keep_blank_lines)
        training = [document for document in training if document.level in levels or not levels]
        documents = split_documents(training, validation, recipe, str(data))
        checks += _hash_checks(manifest, documents, str(data))
        same_data = verdict(checks)["passed"] and documents.hashes.get("levels") == manifest.data.get("levels")
        jobs = {job.name: job for job in plan_jobs(documents, recipe)} if same_data and manifest.members else {}
        checks += _score_checks(opened, documents, jobs, ancestors)
        checks += guarded("detector", _detector_checks(opened, (documents, recipe) if same_data else None))
        has_data = same_data and all(member.name in jobs for member in manifest.members)
        if retrain and has_data and "unlabelled" not in manifest.data:
            checks += retrain_checks(manifest, _retrained(recipe, documents, ancestors, device), "macro_f1")
        elif retrain:
            checks.append(Check("retraining", "not checked", NEEDS_DATA))
    if other is not None:
        checks += guarded(str(against), _overlap_checks(opened, training, other, str(against)))
    return verdict(checks)


def _hash_checks(manifest: Manifest, documents: Split, where: str) -> Iterator[Check]:
    for key, recorded in manifest.data.items():
        if key.endswith(("/train", "/validation")):
            if key in documents.hashes:
                yield compare_hash(f"data: {key}", recorded, documents.hashes[key])
            else:
                yield Check(f"data: {key}", "not checked", f"not in {where}")


def _score_checks(
    model: Model, documents: Split, jobs: Mapping[str, LevelJob], ancestors: Ancestors
) -> Iterator[Check]:
    """Score again each member that has one of `jobs`, the stacker and the parent."""
    for member in model.manifest.members:
        network, checks = auditing.load_checked(model, member)
        yield from checks
        if network and member.name in jobs:
            yield from guarded(f"{member.name}: score", _member_checks(model, member, network, jobs, ancestors))
        elif network:
            yield Check(f"{member.name}: score", "not checked", NEEDS_DATA)
        del network
    yield from _stacker_checks(model, documents.all_held_out if jobs else None, ancestors)
    if "before" in model.manifest.scores and jobs and (earlier := ancestors.get("parent")):
        found = score_before(Model(earlier, model.runtime), documents) or {}
        yield compare("the parent's score", model.manifest.scores["before"].get("macro_f1"), found.get("macro_f1"))


def _member_checks(
    model: Model, member: Member, network: "SpanModel", jobs: Mapping[str, LevelJob], ancestors: Ancestors
) -> Iterator[Check]:
    job = jobs[member.name]
    job.seen = trained_on(model.folder, model.manifest, member)
    yield from _recorded_score_checks(model.manifest, member, job.validate(network))
    trained, start = job.training_data(), job
    while start.spec.replaces and "parent" not in ancestors:
        start = jobs[start.spec.replaces]
        trained |= start.training_data()
    scored = unseen(job.held_out, job.seen)
    yield auditing.leak_check(model, member, units_of(scored), trained, ancestors)
    training_pairs = {pair for document in job.ever_read() for pair in document.pairs()}
    pairs = [pair for document in scored for pair in document.pairs()]
    repeated = f"{sum(pair in training_pairs for pair in pairs):,} of {len(pairs):,}"
    yield Check(f"{member.name}: held-out pairs that training repeats", "counted", repeated)


def _recorded_score_checks(manifest: Manifest, part: Part, found: float | None) -> Iterator[Check]:
    yield compare(f"{part.name}: score", part.scores["macro_f1"], found)
    yield compare(f"{part.name}: score in the summary", manifest.scores[part.name]["macro_f1"], found)


def _detector_checks(model: Model, run: tuple[Split, Recipe] | None) -> Iterator[Check]:
    """Load a passage detector and, given the data and the recipe of its `run`, score it again."""
    if (record := model.manifest.detector) is None or model.detector is None:
        return
    yield Check(f"{record.name}: probes", "within tolerance", f"scores within {PROBE_TOLERANCE}")
    if run is None:
        yield Check(f"{record.name}: score", "not checked", NEEDS_DATA)
        return
    documents, recipe = run
    held_out, training = documents.all_held_out, [d.paragraphs for own in documents.training.values() for d in own]
    found = detector_scores(model.detector, held_out, seen_in_training(training, held_out), recipe)
    yield from _recorded_score_checks(model.manifest, record, found["macro_f1"])
    for genre, rates in model.manifest.scores[record.name]["by_genre"].items():
        for name, rate in rates.items():
            yield compare(f"{record.name}: {genre}, {name}", rate, found["by_genre"][genre][name], _RATE_TOLERANCE)


def _stacker_checks(model: Model, held_out: Sequence[Document] | None, ancestors: Ancestors) -> Iterator[Check]:
    for whole in model.manifest.models:
        if whole.stacker is None:
            continue
        name = whole.stacker.name
        yield from (checks := list(guarded(f"{name}: probes", _stacker_probe_check(model, whole, name))))
        if checks[0].status != "within tolerance":
            continue
        if held_out is None:
            yield Check(f"{name}: score", "not checked", NEEDS_DATA)
        elif "parent" in ancestors and not ancestors["parent"]:
            yield Check(f"{name}: score", "not checked", "needs --parent")
        else:
            yield from guarded(f"{name}: score", _stacker_score_checks(model, whole, held_out, ancestors.get("parent")))


def _stacker_probe_check(model: Model, whole: WholeModel, name: str) -> Iterator[Check]:
    from spanscore.store.probes import TOLERANCE

    model.stacker_of(whole)
    yield Check(f"{name}: probes", "within tolerance", f"scores within {TOLERANCE}")


def _stacker_score_checks(
    model: Model, whole: WholeModel, held_out: Sequence[Document], parent: Path | None
) -> Iterator[Check]:
    from pan24.stacker.training import inherited_stacker, mean_of, mix

    loaded, record, recipe = model.stacker_of(whole), whole.stacker, model.recipe_of(whole)
    if loaded is None or record is None:
        return
    inherited = inherited_stacker(parent, recipe)
    loaded.stacker.reset_mixing(inherited.load() if inherited else None)
    documents = unseen(held_out, trained_on(model.folder, model.manifest, record))
    by_level = mix(loaded, model, documents, documents, recipe) if documents else {}
    yield from _recorded_score_checks(model.manifest, record, mean_of(by_level))
    for level, value in by_level.items():
        for scores in (record.scores, model.manifest.scores[record.name]):
            # A level has a third of the boundaries, so one that flips counts three times as much.
            check = compare(f"{record.name}: {level}", scores["by_level"][level], value, 3 * SCORE_TOLERANCE)
            if check.status == "failed":
                yield check


def _overlap_checks(
    model: Model, training: Sequence[Document], other: Sequence[Unlabelled], where: str
) -> Iterator[Check]:
    """Whole documents that the model has seen are a failure.

    Single lines, which PAN's own splits share, are counted.
    """
    units = document_units(texts for _, texts in other)
    given = Seen.of(units_of(training)) if training else None
    yield auditing.overlap_check(model, units, f"{where}: documents that the model has seen", given)
    if not training:
        return
    known = seen_in((d.paragraphs for d in training), (text for _, texts in other for text in texts))
    for level in dict.fromkeys(level for level, _ in other):
        lines = [text for own, texts in other if own == level for text in texts]
        count = f"{sum(text in known for text in lines):,} of {len(lines):,}"
        yield Check(f"{where}, {level or 'all'}: lines that the training data holds", "counted", count)


def _retrained(recipe: Recipe, documents: Split, ancestors: Ancestors, device: str) -> Manifest:
    options, teacher = RunOptions(device, parent=ancestors.get("parent")), None
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        output = Path(scratch) / "model"
        if folder := ancestors.get("teacher"):
            teacher = Teacher(Model(folder, Runtime(device)), [], output, options)
        train_model(recipe, documents, output, options, teacher)
        return read_manifest(output, TASK)
