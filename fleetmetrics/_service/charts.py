"""The lines of the page's charts, and the same as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .._figures.meanings import meaning_of
from .._report.directions import better_of
from .._report.text import csv_text
from .._runs.curves import band_of, thinned
from .._runs.format import FigureName, Kind
from .._runs.timeline import Timeline
from .columns import ColumnCache

#: Figures are fetched this many at a time, which bounds the memory that a request takes.
_AT_ONCE = 24
#: A chart's lines share its stretches, down to this many each.
_FEWEST_STRETCHES = 50


class Axis(NamedTuple):
    """What lies along the charts, the range that they are zoomed to, and the entries that a point averages."""

    is_time: bool = False
    first: float = -np.inf
    last: float = np.inf
    smoothing: int = 1

    def positions(self, timeline: Timeline, entries: Array) -> Array:
        """Steps, or seconds since the run's first entry."""
        return timeline.times[entries] - timeline.times.min() if self.is_time else timeline.steps[entries]

    def shows(self, positions: Array) -> Array:
        return (positions >= self.first) & (positions <= self.last)

    def entries(self, timeline: Timeline, kind: Kind) -> Array:
        found = timeline.holding(kind)
        return found[self.shows(self.positions(timeline, found))]


class _Line(NamedTuple):
    run: str
    figure: FigureName
    #: "x", "step", "time", "value" as recorded, "y" as drawn, and where there is a band "low" and "high".
    points: dict[str, Array]


def listed(values: Array) -> list[float | None]:
    """JSON has no NaN and no infinity."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _smoothed(values: Array, entries: int) -> Array:
    """The mean of the numbers among each entry and those before it. A gap stays a gap."""
    if entries <= 1:
        return values
    is_number = np.isfinite(values)
    # Not by running sums, in which one huge value would swamp all later ones.
    sums, counts = (
        np.convolve(each, np.ones(entries))[: len(values)]
        for each in (np.where(is_number, values, 0), is_number)
    )
    return np.where(is_number, sums / counts.clip(min=1), np.nan)


def _lines(
    timelines: Mapping[str, Timeline], names: Sequence[str], axis: Axis, columns: ColumnCache
) -> Iterator[_Line]:
    for run, timeline in timelines.items():
        known = (name for name in dict.fromkeys(names) if name in timeline.figures)
        while bands := {name: band_of(name, timeline.figures) for name in islice(known, _AT_ONCE)}:
            values = columns.of(timeline, [each for name, band in bands.items() for each in (name, *band)])
            for name, band in bands.items():
                entries = timeline.holding(timeline.figures[name].kind)
                points = {
                    "x": axis.positions(timeline, entries),
                    "step": timeline.steps[entries],
                    "time": timeline.times[entries],
                    "value": values[name][entries],
                }
                for part, each in zip(("y", "low", "high"), (name, *band), strict=False):
                    points[part] = _smoothed(values[each][entries], axis.smoothing)
                shown = axis.shows(points["x"])
                yield _Line(run, timeline.figures[name], {part: each[shown] for part, each in points.items()})


def lines(
    timelines: Mapping[str, Timeline], names: Sequence[str], axis: Axis, columns: ColumnCache, stretches: int
) -> list[dict[str, object]]:
    """A long line is thinned to two points for each of its stretches."""
    stretches = min(stretches, max(8 * stretches // max(len(timelines), 1), _FEWEST_STRETCHES))
    found = []
    for run, figure, points in _lines(timelines, names, axis, columns):
        kept = thinned(points["y"], stretches)
        about = {"run": run, "better": better_of(figure.kind), "meaning": meaning_of(figure.figure).text}
        drawn = {part: listed(each[kept]) for part, each in points.items() if part not in ("time", "value")}
        found.append(about | figure._asdict() | drawn)
    return found


def as_csv(
    timelines: Mapping[str, Timeline], names: Sequence[str], axis: Axis, columns: ColumnCache
) -> Iterator[str]:
    """Every entry in view, line by line."""
    parts = {"step": "step", "time": "time", "value": "value", "smoothed": "y", "low": "low", "high": "high"}
    if axis.smoothing <= 1:
        del parts["smoothed"]
    yield ",".join(["run", "figure", *parts]) + "\n"
    for run, figure, points in _lines(timelines, names, axis, columns):
        text, labels = io.StringIO(), (csv_text(run), csv_text(figure.name))
        cells = [listed(points.get(part, np.full(len(points["x"]), np.nan))) for part in parts.values()]
        csv.writer(text, lineterminator="\n").writerows((*labels, *row) for row in zip(*cells, strict=True))
        yield text.getvalue()
