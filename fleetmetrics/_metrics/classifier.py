"""What the metrics of decisions share: how scores, ids and a threshold give each row's predicted class."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Field
from .._core.metric import describes_update
from .._core.row_metric import RowMetric
from .._inputs.class_columns import Labels, ReducedScores, class_count, class_ids, is_reduced, require_binary
from .._inputs.columns import refuse_improbable, require_sums_of_pairs
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .options import class_options


def require_class_count(given: int, classes: int | None) -> None:
    if classes not in (None, given):
        raise InputError(
            f"pred has scores for {given} classes, and this metric has {classes}. Build it with num_classes={given}."
        )


class Classifier(RowMetric):
    def __init__(
        self,
        wanted: str,
        threshold: float,
        class_axis: int,
        ignore_index: int | None,
        nan_policy: str,
        fields: Mapping[str, Field],
        kernel: Callable[[], tuple[str, float, float] | None] = lambda: None,
        **options: int | None,
    ) -> None:
        """`wanted` is the number to which each row of class scores is reduced. Kernels know only the last axis."""
        if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
            raise InputError(f"threshold is {threshold!r}. It must be a finite number.")
        self._threshold: float = float(threshold) + 0.0
        #: At 0.5 for two probabilities, and at 0 for two logits, the higher score wins anyway.
        self._cuts_pairs: bool = self._threshold not in (0, 0.5)
        axes = class_options(class_axis, ignore_index)
        self._ignored: int | None = axes.get("ignore_index")
        super().__init__(
            columns={
                "pred": ReducedScores(
                    (wanted,),
                    **axes,
                    or_column=True,
                    keeps_pairs=self._cuts_pairs,
                    holds_ids=(options.get("num_classes") or 2) > 2,
                ),
                "label": Labels(ignore_index=ignore_index),
            },
            fields=fields,
            nan_policy=nan_policy,
            options={**options, "threshold": self._threshold, **axes},
            kernel=None if axes else kernel(),
        )

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: One of these three.
                A score for each class: the highest wins, and a tie goes to the lower class. A `threshold` other than
                0.5 or 0 cuts the second of two probabilities instead, which must sum to 1.
                A float for each label: a binary score, which is positive from `threshold` up. With a threshold between
                0 and 1 it must be a probability. With `num_classes` above 2, it is a class id.
                An integer or a bool for each label: a class id. From a threshold of 1 up, an integer is a score.
            label: Class ids from 0, in any shape. One-hot labels are an error.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.Accuracy()
            >>> metric.update([[2.0, -1.0], [0.5, 3.0]], [0, 1])
            >>> metric.update([0.9], [1])
            >>> metric.update([0], [1])
            >>> metric.compute_local()
            {'acc': 0.75, 'count': 4}
        """

    def _decisions(self, rows: Rows, classes: int | None) -> tuple[Array, Array]:
        """Give the predicted and the true class of each row."""
        pred = rows["pred"]
        if pred.ndim == 1 and not is_reduced(pred):
            if self._holds_ids(rows, classes):
                return class_ids(rows, "pred", classes), class_ids(rows, "label", classes)
            return self._cut(rows, classes), rows["label"]
        given = class_count(pred) if is_reduced(pred) else 2
        require_class_count(given, classes)
        predicted = pred["best"] if is_reduced(pred) else self._cut_pairs(rows)
        return predicted.astype(np.int64), class_ids(rows, "label", given)

    def _holds_ids(self, rows: Rows, classes: int | None) -> bool:
        """Whether one number a row is a class id, and not a binary score. The other rows of a batch have no say."""
        pred = rows["pred"]
        if classes not in (None, 2):
            if pred.dtype.kind == "f" and not (pred == np.trunc(pred)).all():
                raise InputError(
                    f"pred is a column of fractions, which means binary scores, and num_classes is {classes}. "
                    f"{rows.likely_cause()}Pass scores of shape (n, {classes}), or class ids as integers."
                )
            return True
        if pred.dtype.kind in "iu" and self._threshold <= 0:
            raise InputError(
                f"pred holds integers, and every class id would reach threshold={self._threshold}. For class ids, "
                "leave threshold out. For scores, pass them as floats."
            )
        return pred.dtype == bool or (pred.dtype.kind != "f" and 0 < self._threshold < 1)

    def _cut(self, rows: Rows, classes: int | None) -> Array:
        pred, label = rows["pred"], rows["label"]
        for_ids = "For class ids, pass integers, or build the metric with num_classes"
        # Logits cut at the default of 0.5 would give a wrong figure that looks right.
        if 0 < self._threshold < 1:
            may_be_ids = classes is None and pred.max() > 1 and (pred == np.trunc(pred)).all()
            for_logits = "For logits, pass threshold=0"
            refuse_improbable(
                rows, "pred", pred, pred, f"{for_ids}. {for_logits}" if may_be_ids else for_logits
            )
        if classes is None and label.max() > 1 and (pred == np.trunc(pred)).all():
            cure = for_ids if 0 < self._threshold < 1 else "For class ids, leave threshold out"
            rows.require("label", label < 2, f"0 or 1, since pred is a column of binary scores. {cure}")
        require_binary(rows)
        return self._reaches(pred).astype(np.int64)

    def _reaches(self, scores: Array) -> Array:
        """float32's 0.7 is below float64's, so the threshold is rounded as the scores were."""
        return (
            scores >= scores.dtype.type(self._threshold)
            if scores.dtype.kind == "f"
            else scores >= np.float64(self._threshold)
        )

    def _cut_pairs(self, rows: Rows) -> Array:
        pairs = rows["pred"]
        cure = (
            "With two columns, a threshold cuts the second of two probabilities. Pass their softmax with a threshold "
            "from 0 to 1, or one column of scores. For the higher score to win, leave threshold out"
        )
        if not 0 < self._threshold < 1:
            raise InputError(f"threshold is {self._threshold}, which is no probability. {cure}.")
        first, second = pairs.T
        refuse_improbable(rows, "pred", np.minimum(first, second), np.maximum(first, second), cure)
        require_sums_of_pairs(rows, "pred", pairs, cure)
        return self._reaches(second)
