"""The list that the page, the JSON routes and Prometheus all give."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..._runs.timeline import Timeline
from .falls import falls_in
from .gaps import lost_rows, lost_values
from .series import FigureSeries, series_of

#: The entries that are read of every run, and of one in which that finds something.
_GLANCE, _CLOSE_LOOK = 256, 4096


class Finding(NamedTuple):
    kind: Literal["no_rows", "nan", "worse"]
    #: These four are those of a `Figure`.
    name: str
    metric: str
    slice: str | None
    figure: str
    #: The step at which it began.
    since: int
    #: For "no_rows", the rows that an entry had.
    was: float | None
    now: float | None = None
    #: Whether `was` and `now` are worked out from values that the job does not reset.
    is_derived: bool = False


def _in_series(series: FigureSeries) -> Iterator[tuple[float, Finding]]:
    """Each finding with its strength."""
    figures, steps = series.figures, series.steps.tolist()
    for gap in lost_rows(series):
        was = None if math.isnan(gap.was) else gap.was
        yield 2e9 + (was or 0), Finding("no_rows", *figures[gap.row], steps[gap.entry], was)
    for gap in lost_values(series):
        yield 1e9 + series.rows[gap.row, -1], Finding("nan", *figures[gap.row], steps[gap.entry], gap.was)
    for fall in falls_in(series):
        is_derived = bool(series.is_pooled[fall.row, fall.entry :].any())
        yield (
            fall.strength,
            Finding("worse", *figures[fall.row], steps[fall.entry], fall.was, fall.now, is_derived),
        )


def _find(timeline: Timeline, most: int) -> list[Finding]:
    """One for each slice, on its most telling figure. What is gone comes first, and then the surest falls."""
    with np.errstate(all="ignore"):
        found = [pair for series in series_of(timeline, most) for pair in _in_series(series)]
    firsts: dict[tuple[str, str | None], Finding] = {}
    strengths: dict[tuple[str, str | None], float] = {}
    for strength, finding in found:
        place = finding.metric, finding.slice
        firsts.setdefault(place, finding)
        strengths[place] = max(strength, strengths.get(place, 0))
    return [firsts[place] for place in sorted(firsts, key=lambda place: -strengths[place])]


_FOUND: WeakKeyDictionary[Timeline, list[Finding]] = WeakKeyDictionary()


def findings_of(timeline: Timeline) -> list[Finding]:
    """Raises StatFileError if the run can no longer be read."""
    if timeline not in _FOUND:
        found = _find(timeline, _GLANCE)
        _FOUND[timeline] = _find(timeline, _CLOSE_LOOK) if found and len(timeline) > _GLANCE else found
    return _FOUND[timeline]
