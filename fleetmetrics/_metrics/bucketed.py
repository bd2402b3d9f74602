"""AUC and CTR: a histogram of the scores of each class."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .. import _formulas, _kernels
from .._engine.fields import Counts, Field, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._engine.totals import CountTotals, as_stored
from .._errors import InputError
from .._figures.reasons import one_class
from .._grids import MAX_THRESHOLDS, bucket_count, lower_edges
from .._inputs.arrays import whole_number
from .._inputs.columns import Binary, Probability, Score
from .._inputs.rows import Rows
from .._state.change import LOCK
from .._types import Array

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


class Bucketed(RowMetric):
    #: Whether it sums each row's errors too.
    _has_errors = False

    def __init__(
        self, *, num_thresholds: int | None = None, from_logits: bool = False, nan_policy: str = "raise"
    ) -> None:
        if num_thresholds is not None:
            num_thresholds = whole_number(num_thresholds, "num_thresholds", 1, MAX_THRESHOLDS)
        if from_logits not in (True, False):
            raise InputError(f"from_logits is {from_logits!r}. It must be True or False.")
        self._thresholds, self._from_logits = num_thresholds or 0, bool(from_logits)
        histogram = Counts(bucket_count(self._thresholds), dense=True)
        fields: dict[str, Field] = {"stat_pos": histogram, "stat_neg": histogram}
        fields["weighted"] = Sum(dtype="int64", weighted=False)
        fields.update(dict.fromkeys(("total", *_ERRORS) if self._has_errors else (), Sum()))
        super().__init__(
            columns={
                "pred": Score() if from_logits else Probability(for_logits="pass from_logits=True"),
                "label": Binary(),
            },
            fields=fields,
            nan_policy=nan_policy,
            options={"num_thresholds": num_thresholds, "from_logits": self._from_logits},
        )
        self._fuse("tally_buckets", self._thresholds, self._from_logits, self._has_errors)
        self.stat_pos, self.stat_neg = self.counter("stat_pos"), self.counter("stat_neg")

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: scores and labels of 0 or 1, of one shape. Probabilities may also have a last axis of 2."""
        self._add(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        positive, bucket = rows["label"], np.empty(len(rows), np.int64)
        errors = np.empty((len(_ERRORS), len(rows))) if self._has_errors else None
        _kernels.active.score_terms(
            self._thresholds, self._from_logits, rows["pred"], positive, bucket, errors
        )
        terms = {
            "stat_pos": (bucket, positive),
            "stat_neg": (bucket, ~positive),
            "weighted": 0 if rows.weight is None else rows.weight != 1,
        }
        return terms if errors is None else {**terms, "total": 1, **dict(zip(_ERRORS, errors, strict=True))}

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

    def roc_curve(self) -> tuple[Array, Array, Array]:
        """Give false positive rates, true positive rates and thresholds, in scikit-learn's order."""
        return _formulas.roc_curve(*self._histogram())

    def pr_curve(self) -> tuple[Array, Array, Array]:
        """Give precisions, recalls and thresholds, in scikit-learn's order."""
        return _formulas.pr_curve(*self._histogram())


@built_in
class AUC(Bucketed):
    """The area under the ROC curve, in fixed memory, with a guaranteed bound on its error.

    `num_thresholds=T` selects Paddle's T + 1 even buckets. The default grid also resolves rare events.
    """


@built_in
class CTR(Bucketed):
    """AUC's figures, and the errors and calibration of a click-through model."""

    _has_errors = True

    def __init__(
        self, *, num_thresholds: int | None = None, from_logits: bool = False, nan_policy: str = "raise"
    ) -> None:
        super().__init__(num_thresholds=num_thresholds, from_logits=from_logits, nan_policy=nan_policy)
        self.total, self.abserr, self.sqrerr = map(self.counter, ("total", "abserr", "sqrerr"))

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
