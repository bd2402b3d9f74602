"""AUC and CTR: a histogram of the scores of each class."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Array
from .._core.counter import Counter
from .._core.fields import Counts, Field, Sum
from .._core.metric import built_in, describes_update
from .._core.totals import CountTotals
from .._figures.reasons import Reasons, one_class
from .._inputs.arrays import whole_number
from .._inputs.columns import Binary, Probability, Score
from .._inputs.list_columns import SoftLabel
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .._kernels import formulas
from .._kernels.grids import MAX_THRESHOLDS, bucket_count, lower_edges, sigmoid
from .curves import Curves
from .options import flag, share
from .types import SlotFigures, Terms

_ERRORS = ("abserr", "sqrerr", "prob", "logloss")


def auc_figures(
    pos: CountTotals, neg: CountTotals, buckets: int, weighted: Array
) -> dict[str, Callable[[], Array]]:
    """All four come from one sweep over the histograms, which is made only if one of them is wanted."""
    found: dict[str, Array] = {}

    def figure(name: str) -> Array:
        if not found:
            found.update(formulas.auc_figures(pos.stored(), neg.stored(), buckets, len(weighted)))
        return np.where(weighted, np.nan, found[name]) if name == "auc_stderr" else found[name]

    return {name: partial(figure, name) for name in ("auc", "auc_error_bound", "auc_stderr", "pr_auc")}


def why_no_auc(figure: str, positives: Array, negatives: Array, weighted: Array) -> Reasons:
    if figure == "copc":
        return {"every score is 0": True}
    reasons = one_class(positives, negatives)
    if figure == "auc_stderr":
        return {**reasons, "rows have weights": weighted, "a class has only one row": True}
    return reasons


def bucket_errors(pos: CountTotals, neg: CountTotals) -> Array:
    return np.array(list(map(_kernels.active.bucket_error, pos.tables(), neg.tables())))


class Bucketed(Curves):
    #: Whether it sums each row's errors too.
    _has_errors = False

    def __init__(
        self,
        *,
        num_thresholds: int | None = None,
        from_logits: bool = False,
        negative_rate: float | None = None,
        soft_labels: bool = False,
        nan_policy: str = "raise",
    ) -> None:
        if num_thresholds is not None:
            num_thresholds = whole_number(num_thresholds, "num_thresholds", 1, MAX_THRESHOLDS)
        self._thresholds, self._from_logits = num_thresholds or 0, flag(from_logits, "from_logits")
        self._rate = 1.0 if negative_rate is None else share(negative_rate, "negative_rate", zero=False)
        self._is_soft = flag(soft_labels, "soft_labels")
        # Files from before these two options must still merge.
        added = {"negative_rate": self._rate} if self._rate < 1 else {}
        added.update({"soft_labels": True} if self._is_soft else {})
        histogram = Counts(bucket_count(self._thresholds), dense=True)
        fields: dict[str, Field] = {"stat_pos": histogram, "stat_neg": histogram}
        fields["weighted"] = Sum(dtype="int64", weighted=False)
        fields.update(dict.fromkeys(("total", *_ERRORS) if self._has_errors else (), Sum()))
        super().__init__(
            columns={
                "pred": Score() if from_logits else Probability(for_logits="pass from_logits=True"),
                "label": SoftLabel() if self._is_soft else Binary(),
            },
            fields=fields,
            nan_policy=nan_policy,
            options={"num_thresholds": num_thresholds, "from_logits": self._from_logits, **added},
            kernel=None
            if added
            else ("tally_buckets", self._thresholds, self._from_logits, self._has_errors),
        )
        self.stat_pos, self.stat_neg = self.counter("stat_pos"), self.counter("stat_neg")
        for name in ("total", "abserr", "sqrerr") if self._has_errors else ():
            setattr(self, name, self.counter(name))

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: A probability for each label, or with `from_logits` a logit. Probabilities may also have a last axis
                of 2, which must sum to 1, and whose second counts.
            label: 0 or 1, in any shape. Each element is a row, so one-hot labels are an error.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.AUC()
            >>> metric.update([[0.9, 0.1], [0.3, 0.7], [0.0, 1.0]], [0, 1, 0], weight=[1, 1, 0])
            >>> metric.compute_local(only=["auc", "count"])
            {'auc': 1.0, 'count': 2}
        """

    def _scored(self, pred: Array, positive: Array) -> tuple[Array, Array | None]:
        """Give each row's bucket, and its errors if those are summed."""
        bucket = np.empty(len(pred), np.int64)
        errors = np.empty((len(_ERRORS), len(pred))) if self._has_errors else None
        _kernels.active.score_terms(self._thresholds, self._from_logits, pred, positive, bucket, errors)
        return bucket, errors

    def terms(self, rows: Rows) -> Terms:
        if self._rate < 1 or self._is_soft:
            return self._split_terms(rows)
        positive = rows["label"]
        bucket, errors = self._scored(rows["pred"], positive)
        terms: Terms = {
            "stat_pos": (bucket, positive),
            "stat_neg": (bucket, ~positive),
            "weighted": 0 if rows.weight is None else rows.weight != 1,
        }
        return terms if errors is None else {**terms, "total": 1, **dict(zip(_ERRORS, errors, strict=True))}

    def _split_terms(self, rows: Rows) -> Terms:
        """Count each row as some of a positive and some of a negative."""
        pred, pos = rows["pred"], rows["label"].astype(np.float64, copy=False)
        neg = (1 - pos) / self._rate
        if self._rate < 1:
            p = pred.astype(np.float64, copy=False)
            pred = p + math.log(self._rate) if self._from_logits else p / (p + (1 - p) / self._rate)
        bucket, as_positive = self._scored(pred, np.ones(len(pred), bool))
        is_plain = ((pos == 1) | (neg == 1) & (pos == 0)) & (rows.weight is None or rows.weight == 1)
        terms: Terms = {"stat_pos": (bucket, pos), "stat_neg": (bucket, neg), "weighted": ~is_plain}
        if as_positive is None:
            return terms
        as_negative = self._scored(pred, np.zeros(len(pred), bool))[1]
        assert as_negative is not None
        errors = pos * as_positive + neg * as_negative
        return {**terms, "total": pos + neg, **dict(zip(_ERRORS, errors, strict=True))}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        return auc_figures(
            totals["stat_pos"], totals["stat_neg"], bucket_count(self._thresholds), totals["weighted"]
        )

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Reasons:
        return why_no_auc(figure, totals["stat_pos"].total, totals["stat_neg"].total, totals["weighted"])

    def _histogram(self) -> tuple[Array, Array, Array]:
        totals = self.totals()
        pos, neg = totals["stat_pos"].table()[0], totals["stat_neg"].table()[0]
        return pos, neg, lower_edges(self._thresholds, self._from_logits)

    def _lowered(self, threshold: float) -> float:
        edges = lower_edges(self._thresholds, self._from_logits)
        if not self._from_logits and not 0 <= threshold <= 1:
            raise InputError(f"threshold is {threshold!r}. It must be a probability, from 0 to 1.")
        return float(edges[edges.searchsorted(threshold, "right") - 1])

    def calibration(self, bins: int = 10) -> tuple[Array, Array, Array]:
        """Give the mean probability, the share of positives and the weight of equal parts of the rows, lowest first.

        A bucket's rows count at its middle, and are shared out where it spans two parts. It reads this rank's rows.

        Args:
            bins: The number of parts.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.CTR()
            >>> metric.update([0.1, 0.1, 0.8, 0.8], [0, 0, 0, 1])
            >>> [each.round(2).tolist() for each in metric.calibration(bins=2)]
            [[0.1, 0.8], [0.0, 0.5], [2.0, 2.0]]
        """
        bins = whole_number(bins, "bins", 1, 2**20)
        pos, neg, edges = self._histogram()
        edges = np.r_[sigmoid(edges) if self._from_logits else edges, 1]
        used, weight = np.flatnonzero(pos + neg), pos + neg
        if not len(used):
            return np.full(bins, np.nan), np.full(bins, np.nan), np.zeros(bins)
        running, scores, positives = (
            np.r_[0, np.cumsum(each[used])] for each in (weight, weight * (edges[:-1] + edges[1:]) / 2, pos)
        )
        cuts = np.linspace(0, running[-1], bins + 1)
        mean, rate = (np.diff(np.interp(cuts, running, each)) / np.diff(cuts) for each in (scores, positives))
        return mean, rate.clip(0, 1), np.diff(cuts)


