"""Estimates how much a figure moves by chance."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ..._runs.format import Kind

_RECENT = 128
#: Over a longer lag, a learning curve's own bend would pass for wandering.
_LONGEST_LAG = 6
#: The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455
#: What the metric's own standard error, and the other slices, are worth in degrees of freedom.
_STATED_DEGREES, _SIBLINGS_DEGREES = 200, 10
_FEWEST_SIBLINGS = 5


class Noise(NamedTuple):
    #: An entry's value has this variance, over its rows.
    variance: Array
    degrees: Array
    #: How many entries in a row tell no more than one.
    overlap: Array


def median(table: Array) -> Array:
    """Of each row's numbers, the lower middle one."""
    middle = (np.isfinite(table).sum(axis=1, keepdims=True) - 1).clip(min=0) // 2
    return np.take_along_axis(np.sort(table, axis=1), middle, axis=1)[:, 0]


def _bends(values: Array, rows: Array, lag: int) -> Array:
    """Squared second differences, each an estimate of the variance. A steady trend leaves them alone."""
    first, middle, last = np.s_[:, : -2 * lag], np.s_[:, lag:-lag], np.s_[:, 2 * lag :]
    bends = values[first] - 2 * values[middle] + values[last]
    return bends**2 / (1 / rows[first] + 4 / rows[middle] + 1 / rows[last])


def _from_neighbours(values: Array, rows: Array) -> tuple[Array, Array]:
    """The variance and its degrees of freedom."""
    squares = _bends(values, rows, 1)
    typical = median(squares)[:, None] / _MEDIAN_SQUARE
    known = np.isfinite(squares).sum(axis=1)
    # A fall bends the curve twice, which is no noise. So the two greatest count as the third.
    squares = np.sort(np.where(np.isfinite(squares), squares, 0), axis=1)
    squares = np.minimum(squares, np.minimum(squares[:, -3:-2], 16 * typical))
    variance = squares.sum(axis=1) / np.maximum(known - 2, 1)
    # A value that seldom moves is a rate of rare events, whose variance is at most a quarter.
    return np.where(typical[:, 0] > 0, variance, 0.25), np.maximum(0.5 * known, 1)


def _families(kinds: list[Kind]) -> list[Array]:
    """The slices of each figure that has enough of them to learn from."""
    members = defaultdict(list)
    for row, kind in enumerate(kinds):
        members[kind].append(row)
    return [np.array(each) for each in members.values() if len(each) >= _FEWEST_SIBLINGS]


def _wander(values: Array, rows: Array, own: Array, families: list[Array]) -> Array:
    """How many times more a figure varies between entries that lie apart than between neighbours."""
    afar = median(_bends(values, rows, min(max(values.shape[1] // 10, 1), _LONGEST_LAG))) / _MEDIAN_SQUARE
    ratio = np.nan_to_num(afar / own)
    wander = np.where(ratio > 3, ratio, 1)
    for members in families:  # One slice of many often seems to wander by chance.
        common = np.median(ratio[members])
        wander[members] = np.where(ratio[members] > 8, ratio[members], common if common > 2 else 1)
    return wander


def noise_of(values: Array, rows: Array, kinds: list[Kind], stated: Array, overlap: Array) -> Noise:
    """`values` is NaN where `rows` is 0."""
    values, rows, families = values[:, -_RECENT:], rows[:, -_RECENT:], _families(kinds)
    own, degrees = _from_neighbours(values, rows)
    overlap = np.maximum(overlap, _wander(values, rows, own, families))
    own = own * overlap

    is_stated, trust = stated > 0, np.zeros(len(kinds))
    expected, lent = np.where(is_stated, stated, 0), np.where(is_stated, _STATED_DEGREES, 0)
    for members in families:
        trust[members] = _SIBLINGS_DEGREES
        if len(known := members[is_stated[members]]):  # Rows of one user make all vary more than is stated.
            expected[known] *= max(np.median(own[known] / stated[known]), 1)
        if len(unknown := members[~is_stated[members]]):
            expected[unknown], lent[unknown] = np.median(own[members]), _SIBLINGS_DEGREES
    variance = np.maximum(expected, (degrees * own + trust * expected) / (degrees + trust))
    return Noise(variance, degrees + lent, overlap)
