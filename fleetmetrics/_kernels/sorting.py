"""Sorting and grouping of columns, with no Python loop over rows or groups."""

from bisect import bisect_left, bisect_right

import numpy as np

from .. import _kernels
from .._base.types import Array

#: Below this, the radix sort's tables cost more than they save.
_RADIX_FROM = 2048


def sort_in_place(values: Array, carried: Array | None = None) -> None:
    (_kernels.active if len(values) >= _RADIX_FROM else _kernels.twin).sort_in_place(values, carried)


def locate(values: Array, keys: Array) -> Array:
    """Give how many of the sorted values are below each sorted key, and how many are up to it."""
    first, last = bisect_left(values, keys[0]), bisect_right(values, keys[-1])
    places = np.empty((2, len(keys)), np.int64)
    (_kernels.active if values.dtype == keys.dtype else _kernels.twin).locate(
        values[first:last], keys, places
    )
    return first + places


def refine(order: Array, values: Array) -> Array:
    """Sort the row numbers in `order` stably by their values, in place. Gives the values in that order."""
    in_order: Array = values[order]
    sort_in_place(in_order, order)
    return in_order


def changes(in_order: Array) -> Array:
    """Mark each element that differs from the one before it."""
    marks = np.ones(len(in_order), bool)
    np.not_equal(in_order[1:], in_order[:-1], out=marks[1:])
    return marks
