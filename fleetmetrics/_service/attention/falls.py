"""Finds the figures that have become worse by more than chance, and still are."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ..._report.directions import better_of
from .noise import Noise, median, noise_of
from .series import FEWEST_ROWS, FigureSeries

#: How many entries before a fall may say what the figure was. Few suit a rising curve, and many a level one.
_BEFORE, _SHOWN_BEFORE = (4, 8, 16, 64), 8
_FEWEST_BEFORE, _FEWEST_AFTER, _RECENT, _NEAR = 3, 2, 9, 16
#: The chance of a false alarm that a run's first hundred entries share. All later ones share twice that.
_CHANCE = 0.02
#: A smaller fall is let pass, as a share of the value. Calibration wanders in any training.
_LEAST_FALL, _LEAST_FALL_FROM_TARGET = 0.015, 0.1


class Fall(NamedTuple):
    row: int
    entry: int
    was: float
    now: float
    #: In standard errors.
    strength: float


class _Recorded(NamedTuple):
    """Each figure's entries that have a value, moved to the right, with running sums that start at 0."""

    entries: Array
    values: Array
    rows: Array
    sums: Array
    all_rows: Array
    #: What the job recorded, where that pools the entries so far. Otherwise NaN.
    pooled: Array
    #: A column each: 1 where higher is worse and -1 where lower is, or else the best value.
    sign: Array
    target: Array
    fewest_rows: Array

    def badness(self, values: Array) -> Array:
        return np.where(np.isnan(self.target), self.sign * values, np.abs(values - self.target))

    def mean(self, first: Array, stop: Array) -> tuple[Array, Array]:
        rows = self.all_rows[:, stop] - self.all_rows[:, first]
        return (self.sums[:, stop] - self.sums[:, first]) / rows, rows


def _curves(series: FigureSeries, chosen: Array) -> _Recorded:
    values, rows = series.values[chosen], series.rows[chosen]
    has_value = np.isfinite(values) & (rows > 0)
    tables = [
        np.where(has_value, values, np.nan),
        np.where(has_value, rows, 0),
        np.where(series.is_pooled[chosen], series.recorded[chosen], np.nan),
    ]
    entries = np.argsort(has_value, axis=1, kind="stable")
    if not has_value.all():
        tables = [np.take_along_axis(each, entries, axis=1) for each in tables]
    values, rows, pooled = tables
    sums, all_rows = np.zeros((2, len(values), values.shape[1] + 1))
    np.cumsum(np.where(rows > 0, values * rows, 0), axis=1, out=sums[:, 1:])
    np.cumsum(rows, axis=1, out=all_rows[:, 1:])
    betters = [better_of(series.figures[row].kind) for row in chosen]
    sign = np.array([[-1 if better == "higher" else 1] for better in betters])
    target = np.array([[better if isinstance(better, float) else np.nan] for better in betters])
    fewest = np.array([[0 if series.figures[row].slice is None else FEWEST_ROWS] for row in chosen])
    return _Recorded(entries, values, rows, sums, all_rows, pooled, sign, target, fewest)


def _strengths(curves: _Recorded, noise: Noise, onsets: Array, before: int) -> tuple[Array, Array]:
    """For each figure and onset, the evidence of a lasting fall as a normal deviate, and the value before."""
    size = curves.values.shape[1]
    variance, degrees, overlap = (each[:, None] for each in noise)
    was, rows_before = curves.mean(np.maximum(onsets - before, 0), onsets)
    since, rows_since = curves.mean(onsets, np.array([size]))
    entries_before = np.minimum(onsets - (curves.rows == 0).sum(axis=1, keepdims=True), before)
    error = np.sqrt(
        variance * np.minimum(overlap, entries_before) / rows_before
        + variance * np.minimum(overlap, size - onsets) / rows_since
    )
    fall = curves.badness(since) - curves.badness(was)
    normal = np.sqrt((degrees - 0.5) * np.log1p((fall / error) ** 2 / degrees))  # From Student's t.
    # A figure of few rows is skewed, so that it strays further than a normal one.
    normal -= np.minimum(10 * np.sqrt(variance / rows_since) / np.abs(was), 3)

    newest = curves.badness(curves.values[:, -_RECENT:])
    lately = np.stack([median(newest[:, -count:]) for count in range(1, _RECENT + 1)], axis=1)
    still = lately[:, np.minimum(size - onsets, _RECENT) - 1] - curves.badness(was)
    least = np.where(np.isnan(curves.target), _LEAST_FALL, _LEAST_FALL_FROM_TARGET) * np.abs(was)
    spread = np.sqrt(variance / curves.rows[:, -1:])
    lasts = (fall > least) & (still > np.maximum(least, np.minimum(fall / 2, 3 * spread)))

    # While a model learns, new rows can look better against the pooled ones than they are. That fades gradually.
    is_above_pooled = curves.badness(since) < curves.badness(curves.pooled[:, onsets - 1])
    just_before = curves.mean(np.maximum(onsets - _FEWEST_BEFORE, 0), onsets)[0]
    just_after = curves.mean(onsets, np.minimum(onsets + _FEWEST_BEFORE, size))[0]
    jump = curves.badness(just_after) - curves.badness(just_before)
    lasts &= ~is_above_pooled | (jump > np.maximum(0.6 * fall, 4 * least))
    is_known = (entries_before >= _FEWEST_BEFORE) & (
        np.minimum(rows_before, rows_since) >= curves.fewest_rows
    )
    return np.where(lasts & is_known, np.nan_to_num(normal), 0), was


