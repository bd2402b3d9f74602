"""The page's charts: figures over steps, for several runs at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from .._runs.curves import band_of, thinned, without_bands
from .._runs.format import Figure, Kind
from .._runs.timeline import Timeline
from .._types import Array
from .columns import Columns

_STRETCHES = 200
#: Figures are fetched this many at a time, which bounds the memory that a request takes.
_AT_ONCE = 24
#: Within a metric these come first, in this order.
_HEADLINES = ("auc", "acc", "ne", "logloss", "copc", "f1", "rmse")
#: These say how far the other figures can be trusted, and not how the model does.
_BOOKKEEPING = ("count", "omitted", "total", "auc_error_bound", "auc_stderr", "groups", "groups_skipped")


class Steps(NamedTuple):
    """The range that the page is zoomed to."""

    first: float = -np.inf
    last: float = np.inf

    def entries(self, timeline: Timeline, kind: Kind) -> Array:
        found = timeline.holding(kind)
        steps = timeline.steps[found]
        return found[(steps >= self.first) & (steps <= self.last)]


def listed(values: Array) -> list[float | None]:
    """JSON has no NaN and no infinity."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def matches(name: str, words: str) -> bool:
    """Whether any of the words is part of the name, or a glob that matches it."""
    name, parts = name.lower(), words.lower().replace(",", " ").split()
    return not parts or any(part in name or fnmatchcase(name, part) for part in parts)


def headlines_first(figures: Iterable[Figure]) -> list[str]:
    """Each metric's first figure, then each one's second, and so on."""
    by_name = {figure.name: figure for figure in figures}
    seen: Counter[tuple[str, bool]] = Counter()
    metrics = {
        metric: place for place, metric in enumerate(dict.fromkeys(f.metric for f in by_name.values()))
    }
    order = {}
    places = {figure: place for place, figure in enumerate(_HEADLINES)}
    for name in sorted(
        without_bands(by_name), key=lambda name: places.get(by_name[name].figure, len(places))
    ):
        group = by_name[name].metric, by_name[name].figure in _BOOKKEEPING
        order[name] = group[1], seen[group], metrics[group[0]]
        seen[group] += 1
    return sorted(order, key=order.__getitem__)


def _lines(
    timeline: Timeline, names: Sequence[str], steps: Steps, columns: Columns
) -> dict[str, dict[str, Any]]:
    bands = {name: band_of(name, timeline.figures) for name in names if name in timeline.figures}
    values = columns.of(timeline, [each for name, band in bands.items() for each in (name, *band)])
    lines = {}
    for name, band in bands.items():
        entries = steps.entries(timeline, timeline.figures[name].kind)
        entries = entries[thinned(values[name][entries], _STRETCHES)]
        lines[name] = {"steps": timeline.steps[entries].tolist(), "values": listed(values[name][entries])}
        if band:
            lines[name] |= {"low": listed(values[band[0]][entries]), "high": listed(values[band[1]][entries])}
    return lines


def charts(
    timelines: dict[str, Timeline], words: str, pinned: list[str], most: int, steps: Steps, columns: Columns
) -> dict[str, Any]:
    overall = (f for timeline in timelines.values() for f in timeline.figures.values() if f.slice is None)
    names = list(
        dict.fromkeys([*pinned, *(name for name in headlines_first(overall) if matches(name, words))])
    )
    shown: dict[str, list[dict[str, Any]]] = {name: [] for name in names[: len(pinned) + most]}
    for run, timeline in timelines.items():
        for start in range(0, len(shown), _AT_ONCE):
            for name, line in _lines(timeline, list(shown)[start : start + _AT_ONCE], steps, columns).items():
                shown[name].append({"run": run, **line})
    return {"total": len(names), "charts": [{"name": name, "lines": lines} for name, lines in shown.items()]}
