"""AUC and CTR: a histogram of the scores of each class."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _formulas, _kernels
from .._errors import InputError
from .._grids import MAX_THRESHOLDS, bucket_count, lower_edges
from .._inputs.arrays import to_numbers, whole_number
from .._state.part import LOCK
from .._types import Array, Figures
from .batch import as_arrays, as_column, column, squeezed
from .row_metric import RowMetric

_acquire, _release = LOCK.acquire, LOCK.release


class Bucketed(RowMetric):
    def __init__(
        self, *, num_thresholds: int | None = None, from_logits: bool = False, nan_policy: str = "raise"
    ) -> None:
        if num_thresholds is not None:
            num_thresholds = whole_number(num_thresholds, "num_thresholds", 1, MAX_THRESHOLDS)
        if from_logits not in (True, False):
            raise InputError(f"from_logits is {from_logits!r}. It must be True or False.")
        self._thresholds, self._from_logits = num_thresholds or 0, bool(from_logits)
        super().__init__(nan_policy, num_thresholds=num_thresholds, from_logits=self._from_logits)
        self.stat_pos = self._declare("stat_pos", bucket_count(self._thresholds))
        self.stat_neg = self._declare("stat_neg", bucket_count(self._thresholds))
        self._weighted = self._declare("weighted", dtype="int64")

    def _kernel_state(self) -> tuple[Array, ...]:
        return self.stat_neg._array, self.stat_pos._array, self._count._array, self._weighted._array

    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: scores of shape (n,), (n, 1) or, for probabilities, (n, 2), and labels of 0 or 1."""
        if _kernels.tuned and self._count_rows(pred, label, weight):
            return
        rows = as_arrays(pred, label, weight)
        if not (_kernels.tuned and self._count_rows(*rows)):
            self._check_and_count(*rows)

    def _count_rows(self, pred: Any, label: Any, weight: Any) -> bool:
        return _kernels.active.count_buckets(
            pred, label, weight, self._thresholds, self._from_logits, self._kernel_state(), _acquire, _release
        )

    def _check_and_count(self, pred: Array, label: Array, weight: Array | None) -> None:
        scores = squeezed(to_numbers(pred, "pred"))
        if scores.ndim == 2 and scores.shape[1] == 2:
            if self._from_logits:
                raise InputError(
                    f"pred has shape {scores.shape}, and from_logits=True takes one column. "
                    "For two logits a row, pass pred[:, 1] - pred[:, 0]."
                )
            scores = scores[:, 1]
        batch = self._batch({"pred": as_column(scores, "pred"), "label": column(label, "label")}, weight)
        scores = batch["pred"] if self._from_logits else batch.probabilities("pass from_logits=True")
        if scores.dtype.kind != "f":
            scores = scores.astype(np.float64)
        positive = batch.positives()
        with LOCK:
            if not self._count_rows(scores, positive, batch.weight):
                raise InputError("The sum of weight passes the range of float64.")
            self._tally(0, batch.omitted)

    def _auc_figures(self) -> Figures:
        return _formulas.auc_figures(
            self.stat_pos._array, self.stat_neg._array, weighted=bool(self._weighted)
        )

    def _histogram(self) -> tuple[Array, Array, Array]:
        with LOCK:
            pos, neg = self.stat_pos.value, self.stat_neg.value
        return pos, neg, lower_edges(self._thresholds, self._from_logits)

    def roc_curve(self) -> tuple[Array, Array, Array]:
        """Give false positive rates, true positive rates and thresholds, in scikit-learn's order."""
        return _formulas.roc_curve(*self._histogram())

    def pr_curve(self) -> tuple[Array, Array, Array]:
        """Give precisions, recalls and thresholds, in scikit-learn's order."""
        return _formulas.pr_curve(*self._histogram())


class AUC(Bucketed):
    """The area under the ROC curve, in fixed memory, with a guaranteed bound on its error.

    `num_thresholds=T` selects Paddle's T + 1 even buckets. The default grid also resolves rare events.
    """

    def calculate(self) -> Figures:
        return self._with_counts(self._auc_figures())


class CTR(Bucketed):
    """AUC's figures, and the errors and calibration of a click-through model."""

    def __init__(
        self, *, num_thresholds: int | None = None, from_logits: bool = False, nan_policy: str = "raise"
    ) -> None:
        super().__init__(num_thresholds=num_thresholds, from_logits=from_logits, nan_policy=nan_policy)
        self.total = self._declare("total")
        self.abserr = self._declare("abserr")
        self.sqrerr = self._declare("sqrerr")
        self._prob = self._declare("prob")
        self._logloss = self._declare("logloss")

    def _kernel_state(self) -> tuple[Array, ...]:
        return (
            self.stat_neg._array,
            self.stat_pos._array,
            self._count._array,
            self._weighted._array,
            self.total._array,
            self.abserr._array,
            self.sqrerr._array,
            self._prob._array,
            self._logloss._array,
        )

    def calculate(self) -> Figures:
        pos, neg, total = self.stat_pos._array, self.stat_neg._array, float(self.total)
        clicks = float(pos.sum())
        logloss = _formulas.ratio(float(self._logloss), total)
        figures = {
            **self._auc_figures(),
            **_formulas.error_figures(float(self.abserr), float(self.sqrerr), total),
            "logloss": logloss,
            "ne": _formulas.normalised_entropy(logloss, _formulas.ratio(clicks, clicks + float(neg.sum()))),
            **_formulas.rate_figures(clicks, float(self._prob), total),
        }
        if self._thresholds:
            figures["bucket_error"] = _kernels.active.bucket_error(pos, neg)
        return self._with_counts(figures)
