"""The error of a figure, and of the difference of two, from its values with each fold of units left out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._types import Array
from .student import critical, two_sided_p

#: What follows the name of an estimate in the figures that error bars add.
ENDINGS = ("_stderr", "_low", "_high")
TOO_FEW_UNITS = "there are too few units"
RESTS_ON_ONE_FOLD = "the figure has no finite value without some of the units"
#: With fewer folds than this, or than half of them all, intervals are too often wrong to be given.
_ENOUGH_FOLDS = 16
#: A figure that moves by less than this share of itself is constant, but for rounding.
_ROUNDING = 1e-14


class Tally(NamedTuple):
    """What went into each fold. Two runs that agree on it had the same rows, as far as can be told."""

    rows: Array
    #: The rows that came with no unit, and the sum of their labels.
    unnamed: Array
    labels: Array


class Error(NamedTuple):
    """For each slot. The standard error is NaN where no interval can be given."""

    stderr: Array
    degrees: Array

    def margin(self, confidence: float) -> Array:
        return self.stderr * critical(confidence, self.degrees)

    def p(self, difference: Array) -> Array:
        """The two-sided chance of such a difference where there is none."""
        with np.errstate(all="ignore"):
            is_none = (difference == 0) & (self.stderr == 0)
            return two_sided_p(np.where(is_none, 0, difference / self.stderr), self.degrees)


class Jackknife(NamedTuple):
    #: How far the figure moves as each fold is left out, with a row for each fold and a column for each slot.
    shifts: Array
    #: Marks the folds that have a part in the figure.
    used: Array
    confidence: float
    tally: Tally

    def of_slots(self, slots: Array | list[int]) -> Jackknife:
        return self._replace(shifts=self.shifts[:, slots], used=self.used[:, slots])

    def has_too_few(self) -> Array:
        needed = min(max(len(self.used) // 2, 2), _ENOUGH_FOLDS)
        return np.asarray(self.used.sum(axis=0) < needed)

    def _gaps(self) -> Array:
        return np.where(self.used, self.shifts - self.shifts.sum(axis=0) / self.used.sum(axis=0), 0)

    def error(self) -> Error:
        folds = np.maximum(self.used.sum(axis=0), 2)
        with np.errstate(all="ignore"):
            stderr = np.sqrt((self._gaps() ** 2).sum(axis=0) * (folds - 1) / folds)
        return Error(np.where(self.has_too_few() | np.isinf(stderr), np.nan, stderr), folds - 1)

    def effective_degrees(self) -> Array:
        """1 where one fold makes all the variance, and about the folds' number where their shifts are normal."""
        with np.errstate(all="ignore"):
            squares = self._gaps() ** 2
            shares = squares / squares.sum(axis=0)
            return np.asarray(3 / (shares * shares).sum(axis=0) - 2)

    def until(self, later: Jackknife) -> Jackknife:
        """Give that of the difference."""
        return self._replace(shifts=later.shifts - self.shifts, used=self.used | later.used)


def used_folds(value: Array, shifts: Array, with_rows: Array) -> Array:
    """A recall of five positives rests on five units, whatever else there is. So count the folds that move it."""
    is_constant = (np.abs(shifts) <= _ROUNDING * np.abs(value)).all(axis=0)
    return np.where(is_constant, with_rows, shifts != 0)


def error_of_difference(a: Jackknife, b: Jackknife) -> Error:
    """It is paired where both have the same number of folds. That is right for any overlap of their units."""
    own_a, own_b = a.error(), b.error()
    if len(a.shifts) != len(b.shifts):
        return Error(np.hypot(own_a.stderr, own_b.stderr), np.minimum(own_a.degrees, own_b.degrees))
    with np.errstate(all="ignore"):
        paired = a.until(b).error()
    return paired._replace(stderr=np.where(np.isnan(own_a.stderr + own_b.stderr), np.nan, paired.stderr))


def for_far_tails(error: Error, a: Jackknife, b: Jackknife) -> Error:
    """Give the error of their difference with fewer degrees of freedom, if a few folds dominate it or them.

    Student's t is good near 95%. Among hundreds of slices the test is at 99.99%, where a slice with one huge user or
    a few positives passes it far too often.
    """
    parts = (a, b, a.until(b)) if len(a.shifts) == len(b.shifts) else (a, b)
    return error._replace(
        degrees=np.fmin.reduce([error.degrees, *(each.effective_degrees() for each in parts)])
    )
