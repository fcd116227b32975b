"""Auditing a patent model against its manifest and its training data."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluator.patents.phrases import Phrases, anchor_units, read_phrases
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference import auditing
from spanscore.inference.auditing import NEEDS_DATA
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.plan import MemberSpec
from spanscore.store.audit import Check, compare, compare_hash, guarded, retrain_checks, verdict
from spanscore.store.folders import read_manifest
from spanscore.store.manifest import MANIFEST, Manifest, Member
from spanscore.store.seen import Seen, trained_on
from spanscore.training.jobs import RunOptions
from uspppm.distillation import Teacher
from uspppm.jobs import Dataset, FoldJob, r_of, rows_hash, sorted_rows
from uspppm.model import Model
from uspppm.out_of_fold import OOF, read_out_of_fold
from uspppm.recipe import CONTEXTS, TASK, Recipe
from uspppm.summary import mean_scores, seen_in_fold, whole_folds
from uspppm.training import score_before, train_model

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel

# The folders of a model's `parent` and `teacher`, or None where one was not found.
Ancestors = dict[str, Path | None]
# By a member's name, its score of each row of its fold, by the row's number.
Rescored = dict[str, dict[int, float]]


@checked
def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    device: str = "auto",
    parent: StrPath | None = None,
    against: StrPath | None = None,
) -> dict[str, Any]:
    """Check a model's files and probes and, given its training data, its scores, folds and leaks.

    Args:
        model: A shipped model's name, or a model folder.
        data: What it was trained on.
        retrain: Also trains it again, and compares.
        encoder: For `retrain`, the encoder's folder if it was a local one.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        parent: Its parent or teacher, if that is neither shipped nor beside it.
        against: A table of rows. The audit fails if the model has seen any of their anchors.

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
    other = None if against is None else read_phrases(against, labelled=False)
    phrases = None
    # A blend of models with different data records none.
    if data is not None and (manifest.recipe or manifest.data):
        phrases = read_phrases(data, labelled=True)
        checks.append(compare_hash("training data", manifest.data.get("train"), rows_hash(sorted_rows(phrases))))

    if phrases is None or not verdict(checks)["passed"]:
        checks += auditing.probe_checks(opened)
    else:
        checks += guarded("scores", _data_checks(opened, phrases, ancestors))
        if retrain and "unlabelled" in manifest.data:
            checks.append(Check("retraining", "not checked", NEEDS_DATA))
        elif retrain:
            checks += retrain_checks(manifest, _retrained(opened, phrases, ancestors, encoder, device), "pearson")
    if other is not None:
        checks += guarded(other.where, _overlap_check(opened, other, phrases))
    return verdict(checks)


def _overlap_check(model: Model, other: Phrases, training: Phrases | None) -> Iterator[Check]:
    units = list(anchor_units(row.key for row in other.rows).values())
    given = Seen.of(anchor_units(row.key for row in training.rows).values()) if training else None
    yield auditing.overlap_check(model, units, f"{other.where}: anchors that the model has seen", given)


def _titles(model: Model, member: Member) -> dict[str, str]:
    return dict(read_json(model.folder / member.name / CONTEXTS)["titles"])


def _data_checks(model: Model, phrases: Phrases, ancestors: Ancestors) -> Iterator[Check]:
    manifest = model.manifest
    data = Dataset.of(phrases, model.recipe_of(manifest.models[0]), {})
    yield compare_hash("folds", manifest.data.get("folds"), data.hashes["folds"])
    if "ratings" in manifest.data:
        yield compare_hash("ratings", manifest.data["ratings"], data.hashes.get("ratings", "none"))
    yield from _fold_checks(model, data)
    rescored: Rescored = {}
    for member in manifest.all_members:
        network, checks = auditing.load_checked(model, member)
        yield from checks
        if network:
            yield from guarded(
                f"{member.name}: score", _member_checks(model, member, network, data, ancestors, rescored)
            )
        del network
    if parent := ancestors.get("parent"):
        folds = {member.group: member.fold for member in manifest.members}
        for group, recorded in manifest.scores.get("before", {}).items():
            found = score_before(Model(parent, model.runtime), data, folds[group])
            yield compare(f"{group}: the parent's score", recorded, found)
    if len(rescored) == len(manifest.all_members):
        yield from _pooled_checks(model, data, rescored)
    elif manifest.scores.keys() & {"cv", "ensembles"}:
        yield Check("the members' scores together", "not checked", "a member did not load")


