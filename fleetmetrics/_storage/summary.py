"""What takes the place of kept rows once the ranks have worked them out: a few named numbers for each slot."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .._base.errors import InputError
from .._base.types import Array, Arrays
from .accumulator import Accumulator
from .change import NOW, Change


class RowSummary(Accumulator):
    def __init__(self, numbers: Arrays, slots: int, without: Arrays | None = None) -> None:
        self.numbers, self.slots = numbers, slots
        #: The folds of an AUC do not add up. So each fold's slot holds the numbers of all folds, and here the others'.
        self.without = without
        #: How many groups have rows in several folds.
        self.split_groups = 0
        #: For an AUC in folds, the rows of the rarer label in each slice.
        self.rarer_rows: Array | None = None
        #: The same numbers for each line of the metric's sums by unit, if it has those.
        self.by_line: Arrays = {}

    def copy(self, change: Change = NOW, slots: int | None = None) -> Accumulator:
        return self if slots in (None, self.slots) else self.regrouped(None, slots)

    def regrouped(self, into: Array | None, slots: int) -> Accumulator:
        """One without numbers stands for rows that no wanted figure reads."""
        return super().regrouped(into, slots) if self.numbers else RowSummary({}, slots)

    def empty(self, slots: int | None = None) -> RowSummary:
        count = 1 if slots is None else slots
        return RowSummary({name: np.zeros(count) for name in self.numbers}, count)

    def add(self, other: object, into: Array | None, change: Change) -> None:
        raise InputError(
            "While figures are computed, a metric that keeps rows holds only their summary, which cannot be "
            "merged. Give the rows to one metric, or work on fleet.merged(metric)."
        )

    def is_empty(self) -> bool:
        return not any(values.any() for values in self.numbers.values())

    def nbytes(self) -> int:
        return 8 * self.slots * len(self.numbers)

    def picked(self, slots: Array | slice) -> RowSummary:
        numbers = {name: values[slots] for name, values in self.numbers.items()}
        return RowSummary(numbers, len(np.arange(self.slots)[slots]))

    def split(self) -> Iterator[RowSummary]:
        return (self.picked(slice(slot, slot + 1)) for slot in range(self.slots))
