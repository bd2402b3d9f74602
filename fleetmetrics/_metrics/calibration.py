"""Whether a model's confidence is the share of the time that it is right."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Counts, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._grids import sigmoid
from .._inputs.arrays import whole_number
from .._inputs.class_columns import (
    Labels,
    ReducedScores,
    class_count,
    class_ids,
    is_reduced,
    require_binary,
    require_softmax,
    warn_unless_sums_are_one,
)
from .._inputs.columns import refuse_improbable
from .._inputs.rows import Rows
from .._types import Array
from .options import class_options, flag

_OF_LOGITS = ("best", "top", "own", "exps", "squared_exps")
_OF_PROBABILITIES = ("best", "top", "own", "least", "total", "squares")
_BY_BIN = ("weight", "confidence", "hits")


@built_in
class Calibration(RowMetric):
    """The expected and the greatest calibration error over even bins, and the Brier score.

    A column of scores is held against how often the label is 1. Of class scores, the top class's probability is
    held against how often that class is right.
    """

    def __init__(
        self,
        *,
        bins: int = 15,
        from_logits: bool = False,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._bins, self._from_logits = whole_number(bins, "bins", 1, 2**16), flag(from_logits, "from_logits")
        axes = class_options(class_axis, ignore_index)
        super().__init__(
            columns={
                "pred": ReducedScores(
                    _OF_LOGITS if from_logits else _OF_PROBABILITIES, **axes, or_column=True
                ),
                "label": Labels(ignore_index=ignore_index),
            },
            fields={**dict.fromkeys(_BY_BIN, Counts(self._bins)), "brier": Sum()},
            nan_policy=nan_policy,
            options={"bins": self._bins, "from_logits": self._from_logits, **axes},
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: a column of scores with labels of 0 or 1, or class scores of shape (n, C) with class ids."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        confidence, is_hit, brier = (
            self._of_classes(rows) if is_reduced(rows["pred"]) else self._of_column(rows)
        )
        # As in scikit-learn, a bin holds its upper edge.
        place = np.linspace(0, 1, self._bins + 1)[1:-1].searchsorted(confidence)
        return {"weight": place, "confidence": (place, confidence), "hits": (place, is_hit), "brier": brier}

    def _of_column(self, rows: Rows) -> tuple[Array, Array, Array]:
        p = rows["pred"].astype(np.float64, copy=False)
        require_binary(rows)
        if not self._from_logits:
            _require_probabilities(rows, p, p)
        p = sigmoid(p) if self._from_logits else p.clip(0, 1)
        return p, rows["label"] == 1, (p - rows["label"]) ** 2

    def _of_classes(self, rows: Rows) -> tuple[Array, Array, Array]:
        pred, classes = rows["pred"], class_count(rows["pred"])
        is_hit = pred["best"] == class_ids(rows, "label", classes)
        if self._from_logits:
            require_softmax(rows, pred["top"])
            top = 1 / pred["exps"]
            own, squares = np.exp(pred["own"] - pred["top"]) * top, pred["squared_exps"] * top * top
        else:
            _require_probabilities(rows, pred["least"], pred["top"])
            warn_unless_sums_are_one(pred["total"], "every figure")
            top, own, squares = pred["top"].clip(0, 1), pred["own"], pred["squares"]
        # Halved for two classes, as in scikit-learn, so that it is the score of their one column.
        return top, is_hit, np.maximum(squares - 2 * own + 1, 0) / (2 if classes == 2 else 1)

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        weight, confidence, hits = (totals[name].table() for name in _BY_BIN)
        gap, total = np.abs(confidence - hits), weight.sum(axis=1)
        return {
            "ece": gap.sum(axis=1) / total,
            "mce": np.fmax.reduce(gap / weight, axis=1),
            "brier": totals["brier"] / total,
        }

    def curve(self) -> tuple[Array, Array, Array]:
        """Give the mean confidence, the share of hits and the weight of this rank's rows, in each bin that has any."""
        totals = self._local_totals()
        weight, confidence, hits = (totals[name].table()[0] for name in _BY_BIN)
        used = weight > 0
        return confidence[used] / weight[used], hits[used] / weight[used], weight[used]

    def plot(self, *, ax: Any = None, label: Any = None) -> Any:
        """Draw `curve` on matplotlib's axes, and give those."""
        from .._figures import plots

        return plots.reliability(*self.curve()[:2], ax, label)


def _require_probabilities(rows: Rows, least: Array, top: Array) -> None:
    refuse_improbable(rows, "pred", least, top, "For logits, pass from_logits=True")
