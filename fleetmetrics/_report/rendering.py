"""Fills the templates. A page is one file with no script, in which users' text stays text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .._figures.meanings import Meaning, family
from .comparison_text import interval, p_value, signed
from .text import number, printable


class Heading(NamedTuple):
    title: str
    #: Named lines under the title, such as the date and the sources.
    facts: list[tuple[str, str]]
    #: The requirements that failed.
    failures: Sequence[str] = ()


class Drawn(NamedTuple):
    """Places along a bar, from 0 to 100."""

    value: float
    low: float | None
    high: float | None
    guide: float | None


def on_one_scale(
    points: Sequence[tuple[float | None, float | None, float | None]], guide: float | None
) -> list[Drawn | None]:
    """Place each value and its bounds, and a line that they are read against."""
    finite = [v for point in (*points, [guide]) for v in point if v is not None and math.isfinite(v)]
    least, greatest = min(finite, default=0), max(finite, default=0)

    def place(value: float | None) -> float | None:
        if value is None or not math.isfinite(value):
            return None
        return round(100 * (value - least) / (greatest - least), 1) if greatest > least else 50

    drawn: list[Drawn | None] = []
    for value, low, high in (map(place, point) for point in points):
        has_bounds = low is not None and high is not None
        drawn.append(None if value is None else Drawn(value, low if has_bounds else None, high, place(guide)))
    return drawn


def is_worse_than_no_model(figure: str, value: float) -> bool:
    return family(figure) == "ne" and value > 1


def short(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return number(value)
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e15 else f"{value:#.4g}"


def _defined(meaning: Meaning) -> str:
    is_one_way = meaning.better in ("higher", "lower")
    return f"{meaning.text} {f'{str(meaning.better).capitalize()} is better.' if is_one_way else ''}".strip()


def _tone(verdict: str) -> str:
    return {"better": "better", "worse": "worse", "higher": "moved", "lower": "moved"}.get(verdict, "")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: printable(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    environment.filters.update(
        number=number,
        short=short,
        signed=signed,
        bounds=interval,
        p_value=p_value,
        defined=_defined,
        tone=_tone,
    )
    return environment


def render(template: str, heading: Heading, warnings: Sequence[str], **context: Any) -> str:
    return _environment().get_template(template).render(heading=heading, warnings=warnings, **context) + "\n"
