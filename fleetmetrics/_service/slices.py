"""The page's table of slices: each one's newest value, its trend, and what has happened to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .._figures.table import natural_order
from .._report.directions import badness, better_of
from .._runs.format import FigureName
from .._runs.timeline import Timeline
from .attention.findings import findings_of
from .charts import Axis, listed
from .ordering import headlines_first
from .search import matches

_TREND_POINTS = 40


class SliceQuery(NamedTuple):
    #: The metric's path and the figure, joined by a slash.
    choice: str
    words: str
    #: A column, with "-" in front for descending order. Empty for what needs attention, and then the worst.
    sort: str
    most: int
    #: The keys of the slices that are on the chart.
    charted: list[str]


def _choices(timeline: Timeline) -> dict[str, FigureName]:
    kinds = dict.fromkeys(figure.kind for figure in timeline.figures.values() if figure.slice is not None)
    figures = [FigureName("/".join(filter(None, kind)), kind[0], None, kind[1]) for kind in kinds]
    return {figure.name: figure for figure in headlines_first(figures)}


def _members(timeline: Timeline, metric: str, figure: str) -> dict[str | None, str]:
    """Each slice's flat name of a figure, and under None the overall one's."""
    return {each.slice: each.name for each in timeline.figures.values() if each.kind == (metric, figure)}


def _order(sort: str, keys: list[str], numbers: dict[str, Array]) -> list[int]:
    descending, column = sort.startswith("-"), sort.removeprefix("-")
    if column not in numbers:
        return sorted(range(len(keys)), key=lambda row: natural_order(keys[row]), reverse=descending)
    return np.argsort(-numbers[column] if descending else numbers[column], kind="stable").tolist()


def table(timeline: Timeline, query: SliceQuery, axis: Axis) -> dict[str, object]:
    choices = _choices(timeline)
    figure = choices.get(query.choice) or next(iter(choices.values()), None)
    answer: dict[str, object] = {
        "choices": list(choices),
        "choice": figure and figure.name,
        "total": 0,
        "rows": [],
    }
    if figure is None or not len(entries := axis.entries(timeline, figure.kind)):
        return answer
    entries = entries[np.unique(np.linspace(0, len(entries) - 1, _TREND_POINTS).round().astype(int))]
    members, counts = _members(timeline, *figure.kind), _members(timeline, figure.metric, "count")
    keys = [key for key in members if key is not None and matches(key, query.words)]
    trends, better = timeline.values([members[key] for key in keys], entries), better_of(figure.kind)
    numbers = {
        "value": np.where(np.isfinite(trends[:, -1]), trends[:, -1], np.nan),
        "rows": timeline.values([counts.get(key, "") for key in keys], entries[-1:])[:, 0],
    }
    findings = {each.slice: each for each in findings_of(timeline) if each.metric == figure.metric}
    if query.sort:
        order = _order(query.sort, keys, numbers)
    else:
        places = {key: place for place, key in enumerate(findings)}
        worst = numbers["rows"] if better is None else badness(numbers["value"], better)
        order = np.lexsort((-worst, np.array([places.get(key, len(places)) for key in keys]))).tolist()
    is_seen = np.isfinite(trends).any(axis=1) | np.isfinite(numbers["rows"])
    order = [row for row in order if is_seen[row] or keys[row] in findings]
    rows = [
        {"slice": keys[row], "name": members[keys[row]], "trend": listed(trends[row])}
        | {"finding": findings[keys[row]]._asdict() if keys[row] in findings else None}
        | {column: listed(values[row : row + 1])[0] for column, values in numbers.items()}
        for row in order[: query.most]
    ]
    return answer | {
        "total": len(order),
        "rows": rows,
        "step": int(timeline.steps[entries[-1]]),
        "better": better,
        "overall": members.get(None),
        "charted": [members[key] for key in query.charted if key in members],
    }
