"""Auditing a patent model against its manifest and its training data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from evaluator.metrics import Floats, pearson
from evaluator.patents.phrases import Phrases, Row, read_phrases
from spanscore.arguments import checked
from spanscore.errors import UsageError
from spanscore.inference.auditing import NEEDS_DATA, found_ancestors, member_checks, record_checks
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, read_json
from spanscore.recipe import Part
from spanscore.store.audit import SCORE_TOLERANCE, Check, compare, compare_hash, guarded, retrain_checks, verdict
from spanscore.store.manifest import MANIFEST, Manifest, Member
from spanscore.training.jobs import RunOptions
from uspppm.distillation import Lessons
from uspppm.model import Model
from uspppm.out_of_fold import OOF, fold_number, read_out_of_fold, weighted, whole_folds
from uspppm.recipe import CONTEXTS, Recipe
from uspppm.training import Fold, data_hash, folds_hash, score_before, sorted_rows, train_folds

if TYPE_CHECKING:
    from spanscore.model.network import SpanModel


def _leak_checks(folder: Path, manifest: Manifest, rows: Sequence[Row], fold_of: Mapping[str, int]) -> Iterator[Check]:
    folds: dict[str, set[int]] = defaultdict(set)
    if OOF in manifest.files:
        for held_out in read_out_of_fold(folder):
            anchor = rows[held_out.row].key.anchor
            folds[anchor] |= {held_out.fold, fold_of[anchor]}
        shared = sorted(anchor for anchor, numbers in folds.items() if len(numbers) > 1)
        detail = f"{len(shared)} of {len(folds)} anchors" + "".join(f", as '{anchor}'" for anchor in shared[:1])
        yield Check("anchors in two folds", "failed" if shared else "equal", detail)
    else:
        yield Check("anchors in two folds", "not checked", f"no {OOF}; the folds' hash covers the split by anchor")
    trained = {fold_number(member) for member in manifest.members}
    scored = [row.key for row in rows if fold_of[row.key.anchor] in trained]
    pairs = {(row.key.anchor, row.key.target) for row in rows}
    # Folds share no anchor, so a pair can only come back with its sides swapped.
    repeated = sum((k.target, k.anchor) in pairs and fold_of[k.target] != fold_of[k.anchor] for k in scored)
    yield Check("held-out pairs that training repeats, swapped", "counted", f"{repeated:,} of {len(scored):,}")


def _cv_check(folder: Path, manifest: Manifest, rows: Sequence[Row], found: Mapping[int, float]) -> Check:
    if manifest.recipe is None:
        # A blend's weights may have been fitted on models that it has since dropped.
        found = {row.row: row.score for row in read_out_of_fold(folder)}
    if len(found) != manifest.scores["rows"]:
        return Check("CV score", "failed", f"recorded on {manifest.scores['rows']:,} rows, found {len(found):,}")
    name = "CV score" if manifest.recipe else f"CV score, from the blend's {OOF}"
    return compare(name, manifest.scores["cv"], pearson([rows[n].score or 0 for n in found], list(found.values())))


def _data_checks(opened: Model, phrases: Phrases, parent: Path | None) -> Iterator[Check]:
    from uspppm.folds import assign_folds

    folder, manifest, rows = opened.folder, opened.manifest, sorted_rows(phrases)
    first = opened.recipe_of(manifest.members[0])
    fold_of = assign_folds(phrases, first.folds, first.fold_seed)
    yield compare_hash("folds", manifest.data.get("folds"), folds_hash(fold_of))
    yield from _leak_checks(folder, manifest, rows, fold_of)
    rescored: dict[str, Floats] = {}

    def rescore(member: Member, model: "SpanModel") -> Iterator[Check]:
        recipe, titles = opened.recipe_of(member), read_json(folder / member.name / CONTEXTS)["titles"]
        fold = Fold(Part("", 1.0, recipe), member.name, None, fold_number(member), rows, fold_of, titles)
        scores, r = fold.predict(model, recipe.orders)
        rescored[member.name] = scores
        yield compare(f"{member.name}: score", member.scores["pearson"], r)
        if manifest.recipe:
            yield compare(f"{member.name}: score in the summary", manifest.scores["folds"][member.name], r)
        if f"{member.name}/{OOF}" in manifest.files:
            stored = np.array([row.score for row in read_out_of_fold(folder / member.name)])
            gap = float(np.abs(stored - scores).max()) if len(stored) == len(scores) else 1.0
            yield compare(f"{member.name}: largest gap to the stored predictions", 0, gap, SCORE_TOLERANCE)

    yield from member_checks(opened, rescore)
    for name, recorded in manifest.scores.get("before", {}).items() if parent else ():
        own = [row for row in rows if f"fold-{fold_of[row.key.anchor]}" == name]
        yield compare(f"{name}: the parent's score", recorded, score_before(Model(str(parent), opened.runtime), own))
    if len(rescored) < len(manifest.members):
        pooled = {"cv": "CV score", "with_companions": "scores with companions"}
        yield from (
            Check(name, "not checked", "a member did not load")
            for key, name in pooled.items()
            if key in manifest.scores
        )
        return
    found: dict[int, float] = {}
    for number, members in whole_folds(manifest).items():
        held_out = [n for n, row in enumerate(rows) if fold_of[row.key.anchor] == number]
        scores = weighted(members, [rescored[member.name] for member in members])
        found.update(zip(held_out, scores.tolist(), strict=True))
        if manifest.recipe and len(members) > 1:
            recorded = manifest.scores.get("with_companions", {}).get(f"fold-{number}")
            r = pearson([rows[n].score or 0 for n in held_out], scores)
            yield compare(f"fold-{number}: score with its companions", recorded, r)
    if "cv" in manifest.scores:
        yield _cv_check(folder, manifest, rows, found)


@checked
def audit(
    model: StrPath,
    data: StrPath | None = None,
    *,
    retrain: bool = False,
    encoder: StrPath | None = None,
    device: str = "auto",
    parent: StrPath | None = None,
) -> dict[str, Any]:
    """Check `model`'s files and probes and, given its training `data`, its scores and folds."""
    opened = Model(model, Runtime(device, precision="fp32"))
    folder, manifest = opened.folder, opened.manifest
    if retrain and (data is None or manifest.recipe is None):
        raise UsageError("--retrain needs --data, and a trained model rather than a blend.")
    checks, ancestors = record_checks(opened, parent), found_ancestors(opened, parent, required=retrain)
    # A blend of models with different data records none.
    phrases = None if data is None or not (manifest.recipe or manifest.data) else read_phrases(data, labelled=True)
    if phrases:
        checks.append(compare_hash("training data", manifest.data.get("train"), data_hash(sorted_rows(phrases))))
    if not phrases or not verdict(checks)["passed"]:
        return verdict([*checks, *member_checks(opened, None)])
    checks += guarded("scores", _data_checks(opened, phrases, ancestors.get("parent")))
    if retrain and "unlabelled" in manifest.data:
        checks.append(Check("retraining", "not checked", NEEDS_DATA))
    elif retrain and manifest.recipe:
        recipe = Recipe.from_dict(manifest.recipe | ({"encoder": encoder} if encoder else {}), str(folder / MANIFEST))
        titles = read_json(folder / manifest.members[0].name / CONTEXTS)["titles"]
        numbers = list(dict.fromkeys(map(fold_number, manifest.members)))
        options, teacher = RunOptions(device, parent=ancestors.get("parent")), ancestors.get("teacher")

        def retrained(out: Path) -> Manifest:
            lessons = Lessons(Model(teacher, Runtime(device)), [], out, options) if teacher else None
            return train_folds(recipe, phrases, titles, numbers, out, options, lessons)

        checks += retrain_checks(manifest, "pearson", retrained)
    return verdict(checks)
