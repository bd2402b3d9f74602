"""Regression errors and plain means."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._base.types import Array
from .._core.fields import Max, Min, Sum
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.columns import Real
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .._kernels.formulas import error_figures
from .overflow import refuse_overflow, refuse_overflowed_sum


@built_in
class Regression(RowMetric):
    """The mean absolute and squared errors. The counters `abserr`, `sqrerr` and `total` can be read.

    Args:
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        mae, mse, rmse: The weighted mean of |pred - label|, that of its square, and the root of that.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.Regression()([1, 9], [2, 2])
        {'mae': 4.0, 'mse': 25.0, 'rmse': 5.0, 'count': 2}
    """

    def __init__(self, *, nan_policy: str = "raise") -> None:
        errors = Sum(may_be_infinite=True)
        super().__init__(
            columns={"pred": Real(), "label": Real()},
            fields={"abserr": errors, "sqrerr": errors, "total": Sum()},
            nan_policy=nan_policy,
            kernel=("tally_differences",),
        )
        self.abserr, self.sqrerr, self.total = map(self.counter, ("abserr", "sqrerr", "total"))

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: Finite numbers, in any shape. Each element is a row.
            label: The true values, of the same shape.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Regression()
            >>> metric.update([1, 7], [2, 2], weight=[3, 1])
            >>> metric.compute_local()["mae"]
            2.0
        """

    def terms(self, rows: Rows) -> Mapping[str, Array | float]:
        error = np.abs(rows["pred"] - rows["label"])
        return {"abserr": error, "sqrerr": error * error, "total": 1}

    def figures(self, totals: Mapping[str, Array]) -> Mapping[str, Array]:
        refuse_overflow(self, np.isinf(totals["abserr"] + totals["sqrerr"]))
        return error_figures(totals["abserr"], totals["sqrerr"], totals["total"])


@built_in
class Mean(RowMetric):
    """The weighted mean, the least and the greatest of any values, such as losses.

    A value may be infinite. Finite ones whose sum passes float64's range are an error.

    Args:
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        mean: sum(weight * value) / total.
        min, max: The least and the greatest value.
        total, count: The weight and the number of the rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.Mean()([1, 5], weight=[3, 1])
        {'mean': 2.0, 'min': 1.0, 'max': 5.0, 'total': 4.0, 'count': 2}
    """

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"value": Real(finite=False)},
            fields={"total": Sum(), "sum": Sum(may_be_infinite=True), "min": Min(), "max": Max()},
            nan_policy=nan_policy,
            kernel=("tally_values",),
        )
        self.total = self.counter("total")

    @describes_update
    def update(self, value: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            value: A number, or numbers in any shape. Each element is a row.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Mean()
            >>> metric.update(0.5, weight=30)  # The mean loss of a batch of 30.
            >>> metric.update(1.5, weight=10)
            >>> metric.compute_local()["mean"]
            0.75
        """

    def terms(self, rows: Rows) -> Mapping[str, Array | float]:
        return {"total": 1, "sum": rows["value"], "min": rows["value"], "max": rows["value"]}

    def figures(self, totals: Mapping[str, Array]) -> Mapping[str, Array]:
        total = totals["total"]
        refuse_overflowed_sum(self, totals["sum"], total, totals["min"], totals["max"])
        extremes = {name: np.where(total, totals[name], np.nan) for name in ("min", "max")}
        return {"mean": totals["sum"] / total, **extremes, "total": total}

    def why_nan(self, figure: str, totals: Mapping[str, Array]) -> Reasons:
        return {"the values hold both infinities": (totals["min"] == -np.inf) & (totals["max"] == np.inf)}
