"""How much of the labels' variance a regression explains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Moments
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._inputs.arrays import whole_number
from .._inputs.columns import Real
from .._inputs.list_columns import Listed
from .._inputs.rows import Rows
from .._types import Array
from .per_class import macro


@built_in
class R2(RowMetric):
    """R², the explained variance and Pearson's correlation. With `outputs`, each is the mean over the last axis."""

    def __init__(self, *, outputs: int | None = None, nan_policy: str = "raise") -> None:
        outputs = None if outputs is None else whole_number(outputs, "outputs", 1, 2**20)
        column = Real() if outputs is None else Listed(Real(), outputs, "outputs")
        super().__init__(
            columns={"pred": column, "label": column},
            # The error is a variable of its own, since a difference of the others' moments would lose its digits.
            fields={"moments": Moments(outputs or 1, variables=3)},
            nan_policy=nan_policy,
            options={"outputs": outputs},
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: finite numbers, of one shape."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        pred, label = (rows[name].reshape(len(rows), -1) for name in ("pred", "label"))
        return {"moments": np.stack([label, pred, label - pred], axis=-1)}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        moments = totals["moments"]
        label, pred, error = np.moveaxis(moments.variance, -1, 0)

        def explained(left: Array) -> Array:
            # As in scikit-learn: equal labels score 1 if they are met and else 0, and one row has no figure.
            each = np.where(label == 0, left == 0, 1 - left / label)
            return np.where(totals["count"] > 1, each.mean(axis=1), np.nan)

        return {
            "r2": explained(error + moments.mean[..., 2] ** 2),
            "explained_variance": explained(error),
            "pearson": macro(moments.covariance[..., 0, 1] / np.sqrt(label) / np.sqrt(pred)).clip(-1, 1),
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {
            "there is only one row": totals["count"] == 1,
            "all labels or all predictions are equal": figure == "pearson",
        }
