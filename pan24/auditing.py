"""The checks that only a style change model has: its stacker, its parent's score, and repeated pairs."""

from collections.abc import Iterator

from evaluator.pan.held_out import f1_by_level, unseen
from evaluator.pan.splits import Split
from pan24.jobs import LevelJob
from pan24.model import Model
from pan24.summary import score_before
from spanscore.store.audit import NEEDS_DATA, SCORE_TOLERANCE, Check, compare, guarded
from spanscore.store.manifest import WholeModel
from spanscore.store.seen import trained_on
from spanscore.task import Audited


def repeated_pairs(job: LevelJob) -> Check:
    """Single pairs in documents that are otherwise new are a part of the task, as they are in PAN's test sets."""
    training = {pair for document in job.ever_read() for pair in document.pairs()}
    pairs = [pair for document in unseen(job.held_out, job.seen) for pair in document.pairs()]
    count = f"{sum(pair in training for pair in pairs):,} of {len(pairs):,}"
    return Check(f"{job.name}: held-out pairs that training repeats", "counted", count)


def model_checks(audited: Audited[Model, Split]) -> Iterator[Check]:
    model = audited.model
    for whole in model.manifest.models:
        if whole.stacker:
            yield from guarded(f"{whole.stacker.name}: probes", _stacker_checks(audited, whole, whole.stacker.name))
    if "before" in model.manifest.scores and audited.data and (parent := audited.ancestors.get("parent")):
        found = score_before(Model(parent, model.runtime), audited.data) or {}
        yield compare("the parent's score", model.manifest.scores["before"].get("macro_f1"), found.get("macro_f1"))


def _stacker_checks(audited: Audited[Model, Split], whole: WholeModel, name: str) -> Iterator[Check]:
    from spanscore.store.probes import TOLERANCE

    audited.model.stacker_of(whole)
    yield Check(f"{name}: probes", "within tolerance", f"scores within {TOLERANCE}")
    if not audited.jobs:
        yield Check(f"{name}: score", "not checked", NEEDS_DATA)
    elif "parent" in audited.ancestors and not audited.ancestors["parent"]:
        yield Check(f"{name}: score", "not checked", "needs --parent")
    else:
        yield from guarded(f"{name}: score", _stacker_score_checks(audited, whole))


def _stacker_score_checks(audited: Audited[Model, Split], whole: WholeModel) -> Iterator[Check]:
    from pan24.stacker.training import inherited_stacker, mean_of, mix

    model = audited.model
    record = whole.stacker
    cascade = model.stacker_of(whole)
    recipe = model.recipe_of(whole)
    if not (cascade and record and audited.data):
        return
    inherited = inherited_stacker(audited.ancestors.get("parent"), recipe)
    cascade.loaded.stacker.reset_mixing(inherited.load() if inherited else None)
    documents = unseen(audited.data.all_held_out, trained_on(model.folder, model.manifest, record))
    by_level = f1_by_level(documents, mix(cascade, documents, documents, recipe) if documents else [])
    summary = model.manifest.scores[record.name]
    yield compare(f"{record.name}: score", record.scores["macro_f1"], mean_of(by_level))
    yield compare(f"{record.name}: score in the summary", summary["macro_f1"], mean_of(by_level))
    for level, value in by_level.items():
        for scores in (record.scores, summary):
            # A level has a third of the boundaries, so one that flips counts three times as much.
            check = compare(f"{record.name}: {level}", scores["by_level"][level], value, 3 * SCORE_TOLERANCE)
            if check.status == "failed":
                yield check