def _limits(is_lead: Array, entries: int) -> Array:
    """Bonferroni's correction for the figures and for looking after every entry. Lead figures get the most."""
    shares = np.where(is_lead, 1, 0.2)
    chance = _CHANCE / 100 / max(entries / 100, 1) ** 1.5 / max(shares.sum(), 10)
    return np.where(is_lead, *(-NormalDist().inv_cdf(chance * share) for share in (1, 0.2)))


def _some_onsets(size: int) -> Array:
    """Every one near both ends of the run, and ever fewer towards its middle."""
    away = np.unique(np.geomspace(1, size, 40).round().astype(int))
    onsets = np.unique(np.r_[away, size - away])
    return onsets[(onsets >= _FEWEST_BEFORE) & (onsets <= size - _FEWEST_AFTER)]


def _likeliest_onset(curve: _Recorded, near: int, was: float) -> int:
    """Where one curve is best cut into the level before and the level after, by least squares."""
    size = curve.values.shape[1]
    # Further back, the warm-up may look like the level after.
    first, stop = max(near - _FEWEST_BEFORE, 1), min(near + _NEAR, size)
    after = curve.mean(np.array([near]), np.array([stop]))[0].item()
    gains = np.nan_to_num((curve.values - (was + after) / 2) * curve.rows * (after - was))[0, first:stop]
    return stop - 1 - int(gains[::-1].cumsum().argmax())


def falls_in(series: FigureSeries) -> Iterator[Fall]:
    chosen = np.flatnonzero([better_of(each.kind) is not None for each in series.figures])
    size = len(series.steps)
    if not len(chosen) or size < _FEWEST_BEFORE + _FEWEST_AFTER:
        return
    curves, kinds = _curves(series, chosen), [series.figures[row].kind for row in chosen]
    noise = noise_of(
        curves.values, curves.rows, kinds, series.stated_variance[chosen], series.overlap[chosen]
    )
    limits, onsets = _limits(series.is_lead[chosen], series.length), _some_onsets(size)
    rough = np.max([_strengths(curves, noise, onsets, before)[0].max(axis=1) for before in _BEFORE], axis=0)

    if not len(suspects := np.flatnonzero(rough > limits - 1)):
        return
    curves, noise = (
        _Recorded(*(each[suspects] for each in curves)),
        Noise(*(each[suspects] for each in noise)),
    )
    onsets = np.arange(_FEWEST_BEFORE, size - _FEWEST_AFTER + 1)
    strengths, were = np.stack([_strengths(curves, noise, onsets, before) for before in _BEFORE], axis=2)
    for place, suspect in enumerate(suspects):
        window, best = np.unravel_index(strengths[place].argmax(), strengths[place].shape)
        if (strength := float(strengths[place, window, best])) > limits[suspect]:
            curve = _Recorded(*(each[place : place + 1] for each in curves))
            # A long stretch may be the surest evidence, and yet reach back into the warm-up.
            levels = were[place, [window, _BEFORE.index(_SHOWN_BEFORE)], best]
            was = float(levels[curve.badness(levels).argmin()])
            onset = _likeliest_onset(curve, int(onsets[best]), was)
            now = curve.mean(np.array([max(onset, size - _RECENT)]), np.array([size]))[0].item()
            yield Fall(int(chosen[suspect]), int(curve.entries[0, onset]), was, now, strength)