@built_in
class AUC(Bucketed):
    """The area under the ROC curve, in fixed memory, with a guaranteed bound on its error.

    Feed it with `update(pred, label, weight=None)`. The counters `stat_pos` and `stat_neg` hold each bucket's weight.

    Args:
        num_thresholds: T selects Paddle's T + 1 even buckets. By default there are 16,384, which narrow towards 0,
            1/2 and 1, and so also resolve rare events.
        from_logits: Whether `pred` is one column of any real scores, and not probabilities.
        negative_rate: The share r of the negatives that was kept, in training and in these rows. The figures, curves
            and thresholds are then those of all the traffic: p becomes p / (p + (1 - p) / r), and a
            negative weighs 1 / r.
        soft_labels: Whether a label y from 0 to 1 counts as y of a positive and 1 - y of a negative. Rows that are
            already totals are then `update(pred, clicks / impressions, impressions)`.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        auc: The chance that a positive outscores a negative. Two in one bucket count half.
        auc_error_bound: sum(pos * neg) / (2 P N), where pos and neg are a bucket's weight of each class, and P and N
            their totals. The exact AUC is never further from `auc`.
        auc_stderr: DeLong's standard error, for independent rows. It is NaN after any weight but 0 or 1, a soft
            label or a `negative_rate`.
        pr_auc: Average precision, with each bucket as one threshold.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.AUC()
        >>> metric.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
        >>> metric.compute_local(only="auc")
        {'auc': 0.75}
    """


