"""Progress on stderr: a bar in a terminal, and a line now and then in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import TracebackType
from typing import Any, Self

from tqdm import tqdm

from spanscore.io.text import printable

_LINE_SECONDS = 30
_BAR_DELAY_SECONDS = 3


class Progress:
    """Shows how much of some work is done, and the time left. Silent if the `spanscore` logger is set above INFO.

    Args:
        label: What is being done.
        total: The amount of work, in any unit that takes the same time throughout. If it takes time to count, give
            a function, which is called only once the work has lasted long enough to be shown.
        done: How much an earlier run did.
        later: The work that the same command will do afterwards, which the time left includes.
        shown: False in all processes but one.

    Attributes:
        note: Is shown after the figures.
    """

    def __init__(
        self, label: str, total: float | Callable[[], float], done: float = 0, later: float = 0, *, shown: bool = True
    ) -> None:
        self.label = label
        self.note = ""
        self._later = later
        self._amounts: list[Callable[[], float]] = [cache(total) if callable(total) else lambda: total]
        self._done = self._done_before = done
        self._shown = shown and logging.getLogger("spanscore").level <= logging.INFO
        self._in_terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._next_line = self._started + (_BAR_DELAY_SECONDS if self._in_terminal else _LINE_SECONDS)
        self._bar: Any = None

    @property
    def total(self) -> float:
        return sum(amount() for amount in self._amounts)

    def revise(self, planned: Callable[[], float], needed: Callable[[], float]) -> None:
        """A part of the work that was counted as `planned` turns out to be `needed`."""
        self._amounts.append(cache(lambda: needed() - planned()))

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if not self._shown or (now := time.monotonic()) < self._next_line or self._done == self._done_before:
            return
        seconds_each = (now - self._started) / (self._done - self._done_before)
        left = tqdm.format_interval(seconds_each * (max(self.total - self._done, 0) + self._later))
        share = self._done / max(self.total, self._done)
        status = ", ".join(filter(None, [f"{share:.0%}", f"{left} left", self.note]))
        if self._in_terminal:
            if self._bar is None:
                self._bar = tqdm(total=1, leave=False, bar_format="{desc} |{bar}|")
            self._bar.n = share
            self._bar.set_description_str(printable(f"{self.label}: {status}"))
            self._next_line = now + 0.2
        else:
            print(printable(f"{self.label}: {status}"), file=sys.stderr, flush=True)
            self._next_line = now + _LINE_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.close()


_overall: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def overall_progress(label: str, total: float | Callable[[], float], *, shown: bool = True) -> Iterator[Progress]:
    """One `Progress` for all of the prediction in the block. In such a block already, it is the outer one."""
    if (outer := _overall.get()) is not None:
        yield outer
        return
    with Progress(label, total, shown=shown) as progress:
        token = _overall.set(progress)
        try:
            yield progress
        finally:
            _overall.reset(token)


def revise_progress(planned: Callable[[], float], needed: Callable[[], float]) -> None:
    """`Progress.revise` for the `overall_progress` that is open, if one is."""
    if (progress := _overall.get()) is not None:
        progress.revise(planned, needed)
