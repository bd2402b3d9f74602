"""What every page is made of, and the one place that draws it.

A page is one file with no script. Every string here is shown as text, but for the SVG of a `Chart`.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from .text import number, printable

#: A value, and the two ends of its interval.
Point = tuple[float | None, float | None, float | None]


class Heading(NamedTuple):
    title: str
    #: Named lines, such as the date and the sources.
    facts: list[tuple[str, str]]
    #: The requirements that failed.
    failures: Sequence[str] = ()


class Verdict(NamedTuple):
    """What a page opens with."""

    sentence: str = ""
    #: "better", "worse", "mixed", or "" for neither. Cards and cells have these tones too, and "moved".
    tone: str = ""
    #: The text of each link, and the anchor of the section or cell that it leads to.
    links: Sequence[tuple[str, str]] = ()
    #: What was left out, and whatever else a reader must know before trusting the sentence.
    cautions: Sequence[str] = ()
    remarks: Sequence[str] = ()
    #: Further sentences of the verdict itself, such as where the model is worst.
    findings: Sequence[str] = ()


class Bar(NamedTuple):
    """Places along a line, from 0 to 100."""

    value: float
    low: float | None
    high: float | None
    guide: float | None
    #: Whether it is filled from the guide to the value, or is a dot with its interval.
    is_filled: bool


class Cell(NamedTuple):
    text: str = ""
    #: A smaller line below, such as an interval.
    under: str = ""
    tone: str = ""
    badge: str = ""
    bar: Bar | None = None
    #: From 0 to 1, as in a heat map.
    shade: float = 0.0
    anchor: str = ""
    #: Words wrap and start at the left, as the first column's always do. Numbers do neither.
    is_words: bool = False


class Grid(NamedTuple):
    """A table. A long or a wide one scrolls under its heads, so that no row or column is ever left out."""

    heads: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    #: If given, the table is closed behind these words.
    closed: str = ""


class Card(NamedTuple):
    name: str
    value: str
    lines: Sequence[str] = ()
    definition: str = ""
    badge: str = ""
    tone: str = ""
    bar: Bar | None = None
    flag: str = ""


class Chart(NamedTuple):
    title: str
    svg: str
    aside: str = ""


class Section(NamedTuple):
    """Its cards come first, then its charts, its tables and its notes. One with none of these is left out."""

    title: str
    cards: Sequence[Card] = ()
    charts: Sequence[Chart] = ()
    grids: Sequence[Grid] = ()
    notes: Sequence[str] = ()
    anchor: str = ""


def _finite(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def bars(points: Sequence[Point], guide: float | None, *, filled: bool = False) -> list[Bar | None]:
    """Place values and their intervals on one scale, with a line that they are read against.

    The widest intervals are cut at the scale's ends, since they would squeeze all the others.
    """
    lows, highs = (_finite([point[end] for point in points]) for end in (1, 2))
    usual = [statistics.median(ends) for ends in (lows, highs) if ends]
    spanned = _finite([guide, *usual, *(point[0] for point in points), *(points[0] if points else ())])
    least, greatest = min(spanned, default=0), max(spanned, default=0)

    def place(value: float | None) -> float | None:
        if value is None or not math.isfinite(value):
            return None
        share = (value / 2 - least / 2) / (greatest / 2 - least / 2) if greatest / 2 > least / 2 else 0.5
        return round(100 * min(max(share, 0), 1), 1)

    placed: list[Bar | None] = []
    for value, low, high in (map(place, point) for point in points):
        low = None if high is None else low
        placed.append(None if value is None else Bar(value, low, high, place(guide), filled))
    return placed


def short(value: float | None) -> str:
    """Give a number to four digits, and a count in full."""
    if value is None or not math.isfinite(value):
        return number(value)
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e15 else f"{value:#.4g}"


def render(heading: Heading, verdict: Verdict, sections: Sequence[Section]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: printable(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    shown = [each for each in sections if each.cards or each.charts or each.grids or each.notes]
    template = environment.get_template("document.html")
    return template.render(heading=heading, verdict=verdict, sections=shown) + "\n"
