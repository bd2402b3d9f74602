"""What the built-in metrics share: they count their rows, and may omit some."""

from __future__ import annotations

from typing import Any

from .._state.counter import Counter
from .._types import Arrays, Figures
from .base import Metric
from .batch import Batch


class RowMetric(Metric):
    def __init__(self, nan_policy: str, **options: Any) -> None:
        self._options.update(options)
        super().__init__(nan_policy=nan_policy)
        self._count = self._declare("count", dtype="int64")
        self._omitted = self._declare("omitted", dtype="int64") if nan_policy == "omit" else None

    def _omitted_counter(self) -> Counter | None:
        return self._omitted

    def _declare(
        self, name: str, shape: int | tuple[int, ...] = (), dtype: str = "float64", reduce: str = "sum"
    ) -> Counter:
        return self._counter(name, shape, dtype, reduce)

    def _batch(self, columns: Arrays, weight: Any) -> Batch:
        return Batch(columns, weight, self._nan_policy)

    def _tally(self, count: int, omitted: int, *sums: tuple[Counter, float]) -> None:
        """Add checked numbers. The caller holds the lock."""
        self._count._array[()] += count
        if omitted and self._omitted is not None:
            self._omitted._array[()] += omitted
        for counter, amount in sums:
            counter._array[()] = float(counter._array) + amount

    def _with_counts(self, figures: Figures) -> Figures:
        figures["count"] = int(self._count)
        if self._omitted is not None:
            figures["omitted"] = int(self._omitted)
        return figures
