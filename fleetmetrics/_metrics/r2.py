"""How much of the labels' variance a regression explains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Moments
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.arrays import whole_number
from .._inputs.columns import Real
from .._inputs.list_columns import Listed
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .overflow import refuse_overflow
from .per_class import macro


def explained_share(left: Array, variance: Array, count: Array) -> Array:
    """As in scikit-learn: equal labels score 1 if they are met and else 0, and one row has no figure."""
    return np.where(count > 1, np.where(variance == 0, left == 0, 1 - left / variance), np.nan)


@built_in
class R2(RowMetric):
    """How much of the labels' variance a regression explains.

    It keeps moments about the mean, so targets near 1e8 are no trouble. As in scikit-learn, equal labels score 1 if
    they are met and otherwise 0.

    Args:
        outputs: The number of targets, which lie along the last axis. Each figure is then the mean over them.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        r2: 1 - mean((label - pred)^2) / var(label).
        explained_variance: 1 - var(label - pred) / var(label), in which a constant offset costs nothing.
        pearson: The correlation of `pred` and `label`.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.R2()([1, 5], [0, 4])
        {'r2': 0.75, 'explained_variance': 1.0, 'pearson': 1.0, 'count': 2}
    """

    def __init__(self, *, outputs: int | None = None, nan_policy: str = "raise") -> None:
        outputs = None if outputs is None else whole_number(outputs, "outputs", 1, 2**20)
        self._outputs = outputs
        column = Real() if outputs is None else Listed(Real(), outputs, "outputs")
        super().__init__(
            columns={"pred": column, "label": column},
            # The error is a variable of its own, since a difference of the others' moments would lose its digits.
            fields={"moments": Moments(outputs or 1, variables=3)},
            nan_policy=nan_policy,
            options={"outputs": outputs},
        )

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: A column of finite numbers, or with `outputs`, a last axis of that length.
            label: The true values, of the same shape.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.R2(outputs=2)
            >>> metric.update([[0, 200], [4, 200]], [[0, 100], [4, 300]])
            >>> metric.compute_local()["r2"]
            0.5
        """

    def terms(self, rows: Rows) -> Mapping[str, Array | float]:
        if self._outputs is None and len(rows.shape) > 1:
            raise InputError(
                f"pred and label have shape {rows.shape}. For the mean over {rows.shape[-1]} targets, build the "
                f"metric with outputs={rows.shape[-1]}. If all the elements are of one target, flatten both."
            )
        pred, label = (rows[name].reshape(len(rows), -1) for name in ("pred", "label"))
        return {"moments": np.stack([label, pred, label - pred], axis=-1)}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Array]:
        moments = totals["moments"]
        refuse_overflow(self, (moments.weight > 0) & ~np.isfinite(moments.variance).all(axis=-1))
        label, pred, error = np.moveaxis(moments.variance, -1, 0)

        def explained(left: Array) -> Array:
            return np.asarray(explained_share(left, label, totals["count"][:, None]).mean(axis=1))

        return {
            "r2": explained(error + moments.mean[..., 2] ** 2),
            "explained_variance": explained(error),
            "pearson": macro(moments.covariance[..., 0, 1] / np.sqrt(label) / np.sqrt(pred)).clip(-1, 1),
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Reasons:
        return {
            "there is only one row": totals["count"] == 1,
            "all labels or all predictions are equal": figure == "pearson",
        }
