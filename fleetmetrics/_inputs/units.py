"""Reads the units of a batch, which make rows dependent, and sends each row to its unit's fold."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.types import Array, Arrays
from .batch import Batch, Demand
from .folds import Truth, folds_of, numbers_of, truth_of
from .shapes import Shape, spread
from .slots import Slots

#: What error bars keep of the units, beside the folds: each fold's rows, those of them that had no unit, the sum of
#: those rows' labels, and the digests of all rows.
TALLY = ("rows", "unnamed", "labels", "digests")

#: Marks the rows that are not padding, flat, for a column of a shape. None means all.
Touched = Callable[[Shape], "Array | None"]


#: Among the sums by unit, rows that have no unit are numbered from here.
FIRST_UNNAMED = 0x55555555 << 32


class UnitNumbers(NamedTuple):
    shape: Shape
    #: The number of each unit that counts, and its row unless all count. They may be views of the user's arrays.
    numbers: Array
    rows: Array | None
    are_named: bool

    def of_rows(self) -> Slots:
        numbers = self.numbers.copy() if self.are_named else self.numbers - self.numbers[:1] + FIRST_UNNAMED
        return Slots(self.shape, _of_all(numbers, self.rows, math.prod(self.shape)))


class InFolds(NamedTuple):
    slots: Slots
    units: UnitNumbers
    #: What the batch adds to the tally.
    tally: Arrays


class Units:
    """With no column of units, each element along the first axis is one: a row, a sequence or an image."""

    def __init__(
        self, batch: Batch, name: str | None, row_shape: Callable[[], Shape], folds: int, takes_lists: bool
    ) -> None:
        self._batch, self._row_shape, self._folds, self._takes_lists = batch, row_shape, folds, takes_lists
        self._column = column = None if name is None else batch.keys(name)
        self.shape = row_shape()[:1] if column is None else column.shape
        self._demand = (
            Demand("unit", self.shape, None, str)
            if column is None
            else Demand(column.name, column.shape, column.missing, column.shown, column.masked)
        )

    def demands(self) -> list[Demand]:
        return [self._demand]

    def in_folds(self, touched: Touched, first_number: Callable[[], int]) -> InFolds:
        column, counted, count = self._column, touched(self.shape), math.prod(self.shape)
        if (
            column is not None and column.missing is not None
        ):  # Such a row is counted as omitted, in the first fold.
            counted = ~column.missing if counted is None else counted & ~column.missing
        rows = None if counted is None else np.flatnonzero(counted)
        if column is None:
            first = first_number()
            numbers = np.arange(first, first + (count if rows is None else len(rows)))
        else:
            numbers = numbers_of(column.checked(rows))
        if math.prod(shape := self._row_shape()) <= count:
            truth = truth_of(self._batch, self.shape, rows, self._takes_lists)
            found = folds_of(numbers, self._folds, truth, sums_labels=column is None)
        else:
            found = folds_of(numbers, self._folds, Truth(), sums_labels=column is None)
            found = found._replace(
                digests=self._digests(_of_all(numbers, rows, count), shape, touched(shape), len(numbers))
            )
        tally = {"rows": found.sizes, "digests": found.digests}
        if found.label_sums is not None:
            tally.update(unnamed=found.sizes, labels=found.label_sums)
        units = UnitNumbers(self.shape, numbers, rows, column is not None)
        return InFolds(Slots(self.shape, _of_all(found.of_rows, rows, count)), units, tally)

    def _digests(self, numbers: Array, shape: Shape, counted: Array | None, units: int) -> Array:
        """A unit stands for several rows, as for a sequence's tokens. The digests are of those that are no padding."""
        rows, numbers = None if counted is None else np.flatnonzero(counted), spread(numbers, shape)
        truth = truth_of(self._batch, shape, rows, self._takes_lists)
        digests = folds_of(numbers if rows is None else numbers[rows], 1, truth).digests
        digests[:2] = units, units * bool(digests[1])
        return digests


def _of_all(values: Array, rows: Array | None, count: int) -> Array:
    """Give the values of some rows as those of all, with 0 for the others."""
    if rows is None:
        return values
    every = np.zeros(count, np.int64)
    every[rows] = values
    return every
