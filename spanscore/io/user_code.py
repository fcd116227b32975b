"""Running a Python file of the user's: a system, or a loss."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cached_property
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from spanscore.errors import SpanscoreError, first_line

REQUIREMENTS = "requirements.txt"


class UserCode:
    """A Python file of the user's, which runs as it would from its own folder, and leaves our process as it was."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute = path.resolve()
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """In the block, its folder is the working one and can be imported from, and what it prints goes to stderr.

        The modules beside it are hidden afterwards, since another system may have some of the same names.
        """
        folder = self._absolute.parent
        before = set(sys.modules)
        wrote_bytecode = sys.dont_write_bytecode
        sys.path.insert(0, str(folder))
        sys.modules.update(self._modules)
        sys.dont_write_bytecode = True
        try:
            with chdir(folder), redirect_stdout(sys.stderr):
                yield
        finally:
            sys.dont_write_bytecode = wrote_bytecode
            for name in sys.modules.keys() - before:
                if name == self._name or str(folder / name.partition(".")[0]) in _location(sys.modules[name]):
                    self._modules[name] = sys.modules.pop(name)
            sys.path.remove(str(folder))

    @property
    def _name(self) -> str:
        return f"spanscore_user_{self.path.stem}"

    @cached_property
    def module(self) -> ModuleType:
        spec: Any = spec_from_file_location(self._name, self._absolute)
        module = module_from_spec(spec)
        with self.running():
            sys.modules[self._name] = module
            try:
                # From the source, since cached bytecode may be that of an edit within the same second.
                exec(compile(self._absolute.read_bytes(), self._absolute, "exec"), vars(module))
            except (Exception, SystemExit) as error:
                raise SpanscoreError(f"{self.path}: cannot be imported: {self.describe(error)}") from error
        return module

    def function(self, name: str) -> Any:
        if not callable(function := getattr(self.module, name, None)):
            raise SpanscoreError(f"{self.path}: has no function `{name}`. docs/own-system.md shows what it must be.")
        return function

    def describe(self, error: BaseException) -> str:
        """An exception of the user's code, with the line of this file that led to it."""
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(self._absolute)]
        place = f" (line {lines[-1]})" if lines else ""
        needs = self.path.with_name(REQUIREMENTS)
        missing = isinstance(error, ModuleNotFoundError) and self._absolute.with_name(REQUIREMENTS).is_file()
        return f"{type(error).__name__}: {first_line(error)}{place}." + f" Run `pip install -r {needs}`." * missing


def _location(module: ModuleType) -> str:
    """Its file or, for a package without one, its folders."""
    attributes = getattr(module, "__dict__", {})
    return str(attributes.get("__file__") or attributes.get("__path__"))
