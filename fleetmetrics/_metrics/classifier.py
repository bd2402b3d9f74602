"""What the metrics of decisions share: how scores, ids and a threshold give each row's predicted class."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._engine.fields import Field
from .._engine.metric import engine_update
from .._engine.row_metric import RowMetric
from .._errors import InputError, warn
from .._inputs.class_columns import Labels, ReducedScores, class_count, class_ids, is_reduced, require_binary
from .._inputs.columns import ROUNDING, refuse_improbable
from .._inputs.rows import Rows
from .._types import Array
from .options import class_options


class Classifier(RowMetric):
    def __init__(
        self,
        wanted: str,
        threshold: float,
        class_axis: int,
        ignore_index: int | None,
        nan_policy: str,
        fields: Mapping[str, Field],
        **options: Any,
    ) -> None:
        """`wanted` is the number to which each row of class scores is reduced."""
        if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
            raise InputError(f"threshold is {threshold!r}. It must be a finite number.")
        self._threshold: float = float(threshold) + 0.0
        #: At 0.5 for two probabilities, and at 0 for two logits, the higher score wins anyway.
        self._cuts_pairs: bool = self._threshold not in (0, 0.5)
        axes = class_options(class_axis, ignore_index)
        super().__init__(
            columns={
                "pred": ReducedScores((wanted,), **axes, or_column=True, keeps_pairs=self._cuts_pairs),
                "label": Labels(ignore_index=ignore_index),
            },
            fields=fields,
            nan_policy=nan_policy,
            options={**options, "threshold": self._threshold, **axes},
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: class scores of shape (n, C), class ids, or a column of binary scores."""
        self._add_columns(pred, label, weight)

    def _decisions(self, rows: Rows, classes: int | None) -> tuple[Array, Array]:
        """Give the predicted and the true class of each row."""
        pred = rows["pred"]
        if pred.ndim == 1 and not is_reduced(pred):
            if self._holds_ids(rows, classes):
                return class_ids(rows, "pred", classes), class_ids(rows, "label", classes)
            return self._cut(rows), rows["label"]
        given = class_count(pred) if is_reduced(pred) else 2
        if classes not in (None, given):
            raise InputError(
                f"pred has scores for {given} classes, and this metric has {classes}. "
                f"Build it with num_classes={given}."
            )
        predicted = pred["best"] if is_reduced(pred) else self._cut_pairs(pred)
        return predicted.astype(np.int64), class_ids(rows, "label", given)

    def _holds_ids(self, rows: Rows, classes: int | None) -> bool:
        """Whether one number a row is a class id, and not a binary score."""
        pred, threshold = rows["pred"], self._threshold
        is_whole = pred.dtype.kind != "f" or bool((pred == np.trunc(pred)).all())
        if classes not in (None, 2):
            if not is_whole:
                raise InputError(
                    f"pred is a column of fractions, which means binary scores, and num_classes is {classes}. "
                    f"Pass scores of shape (n, {classes}), or class ids as integers."
                )
            return True
        if pred.dtype == bool or not is_whole:
            return pred.dtype == bool
        is_binary = classes == 2 or rows["label"].max() < 2
        if not 0 < threshold < 1:
            if pred.dtype.kind != "f" and not is_binary:
                warn(
                    f"label has more than two classes, so pred is read as class ids. threshold={threshold} is unused."
                )
                return True
            if pred.dtype.kind != "f" and threshold <= 0 and np.isin(pred, (0, 1)).all():
                warn(
                    f"pred holds only 0 and 1, which both reach threshold={threshold}. For class ids, leave it out."
                )
            return False
        if pred.dtype.kind != "f":
            return True
        if classes == 2 or not 0 <= pred.min() <= pred.max() < math.inf:
            return False
        if is_binary and pred.max() > 1:
            warn(
                "pred holds whole numbers above 1, which are read as class ids. If they are scores, pass a threshold."
            )
        return True

    def _cut(self, rows: Rows) -> Array:
        pred = rows["pred"]
        # Logits cut at the default of 0.5 would give a wrong figure that looks right.
        if 0 < self._threshold < 1:
            refuse_improbable(rows, "pred", pred, pred, "For logits, pass threshold=0")
        require_binary(rows)
        return self._reaches(pred).astype(np.int64)

    def _reaches(self, scores: Array) -> Array:
        """float32's 0.7 is below float64's, so the threshold is rounded as the scores were."""
        return (
            scores >= scores.dtype.type(self._threshold)
            if scores.dtype.kind == "f"
            else scores >= np.float64(self._threshold)
        )

    def _cut_pairs(self, pairs: Array) -> Array:
        are_probabilities = pairs.min() >= -ROUNDING and np.abs(pairs.sum(axis=1) - 1).max() < 0.02
        if 0 < self._threshold < 1 and are_probabilities:
            return self._reaches(pairs[:, 1])
        warn(
            f"threshold={self._threshold} is unused, since pred has two columns that it cannot cut, and the higher "
            "one wins. Pass their softmax with a threshold from 0 to 1, or one column of scores."
        )
        return pairs[:, 1] > pairs[:, 0]
