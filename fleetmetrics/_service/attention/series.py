"""Reads each entry's own rows out of a run, whether or not the job resets its metrics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ..._runs.format import FigureName
from ..._runs.timeline import Timeline
from ..ordering import main_kinds

#: These bound the time and the memory that one look at a run takes.
_MOST_VALUES, _FEWEST_ENTRIES, _STRETCH = 4_000_000, 32, 8
#: Stands for an entry's rows where the job has not recorded `count`.
_ASSUMED_ROWS = 1000.0
#: A slice's figure of fewer rows is too wild to judge, or to take apart.
FEWEST_ROWS = 200


class FigureSeries(NamedTuple):
    """Each table has a row for each figure, and a column for each entry."""

    figures: list[FigureName]
    #: Whether the figure is its metric's most telling one.
    is_lead: Array
    #: How many entries the run has, of which `steps` may be a sample.
    length: int
    steps: Array
    recorded: Array
    #: The figure of the rows that came since the entry before, and their number.
    values: Array
    rows: Array
    #: Those rows of the whole metric.
    offered: Array
    #: Whether the recorded value also holds the rows of the entry before.
    is_pooled: Array
    #: The variance of one row by the metric's own `_stderr`, or NaN.
    stated_variance: Array
    #: For a window, how many entries share each row. Otherwise 1.
    overlap: Array
    #: A slice with fewer rows may have been left out by `min_count`.
    fewest_rows: Array
    is_counted: Array


def _sample(size: int, most: int) -> Array:
    """The newest entries, and evenly spaced stretches of the others, which stay the same as the run grows."""
    places = np.arange(size)
    if size <= most:
        return places
    stride = 2 ** int(np.ceil(np.log2(2 * size / most)))
    return places[(places >= size - most // 2) | (places // _STRETCH % stride == 0)]


def _pooling(counts: Array, may_pool: Array) -> tuple[Array, float]:
    """Which entries add to the one before, and the overlap of a window.

    Without `reset=True` a job may never reset, reset by hand, or keep a window. Its counts tell which.
    """
    total = counts.max(axis=0)
    grew = may_pool & (total > _before(total)) & (counts >= _before(counts)).all(axis=0)
    stops = np.flatnonzero(may_pool & ~grew)
    if not len(stops) or np.median(total[stops] / total[stops - 1]) < 0.7:
        return grew, 1.0
    most_at_once = np.diff(total[: stops[0]], prepend=0).max()
    return np.zeros_like(grew), max(float(np.median(total) / max(most_at_once, 1)), 1.0)


def _assumed_total(timeline: Timeline, entries: Array, places: Array) -> Array:
    """With no `count`, the rows that the ranks noted say whether the metrics are ever reset."""
    noted = [timeline.ranks(entry)[0].sum() for entry in entries[-_STRETCH:].tolist()]
    return _ASSUMED_ROWS * (places + 1 if (np.diff(noted) > 0).all() else np.ones(len(places)))


def _before(table: Array) -> Array:
    return np.concatenate([np.zeros_like(table[..., :1]), table[..., :-1]], axis=-1)


def _stated_variance(errors: Array, counts: Array) -> Array:
    variances = (errors**2 * counts)[:, -64:]
    is_known = np.isfinite(variances)
    return np.where(is_known, variances, 0).sum(axis=1) / is_known.sum(axis=1)


def _read(
    timeline: Timeline, figures: list[FigureName], leads: dict[str, str], entries: Array, most: int
) -> FigureSeries:
    names = {(each.metric, each.slice, each.figure): name for name, each in timeline.figures.items()}
    counted = [names.get((each.metric, each.slice, "count"), "") for each in figures]
    stated = [names.get((each.metric, each.slice, f"{each.figure}_stderr"), "") for each in figures]
    wanted = {name: row for row, name in enumerate({*(each.name for each in figures), *counted, *stated})}
    places = _sample(len(entries), min(max(_MOST_VALUES // len(wanted), _FEWEST_ENTRIES), most))
    chosen = entries[places]
    table = timeline.values(list(wanted), chosen)
    recorded = table[[wanted[each.name] for each in figures]]
    counts = table[[wanted[name] for name in counted]]
    counts[np.isnan(counts)] = 0
    is_counted = np.array(counted) != ""
    follows = np.diff(places, prepend=-1) == 1
    was_kept = _before(timeline.resets[chosen] != 1) & follows

    members = defaultdict(list)
    for row, each in enumerate(figures):
        members[each.metric].append(row)
    is_pooled, offered = np.zeros(counts.shape, bool), np.zeros(counts.shape)
    overlap, fewest = np.ones(len(figures)), np.zeros(len(figures))
    assumed = None if is_counted.all() else _assumed_total(timeline, entries, places)
    for own in members.values():
        if not is_counted[own].all():
            is_counted[own], counts[own] = False, assumed
        total = counts[own].max(axis=0)
        pooled = np.zeros(len(places), bool)
        if was_kept.any():
            # A metric that was not fed since the entry before, such as one of validation, only repeats itself.
            is_same = (recorded[own] == _before(recorded[own])) | np.isnan(recorded[own])
            repeats = was_kept & (total == _before(total)) & is_same.all(axis=0)
            pooled, overlap[own] = _pooling(counts[own], was_kept & ~repeats & (_before(total) > 0))
            pooled |= repeats
        is_pooled[own], offered[own] = pooled, total - pooled * _before(total)
        fewest[own] = 0 if pooled[-1] else counts[own].min(initial=np.inf, where=counts[own] > 0)

    values, rows = recorded, counts
    if is_pooled.any():
        # For a mean this is exact. For a figure such as the AUC it is the first-order effect of the new rows.
        earlier = np.where(is_pooled, _before(counts), 0)
        rows = np.maximum(counts - earlier, 0)
        values = recorded + np.where(earlier > 0, (recorded - _before(recorded)) * earlier / rows, 0)
        is_slice = np.array([[each.slice is not None] for each in figures])
        # A window that has just filled may still grow a little, which is not all of its new rows.
        usual = np.max([np.roll(offered, back, axis=1) for back in (1, 2, 4, 8)], axis=0)
        values[is_pooled & (offered < usual / 4)] = np.nan
        values[is_slice & (earlier > 0) & (earlier < FEWEST_ROWS)] = np.nan
    return FigureSeries(
        figures,
        np.array([leads[each.metric] == each.figure for each in figures]),
        len(entries),
        timeline.steps[chosen[follows]],
        recorded[:, follows],
        values[:, follows],
        rows[:, follows],
        offered[:, follows],
        is_pooled[:, follows],
        _stated_variance(table[[wanted[name] for name in stated]], counts),
        overlap,
        fewest,
        is_counted,
    )


def series_of(timeline: Timeline, most: int) -> Iterator[FigureSeries]:
    """The main figures of every metric and slice, in at most so many entries. Those recorded together come together."""
    main = main_kinds(each.kind for each in timeline.figures.values())
    leads = {metric: names[0] for metric, names in main.items() if names}
    tracks = {
        (metric, name): tuple((metric, name) in kinds for kinds in timeline.track_kinds)
        for metric, names in main.items()
        for name in names
    }
    together = defaultdict(list)
    for figure in timeline.figures.values():
        if figure.kind in tracks:
            together[tracks[figure.kind]].append(figure)
    for figures in together.values():
        figures.sort(key=lambda each: main[each.metric].index(each.figure))
        yield _read(timeline, figures, leads, timeline.holding(figures[0].kind), most)
