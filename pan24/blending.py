"""Blending models into a model, and tables of probabilities into a table or into solutions."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan import probabilities as tables
from evaluator.pan.corpus import Document, read_corpus
from evaluator.pan.layout import SOLUTION
from evaluator.pan.probabilities import THRESHOLD, DocumentName, Prediction, Probabilities
from evaluator.tables import is_table, names_a_table
from pan24.jobs import mean_f1, units_of, unseen
from pan24.model import Model
from pan24.recipe import TASK
from pan24.solutions import read_problems, write_solutions
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, write_text
from spanscore.io.outputs import require_writable_file, require_writable_folder
from spanscore.io.sources import open_source
from spanscore.recipe import Share
from spanscore.store import blends
from spanscore.store.manifest import Manifest
from spanscore.store.seen import Seen, held_out_note

# A model or a table, with the name that the user gave it.
Input = tuple[StrPath, Model | Probabilities]


def _columns(inputs: Sequence[Input], texts: Mapping[DocumentName, Sequence[str]]) -> tuple[Floats, Floats]:
    """What each input predicts for `texts`: [boundaries, inputs] probabilities, and thresholds of the same shape."""
    probabilities, thresholds = [], []
    for name, member in inputs:
        if isinstance(member, Model):
            found = member.predictions(list(texts.values()), [level for level, _ in texts])
        else:
            found = [member.get(key, Prediction([], THRESHOLD)) for key in texts]
        for ((level, problem), lines), own in zip(texts.items(), found, strict=True):
            if len(own.probabilities) != (wanted := max(len(lines) - 1, 0)):
                raise SpanscoreError(
                    f"{name}: has {len(own.probabilities)} probabilities for problem {problem} of "
                    f"{level or 'no level'}, not {wanted}."
                )
        probabilities.append([value for own in found for value in own.probabilities])
        thresholds.append([own.threshold for own in found for _ in own.probabilities])
    return np.array(probabilities).T, np.array(thresholds).T


def _scored(
    inputs: Sequence[Input], documents: Sequence[Document], given: Floats | None, threshold: float | None
) -> tuple[Floats, dict[str, Any]]:
    """The weights, `given` or else fitted on `documents`, and the blend's and each input's macro-F1 on them."""
    probabilities, thresholds = _columns(inputs, {(d.level, d.problem): d.paragraphs for d in documents})
    margins = probabilities - (thresholds if threshold is None else threshold)
    truth = np.array([change for document in documents for change in document.changes], dtype=float)
    owners = [number for number, document in enumerate(documents) for _ in document.changes]
    weights, for_scoring = blends.weights_to_use_and_score(probabilities, truth, owners, given)
    each = [mean_f1(documents, column > 0) for column in margins.T]
    return weights, {
        "macro_f1": mean_f1(documents, (margins * for_scoring).sum(1) > 0),
        "pairs": len(truth),
        "models": dict(zip(blends.labels(len(each)), each, strict=True)),
    }


def _blended(
    inputs: Sequence[Input], texts: Mapping[DocumentName, Sequence[str]], weights: Floats, threshold: float | None
) -> Probabilities:
    probabilities, thresholds = _columns(inputs, texts)
    stream = zip((probabilities @ weights).clip(0, 1).tolist(), (thresholds @ weights).clip(0, 1).tolist(), strict=True)
    blended = {}
    for name, lines in texts.items():
        own = list(islice(stream, len(lines[1:])))
        mean_threshold = own[0][1] if own else THRESHOLD
        blended[name] = Prediction([value for value, _ in own], mean_threshold if threshold is None else threshold)
    return blended


@checked
def blend(
    models: Sequence[StrPath],
    output: StrPath,
    *,
    weights: Any = None,
    truth: StrPath | None = None,
    source: StrPath | None = None,
    split: str | None = None,
    level: str | None = None,
    threshold: Share | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    force: bool = False,
) -> dict[str, Any]:
    """Blend models, tables of `--probabilities`, or both.

    Args:
        models: Shipped models' names, model folders and tables.
        output: For models alone, a new model folder. With a table or a `source`, the folder of solutions or, if it
            ends in `.csv` or `.parquet`, a table of probabilities.
        weights: One number for each. Without them, they are fitted on `truth`, or else equal.
        truth: Labelled documents. Those that one of the models has seen are left out.
        source: The documents to predict.
        split: The split of `truth` and `source`.
        level: Picks one level, or names the level of flat files.
        threshold: Replaces the weighted mean of the inputs' own thresholds.
        keep_blank_lines: Counts every line feed as a boundary.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        force: Allows replacing a table that is not an earlier output.

    Returns:
        The `weights` and, with `truth`, the held-out scores.
    """
    target = Path(output)
    inputs: list[Input] = [
        (m, tables.read_probabilities(m) if is_table(m) else Model(m, Runtime(device)).with_members("be blended"))
        for m in models
    ]
    opened = [member for _, member in inputs if isinstance(member, Model)]
    files = [member for _, member in inputs if not isinstance(member, Model)]
    as_model = not files and source is None
    as_table = not as_model and names_a_table(target)
    if not files and len(opened) < 2:
        raise UsageError("A blend needs at least two models, or a file of probabilities.")
    if as_model and threshold is not None:
        raise UsageError("A blended model has its members' thresholds. Give --threshold to `pan24 predict`.")
    if opened and files and source is None:
        raise UsageError("To blend models with files, give the documents that the files predict with -i.")
    if len({model.unit for model in opened}) > 1:
        raise SpanscoreError("One of these models reads paragraphs and another sentences. Blend models of one kind.")
    if as_table:
        require_writable_file(target, [*models, *filter(None, [truth, source])], force=force)
    else:
        require_writable_folder(target)

    shares = None if weights is None else blends.fixed_weights(weights, len(inputs))
    scores: dict[str, Any] = {}
    fitted_on = Seen()
    if truth is not None:
        with open_source(truth) as entries:
            documents = read_corpus(entries, truth, split=split, level=level, keep_blank_lines=keep_blank_lines)
        documents = [d for d in documents if d.changes and (not files or (d.level, d.problem) in files[0])]
        if not documents:
            raise SpanscoreError(f"{truth}: has no document that the predictions cover.")
        seen = Seen.union(model.seen() for model in opened)
        usable = unseen(documents, seen)
        if not usable and shares is None:
            raise SpanscoreError(
                f"{truth}: a model has seen all of its documents in training. Give others, or --weights."
            )
        if shares is None:
            fitted_on = Seen.of(units_of(usable))
        if usable:
            shares, scores = _scored(inputs, usable, shares, threshold)
        if note := held_out_note(len(documents), len(usable), "documents", complete=seen.complete):
            scores["note"] = note
    if shares is None:
        shares = np.full(len(inputs), 1 / len(inputs))
    scores |= blends.described(shares, fitted=weights is None and truth is not None)

    if as_model:
        data = {key: value for model in opened for key, value in model.manifest.data.items() if key.endswith("/train")}
        sources = [(model.folder, model.manifest) for model in opened]
        with blends.writing_blend(sources, shares, fitted_on, target, Manifest(TASK, None, None, data, scores=scores)):
            return scores
    problems = None
    if source is None:
        # Only the number of each document's lines is known, and needed.
        texts = {name: [""] * (len(own.probabilities) + 1) for file in files for name, own in file.items()}
    else:
        folder = target.parent if as_table else target
        problems = read_problems(
            source, folder, split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=False
        )
        if as_table and problems.faults:
            raise SpanscoreError(problems.faults[0])
        texts = {problem.key: problem.paragraphs for problem in problems.readable}
    blended = _blended(inputs, texts, shares, threshold)
    if as_table:
        tables.write_probabilities(target, blended)
    elif problems:
        write_solutions(problems, (prediction.changes for prediction in blended.values()), target)
    else:
        for (own_level, problem), prediction in blended.items():
            path = target / (own_level or "") / SOLUTION.name(problem)
            write_text(path, tables.solution_text(prediction.changes), durable=False)
    return scores
