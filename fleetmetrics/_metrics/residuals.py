"""What a report shows of a regression's errors. The command line keeps it for a page alone, and stores it nowhere."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._base.types import Array
from .._core.fields import Counts, Field, Moments
from .._core.row_metric import RowMetric
from .._inputs.columns import Real
from .._inputs.rows import Rows

#: A cell is the top bits of a float32, so that numbers of any size are kept to one part in 2,048.
_DROPPED = 13
_CELLS, _LARGEST = 2 ** (32 - _DROPPED), 1e38


def _cells(values: Array) -> Array:
    bits = values.clip(-_LARGEST, _LARGEST).astype(np.float32).view(np.uint32)
    return (bits + (1 << _DROPPED - 1)) >> _DROPPED


class Residuals(RowMetric):
    """Histograms of the labels, the predictions and the residuals, which are predictions minus labels."""

    def __init__(self) -> None:
        names = ("label", "residual", "pred", "above", "below", "square")
        fields: dict[str, Field] = {name: Counts(_CELLS, dense=False) for name in names}
        super().__init__(
            columns={"pred": Real(), "label": Real()},
            fields={**fields, "moments": Moments()},
            nan_policy="omit",
        )

    def terms(self, rows: Rows) -> Mapping[str, Array | tuple[Array, Array]]:
        pred, residual = _cells(rows["pred"]), (rows["pred"] - rows["label"]).clip(-_LARGEST, _LARGEST)
        residual = residual.astype(np.float64)
        return {
            "label": _cells(rows["label"]),
            "residual": _cells(residual),
            "moments": residual,
            # These four are by the cell of the prediction. No count may be negative.
            "pred": pred,
            "above": (pred, np.maximum(residual, 0)),
            "below": (pred, np.maximum(-residual, 0)),
            "square": (pred, residual * residual),
        }

    def figures(self, totals: Mapping[str, object]) -> Mapping[str, Array]:
        return {}

    def histogram(self, name: str, *sums: str) -> list[Array]:
        """Give the values that a field has rows at, in rising order, their weights, and other fields' sums there."""
        totals = self.totals()
        _, cells, weights = totals[name].cells()
        values = (cells.astype(np.uint32) << _DROPPED).view(np.float32).astype(np.float64)
        order = np.argsort(values)
        return [each[order] for each in (values, weights, *(totals[n].table()[0][cells] for n in sums))]
