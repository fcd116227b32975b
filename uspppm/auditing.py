"""The checks that only a patent model has: its folds, its stored predictions, and its pooled scores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from spanscore.store.audit import Check, compare
from spanscore.store.manifest import Member
from spanscore.task import Audited
from uspppm.jobs import Dataset, FoldJob, r_of
from uspppm.model import Model
from uspppm.out_of_fold import OOF, read_out_of_fold
from uspppm.summary import mean_scores, score_before, seen_in_fold, whole_folds

# By a member's name, its score of each row of its fold, by the row's number.
Rescored = Mapping[str, Mapping[int, float]]


def member_checks(audited: Audited[Model, Dataset], member: Member, r: float | None) -> Iterator[Check]:
    model = audited.model
    job = audited.jobs[member.name]
    assert isinstance(job, FoldJob)
    if member.fold is not None and model.manifest.recipe:
        yield compare(f"{member.name}: score in the summary", model.manifest.scores["folds"][member.name], r)
    if f"{member.name}/{OOF}" in model.manifest.files and job.rescored:
        stored = {row.row: row.score for row in read_out_of_fold(model.folder / member.name)}
        rows = job.scored_rows()
        gap = (
            max(abs(stored[number] - job.rescored[number]) for number in rows) if stored.keys() == rows.keys() else 1.0
        )
        yield compare(f"{member.name}: largest gap to the stored predictions", 0, gap)


def model_checks(audited: Audited[Model, Dataset]) -> Iterator[Check]:
    model = audited.model
    manifest = audited.model.manifest
    data = audited.data
    if data is None:
        return
    yield from _fold_checks(model, data)
    if parent := audited.ancestors.get("parent"):
        folds = {member.group: member.fold for member in manifest.members}
        for group, recorded in manifest.scores.get("before", {}).items():
            found = score_before(Model(parent, model.runtime), data, folds[group])
            yield compare(f"{group}: the parent's score", recorded, found)
    jobs = [job for job in audited.jobs.values() if isinstance(job, FoldJob)]
    rescored = {job.name: job.rescored for job in jobs if job.rescored is not None}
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
    trained = {member.fold for member in model.manifest.all_members}
    fold_of = data.fold_of
    scored = [row.key for row in data.rows if fold_of[row.key.anchor] in trained]
    pairs = {(row.key.anchor, row.key.target) for row in data.rows}
    # Folds share no anchor, so a pair can only come back with its sides swapped.
    repeated = sum((k.target, k.anchor) in pairs and fold_of[k.target] != fold_of[k.anchor] for k in scored)
    yield Check("held-out pairs that training repeats, swapped", "counted", f"{repeated:,} of {len(scored):,}")


def _pooled_checks(model: Model, data: Dataset, rescored: Rescored) -> Iterator[Check]:
    manifest = model.manifest
    name = "CV score"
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
        name = f"{name}, from the blend's {OOF}"
        found = {row.row: row.score for row in read_out_of_fold(model.folder)}
    if "cv" in manifest.scores:
        yield _cv_check(name, manifest.scores, data, found)


def _cv_check(name: str, scores: Mapping[str, Any], data: Dataset, found: Mapping[int, float]) -> Check:
    if len(found) != scores["rows"]:
        return Check(name, "failed", f"recorded on {scores['rows']:,} rows, found {len(found):,}")
    return compare(name, scores["cv"], r_of({number: data.rows[number] for number in found}, found))
