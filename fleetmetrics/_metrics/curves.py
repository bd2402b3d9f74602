"""What follows from the weight of the positives and of the negatives at each score."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from .. import _formulas
from .._engine.row_metric import RowMetric
from .._errors import InputError
from .._types import Array
from .options import share

_POINT = ("precision", "recall", "fpr", "threshold")


class Curves(RowMetric):
    """These read this rank's rows. For those of all ranks, call them on `fleet.merged(metric)`."""

    def _histogram(self) -> tuple[Array, Array, Array]:
        """Give the weight of the positives and of the negatives from each of some rising scores, and those."""
        raise NotImplementedError

    def _lowered(self, threshold: float) -> float:
        """Give the nearest threshold, no higher than this one, at which the rows can be told apart."""
        return threshold

    def roc_curve(self) -> tuple[Array, Array, Array]:
        """Give false positive rates, true positive rates and thresholds, in scikit-learn's order."""
        return _formulas.roc_curve(*self._histogram())

    def pr_curve(self) -> tuple[Array, Array, Array]:
        """Give precisions, recalls and thresholds, in scikit-learn's order."""
        return _formulas.pr_curve(*self._histogram())

    def plot(self, curve: str = "roc", *, ax: Any = None, label: Any = None) -> Any:
        """Draw "roc", "pr" or, for AUC and CTR, "calibration" on matplotlib's axes, and give those."""
        from .._figures import plots

        drawn: dict[str, Any] = {"roc": ("roc_curve", plots.roc), "pr": ("pr_curve", plots.precision_recall)}
        if hasattr(self, "calibration"):
            drawn["calibration"] = ("calibration", plots.reliability)
        if not isinstance(curve, str) or curve not in drawn:
            raise InputError(f"curve is {curve!r}. It must be {' or '.join(map(repr, drawn))}.")
        method, draw = drawn[curve]
        first, second, _ = getattr(self, method)()
        return draw(first, second, ax, label)

    def at(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        fpr: float | None = None,
        threshold: float | None = None,
    ) -> dict[str, float]:
        """Give all four at the best threshold that meets the one given. A score at the threshold is positive.

        The best has the most recall with at least that `precision` or at most that `fpr`, or the most precision
        with at least that `recall`. If no threshold meets it, all four are NaN.
        """
        if sum(value is not None for value in (precision, recall, fpr, threshold)) != 1:
            raise InputError("at() takes exactly one of precision=, recall=, fpr= and threshold=.")
        pos, neg, edges = self._histogram()
        used = np.flatnonzero(pos + neg)[::-1]
        hits, alarms = (np.r_[0, np.cumsum(each[used])] for each in (pos, neg))
        with np.errstate(all="ignore"):
            points = np.array(
                [hits / (hits + alarms), hits / hits[-1], alarms / alarms[-1], np.r_[np.inf, edges[used]]]
            )
        if threshold is not None:
            if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
                raise InputError(f"threshold is {threshold!r}. It must be a number.")
            threshold = self._lowered(float(threshold))
            point = [*points[:3, np.count_nonzero(points[3, 1:] >= threshold)].tolist(), threshold]
            return dict(zip(_POINT, point, strict=True))
        if recall is not None:
            is_met = (points[1] >= share(recall, "recall")) & (hits + alarms > 0)
            is_met &= points[0] == points[0][is_met].max(initial=0)
        elif precision is not None:
            is_met = points[0] >= share(precision, "precision")
        else:
            is_met = points[2] <= share(fpr, "fpr")
        # Of thresholds with equal recall, the highest comes first.
        best = points[:, is_met][:, hits[is_met].argmax()].tolist() if is_met.any() else [math.nan] * 4
        return dict(zip(_POINT, best, strict=True))
