"""AUC and CTR: a histogram of the scores of each class."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .. import _formulas, _kernels
from .._engine.counter import Counter
from .._engine.fields import Counts, Field, Sum
from .._engine.metric import built_in, engine_update
from .._engine.totals import CountTotals, as_stored
from .._errors import InputError
from .._figures.reasons import one_class
from .._grids import MAX_THRESHOLDS, bucket_count, lower_edges, sigmoid
from .._inputs.arrays import whole_number
from .._inputs.columns import Binary, Probability, Score
from .._inputs.list_columns import Bounded
from .._inputs.rows import Rows
from .._state.change import LOCK
from .._types import Array
from .curves import Curves
from .options import flag, share

_ERRORS = ("abserr", "sqrerr", "prob", "logloss")


def auc_figures(
    pos: CountTotals, neg: CountTotals, buckets: int, weighted: Array
) -> dict[str, Callable[[], Array]]:
    """All four come from one sweep over the histograms, which is made only if one of them is wanted."""
    found: dict[str, Array] = {}

    def figure(name: str) -> Array:
        if not found:
            found.update(_formulas.auc_figures(as_stored(pos), as_stored(neg), buckets, len(weighted)))
        return np.where(weighted, np.nan, found[name]) if name == "auc_stderr" else found[name]

    return {name: partial(figure, name) for name in ("auc", "auc_error_bound", "auc_stderr", "pr_auc")}


def why_no_auc(figure: str, positives: Array, negatives: Array, weighted: Any) -> dict[str, Any]:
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
                "label": Bounded(1, "from 0 to 1") if self._is_soft else Binary(),
            },
            fields=fields,
            nan_policy=nan_policy,
            options={"num_thresholds": num_thresholds, "from_logits": self._from_logits, **added},
        )
        if not added:
            self._fuse("tally_buckets", self._thresholds, self._from_logits, self._has_errors)
        self.stat_pos, self.stat_neg = self.counter("stat_pos"), self.counter("stat_neg")
        for name in ("total", "abserr", "sqrerr") if self._has_errors else ():
            setattr(self, name, self.counter(name))

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: scores and labels of 0 or 1, of one shape. Probabilities may also have a last axis of 2."""
        self._add_columns(pred, label, weight)

    def _scored(self, pred: Array, positive: Array) -> tuple[Array, Array | None]:
        """Give each row's bucket, and its errors if those are summed."""
        bucket = np.empty(len(pred), np.int64)
        errors = np.empty((len(_ERRORS), len(pred))) if self._has_errors else None
        _kernels.active.score_terms(self._thresholds, self._from_logits, pred, positive, bucket, errors)
        return bucket, errors

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        if self._rate < 1 or self._is_soft:
            return self._split_terms(rows)
        positive = rows["label"]
        bucket, errors = self._scored(rows["pred"], positive)
        terms = {
            "stat_pos": (bucket, positive),
            "stat_neg": (bucket, ~positive),
            "weighted": 0 if rows.weight is None else rows.weight != 1,
        }
        return terms if errors is None else {**terms, "total": 1, **dict(zip(_ERRORS, errors, strict=True))}

    def _split_terms(self, rows: Rows) -> Mapping[str, Any]:
        """Count each row as some of a positive and some of a negative."""
        pred, pos = rows["pred"], rows["label"].astype(np.float64, copy=False)
        neg = (1 - pos) / self._rate
        if self._rate < 1:
            p = pred.astype(np.float64, copy=False)
            pred = p + math.log(self._rate) if self._from_logits else p / (p + (1 - p) / self._rate)
        bucket, as_positive = self._scored(pred, np.ones(len(pred), bool))
        is_plain = ((pos == 1) | (neg == 1) & (pos == 0)) & (rows.weight is None or rows.weight == 1)
        terms = {"stat_pos": (bucket, pos), "stat_neg": (bucket, neg), "weighted": ~is_plain}
        if as_positive is None:
            return terms
        as_negative: Any = self._scored(pred, np.zeros(len(pred), bool))[1]
        errors = pos * as_positive + neg * as_negative
        return {**terms, "total": pos + neg, **dict(zip(_ERRORS, errors, strict=True))}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return auc_figures(
            totals["stat_pos"], totals["stat_neg"], bucket_count(self._thresholds), totals["weighted"]
        )

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return why_no_auc(figure, totals["stat_pos"].total, totals["stat_neg"].total, totals["weighted"])

    def _histogram(self) -> tuple[Array, Array, Array]:
        with LOCK:
            pos, neg = self.stat_pos.value, self.stat_neg.value
        return pos, neg, lower_edges(self._thresholds, self._from_logits)

    def _lowered(self, threshold: float) -> float:
        edges = lower_edges(self._thresholds, self._from_logits)
        if not self._from_logits and not 0 <= threshold <= 1:
            raise InputError(f"threshold is {threshold!r}. It must be a probability, from 0 to 1.")
        return float(edges[edges.searchsorted(threshold, "right") - 1])

    def calibration(self, bins: int = 10) -> tuple[Array, Array, Array]:
        """Give the mean probability, the share of positives and the weight of equal parts of the rows, lowest first.

        A bucket's rows count at its middle, and are shared out where it spans two parts.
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

    `num_thresholds=T` selects Paddle's T + 1 even buckets. The default grid also resolves rare events.
    With `negative_rate=r`, only that share of the negatives was kept, and the figures are those of all the traffic.
    With `soft_labels=True`, a label y from 0 to 1 counts as y of a positive and 1 - y of a negative.
    """


@built_in
class CTR(Bucketed):
    """AUC's figures, and the errors and calibration of a click-through model."""

    _has_errors = True
    total: Counter
    abserr: Counter
    sqrerr: Counter

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        pos, neg, total = totals["stat_pos"], totals["stat_neg"], totals["total"]
        clicks, logloss = pos.total, totals["logloss"] / total
        return {
            **super().figures(totals),
            **_formulas.error_figures(totals["abserr"], totals["sqrerr"], total),
            "logloss": logloss,
            "ne": _formulas.normalised_entropy(logloss, clicks / (clicks + neg.total)),
            "actual_ctr": clicks / total,
            "predicted_ctr": totals["prob"] / total,
            "copc": _formulas.ratio(clicks, totals["prob"]),
            **({"bucket_error": partial(bucket_errors, pos, neg)} if self._thresholds else {}),
        }
