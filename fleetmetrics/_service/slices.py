"""The page's table of slices: each one's newest value, how that has changed, and its trend."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._figures.meanings import meaning_of
from .._figures.table import natural_order
from .._runs.format import Figure
from .._runs.timeline import Timeline
from .._types import Array
from .charts import Steps, headlines_first, listed, matches

_TREND_POINTS = 40


class Query(NamedTuple):
    #: The metric's path and the figure, joined by a slash.
    choice: str
    words: str
    #: A column, with "-" in front for descending order. Empty for the greatest decline first.
    sort: str
    most: int


def _choices(timeline: Timeline) -> dict[str, Figure]:
    kinds = dict.fromkeys(figure.kind for figure in timeline.figures.values() if figure.slice is not None)
    figures = [Figure("/".join(filter(None, kind)), kind[0], None, kind[1]) for kind in kinds]
    by_name = {figure.name: figure for figure in figures}
    return {name: by_name[name] for name in headlines_first(figures)}


def _members(timeline: Timeline, metric: str, figure: str) -> dict[str, str]:
    """Each slice's flat name of a figure."""
    found = (each for each in timeline.figures.values() if each.figure == figure and each.metric == metric)
    return {each.slice: each.name for each in found if each.slice is not None}


def _order(sort: str, keys: list[str], numbers: dict[str, Array]) -> list[int]:
    descending, column = sort.startswith("-"), sort.removeprefix("-")
    if column not in numbers:
        return sorted(range(len(keys)), key=lambda row: natural_order(keys[row]), reverse=descending)
    return np.argsort(
        -numbers[column] if descending else numbers[column], kind="stable"
    ).tolist()  # NaN is last.


def _numbers(trends: Array, lower_is_better: bool) -> dict[str, Array]:
    is_number, rows = np.isfinite(trends), np.arange(len(trends))
    first = trends[rows, is_number.argmax(axis=1)]
    best = (np.fmin if lower_is_better else np.fmax).reduce(np.where(is_number, trends, np.nan), axis=1)
    value = np.where(is_number[:, -1], trends[:, -1], np.nan)
    return {"value": value, "change": value - first, "from_best": value - best}


def table(timeline: Timeline, query: Query, steps: Steps) -> dict[str, Any]:
    choices = _choices(timeline)
    figure = choices.get(query.choice) or next(iter(choices.values()), None)
    answer: dict[str, Any] = {
        "choices": list(choices),
        "choice": figure and figure.name,
        "total": 0,
        "rows": [],
    }
    if figure is None or not len(entries := steps.entries(timeline, figure.kind)):
        return answer
    entries = entries[np.unique(np.linspace(0, len(entries) - 1, _TREND_POINTS).round().astype(int))]
    members = {
        key: name for key, name in _members(timeline, *figure.kind).items() if matches(key, query.words)
    }
    keys, trends = list(members), timeline.values(list(members.values()), entries)
    lower_is_better = meaning_of(figure.figure).better == "lower" or "loss" in figure.metric.lower()
    numbers = _numbers(trends, lower_is_better)
    counts = _members(timeline, figure.metric, "count")
    numbers["rows"] = timeline.values([counts.get(key, "") for key in keys], entries[-1:])[:, 0]
    sort = query.sort or ("-change" if lower_is_better else "change")
    is_seen = np.isfinite(trends).any(axis=1) | np.isfinite(numbers["rows"])
    order = [row for row in _order(sort, keys, numbers) if is_seen[row]]
    rows = [
        {"slice": keys[row], "name": members[keys[row]], "trend": listed(trends[row])}
        | {column: listed(values[row : row + 1])[0] for column, values in numbers.items()}
        for row in order[: query.most]
    ]
    span = timeline.steps[entries[[0, -1]]].tolist()
    return answer | {
        "total": len(order),
        "rows": rows,
        "sort": sort,
        "steps": span,
        "lower_is_better": lower_is_better,
    }
