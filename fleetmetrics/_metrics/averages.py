"""Regression errors and plain means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Max, Min, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._formulas import error_figures
from .._inputs.columns import Real
from .._inputs.rows import Rows


@built_in
class Regression(RowMetric):
    """Mean absolute and squared errors."""

    def __init__(self, *, nan_policy: str = "raise") -> None:
        errors = Sum(may_be_infinite=True)
        super().__init__(
            columns={"pred": Real(), "label": Real()},
            fields={"abserr": errors, "sqrerr": errors, "total": Sum()},
            nan_policy=nan_policy,
        )
        self._fuse("tally_differences")
        self.abserr, self.sqrerr, self.total = map(self.counter, ("abserr", "sqrerr", "total"))

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: finite numbers, of one shape."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        error = np.abs(rows["pred"] - rows["label"])
        return {"abserr": error, "sqrerr": error * error, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return error_figures(totals["abserr"], totals["sqrerr"], totals["total"])


@built_in
class Mean(RowMetric):
    """The weighted mean, the least and the greatest of any values, such as losses."""

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"value": Real(finite=False)},
            fields={"total": Sum(), "sum": Sum(may_be_infinite=True), "min": Min(), "max": Max()},
            nan_policy=nan_policy,
        )
        self._fuse("tally_values")
        self.total = self.counter("total")

    @engine_update
    def update(self, value: Any, weight: Any = None) -> None:
        """Add each element of `value` as a row."""
        self._add_columns(value, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"total": 1, "sum": rows["value"], "min": rows["value"], "max": rows["value"]}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        total = totals["total"]
        extremes = {name: np.where(total, totals[name], np.nan) for name in ("min", "max")}
        return {"mean": totals["sum"] / total, **extremes, "total": total}

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"the values hold both infinities": (totals["min"] == -np.inf) & (totals["max"] == np.inf)}
