"""Intervals that stay within a figure's range, from its standard error. All arrays have a value for each slot."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .jackknife import Jackknife, Tally


class Interval(NamedTuple):
    jackknife: Jackknife
    stderr: Array
    low: Array
    high: Array
    degrees: Array
    #: For a share of successes, the number of independent trials that it is worth. Otherwise it is infinite.
    trials: Array
    #: How much of the error can cancel against that of another model. Below 1, some of it is each model's own.
    most_correlation: Array
    #: That of the figure's range.
    width: Array
    #: The degrees that the sizes of the units allow, if those are known. A few large units tell less than many alike.
    most_degrees: Array

    def of_slots(self, slots: list[int]) -> Interval:
        return Interval(self.jackknife.of_slots(slots), *(each[slots] for each in self[1:]))  # type: ignore[index]


class Estimate(NamedTuple):
    """All that a comparison needs of one figure under error bars."""

    interval: Interval
    confidence: float
    tally: Tally
    #: The rows of each fold in each slot, if the metric counts them.
    rows: Array | None
    #: Why the bounds are NaN though the figure is not, each with a bool for every slot.
    reasons: dict[str, Array]
    #: Where it rests on single units, this gives the same from the folds.
    from_folds: Callable[[], Estimate] | None = None

    def in_folds(self) -> Estimate:
        return self.from_folds() if self.from_folds else self


def wilson(share: Array, trials: Array, t: Array, side: int) -> Array:
    """Give Wilson's lower (-1) or upper (1) bound."""
    reach = t * t / trials
    spread = np.sqrt(reach * (share * (1 - share) + reach / 4))
    return np.asarray((share + reach / 2 + side * spread) / (1 + reach))


def _share_bounds(share: Array, trials: Array, t: Array) -> tuple[Array, Array]:
    """Wilson's bound is too tight toward a near edge, as after one failure. Half a trial on that side mends it."""
    below, above = share - (1 - share) ** 2 / (2 * trials), share + share**2 / (2 * trials)
    low, high = wilson(below.clip(0, 1), trials, t, -1), wilson(above.clip(0, 1), trials, t, 1)
    return np.where(below > 0, low, 0), np.where(above < 1, high, 1)


def trials_of(value: Array, stderr: Array, least: Array, most: Array) -> Array:
    """Give the number of independent trials whose share of successes would have this error."""
    return np.asarray((value - least) * (most - value) / stderr**2)


def bounds(
    value: Array, stderr: Array, t: Array, least: Array, most: Array, trials: Array
) -> tuple[Array, Array]:
    """Wilson's where the range has two ends, symmetric in the log of the distance from one end, or else symmetric."""
    margin, width = t * stderr, most - least
    low, high = (least + width * each for each in _share_bounds((value - least) / width, trials, t))
    rise, fall = np.exp(margin / (value - least)), np.exp(margin / (most - value))
    ends = [np.isfinite(width), np.isfinite(least), np.isfinite(most)]
    low = np.select(ends, [low, least + (value - least) / rise, most - (most - value) * fall], value - margin)
    high = np.select(
        ends, [high, least + (value - least) * rise, most - (most - value) / fall], value + margin
    )
    return np.minimum(low, value), np.maximum(high, value)