def _fold_checks(model: Model, data: Dataset) -> Iterator[Check]:
    if OOF in model.manifest.files:
        folds: dict[str, set[int]] = defaultdict(set)
        for held_out in read_out_of_fold(model.folder):
            anchor = data.rows[held_out.row].key.anchor
            folds[anchor] |= {held_out.fold, data.fold_of[anchor]}
        shared = sorted(anchor for anchor, numbers in folds.items() if len(numbers) > 1)
        example = f", as '{shared[0]}'" if shared else ""
        yield Check(
            "anchors in two folds", "failed" if shared else "equal", f"{len(shared)} of {len(folds)} anchors{example}"
        )
    else:
        yield Check("anchors in two folds", "not checked", f"no {OOF}; the folds' hash covers the split by anchor")
    trained, fold_of = {member.fold for member in model.manifest.all_members}, data.fold_of
    scored = [row.key for row in data.rows if fold_of[row.key.anchor] in trained]
    pairs = {(row.key.anchor, row.key.target) for row in data.rows}
    # Folds share no anchor, so a pair can only come back with its sides swapped.
    repeated = sum((k.target, k.anchor) in pairs and fold_of[k.target] != fold_of[k.anchor] for k in scored)
    yield Check("held-out pairs that training repeats, swapped", "counted", f"{repeated:,} of {len(scored):,}")


def _member_checks(
    model: Model, member: Member, network: "SpanModel", data: Dataset, ancestors: Ancestors, rescored: Rescored
) -> Iterator[Check]:
    """Score one member again, and put its scores into `rescored`."""
    manifest, recipe = model.manifest, model.recipe_of(member)
    spec = MemberSpec(member.name, member.table, member.group, member.fold, None, member.weight, None, recipe)
    seen = trained_on(model.folder, manifest, member)
    job = FoldJob(spec, Dataset(data.rows, data.fold_of, _titles(model, member)), seen=seen)
    scores = rescored[member.name] = job.predict(network, recipe.orders)
    rows = job.scored_rows()
    r = r_of(rows, scores)
    yield compare(f"{member.name}: score", member.scores["pearson"], r)
    if member.fold is None:
        return
    if manifest.recipe:
        yield compare(f"{member.name}: score in the summary", manifest.scores["folds"][member.name], r)
    # A blend does not name its models' ancestors, so its members' records stand for them.
    own = job.training_data() if manifest.recipe else job.training_data() | seen
    units = [data.units[anchor] for anchor in {row.key.anchor for row in rows.values()}]
    yield auditing.leak_check(model, member, units, own, ancestors)
    if f"{member.name}/{OOF}" in manifest.files:
        stored = {row.row: row.score for row in read_out_of_fold(model.folder / member.name)}
        gap = max(abs(stored[number] - scores[number]) for number in rows) if stored.keys() == rows.keys() else 1.0
        yield compare(f"{member.name}: largest gap to the stored predictions", 0, gap)


def _pooled_checks(model: Model, data: Dataset, rescored: Rescored) -> Iterator[Check]:
    manifest, name = model.manifest, "CV score"
    found: dict[int, float] = {}
    if manifest.recipe:
        for fold, members in whole_folds(manifest.members, 1 + len(manifest.recipe.get("members", {}))).items():
            rows = data.held_out(fold, unless=seen_in_fold(model.folder, manifest, members))
            means = mean_scores(members, [rescored[member.name] for member in members])
            found |= {number: means[number] for number in rows}
            if len(members) > 1:
                group = members[0].group
                recorded = manifest.scores.get("ensembles", {}).get(group)
                yield compare(f"{group}: score of its members together", recorded, r_of(rows, means))
    elif "cv" in manifest.scores:
        # A blend's weights may have been fitted on models that it has since dropped.
        name, found = f"{name}, from the blend's {OOF}", {row.row: row.score for row in read_out_of_fold(model.folder)}
    if "cv" in manifest.scores:
        yield _cv_check(name, manifest.scores, data, found)


def _cv_check(name: str, scores: Mapping[str, Any], data: Dataset, found: Mapping[int, float]) -> Check:
    if len(found) != scores["rows"]:
        return Check(name, "failed", f"recorded on {scores['rows']:,} rows, found {len(found):,}")
    return compare(name, scores["cv"], r_of({number: data.rows[number] for number in found}, found))


def _retrained(model: Model, phrases: Phrases, ancestors: Ancestors, encoder: StrPath | None, device: str) -> Manifest:
    manifest = model.manifest
    stored = manifest.models[0].recipe | ({"encoder": encoder} if encoder else {})
    recipe = Recipe.from_dict(stored, str(model.folder / MANIFEST))
    data = Dataset.of(phrases, recipe, _titles(model, manifest.members[0]))
    folds = list(dict.fromkeys(member.fold for member in manifest.members))
    options, teacher = RunOptions(device, parent=ancestors.get("parent")), None
    with tempfile.TemporaryDirectory(prefix="spanscore-") as scratch:
        output = Path(scratch) / "model"
        if folder := ancestors.get("teacher"):
            teacher = Teacher(Model(folder, Runtime(device)), [], output, options)
        train_model(recipe, data, folds, output, options, teacher)
        return read_manifest(output, TASK)
