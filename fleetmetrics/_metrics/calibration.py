"""Whether a model's confidence is the share of the time that it is right."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.types import Array
from .._core.fields import Counts, Sum
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._figures.meanings import Meaning, meaning_of_ece
from .._inputs.arrays import whole_number
from .._inputs.class_columns import (
    Labels,
    ReducedScores,
    class_count,
    class_ids,
    is_reduced,
    refuse_probabilities,
    require_binary,
    require_class_probabilities,
    require_softmax,
)
from .._inputs.columns import refuse_improbable
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .._kernels.grids import sigmoid
from .options import class_options, flag
from .per_class import TouchedClasses
from .types import Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OF_LOGITS = ("best", "top", "own", "exps", "squared_exps", "mass")
_OF_PROBABILITIES = ("best", "top", "own", "least", "total", "squares")
_BY_BIN = ("weight", "confidence", "hits")


@built_in
class Calibration(RowMetric):
    """Whether a model's confidence is the share of the time that it is right.

    A column of scores is held against how often the label is 1. Of class scores, the top class's probability is
    held against how often that class is right.

    Args:
        bins: The number of even bins of confidence. Each holds its upper edge, as in scikit-learn.
        from_logits: Whether `pred` is logits, and not probabilities.
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).
        ignore_index: The label that marks padding.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        ece, mce: The mean by weight, and the greatest, of each bin's |mean confidence - share of hits|.
        brier: The mean of (p - y)^2. Of over two classes, it is summed over the classes.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.Calibration()([0.75, 0.75, 0.0, 0.0], [1, 0, 0, 0])
        {'ece': 0.125, 'mce': 0.25, 'brier': 0.15625, 'count': 4}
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

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: A probability for each label, or one for each class, which must sum to 1. With `from_logits`, logits.
            label: 0 or 1, or for class scores, class ids from 0.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Calibration()
            >>> metric.update([[0.5, 0.25, 0.25], [0.25, 0.5, 0.25]], [0, 2])
            >>> metric.compute_local()["ece"]
            0.0
        """

    @cached_property
    def figure_meanings(self) -> Mapping[str, Meaning]:
        return {"ece": meaning_of_ece(self._bins)}

    def terms(self, rows: Rows) -> Terms:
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
            refuse_probabilities(pred["top"], pred["mass"], "Leave from_logits out")
            top = 1 / pred["exps"]
            own, squares = np.exp(pred["own"] - pred["top"]) * top, pred["squared_exps"] * top * top
        else:
            _require_probabilities(rows, pred["least"], pred["top"])
            require_class_probabilities(rows, pred["total"])
            top, own, squares = pred["top"].clip(0, 1), pred["own"], pred["squares"]
        # Halved for two classes, as in scikit-learn, so that it is the score of their one column.
        return top, is_hit, np.maximum(squares - 2 * own + 1, 0) / (2 if classes == 2 else 1)

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Array]:
        bins = TouchedClasses(len(totals["count"]), self._bins, *(totals[name].cells() for name in _BY_BIN))
        weight, confidence, hits = bins.sums
        gap, total, worst = (
            np.abs(confidence - hits),
            bins.total(weight),
            np.full(len(totals["count"]), np.nan),
        )
        np.fmax.at(worst, bins.slot, gap / weight)
        return {"ece": bins.total(gap) / total, "mce": worst, "brier": totals["brier"] / total}

    def curve(self) -> tuple[Array, Array, Array]:
        """Give the mean confidence, the share of hits and the weight of each bin that has rows.

        It reads this rank's rows. For those of all ranks, call it on `fleet.merged(metric)`.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Calibration()
            >>> metric.update([0.75, 0.75, 0.25], [1, 0, 0])
            >>> [each.tolist() for each in metric.curve()]
            [[0.25, 0.75], [0.0, 0.5], [1.0, 2.0]]
        """
        totals = self.totals()
        weight, confidence, hits = (totals[name].table()[0] for name in _BY_BIN)
        used = weight > 0
        return confidence[used] / weight[used], hits[used] / weight[used], weight[used]

    def plot(self, *, ax: Axes | None = None, label: object = None) -> Axes:
        """Draw `curve` with matplotlib, and give the axes.

        Args:
            ax: The axes to draw on. By default there is a new figure.
            label: The curve's name in the legend.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Calibration()
            >>> metric.update([0.75, 0.75, 0.25], [1, 0, 0])
            >>> metric.plot().figure.savefig("calibration.png")
        """
        from .._figures import plots

        return plots.reliability(*self.curve()[:2], ax, label)


def _require_probabilities(rows: Rows, least: Array, top: Array) -> None:
    refuse_improbable(rows, "pred", least, top, "For logits, pass from_logits=True")
