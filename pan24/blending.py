"""Blending models into a model, and tables of probabilities into a table or into solutions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluator.metrics import Floats
from evaluator.pan import probabilities as tables
from evaluator.pan.corpus import Document, read_corpus
from evaluator.pan.layout import SOLUTION
from evaluator.pan.probabilities import THRESHOLD, Probabilities
from evaluator.tables import is_table
from pan24.jobs import mean_f1
from pan24.model import Model
from pan24.recipe import TASK
from pan24.solutions import read_problems, write_solutions
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError
from spanscore.inference.runtime import Runtime
from spanscore.io.files import StrPath, require_ours, require_writable_file, write_text
from spanscore.io.sources import open_source
from spanscore.recipe import Share
from spanscore.store import blends
from spanscore.store.manifest import Manifest

Key = tuple[str | None, str]


def _columns(
    members: Sequence[Model | Probabilities], names: Sequence[StrPath], texts: dict[Key, Sequence[str]]
) -> Floats:
    """[boundaries, members]: what each says of `texts`."""
    columns = []
    for member, name in zip(members, names, strict=True):
        if isinstance(member, Model):
            found = [
                own.probabilities for own in member.predictions(list(texts.values()), [level for level, _ in texts])
            ]
        else:
            found = [member.get(key, []) for key in texts]
        for (level, problem), values in zip(texts, found, strict=True):
            if len(values) != (wanted := max(len(texts[level, problem]) - 1, 0)):
                raise SpanscoreError(
                    f"{name}: has {len(values)} probabilities for problem {problem} of {level or 'no level'}, "
                    f"not {wanted}."
                )
        columns.append([value for values in found for value in values])
    return np.array(columns).T


def _fitted(
    predictions: Floats, documents: Sequence[Document], weights: Floats | None, cut: float
) -> tuple[Floats, dict[str, Any]]:
    truth = np.array([change for document in documents for change in document.changes], dtype=float)
    owners = [number for number, document in enumerate(documents) for _ in document.changes]
    shares, blended = blends.weighed(predictions, truth, owners, weights)
    each = [mean_f1(documents, column > cut) for column in predictions.T]
    scores = {"macro_f1": mean_f1(documents, blended > cut), "pairs": len(truth)}
    return shares, scores | {"models": dict(zip(blends.labels(len(each)), each, strict=True))}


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
    """Blend models, `--probabilities` files or both, and return the weights and any held-out scores.

    Models alone give a model folder. With a file, or a `source` to predict, `output` gets the solutions or, if it
    ends in `.csv`, the probabilities. Without `weights` they are fitted on `truth`, or else equal.
    """
    target, cut = Path(output), THRESHOLD if threshold is None else threshold
    members = [tables.read_probabilities(m) if is_table(m) else Model(m, Runtime(device)) for m in models]
    opened, files = [m for m in members if isinstance(m, Model)], [m for m in members if not isinstance(m, Model)]
    as_model = not files and source is None
    if len(members) < 1 + (not files):
        raise UsageError("A blend needs at least two models, or a file of probabilities.")
    if as_model and threshold is not None:
        raise UsageError("A blended model has its members' thresholds. Give --threshold to `pan24 predict`.")
    if opened and files and source is None:
        raise UsageError("To blend models with files, give the documents that the files predict with -i.")
    if as_table := not as_model and target.suffix.lower() == ".csv":
        require_writable_file(target, map(Path, models))
        require_ours(target, tables.OURS, force=force)

    shares, scores = None if weights is None else blends.fixed_weights(weights, len(members)), dict[str, Any]()
    if truth is not None:
        with open_source(truth) as entries:
            documents = read_corpus(entries, truth, split=split, level=level, keep_blank_lines=keep_blank_lines)
        documents = [d for d in documents if d.changes and (not files or (d.level, d.problem) in files[0])]
        if not documents:
            raise SpanscoreError(f"{truth}: has no document that the predictions cover.")
        held_out = _columns(members, models, {(d.level, d.problem): d.paragraphs for d in documents})
        shares, scores = _fitted(held_out, documents, shares, cut)
    shares = np.full(len(members), 1 / len(members)) if shares is None else shares
    scores |= blends.described(shares, fitted=weights is None and truth is not None)
    if as_model:
        if len({model.unit for model in opened}) > 1:
            raise SpanscoreError(
                "One of these models reads paragraphs and another sentences. Blend models of one kind."
            )
        data = {key: value for model in opened for key, value in model.manifest.data.items() if key.endswith("/train")}
        with blends.written(
            [(m.folder, m.manifest) for m in opened], shares, target, Manifest(TASK, None, None, data, scores=scores)
        ):
            return scores

    problems = (
        None
        if source is None
        else read_problems(
            source,
            target.parent if as_table else target,
            split=split,
            level=level,
            keep_blank_lines=keep_blank_lines,
            keep_going=False,
        )
    )
    texts: dict[Key, Sequence[str]] = {key: [""] * (len(values) + 1) for file in files for key, values in file.items()}
    texts = {problem.key: problem.paragraphs for problem in problems.readable} if problems else texts
    stream = iter((_columns(members, models, texts) @ shares).clip(0, 1).tolist())
    blended = {key: [next(stream) for _ in paragraphs[1:]] for key, paragraphs in texts.items()}
    answers = [[int(value > cut) for value in values] for values in blended.values()]
    if as_table:
        if problems and problems.faults:
            raise SpanscoreError(problems.faults[0])
        tables.write_probabilities(target, blended)
    elif problems:
        write_solutions(problems, answers, target)
    else:
        for (own_level, problem), changes in zip(blended, answers, strict=True):
            write_text(
                target / (own_level or "") / SOLUTION.name(problem), tables.solution_text(changes), durable=False
            )
    return scores
