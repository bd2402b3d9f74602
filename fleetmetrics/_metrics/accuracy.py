"""Accuracy, precision and recall."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Counts, Sum
from .._core.metric import built_in
from .._figures.reasons import Reasons
from .._inputs.arrays import whole_number
from .._inputs.class_columns import class_count, class_ids, is_reduced
from .._inputs.rows import Rows
from .classifier import Classifier, require_class_count
from .per_class import TouchedClasses
from .types import Terms


@built_in
class Accuracy(Classifier):
    """The share of rows whose label is among the `k` best classes. Ties go to the lower class.

    `update` takes class scores, class ids or binary scores, and labels. The counters `correct` and `total` can be read.

    Args:
        k: How many of the best classes may hold the label.
        num_classes: The number of classes. It is needed only to read floats as class ids.
        threshold: A binary score is positive from here up. Pass 0 for logits.
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).
        ignore_index: The label that marks padding.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        acc: The weight of the rows that are right, over that of all.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.Accuracy(k=2)([[0.1, 0.3, 0.6], [0.5, 0.4, 0.1]], [1, 2])
        {'acc': 0.5, 'count': 2}
    """

    def __init__(
        self,
        *,
        k: int = 1,
        num_classes: int | None = None,
        threshold: float = 0.5,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._k = whole_number(k, "k", 1)
        self._classes = None if num_classes is None else whole_number(num_classes, "num_classes", 2)
        fields = {"correct": Sum(), "total": Sum()}
        # Files from before this option must still merge.
        added = {} if self._classes is None else {"num_classes": self._classes}
        super().__init__(
            "rank",
            threshold,
            class_axis,
            ignore_index,
            nan_policy,
            fields,
            self._suitable_kernel,
            k=self._k,
            **added,
        )
        self.correct, self.total = self.counter("correct"), self.counter("total")

    def _suitable_kernel(self) -> tuple[str, float, float] | None:
        if self._classes is not None or (self._cuts_pairs and self._k > 1):
            return None
        return (
            ("tally_decisions", self._threshold, False)
            if self._cuts_pairs
            else ("tally_top_k", self._k, self._threshold)
        )

    def terms(self, rows: Rows) -> Terms:
        pred = rows["pred"]
        classes = class_count(pred) if is_reduced(pred) else pred.ndim
        if self._k > classes:
            shape = rows.shape if classes == 1 else (len(pred), classes)
            found = f"pred has shape {shape}, and k={self._k} needs scores for that many classes."
            raise InputError(f"{found} {rows.likely_cause()}".rstrip())
        if is_reduced(pred):
            require_class_count(classes, self._classes)
            class_ids(rows, "label", classes)
            return {"correct": pred["rank"] < self._k, "total": 1}
        return {"correct": np.equal(*self._decisions(rows, self._classes)) | (self._k > 1), "total": 1}

    def figures(self, totals: Mapping[str, Array]) -> Mapping[str, Array]:
        return {"acc": totals["correct"] / totals["total"]}


@built_in
class PrecisionRecall(Classifier):
    """Precision, recall and F1: of class 1, or with `num_classes` their means over the classes.

    `update` takes class scores, class ids or binary scores, and labels. As in scikit-learn, a class that is neither
    predicted nor present is left out of the means, and one that is only one of those scores 0.

    Args:
        num_classes: The number of classes, which selects the means.
        threshold: A binary score is positive from here up. Pass 0 for logits.
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).
        ignore_index: The label that marks padding. If it is a class, that class is in no mean.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        precision, recall, f1: A class's hits over its predictions, over its rows, and over the mean of the two.
        acc: The share of rows that are right.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.PrecisionRecall()([0.9, 0.8, 0.6, 0.7], [1, 0, 0, 0])
        {'precision': 0.25, 'recall': 1.0, 'f1': 0.4, 'acc': 0.25, 'count': 4}
    """

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        threshold: float = 0.5,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._macro = num_classes is not None
        self._classes = whole_number(num_classes, "num_classes", 2, 2**26) if self._macro else 2
        fields = dict.fromkeys(("hits", "predicted", "actual"), Counts(self._classes, dense=True))
        given = self._classes if self._macro else None
        super().__init__(
            "best",
            threshold,
            class_axis,
            ignore_index,
            nan_policy,
            fields,
            self._suitable_kernel,
            num_classes=given,
        )

    def _suitable_kernel(self) -> tuple[str, float, float] | None:
        return ("tally_decisions", self._threshold, True) if self._classes == 2 else None

    def terms(self, rows: Rows) -> Terms:
        predicted, actual = self._decisions(rows, self._classes)
        return {"hits": (actual, predicted == actual), "predicted": predicted, "actual": actual}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Array]:
        fields = [totals[name] for name in ("hits", "predicted", "actual")]
        if self._macro:
            classes = TouchedClasses(len(totals["count"]), self._classes, *(each.cells() for each in fields))
            hits, predicted, actual = classes.sums
            acc = classes.total(hits) / classes.total(actual)
        else:
            hits, predicted, actual = (each.table() for each in fields)
            acc = hits.sum(axis=1) / actual.sum(axis=1)

        def share(whole: Array) -> Array:
            if not self._macro:
                return hits[:, 1] / whole[:, 1]
            return classes.mean(classes.shares(hits, whole, predicted + actual > 0, self._ignored))

        return {
            "precision": share(predicted),
            "recall": share(actual),
            "f1": share(predicted / 2 + actual / 2),
            "acc": acc,
        }

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {
            "no row is predicted as 1": figure == "precision",
            "no label is 1": figure in ("recall", "f1"),
        }
