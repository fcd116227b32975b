"""Scoring documents with a model folder."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path

from evaluator.corpus import Pair
from evaluator.documents import DocumentReader, boundaries
from evaluator.layout import PROBLEM, SOLUTION, TRUTH
from evaluator.tables import write_table
from pan24.pairs import PairLayout
from pan24.recipe import TASK, THRESHOLD, Recipe
from pan24.solutions import read_problems, write_solutions
from spanscore.bundles import write_bundle
from spanscore.ensemble import Plan, model_folder, open_model, predict_items
from spanscore.errors import SpanscoreError, UsageError
from spanscore.examples import Example
from spanscore.files import StrPath, require_outside, require_writable_file
from spanscore.manifest import Member
from spanscore.tokenizer import Tokenizer

SHIPPED = Path(__file__).parent / "model"


def boundary_probabilities(
    documents: Sequence[list[str]], levels: Sequence[str | None], folder: Path, device: str, batch_tokens: int | None
) -> list[list[float]]:
    """For each document, given as paragraphs, the probability of a change at each boundary."""
    manifest = open_model(folder, TASK)
    routes = [member.route for member in manifest.members]
    if None not in routes and (unserved := [level for level in dict.fromkeys(levels) if level not in routes]):
        trained = ", ".join(map(str, routes))
        if unserved[0] is None:
            raise UsageError(f"{folder} has one model a level ({trained}) and the input names none. Give --level.")
        raise SpanscoreError(
            f"{folder} has no model for {unserved[0]}, only for {trained}. Train that level, or choose with --level."
        )
    pairs = [pair for paragraphs in documents for pair in pairwise(paragraphs)]

    def plan(member: Member, recipe: Recipe, tokenizer: Tokenizer, served: Sequence[int]) -> Plan:
        # Boilerplate repeats whole pairs, and each is scored once.
        distinct: dict[Pair, int] = {}
        items = [distinct.setdefault(pairs[number], len(distinct)) for number in served]

        def examples() -> Iterator[Example]:
            layout = PairLayout(tokenizer, recipe)
            yield from layout.for_prediction(distinct)
            layout.warn_of_cuts(member.name)

        return Plan(examples(), items)

    pair_levels = [level for paragraphs, level in zip(documents, levels, strict=True) for _ in pairwise(paragraphs)]
    scores = iter(predict_items(folder, manifest, Recipe, pair_levels, plan, device, batch_tokens).tolist())
    return [list(islice(scores, boundaries(paragraphs))) for paragraphs in documents]


def score(
    documents: Sequence[str],
    model: StrPath = "default",
    *,
    level: str | None = None,
    keep_blank_lines: bool = False,
    device: str = "auto",
    batch_tokens: int | None = None,
) -> list[list[float]]:
    """For each text, the probability that the author changes between each paragraph and the next."""
    if isinstance(documents, str):
        raise UsageError("documents must be a list of texts. For one text, give [text].")
    reader = DocumentReader(keep_blank_lines)
    paragraphs = [reader.split(text, f"document {number}") for number, text in enumerate(documents)]
    reader.warn()
    folder = model_folder(model, SHIPPED, TASK)
    return boundary_probabilities(paragraphs, [level] * len(paragraphs), folder, device, batch_tokens)


def predict(
    source: StrPath,
    output: StrPath,
    model: StrPath = "default",
    *,
    split: str | None = None,
    level: str | None = None,
    probabilities: StrPath | None = None,
    keep_blank_lines: bool = False,
    keep_going: bool = False,
    device: str = "auto",
    batch_tokens: int | None = None,
) -> int:
    """Write a solution for every problem in `source` and return their number.

    An unreadable document raises only after the others are written.
    """
    folder = model_folder(model, SHIPPED, TASK)
    require_outside(Path(output), folder)
    if probabilities is not None:
        table = Path(probabilities)
        require_outside(table, folder)
        require_writable_file(table, [Path(source)])
        if any(kind.problem(table.name) for kind in (PROBLEM, TRUTH, SOLUTION)):
            raise SpanscoreError(f"{table}: is the name of one of the task's own files. Give a .csv name.")
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    readable = problems.readable
    scores = boundary_probabilities(
        [p.paragraphs for p in readable], [p.collection.level for p in readable], folder, device, batch_tokens
    )
    try:
        return write_solutions(problems, ([int(value > THRESHOLD) for value in row] for row in scores), Path(output))
    finally:
        if probabilities is not None:
            rows = (
                [problem.collection.level or "", problem.name, boundary, f"{value:.6f}"]
                for problem, values in zip(readable, scores, strict=True)
                for boundary, value in enumerate(values)
            )
            write_table(Path(probabilities), ["level", "problem", "boundary", "probability"], rows)


def bundle(model: StrPath, output: StrPath) -> Path:
    """Copy `model` into the new folder `output`, with its base encoders, so that it needs no network."""
    return write_bundle(model_folder(model, SHIPPED, TASK), TASK, Path(output))
