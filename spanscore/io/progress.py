"""Progress on stderr: a bar in a terminal, and a line now and then in a log file."""

import logging
import sys
import time
from types import TracebackType
from typing import Self

from tqdm import tqdm

_LINE_SECONDS = 30


class Progress:
    """Counts up to `total` and shows the time left. Silent if the `spanscore` logger is set above INFO."""

    def __init__(self, label: str, total: int, unit: str, done: int = 0, *, shown: bool = True) -> None:
        self.label, self.total, self.unit = label, total, unit
        self.done = self._first = done
        self.note = ""
        self._started = self._printed = time.monotonic()
        self._shown = shown and logging.getLogger("spanscore").level <= logging.INFO
        self._drawn = self._shown and sys.stderr.isatty()
        self._bar = tqdm(
            desc=label, total=total, initial=done, unit=unit, disable=not self._drawn, smoothing=0.02, leave=False
        )

    def advance(self) -> None:
        self.done += 1
        if self._drawn:
            self._bar.set_postfix_str(self.note, refresh=False)
            self._bar.update()
        elif self._shown and (now := time.monotonic()) - self._printed >= _LINE_SECONDS:
            self._printed = now
            left = tqdm.format_interval((now - self._started) / (self.done - self._first) * (self.total - self.done))
            line = f"{self.label}: {self.unit} {self.done:,} of {self.total:,}, {left} left"
            print(f"{line}, {self.note}" if self.note else line, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._bar.close()
