"""A trained model's held-out scores, and its table of held-out predictions."""

from pathlib import Path
from typing import Any

from evaluator.pan.held_out import HELD_OUT_TABLE, held_out_scores, mean_f1, unseen
from evaluator.pan.probabilities import read_probabilities, write_probabilities
from evaluator.pan.splits import Split
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore.inference.runtime import Runtime
from spanscore.store.manifest import Manifest
from spanscore.store.seen import Seen, trained_on
from spanscore.training.stages import Training


def score_before(parent: Model, split: Split) -> dict[str, Any] | None:
    """What the `parent` scores on the held-out documents that it has not seen, or None if it lacks their levels."""
    held_out = split.all_held_out
    trained = {member.level for member in parent.manifest.all_members}
    if not held_out or (None not in trained and not trained.issuperset(split.held_out)):
        return None
    seen = parent.seen()
    score = None
    if scored := unseen(held_out, seen):
        found = parent.predictions(
            [document.paragraphs for document in scored], [document.level for document in scored]
        )
        score = mean_f1(scored, [change for prediction in found for change in prediction.changes])
    return held_out_scores(score, held_out, seen, "the same held-out documents", chose_the_epoch=False)


def summarise(training: Training[Recipe, Split], manifest: Manifest) -> None:
    options = training.options
    before = manifest.scores.get("before")
    if before is None and options.parent:
        before = score_before(Model(options.parent, Runtime(options.device)), training.data)
    manifest.scores = {"before": before} if before else {}
    manifest.scores |= {part.name: part.scores for part in manifest.trained_parts}
    if not manifest.pending and len(manifest.pending_steps) == 1:
        _add_held_out_table(training.workspace.folder, manifest, training.data, options.device)


def _add_held_out_table(folder: Path, manifest: Manifest, split: Split, device: str) -> None:
    """Write which documents were held out, with their probabilities, so that a blend can be fitted on them."""
    # Levels that are trained apart may have come in earlier runs.
    table = read_probabilities(folder / HELD_OUT_TABLE) if HELD_OUT_TABLE in manifest.files else {}
    if manifest.stacker:
        # Its mixing is fitted on these documents, so only its own cross-validated predictions are held out.
        if (stackers := f"{manifest.stacker.name}/{HELD_OUT_TABLE}") in manifest.files:
            table = read_probabilities(folder / stackers)
    else:
        seen = Seen.union(trained_on(folder, manifest, member) for member in manifest.members)
        documents = [d for d in unseen(split.all_held_out, seen) if (d.level, d.problem) not in table]
        model = Model(folder, Runtime(device, precision="fp32"), manifest=manifest)
        found = model.predictions([d.paragraphs for d in documents], [d.level for d in documents])
        table |= {(d.level, d.problem): prediction for d, prediction in zip(documents, found, strict=True)}
    if table:
        write_probabilities(folder / HELD_OUT_TABLE, table)
        manifest.list_files(folder, HELD_OUT_TABLE)
