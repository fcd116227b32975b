"""From a folder of problems to a folder of solutions, whatever gives the answers."""

import codecs
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaluator.baselines import trivial_changes
from evaluator.pan.documents import DocumentReader, boundaries, read_answer, require_agreement
from evaluator.pan.layout import LEVELS, PROBLEM, SOLUTION, Collection, find, partner, survey
from evaluator.pan.probabilities import solution_text
from spanscore.arguments import checked
from spanscore.errors import SpanscoreError, UsageError, bullets
from spanscore.io import limits
from spanscore.io.files import StrPath, sweep, write_text
from spanscore.io.outputs import require_writable_folder
from spanscore.io.sources import Entry, is_archive, open_source
from spanscore.io.text import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Problem:
    collection: Collection
    name: str
    paragraphs: list[str]

    @property
    def key(self) -> tuple[str | None, str]:
        return self.collection.level, self.name


@dataclass
class Problems:
    """The documents that could be read, and the faults of the rest.

    `stand_ins` holds the unreadable ones whose length is known, with placeholders for paragraphs.
    """

    readable: list[Problem] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    stand_ins: list[Problem] = field(default_factory=list)


def read_problems(
    source: StrPath, output: Path, *, split: str | None, level: str | None, keep_blank_lines: bool, keep_going: bool
) -> Problems:
    """Read the input, having made sure that its solutions can be written."""
    problems = Problems()
    reader = DocumentReader(keep_blank_lines)
    with open_source(source) as entries:
        for collection in find(entries, source, PROBLEM, split=split, level=level):
            require_writable_folder(collection.solution_path(output, "N").parent)
            for name, entry in collection.files.items():
                try:
                    problems.readable.append(Problem(collection, name, reader.read(entry)))
                except SpanscoreError as error:
                    problems.faults.append(str(error))
                    if keep_going and (lines := _salvaged_lines(entry, keep_blank_lines=keep_blank_lines)) is not None:
                        problems.stand_ins.append(Problem(collection, name, [""] * lines))
    reader.warn()
    return problems


def _salvaged_lines(entry: Entry, *, keep_blank_lines: bool) -> int | None:
    """The paragraphs of a document that does not decode or is too large, if its bytes can be had."""
    try:
        data = entry.read(limits.TABLE_BYTES)
    except SpanscoreError:
        return None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = data.decode("utf-16" if wide else "utf-8", "replace").split("\n")
    return len(lines) if keep_blank_lines else sum(bool(line.replace("\0", "").strip()) for line in lines)


def write_solutions(problems: Problems, answers: Iterable[Sequence[int]], output: Path) -> int:
    """Write every answer that there is, and only then raise for the documents that have none."""
    zeros = ([0] * boundaries(problem.paragraphs) for problem in problems.stand_ins)
    written = set()
    faults = list(problems.faults)
    for folder in ("", *LEVELS):
        sweep(output / folder, SOLUTION.name("*"))
    for problem, changes in zip(problems.readable + problems.stand_ins, [*answers, *zeros], strict=True):
        path = problem.collection.solution_path(output, problem.name)
        try:
            write_text(path, solution_text(changes), durable=False)
            written.add(path)
        except SpanscoreError as error:
            faults.append(str(error))
    present = (path for folder in ("", *LEVELS) for path in (output / folder).glob(SOLUTION.name("*")))
    if stale := sorted(set(present) - written):
        log.warning(
            "%s also holds %d solutions that this run did not write:%s", output, len(stale), bullets(map(str, stale), 5)
        )
    if problems.stand_ins:
        names = bullets(problem.collection.files[problem.name].where for problem in problems.stand_ins)
        log.warning("NOT PREDICTED. These documents could not be read and were given all-0 answers:%s", names)
    if faults:
        raise SpanscoreError(
            f"Wrote {len(written):,} solutions to {output}, but {len(faults):,} failed:{bullets(faults)}"
        )
    return len(written)


@checked
def baseline(
    source: StrPath,
    output: StrPath,
    answer: int | str,
    *,
    seed: int = 0,
    split: str | None = None,
    level: str | None = None,
    keep_blank_lines: bool = False,
    keep_going: bool = False,
) -> int:
    """Write solutions that need no model, and return their number. The other arguments are those of `predict`.

    Args:
        answer: 0, 1 or `"random"`, for every boundary.
        seed: The seed of the random answers.
    """
    names = {"0": "all-0", "1": "all-1", "random": "random"}
    if str(answer) not in names:
        raise UsageError(f"The baseline's answer must be 0, 1 or 'random', not {answer!r}.")
    problems = read_problems(
        source, Path(output), split=split, level=level, keep_blank_lines=keep_blank_lines, keep_going=keep_going
    )
    answers = (trivial_changes(names[str(answer)], p.name, boundaries(p.paragraphs), seed) for p in problems.readable)
    return write_solutions(problems, answers, Path(output))


def _misplaced(problems: Collection, solutions: Collection, output: Path) -> list[str]:
    """The organisers' evaluator reads `LEVEL/solution-problem-N.json` and looks nowhere else."""
    folder = solutions.folder
    flat = not problems.nested or problems.year == 2023 or (not solutions.nested and bool(solutions.level))
    # An archive may wrap its folder in another.
    folder = folder[1:] if is_archive(output) and folder and folder[0] not in LEVELS else folder
    fits = (flat and not folder) or (len(folder) == 1 and folder[0] == solutions.level)
    return [
        f"{entry.where}: PAN's evaluator would not find it. It belongs at {problems.solution_path(output, name)}."
        for name, entry in solutions.files.items()
        if not fits or entry.name != SOLUTION.name(name)
    ]


@checked
def verify(
    source: StrPath,
    output: StrPath,
    *,
    split: str | None = None,
    level: str | None = None,
    keep_blank_lines: bool = False,
) -> int:
    """Check that each problem has a solution of the right length and values, and that there are no others.

    The arguments are those of `predict`. Returns the number of problems, or raises an error that lists the faults.
    """
    reader = DocumentReader(keep_blank_lines)
    faults = []
    with open_source(source) as inputs, open_source(output) as outputs:
        problems = find(inputs, source, PROBLEM, split=split, level=level)
        solutions = find(outputs, output, SOLUTION, split=split, level=level)
        levels = {collection.level for collection in survey(inputs, source, PROBLEM)}
        paired = [partner(collection, problems, solutions) for collection in problems]
        for written in survey(outputs, output, SOLUTION):
            # With --level, the solutions of the input's other levels are not this check's business.
            if written.files not in paired and not (level and written.level in levels - {level}):
                faults += [f"{entry.where}: has no problem in {source}." for entry in written.files.values()]
        for collection, answers in zip(problems, paired, strict=True):
            faults += [
                f
                for written in solutions
                if written.files is answers
                for f in _misplaced(collection, written, Path(output))
            ]
            faults += [
                f"{e.where}: has no problem in {source}." for n, e in answers.items() if n not in collection.files
            ]
            for name, entry in collection.files.items():
                try:
                    if name not in answers:
                        raise SpanscoreError(f"{collection.solution_path(Path(output), name)}: missing.")
                    require_agreement(entry, reader.read(entry), answers[name], read_answer(answers[name]))
                except SpanscoreError as error:
                    faults.append(str(error))
    reader.warn()
    if faults:
        raise SpanscoreError(f"{output}: {counted(len(faults), 'fault')}:{bullets(faults)}")
    return sum(len(collection.files) for collection in problems)
