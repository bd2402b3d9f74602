"""Accuracy, precision and recall."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from .. import _kernels
from .._errors import InputError
from .._formulas import ratio
from .._inputs.arrays import to_numbers, whole_number
from .._state.part import LOCK
from .._types import Array, Figures
from .batch import Batch, as_arrays, column, squeezed
from .row_metric import RowMetric


class Classifier(RowMetric):
    def __init__(self, threshold: float, nan_policy: str, **options: Any) -> None:
        if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
            raise InputError(f"threshold is {threshold!r}. It must be a finite number.")
        self._threshold: float = float(threshold) + 0.0
        super().__init__(nan_policy, **options, threshold=self._threshold)

    def _rows(self, pred: Any, label: Any, weight: Any) -> Batch:
        scores = squeezed(to_numbers(pred, "pred"))
        if scores.ndim not in (1, 2):
            raise InputError(f"pred has shape {scores.shape}. It must be (n, classes), or a column.")
        return self._batch({"pred": scores, "label": column(label, "label")}, weight)

    def _decisions(self, batch: Batch, classes: int | None) -> tuple[Array, Array]:
        """Give the predicted and the true class of each row, from a column of ids or of binary scores."""
        if batch["pred"].dtype.kind != "f":
            return batch.class_ids("pred", classes), batch.class_ids("label", classes)
        if classes not in (None, 2) and len(batch):
            raise InputError(
                f"pred is a column of floats, which means binary scores, and num_classes is {classes}. "
                f"Pass scores of shape (n, {classes}), or class ids as integers."
            )
        # Logits cut at the default of 0.5 would give a wrong figure that looks right.
        pred = batch.probabilities("pass threshold=0") if 0 < self._threshold < 1 else batch["pred"]
        return (pred >= pred.dtype.type(self._threshold)).astype(np.int64), batch.positives().astype(np.int64)


class Accuracy(Classifier):
    """The share of rows whose label is among the `k` best classes. Ties go to the lower class."""

    def __init__(self, *, k: int = 1, threshold: float = 0.5, nan_policy: str = "raise") -> None:
        self._k = whole_number(k, "k", 1)
        super().__init__(threshold, nan_policy, k=self._k)
        self.correct = self._declare("correct")
        self.total = self._declare("total")

    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: class scores of shape (n, C), integer class ids, or a float column of binary scores."""
        pred, label, weight = as_arrays(pred, label, weight)
        sums = _kernels.active.count_top_k(pred, label, weight, self._k) if _kernels.tuned else None
        omitted = 0
        if sums is None:
            batch = self._rows(pred, label, weight)
            sums, omitted = self._check_and_count(batch), batch.omitted
        count, total, correct = sums
        with LOCK:
            self._tally(count, omitted, (self.total, total), (self.correct, correct))

    def _check_and_count(self, batch: Batch) -> tuple[int, float, float]:
        pred = batch["pred"]
        if not len(batch):
            return 0, 0.0, 0.0
        if self._k > (pred.shape[1] if pred.ndim == 2 else 1):
            raise InputError(
                f"pred has shape {pred.shape}, and k={self._k} needs scores for that many classes."
            )
        if pred.ndim == 1:
            predicted, actual = self._decisions(batch, None)
            return len(batch), batch.weighed(), batch.weighed(predicted == actual)
        arguments = pred, batch.class_ids("label", pred.shape[1]), batch.weight, self._k
        return _kernels.active.count_top_k(*arguments) or _kernels.twin.count_top_k(*arguments)

    def calculate(self) -> Figures:
        return self._with_counts({"acc": ratio(float(self.correct), float(self.total))})


class PrecisionRecall(Classifier):
    """Precision, recall and F1: of class 1, or with `num_classes` their macro averages."""

    def __init__(
        self, *, num_classes: int | None = None, threshold: float = 0.5, nan_policy: str = "raise"
    ) -> None:
        self._macro = num_classes is not None
        self._classes = whole_number(num_classes, "num_classes", 2, 2**26) if self._macro else 2
        super().__init__(threshold, nan_policy, num_classes=self._classes if self._macro else None)
        self._hits = self._declare("hits", self._classes)
        self._predicted = self._declare("predicted", self._classes)
        self._actual = self._declare("actual", self._classes)

    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: class scores of shape (n, C), integer class ids, or a float column of binary scores."""
        batch = self._rows(pred, label, weight)
        scores = batch["pred"]
        if scores.ndim == 1:
            predicted, actual = self._decisions(batch, self._classes)
        elif scores.shape[1] == self._classes:
            predicted, actual = scores.argmax(axis=1), batch.class_ids("label", self._classes)
        else:
            raise InputError(
                f"pred has scores for {scores.shape[1]} classes, and this metric has {self._classes}. "
                f"Build it with num_classes={scores.shape[1]}."
            )
        weights = np.ones(len(batch)) if batch.weight is None else batch.weight
        with LOCK:
            np.add.at(self._hits._array, actual, weights * (predicted == actual))
            np.add.at(self._predicted._array, predicted, weights)
            np.add.at(self._actual._array, actual, weights)
            self._tally(len(batch), batch.omitted)

    def calculate(self) -> Figures:
        hits, predicted, actual = self._hits._array, self._predicted._array, self._actual._array
        present = predicted + actual > 0

        def share(whole: Array) -> float:
            if not self._macro:
                return ratio(float(hits[1]), float(whole[1]))
            # As in scikit-learn: a class that occurs on neither side is left out, and on one side scores 0.
            return ratio(math.fsum(hits[whole > 0] / whole[whole > 0]), int(present.sum()))

        return self._with_counts(
            {
                "precision": share(predicted),
                "recall": share(actual),
                "f1": share((predicted + actual) / 2),
                "acc": ratio(float(hits.sum()), float(actual.sum())),
            }
        )
