"""Refuses figures whose sums have passed float64's range."""

import numpy as np

from .._base.types import Array
from .._core.declared_figures import overflow_error


def refuse_overflow(metric: object, has_overflowed: Array) -> None:
    if has_overflowed.any():
        raise overflow_error(metric)


def refuse_overflowed_sum(metric: object, total: Array, weight: Array, least: Array, greatest: Array) -> None:
    """A sum may be infinite only where one of its values is."""
    if not (is_finite := np.isfinite(total)).all():
        # Error bars take an infinite value out again, which leaves a NaN beside values that could never overflow.
        largest = np.maximum(np.abs(least), np.abs(greatest))
        refuse_overflow(metric, ~is_finite & np.isfinite(largest) & (largest * weight > 1e300))
