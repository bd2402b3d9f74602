"""Accuracy, precision and recall."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Counts, Sum
from .._engine.metric import built_in
from .._errors import InputError
from .._inputs.arrays import whole_number
from .._inputs.class_columns import class_count, class_ids, is_reduced
from .._inputs.rows import Rows
from .._types import Array
from .classifier import Classifier


@built_in
class Accuracy(Classifier):
    """The share of rows whose label is among the `k` best classes. Ties go to the lower class."""

    def __init__(
        self,
        *,
        k: int = 1,
        threshold: float = 0.5,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._k = whole_number(k, "k", 1)
        fields = {"correct": Sum(), "total": Sum()}
        super().__init__("rank", threshold, class_axis, ignore_index, nan_policy, fields, k=self._k)
        if class_axis == -1 and ignore_index is None and not self._cuts_pairs:
            self._fuse("tally_top_k", self._k, self._threshold)
        elif class_axis == -1 and ignore_index is None and self._k == 1:
            self._fuse("tally_decisions", self._threshold, False)
        self.correct, self.total = self.counter("correct"), self.counter("total")

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        pred = rows["pred"]
        classes = class_count(pred) if is_reduced(pred) else pred.ndim
        if self._k > classes:
            shape = pred.shape if classes == 1 else (len(pred), classes)
            raise InputError(f"pred has shape {shape}, and k={self._k} needs scores for that many classes.")
        if is_reduced(pred):
            class_ids(rows, "label", classes)
            return {"correct": pred["rank"] < self._k, "total": 1}
        return {"correct": np.equal(*self._decisions(rows, None)) | (self._k > 1), "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"acc": totals["correct"] / totals["total"]}


@built_in
class PrecisionRecall(Classifier):
    """Precision, recall and F1: of class 1, or with `num_classes` their macro averages."""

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
        super().__init__("best", threshold, class_axis, ignore_index, nan_policy, fields, num_classes=given)
        if class_axis == -1 and ignore_index is None and self._classes == 2:
            self._fuse("tally_decisions", self._threshold, True)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        predicted, actual = self._decisions(rows, self._classes)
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
