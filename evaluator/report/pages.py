"""Self-contained HTML pages. The templates escape every value, so users' text stays text."""

import re
from typing import NamedTuple

from evaluator.metrics import Floats
from spanscore.io.text import figure

OURS = re.compile(rb'<!doctype html>\n<html lang="en"><meta charset="utf-8">[^\n]*content="default-src \'none\';')


class Shaded(NamedTuple):
    """A table's cell that shows a share as a `bar` or as `heat`."""

    kind: str
    text: str
    share: float


class Mark(NamedTuple):
    """What stands between two paragraphs. `kind` is `change`, `wrong` or empty."""

    label: str
    kind: str
    bar: Shaded | None = None


def bar(value: float | None) -> Shaded:
    return Shaded("bar", figure(value), max(value or 0, 0))


def heat(counts: Floats) -> list[Shaded]:
    """Counts, each shaded by its share of the row."""
    return [Shaded("heat", f"{count:,.0f}", count / max(counts.sum(), 1)) for count in counts]


def render(template: str, title: str, **values: object) -> str:
    import jinja2

    loader = jinja2.PackageLoader(__package__, "")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return pages.get_template(f"{template}.html").render(title=title, **values) + "\n"
