"""Checking the arguments of public functions against their annotations."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from spanscore.errors import SpanscoreError, UsageError

P = ParamSpec("P")
T = TypeVar("T")


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Raise `UsageError` for an argument of the wrong kind, before anything is done with it."""
    # At the first call, since building every validator would slow every command's start.
    validating = cache(lambda: validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function))

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return validating()(*arguments, **keywords)
        except ValidationError as error:
            fault = error.errors()[0]
            place = fault["loc"][0]
            code = function.__code__
            name = code.co_varnames[place] if isinstance(place, int) and place < code.co_argcount else place
            wanted = "give a path, as text or a Path" if "PathLike" in str(error) else fault["msg"].lower()
            given = "" if fault["type"].startswith("missing") else f" is {fault['input']!r:.80}"
            raise UsageError(f"{function.__name__}(): {name}{given}: {wanted}.") from None

    return call


def require_text(value: object, what: str) -> None:
    """Refuse a `value` that no tokenizer could read. `what` names it in the message."""
    if not isinstance(value, str):
        raise SpanscoreError(f"{what} is {value!r:.60}. Give text.")
    if re.search("[\ud800-\udfff]", value):
        raise SpanscoreError(f"{what} holds a lone surrogate, so it was decoded wrongly. Decode it as UTF-8.")