@built_in
class CTR(Bucketed):
    """The AUC, the errors and the calibration of a model that predicts a probability, such as that of a click.

    Feed it with `update(pred, label, weight=None)`: probabilities p, and labels y of 0 or 1. Every mean below is by
    weight. The counters `stat_pos`, `stat_neg`, `abserr`, `sqrerr` and `total` can be read.

    Args:
        num_thresholds: T selects Paddle's T + 1 even buckets. By default there are 16,384, which narrow towards 0,
            1/2 and 1, and so also resolve rare events.
        from_logits: Whether `pred` is one column of any real scores, and not probabilities.
        negative_rate: The share r of the negatives that was kept, in training and in these rows. The figures, curves
            and thresholds are then those of all the traffic: p becomes p / (p + (1 - p) / r), and a
            negative weighs 1 / r.
        soft_labels: Whether a label y from 0 to 1 counts as y of a positive and 1 - y of a negative. Rows that are
            already totals are then `update(pred, clicks / impressions, impressions)`.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        auc: The chance that a positive outscores a negative. Two in one bucket count half.
        auc_error_bound: sum(pos * neg) / (2 P N), where pos and neg are a bucket's weight of each class, and P and N
            their totals. The exact AUC is never further from `auc`.
        auc_stderr: DeLong's standard error, for independent rows. It is NaN after any weight but 0 or 1, a soft
            label or a `negative_rate`.
        pr_auc: Average precision, with each bucket as one threshold.
        mae, mse, rmse: The mean of |p - y|, that of its square, and the root of that.
        logloss: The mean of -y ln p - (1 - y) ln(1 - p), with p kept 1e-12 from 0 and 1.
        ne: `logloss` over that of always predicting `actual_ctr`. Above 1 is worse than no model.
        actual_ctr, predicted_ctr, copc: The mean of y, that of p, and the first over the second, which is best at 1.
        bucket_error: Paddle's calibration error, given only with `num_thresholds`. Bucket i of B has the score i / B.
            Going up, buckets join a run until one is over 0.01 from its first. Once a run of m rows, k clicks and
            mean score r > 0 has sqrt((1 - r) / (r m)) < 0.05, it ends and scores |k / (m r) - 1|. The figure is the
            mean of those by m, or 0.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.CTR()
        >>> metric.update([0.25, 0.5, 0.25, 1.0], [0, 0, 1, 1])
        >>> metric.compute_local(only=["auc", "mae", "copc"])
        {'auc': 0.625, 'mae': 0.375, 'copc': 1.0}
    """

    _has_errors = True
    total: Counter
    abserr: Counter
    sqrerr: Counter

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        pos, neg, total = totals["stat_pos"], totals["stat_neg"], totals["total"]
        clicks, logloss = pos.total, totals["logloss"] / total
        return {
            **super().figures(totals),
            **formulas.error_figures(totals["abserr"], totals["sqrerr"], total),
            "logloss": logloss,
            "ne": formulas.normalised_entropy(logloss, clicks / (clicks + neg.total)),
            "actual_ctr": clicks / total,
            "predicted_ctr": totals["prob"] / total,
            "copc": formulas.ratio(clicks, totals["prob"]),
            **({"bucket_error": partial(bucket_errors, pos, neg)} if self._thresholds else {}),
        }
