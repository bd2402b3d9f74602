"""Accuracy, precision and recall."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Counts, Field, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._errors import InputError
from .._inputs.arrays import whole_number
from .._inputs.batch import Batch
from .._inputs.columns import ClassId, ClassScores
from .._inputs.rows import Rows
from .._inputs.shapes import Shape, trimmed
from .._types import Array


class _Predictions(ClassScores):
    """Class scores, or else one number a row: a class id, or a binary score."""

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        values = batch.numbers(name)
        if trimmed(values.shape) == shape and (len(shape) < 2 or values.dtype.kind != "f"):
            return values.reshape(-1)
        if len(trimmed(values.shape)) == len(shape) == 1:
            return ClassId().read(batch, name, shape, lead)
        return super().read(batch, name, shape, lead)


def _require_below(rows: Rows, name: str, classes: int | None) -> Array:
    ids = rows[name]
    rows.require(
        name,
        (ids >= 0) & (ids < (classes or 2.0**63)),
        f"a class id, from 0 {f'to {classes - 1}' if classes else 'up'}",
    )
    return ids.astype(np.int64, copy=False)


class Classifier(RowMetric):
    def __init__(
        self, threshold: float, nan_policy: str, fields: Mapping[str, Field], **options: Any
    ) -> None:
        if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
            raise InputError(f"threshold is {threshold!r}. It must be a finite number.")
        self._threshold: float = float(threshold) + 0.0
        super().__init__(
            columns={"pred": _Predictions(), "label": ClassId()},
            fields=fields,
            nan_policy=nan_policy,
            options={**options, "threshold": self._threshold},
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: class scores of shape (n, C), integer class ids, or a float column of binary scores."""
        self._add(pred, label, weight)

    def _decisions(self, rows: Rows, classes: int | None) -> tuple[Array, Array]:
        """Give the predicted and the true class of each row, from a column of ids or of binary scores."""
        pred = rows["pred"]
        if pred.dtype.kind != "f":
            return _require_below(rows, "pred", classes), _require_below(rows, "label", classes)
        if classes not in (None, 2):
            raise InputError(
                f"pred is a column of floats, which means binary scores, and num_classes is {classes}. "
                f"Pass scores of shape (n, {classes}), or class ids as integers."
            )
        if (
            0 < self._threshold < 1
        ):  # Logits cut at the default of 0.5 would give a wrong figure that looks right.
            rows.require(
                "pred", (pred >= 0) & (pred <= 1), "a probability, from 0 to 1. For logits, pass threshold=0"
            )
        rows.require("label", rows["label"] < 2, "0 or 1")
        return (pred >= pred.dtype.type(self._threshold)).astype(np.int64), rows["label"]


@built_in
class Accuracy(Classifier):
    """The share of rows whose label is among the `k` best classes. Ties go to the lower class."""

    def __init__(self, *, k: int = 1, threshold: float = 0.5, nan_policy: str = "raise") -> None:
        self._k = whole_number(k, "k", 1)
        super().__init__(threshold, nan_policy, {"correct": Sum(), "total": Sum()}, k=self._k)
        self._fuse("tally_top_k", self._k)
        self.correct, self.total = self.counter("correct"), self.counter("total")

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        pred = rows["pred"]
        if self._k > (pred.shape[1] if pred.ndim == 2 else 1):
            raise InputError(
                f"pred has shape {pred.shape}, and k={self._k} needs scores for that many classes."
            )
        if pred.ndim == 1:
            return {"correct": np.equal(*self._decisions(rows, None)), "total": 1}
        label = _require_below(rows, "label", pred.shape[1])[:, None]
        own = np.take_along_axis(pred, label, axis=1)
        ahead = (pred > own) | ((pred == own) & (np.arange(pred.shape[1]) < label))
        return {"correct": ahead.sum(axis=1) < self._k, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"acc": totals["correct"] / totals["total"]}


@built_in
class PrecisionRecall(Classifier):
    """Precision, recall and F1: of class 1, or with `num_classes` their macro averages."""

    def __init__(
        self, *, num_classes: int | None = None, threshold: float = 0.5, nan_policy: str = "raise"
    ) -> None:
        self._macro = num_classes is not None
        self._classes = whole_number(num_classes, "num_classes", 2, 2**26) if self._macro else 2
        fields = dict.fromkeys(("hits", "predicted", "actual"), Counts(self._classes, dense=True))
        super().__init__(threshold, nan_policy, fields, num_classes=self._classes if self._macro else None)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        scores = rows["pred"]
        if scores.ndim == 1:
            predicted, actual = self._decisions(rows, self._classes)
        elif scores.shape[1] == self._classes:
            predicted, actual = scores.argmax(axis=1), _require_below(rows, "label", self._classes)
        else:
            raise InputError(
                f"pred has scores for {scores.shape[1]} classes, and this metric has {self._classes}. "
                f"Build it with num_classes={scores.shape[1]}."
            )
        return {"hits": (actual, predicted == actual), "predicted": predicted, "actual": actual}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        hits, predicted, actual = (totals[name].table() for name in ("hits", "predicted", "actual"))

        def share(whole: Array) -> Array:
            if not self._macro:
                return hits[:, 1] / whole[:, 1]
            # As in scikit-learn: a class that occurs on neither side is left out, and on one side scores 0.
            return np.where(whole > 0, hits / whole, 0).sum(axis=1) / (predicted + actual > 0).sum(axis=1)

        return {
            "precision": share(predicted),
            "recall": share(actual),
            "f1": share(predicted / 2 + actual / 2),
            "acc": hits.sum(axis=1) / actual.sum(axis=1),
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {
            "no row is predicted as 1": figure == "precision",
            "no label is 1": figure in ("recall", "f1"),
        }
