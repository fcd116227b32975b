"""Self-contained HTML pages. The templates escape every value, so users' text stays text."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evaluator.metrics import Floats
from spanscore.io.files import write_text
from spanscore.io.outputs import remember_output
from spanscore.io.text import figure

# Opens each of our pages, so that none is taken for a user's document.
GENERATOR = '<meta name="generator" content="spanscore">'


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


class Curve(NamedTuple):
    """A line chart. Both coordinates of its `points` lie from 0 to 1, and so do those of the vertical `marks`."""

    points: Sequence[tuple[float, float]]
    x_label: str
    y_label: str
    caption: str
    marks: Sequence[float] = ()
    x_ticks: Sequence[str] = ("0", "0.25", "0.5", "0.75", "1")
    y_ticks: Sequence[str] = ("0", "0.25", "0.5", "0.75", "1")


def bar(value: float | None) -> Shaded:
    """A score, over a bar of its length."""
    return Shaded("bar", figure(value), max(value or 0, 0))


def heat(counts: Floats) -> list[Shaded]:
    """Counts, each shaded by its share of the row."""
    return [Shaded("heat", f"{count:,.0f}", count / max(counts.sum(), 1)) for count in counts]


def render(template: str, title: str, *, package: str = "evaluator.report", **values: object) -> str:
    """The page of the template of that name in `package`, filled with `values`. It may extend the templates here."""
    import jinja2

    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name, "") for name in (package, "evaluator.report")])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return pages.get_template(f"{template}.html").render(title=title, generator=GENERATOR, **values) + "\n"


def write_page(path: Path, page: str) -> None:
    """Write a page that a later run may replace."""
    write_text(path, page)
    remember_output(path)
