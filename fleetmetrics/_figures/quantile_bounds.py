"""The interval of a quantile: that of the share of rows below it, read back through the histogram (Woodruff)."""

from __future__ import annotations

import numpy as np

from .._base.types import Array
from .._kernels.grids import value_of_bucket
from .intervals import Interval
from .jackknife import Jackknife, equal_units
from .student import critical


class Histograms:
    """The touched buckets of `Quantiles` on a grid of `bits`: each with its slot, its fold and its weight."""

    def __init__(self, slot: Array, fold: Array, bucket: Array, weight: Array, bits: int) -> None:
        order = np.lexsort((bucket, slot))
        self._slot, self._fold, self._bucket, self._bits = slot[order], fold[order], bucket[order], bits
        #: As a share of its slot's, so that the sums of slot i run from about i to i + 1.
        self._weight = weight[order] / np.bincount(slot, weight)[self._slot]
        self._sums = np.r_[0, self._weight.cumsum()]

    def _bucket_at(self, level: Array) -> Array:
        edges = self._slot.searchsorted(np.arange(len(level) + 1))
        place = self._sums.searchsorted(self._sums[edges[:-1]] + np.nan_to_num(level)) - 1
        return np.asarray(np.r_[self._bucket, 0][place.clip(edges[:-1], edges[1:] - 1)])

    def _by_fold(self, marks: Array | bool, shape: tuple[int, ...]) -> Array:
        cells = self._fold * shape[1] + self._slot
        return np.bincount(cells, self._weight * marks, shape[0] * shape[1]).reshape(shape)

    def _edge(self, level: Array, side: int) -> Array:
        middle = value_of_bucket(self._bucket_at(level), self._bits)
        return np.asarray(middle * (1 + side * np.sign(middle) / 2 ** (self._bits + 1)))

    def interval(self, q: float, rows: Array, are_units: bool, confidence: float) -> Interval:
        """`rows` has those of each fold and slot. The bounds are NaN where one would lie beyond all the rows."""
        levels, count = np.full(rows.shape[1], q), rows.sum(axis=0)
        own = self._bucket_at(levels)[self._slot]
        every, under, tied = (
            self._by_fold(marks, rows.shape) for marks in (True, self._bucket < own, self._bucket == own)
        )
        # The share of rows steps at the quantile. Take the side of the step that is nearer to q.
        below = under + tied * (under.sum(axis=0) + tied.sum(axis=0) / 2 < q)
        share = below.sum(axis=0)
        jackknife = Jackknife(np.nan_to_num((below - share * every) / (1 - every)), rows > 0)
        units, degrees = equal_units(every, rows, are_units), jackknife.degrees()
        seen = np.where(np.abs(share - 0.5) < 0.5 - 1e-9, share * (1 - share) / jackknife.stderr() ** 2, 0)
        trials, t = np.clip(seen, units, count), critical(confidence, degrees)
        margin, half_row = t * np.sqrt(q * (1 - q) / trials), 0.5 / trials
        is_inside = (margin + half_row < min(q, 1 - q)) & ~jackknife.has_too_few()
        low = np.where(is_inside, self._edge(levels - margin, -1), np.nan)
        high = np.where(is_inside, self._edge(levels + margin + half_row, 1), np.nan)
        # Two models' quantiles also differ by the gaps between neighbouring values, which their shares do not show.
        own_part = np.maximum((trials * min(q, 1 - q)) ** -0.5, tied.sum(axis=0) / margin)
        stderr, never = (high - low) / (2 * t), np.full(len(t), np.inf)
        return Interval(jackknife, stderr, low, high, degrees, never, 1 - np.fmin(own_part, 1), never, never)
