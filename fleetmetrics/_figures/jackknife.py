"""The error of a figure, from its values with each fold of units left out. A fold may hold one unit or many."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.types import Array

#: What follows the name of an estimate in the figures that error bars add.
ENDINGS = ("_stderr", "_low", "_high")
#: With fewer folds than this, or than half of them all, intervals are too often wrong to be given.
ENOUGH_FOLDS = 8
#: A figure that moves by less than this share of itself is constant, but for rounding.
ROUNDING = 1e-14


class Tally(NamedTuple):
    """What went into each fold. Two runs that agree on it had the same rows, as far as can be told."""

    rows: Array
    #: The rows that came with no unit, and the sum of their labels.
    unnamed: Array
    labels: Array
    #: The rows that these cover, those of them with a label, and the digests of units, labels and weights.
    digests: Array


class Jackknife(NamedTuple):
    """Its methods give a value for each slot."""

    #: How far the figure moves as each fold is left out, with a row for each fold and a column for each slot.
    shifts: Array
    #: Marks the folds that have a part in the figure.
    used: Array
    #: Where each fold is one unit, the number of the unit at each place.
    units: Array | None = None

    @classmethod
    def of(
        cls, value: Array, shifts: Array, with_rows: Array, is_mean: bool, units: Array | None = None
    ) -> Jackknife:
        """A mean rests on all folds that have rows, and any other figure on those that move it.

        So a recall of five positives rests on five units, whatever else there is.
        """
        is_constant = (np.abs(shifts) <= ROUNDING * np.abs(value)).all(axis=0)
        shifts = np.where(is_constant, 0, shifts)
        return cls(shifts, np.where(is_constant | is_mean, with_rows, False) | (shifts != 0), units)

    def of_slots(self, slots: Array | list[int]) -> Jackknife:
        units = None if self.units is None else self.units[:, slots]
        return Jackknife(self.shifts[:, slots], self.used[:, slots], units)

    def pairs_with(self, other: Jackknife) -> bool:
        """Whether each place stands for the same fold in both."""
        if self.units is None or other.units is None:
            return self.units is other.units and len(self.shifts) == len(other.shifts)
        return np.array_equal(self.units, other.units)

    def has_too_few(self) -> Array:
        needed = min(max(len(self.used) // 2, 2), ENOUGH_FOLDS)
        return np.asarray(self.used.sum(axis=0) < needed)

    def _gaps(self) -> Array:
        return np.where(self.used, self.shifts - self.shifts.sum(axis=0) / self.used.sum(axis=0), 0)

    def degrees(self) -> Array:
        return np.asarray(np.maximum(self.used.sum(axis=0) - 1, 1))

    def stderr(self) -> Array:
        degrees = self.degrees()
        stderr = np.sqrt((self._gaps() ** 2).sum(axis=0) * degrees / (degrees + 1))
        return np.where(self.has_too_few() | np.isinf(stderr), np.nan, stderr)

    def effective_degrees(self) -> Array:
        """1 where one fold makes all the variance, and about `degrees` where the folds' shifts are normal."""
        squares = self._gaps() ** 2
        shares = squares / squares.sum(axis=0)
        return np.asarray(np.fmin(3 / (shares * shares).sum(axis=0) - 2, self.degrees()))

    def until(self, later: Jackknife) -> Jackknife:
        """Give that of the difference, from as many folds. It is right for any overlap of the two's units."""
        return Jackknife(later.shifts - self.shifts, self.used | later.used, self.units)

    def correlation(self, other: Jackknife) -> Array:
        """It is 0 where that is not known."""
        a, b, slots = self._gaps(), other._gaps(), self.shifts.shape[1]
        if self.pairs_with(other):
            shared = (a * b).sum(axis=0)
        elif self.units is None or other.units is None:
            return np.zeros(slots)
        else:
            units = np.union1d(self.units[self.used], other.units[other.used])
            mine = units.searchsorted(self.units[self.used]) * slots + self.used.nonzero()[1]
            theirs = units.searchsorted(other.units[other.used]) * slots + other.used.nonzero()[1]
            both, i, j = np.intersect1d(mine, theirs, return_indices=True)
            shared = np.bincount(both % slots, a[self.used][i] * b[other.used][j], slots)
        return np.asarray(np.nan_to_num(shared / np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))))


def equal_units(weights: Array, rows: Array, are_units: bool) -> Array:
    """Give the number of equal units that would tell as much as these do (Kish), from each fold's weight and rows.

    `are_units` says that each fold is one unit. Otherwise the spread of the folds shows the units' size.
    """
    folds, count, total = len(rows), rows.sum(axis=0), weights.sum(axis=0)
    if are_units:
        return np.asarray(total**2 / (weights**2).sum(axis=0))
    size = weights.var(axis=0, ddof=1) * folds * count / total**2
    is_chance = size < 1 + 3 * np.sqrt(2 / (folds - 1))
    return np.asarray(np.maximum(count / np.where(is_chance, 1, size), 1))


def units_to_fill(filled: Array, are_units: bool) -> Array:
    """Give the number of units that would fill as many folds as are marked. If all are, it is a lower bound."""
    folds, count = len(filled), filled.sum(axis=0)
    return np.asarray(
        count if are_units else np.log1p(-np.minimum(count, folds - 0.5) / folds) / np.log1p(-1 / folds)
    )
