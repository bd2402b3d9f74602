"""What follows from the weight of the positives and of the negatives at each score."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.row_metric import RowMetric
from .._kernels import formulas
from .options import share

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        """Give false positive rates, true positive rates and thresholds, in scikit-learn's order.

        It reads this rank's rows. For those of all ranks, call it on `fleet.merged(metric)`.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.ExactAUC()
            >>> metric.update([0.25, 0.5, 0.75, 1.0], [0, 1, 0, 1])
            >>> fpr, tpr, thresholds = metric.roc_curve()
            >>> fpr.tolist(), tpr.tolist()
            ([0.0, 0.0, 0.5, 0.5, 1.0], [0.0, 0.5, 0.5, 1.0, 1.0])
        """
        return formulas.roc_curve(*self._histogram())

    def pr_curve(self) -> tuple[Array, Array, Array]:
        """Give precisions, recalls and thresholds, in scikit-learn's order.

        It reads this rank's rows. For those of all ranks, call it on `fleet.merged(metric)`.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.ExactAUC()
            >>> metric.update([0.25, 0.5, 0.75, 1.0], [0, 1, 0, 1])
            >>> precision, recall, thresholds = metric.pr_curve()
            >>> recall.tolist(), thresholds.tolist()
            ([1.0, 1.0, 0.5, 0.5, 0.0], [0.25, 0.5, 0.75, 1.0])
        """
        return formulas.pr_curve(*self._histogram())

    def plot(self, curve: str = "roc", *, ax: Axes | None = None, label: object = None) -> Axes:
        """Draw a curve of this rank's rows with matplotlib, and give the axes.

        Args:
            curve: "roc", "pr" or, for `AUC` and `CTR`, "calibration".
            ax: The axes to draw on. By default there is a new figure.
            label: The curve's name in the legend.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.ExactAUC()
            >>> metric.update([0.25, 0.5, 0.75, 1.0], [0, 1, 0, 1])
            >>> metric.plot("pr").figure.savefig("pr.png")
        """
        from .._figures import plots

        drawn = {"roc": ("roc_curve", plots.roc), "pr": ("pr_curve", plots.precision_recall)}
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
        """Give the precision, recall, false positive rate and threshold at the best threshold that meets one limit.

        A score at the threshold is positive. If no threshold meets the limit, all four are NaN.
        It reads this rank's rows. For those of all ranks, call it on `fleet.merged(metric)`.

        Args:
            precision: Find the most recall with at least this precision.
            recall: Find the most precision with at least this recall.
            fpr: Find the most recall with at most this false positive rate.
            threshold: Use this threshold. `AUC` and `CTR` first lower it to its bucket's edge.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.ExactAUC()
            >>> metric.update([0.25, 0.5, 0.75, 1.0], [0, 1, 0, 1])
            >>> metric.at(precision=0.9)
            {'precision': 1.0, 'recall': 0.5, 'fpr': 0.0, 'threshold': 1.0}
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
