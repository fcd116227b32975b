"""Finding PAN's files, which lie flat, in `LEVEL/` or in `LEVEL/SPLIT/`, under any wrapping folders."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from spanscore.errors import SpanscoreError, UsageError, bullets, suggestion
from spanscore.io.files import StrPath
from spanscore.io.sources import ARCHIVE_SUFFIXES, Entry

log = logging.getLogger(__name__)

LEVELS = ("easy", "medium", "hard")
_SPLITS = ("train", "validation", "test")
_OF_2023 = re.compile(r"pan23-multi-author-analysis-dataset([123])(?:-(train|validation|test))?")
_SPLIT_IN_A_NAME = re.compile(r"(?:.*[-_ .])?(train|validation|test)")


class Kind(NamedTuple):
    prefix: str
    suffix: str

    def name(self, problem: str) -> str:
        return f"{self.prefix}{problem}{self.suffix}"

    def problem(self, name: str) -> str | None:
        """The `N` in a file name of this kind."""
        lower = name.lower()
        if lower.startswith(self.prefix) and lower.endswith(self.suffix):
            return name[len(self.prefix) : -len(self.suffix)] or None
        return None


PROBLEM = Kind("problem-", ".txt")
TRUTH = Kind("truth-problem-", ".json")
SOLUTION = Kind("solution-problem-", ".json")


@dataclass(frozen=True)
class Collection:
    """One folder's files by problem, in numerical order. `nested`: it lies in a level's subfolder.

    `folder` is its path below the source. `hint` is a split that only the end of a folder's name suggests.
    """

    level: str | None
    split: str | None
    nested: bool
    files: dict[str, Entry]
    folder: tuple[str, ...] = ()
    hint: str | None = None
    year: int | None = None

    def solution_path(self, output: Path, problem: str) -> Path:
        return output / (str(self.level) if self.nested else "") / SOLUTION.name(problem)


def _natural(problem: str) -> list[tuple[int, str]]:
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", problem)]


def _plain(folders: Sequence[str]) -> list[str]:
    """Folders' names in lower case, and 2023's as the level and the split that they stand for."""
    names: list[str] = []
    for name in map(str.lower, folders):
        if match := _OF_2023.fullmatch(name):
            names += [LEVELS[int(match[1]) - 1], *filter(None, [match[2]])]
        else:
            names.append(name)
    return names


def _place(folders: Sequence[str]) -> tuple[str | None, str | None]:
    names = _plain(folders)
    split = next((name for name in reversed(names) if name in _SPLITS), None)
    for depth in reversed(range(len(names))):
        if names[depth] in LEVELS:
            return names[depth], "/".join(names[depth + 1 :]) or split
    return None, split


def _own_names(source: StrPath) -> tuple[str, str]:
    """The names of the source's folder, or archive, and of the folder above that."""
    path = Path(os.path.abspath(source))
    folder = path.parent if PROBLEM.problem(path.name) else path
    name = folder.name.lower()
    return folder.parent.name, next((name.removesuffix(end) for end in ARCHIVE_SUFFIXES if name.endswith(end)), name)


def _own_place(source: StrPath) -> tuple[str | None, str | None]:
    """A source called `easy` or `easy/train` names its level. No folder further up does."""
    *_, parent, name = _plain(_own_names(source))
    if name in LEVELS:
        return name, None
    return (parent, name) if parent in LEVELS and name in _SPLITS else (None, None)


def survey(entries: Sequence[Entry], source: StrPath, kind: Kind) -> list[Collection]:
    """Every folder that holds files of `kind`."""
    folders: dict[tuple[str, ...], dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        problem = kind.problem(entry.name)
        if problem and (twin := folders[entry.parts[:-1]].setdefault(problem, entry)) is not entry:
            raise SpanscoreError(f"{twin.where} and {entry.where} are both problem {problem}. Remove one.")
    own_level, own_split = _own_place(source)
    found = []
    for parts, files in folders.items():
        level, split = _place(parts)
        ordered = {problem: files[problem] for problem in sorted(files, key=_natural)}
        names = [name.lower() for name in (_own_names(source)[1], *parts)]
        hint = next((match[1] for name in reversed(names) if (match := _SPLIT_IN_A_NAME.fullmatch(name))), None)
        year = 2023 if any(map(_OF_2023.fullmatch, names)) else None
        found.append(Collection(level or own_level, split or own_split, level is not None, ordered, parts, hint, year))
    return sorted(found, key=lambda collection: (*LEVELS, None).index(collection.level))


def find(
    entries: Sequence[Entry], source: StrPath, kind: Kind, *, split: str | None = None, level: str | None = None
) -> list[Collection]:
    """One collection a level. `level` picks a level's subfolder, or names the level of flat files."""
    if level is not None and level not in LEVELS:
        raise UsageError(f"'{level}' is not a level. {suggestion(level, LEVELS)}")
    found = survey(entries, source, kind)
    if not found:
        seen = f"{len(entries):,} other files, such as {entries[0].where}" if entries else "no files"
        raise SpanscoreError(f"{source}: no {kind.name('N')} in it or in any folder below it. It holds {seen}.")
    if level:
        present = ", ".join(dict.fromkeys(str(c.level) for c in found))
        found = [replace(c, level=level) for c in found if not c.nested or c.level == level]
        if not found:
            raise SpanscoreError(f"{source}: has no {kind.name('N')} of level {level}, only of {present}.")
    splits = sorted({c.split for c in found if c.split})
    if split is None and len(splits) > 1:
        raise UsageError(f"{source}: holds the splits {', '.join(splits)}. Choose one with --split.")
    if split is not None:
        found = [c for c in found if c.split in (None, split.lower())]
        if not found:
            raise SpanscoreError(f"{source}: has no {kind.name('N')} of split '{split}', only of {', '.join(splits)}.")
        # Files that lie beside a level's splits are not of the split that was asked for, if that has a folder.
        with_a_folder = {c.level for c in found if c.split}
        found = [c for c in found if c.split or c.level not in with_a_folder]
        if any(c.hint == split.lower() for c in found):
            found = [c for c in found if c.split or c.hint in (None, split.lower())]
        elif kind is not SOLUTION and (hints := [c.hint for c in found if c.hint and not c.split]):
            log.warning("%s: its name says %s, but it is read as the split '%s'.", source, hints[0], split)
    levels = [c.level for c in found]
    if len(set(levels)) < len(levels) or (None in levels and len(levels) > 1):
        examples = bullets(next(iter(c.files.values())).where for c in found)
        raise SpanscoreError(f"{source}: holds several sets of {kind.name('N')}. Give the folder of one:{examples}")
    return found


def partner(collection: Collection, siblings: Sequence[Collection], others: Sequence[Collection]) -> dict[str, Entry]:
    """The files in `others` that go with `collection`, which is one of `own`."""
    if len(siblings) == len(others) == 1 and None in (collection.level, others[0].level):
        return others[0].files
    return next((other.files for other in others if other.level == collection.level), {})
