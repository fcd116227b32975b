"""Pieces of self-contained HTML pages. Every plain string is escaped, so users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import zip_longest

from evaluator.metrics import Floats
from spanscore.cli import figure

_STYLE = """
:root { color-scheme: light dark; --accent: #2f6fbd; --bad: #c8452d; --line: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; } h2 { font-size: 1.2rem; margin-top: 2rem; } h3 { font-size: 1rem; margin-bottom: 0; }
h1, h2, p, td { overflow-wrap: anywhere; }
table { border-collapse: collapse; margin: .6rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid var(--line); }
summary { cursor: pointer; }
.row { display: flex; flex-wrap: wrap; gap: 0 2rem; align-items: flex-start; }
.note { opacity: .75; margin: .2rem 0; font-size: .9rem; }
.bar { display: inline-block; width: 6rem; padding: 0 .3rem; white-space: nowrap; outline: 1px solid var(--line);
  background: linear-gradient(90deg, #2f6fbd55 var(--share), transparent 0); }
.heat { display: block; padding: 0 .4rem; text-align: right; background: rgb(47 111 189 / calc(var(--share) * .6)); }
.paragraph { white-space: pre-wrap; unicode-bidi: plaintext; margin: .5rem 0; max-width: 48rem; }
.boundary { border-top: 1px dashed var(--line); max-width: 48rem; padding-top: .2rem; font-size: .85rem; opacity: .8; }
.change { border-top: 3px solid var(--accent); font-weight: 600; opacity: 1; }
.wrong { border-top: 3px solid var(--bad); color: var(--bad); font-weight: 600; opacity: 1; }
"""


class Html(str):
    """Markup that is safe to insert as it is."""

    __slots__ = ()


def element(tag: str, *children: str, css: str = "", share: float | None = None) -> Html:
    attributes = f' class="{escape(css)}"' * bool(css) + ("" if share is None else f' style="--share: {share:.1%}"')
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{tag}{attributes}>{content}</{tag}>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    head = element("tr", *(element("th", cell) for cell in header))
    return element("table", head, *(element("tr", *(element("td", cell) for cell in row)) for row in rows))


def bar(value: float | None) -> Html:
    return element("span", figure(value), css="bar", share=max(value or 0, 0))


def heat(counts: Floats) -> list[Html]:
    """Counts, each shaded by its share of the row."""
    return [element("span", f"{count:,.0f}", css="heat", share=count / max(counts.sum(), 1)) for count in counts]


def boundary(label: str, css: str = "", probability: float | None = None) -> Html:
    return element("div", *([] if probability is None else [bar(probability), " "]), label, css=f"boundary {css}")


def document(paragraphs: Sequence[str], boundaries: Sequence[Html]) -> Html:
    texts = (element("p", paragraph, css="paragraph") for paragraph in paragraphs)
    return element("div", *(part for pair in zip_longest(texts, boundaries, fillvalue="") for part in pair))


def page(title: str, body: Iterable[Html]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"{element('title', title)}<style>{_STYLE}</style>\n{element('body', element('h1', title), *body)}</html>\n"
    )
