"""Regression errors and plain means."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import InputError
from .._formulas import error_figures, ratio
from .._inputs.arrays import to_numbers
from .._state.part import LOCK
from .._types import Figures
from .batch import column, squeezed
from .row_metric import RowMetric


class Regression(RowMetric):
    """Mean absolute and squared errors."""

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(nan_policy)
        self.abserr = self._declare("abserr")
        self.sqrerr = self._declare("sqrerr")
        self.total = self._declare("total")

    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: two columns of finite numbers."""
        batch = self._batch({"pred": column(pred, "pred"), "label": column(label, "label")}, weight)
        for name in ("pred", "label"):
            batch.require(name, np.isfinite(batch[name]), "finite")
        error = np.abs(np.subtract(batch["pred"], batch["label"], dtype=np.float64))
        sums = (self.abserr, batch.weighed(error)), (self.sqrerr, batch.weighed(error * error))
        with LOCK:
            self._tally(len(batch), batch.omitted, (self.total, batch.weighed()), *sums)

    def calculate(self) -> Figures:
        return self._with_counts(error_figures(float(self.abserr), float(self.sqrerr), float(self.total)))


class Mean(RowMetric):
    """The weighted mean, the least and the greatest of any values, such as losses."""

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(nan_policy)
        self.total = self._declare("total")
        self._sum = self._declare("sum")
        self._min = self._declare("min", reduce="min")
        self._max = self._declare("max", reduce="max")

    def update(self, value: Any, weight: Any = None) -> None:
        """Add each element of `value` as a row. `weight` is one number, or has the shape of `value`."""
        values = to_numbers(value, "value")
        if values.ndim == 0 and (weight is None or type(weight) in (int, float)):
            number, total = float(values), 1.0 if weight is None else weight
            if number == number and 0 < total < math.inf:
                self._add(1, 0, total, number * total, number, number)
                return
        if weight is not None and (weight := to_numbers(weight, "weight")).ndim:
            if squeezed(weight).shape != squeezed(np.atleast_1d(values)).shape:
                raise InputError(
                    f"value has shape {values.shape} and weight has {weight.shape}. They must be equal."
                )
            weight = weight.reshape(-1)
        batch = self._batch({"value": values.reshape(-1)}, weight)
        rows = batch["value"]
        least, greatest = (float(rows.min()), float(rows.max())) if len(batch) else (math.inf, -math.inf)
        self._add(len(batch), batch.omitted, batch.weighed(), batch.weighed(rows), least, greatest)

    def _add(
        self, count: int, omitted: int, total: float, summed: float, least: float, greatest: float
    ) -> None:
        with LOCK:
            self._tally(count, omitted, (self.total, total), (self._sum, summed))
            self._min._array[()] = min(float(self._min), least)
            self._max._array[()] = max(float(self._max), greatest)

    def calculate(self) -> Figures:
        total = float(self.total)
        least, greatest = (float(self._min), float(self._max)) if total else (math.nan, math.nan)
        return self._with_counts(
            {"mean": ratio(float(self._sum), total), "min": least, "max": greatest, "total": total}
        )
