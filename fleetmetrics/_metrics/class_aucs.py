"""The AUC of each of many classes or labels, from a histogram of the positives and of the negatives of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Array
from .._core.fields import Counts, Field, Sum
from .._core.metric import built_in, describes_update
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.arrays import packed, whole_number
from .._inputs.class_columns import Labels, refuse_probabilities, require_class_probabilities, require_softmax
from .._inputs.columns import Score
from .._inputs.list_columns import EachProbability, Listed, Tag
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .._kernels import formulas
from .._kernels.grids import DEFAULT_BUCKETS, class_bucket_count
from .._kernels.twin import CLIP
from .options import class_options, flag, share
from .per_class import class_figures
from .types import SlotFigures, Terms

_MOST_CLASSES = 2**24


def _histograms(classes: int) -> dict[str, Field]:
    return dict.fromkeys(
        ("stat_pos", "stat_neg"), Counts((classes, class_bucket_count(classes)), dense=False)
    )


def _cells(scores: Array, from_logits: bool) -> Array:
    """Give the cell of each score of shape (rows, classes), in the histogram of its class."""
    cells, buckets = np.empty(scores.shape, np.int64), class_bucket_count(scores.shape[1])
    flat = packed(scores, scores.dtype).reshape(-1)
    _kernels.active.score_terms(0, from_logits, flat, np.zeros(len(flat), bool), cells.reshape(-1), None)
    if buckets < DEFAULT_BUCKETS:
        cells >>= (DEFAULT_BUCKETS // buckets).bit_length() - 1
    cells += np.arange(scores.shape[1]) * buckets
    return cells


def aucs_of_classes(totals: Mapping[str, Any], classes: int) -> Callable[[str], Callable[[], Array]]:
    """Give a function from the name of one of AUC's figures to a function that finds it for every class."""

    @cache
    def swept() -> dict[str, Array]:
        pos, neg = totals["stat_pos"].stored(), totals["stat_neg"].stored()
        return formulas.auc_figures(pos, neg, class_bucket_count(classes), len(totals["count"]) * classes)

    return lambda name: lambda: swept()[name].reshape(-1, classes)


@built_in
class MulticlassAUC(RowMetric):
    """The AUC and average precision of each class against the rest, averaged over the classes, and the log loss.

    Each class has a histogram on `AUC`'s default grid, and only its touched cells take memory. Past 256 classes, each
    doubling halves the buckets, down to 1,024. So up to 4,096 classes fit in 64 MiB, and `auc_error_bound` shows what
    the coarser grid costs. A class that cannot have a figure is NaN, and is left out of the mean.

    Args:
        num_classes: The number of classes.
        from_logits: Whether `pred` is logits. Each class is then ranked by its softmax.
        per_class: Whether to add "<class>/auc", and likewise each class's auc_error_bound and pr_auc.
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).
        ignore_index: The label that marks padding.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        auc, auc_error_bound, pr_auc: The means over the classes of what `AUC` gives.
        logloss: The mean of -ln p[label], with p kept 1e-12 from 0 and 1.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.MulticlassAUC(3, per_class=True)
        >>> metric.update([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [0.2, 0.4, 0.4]], [0, 1, 2])
        >>> metric.compute_local(only="*/auc")
        {'0/auc': 1.0, '1/auc': 0.5, '2/auc': 0.5}
    """

    def __init__(
        self,
        num_classes: int,
        *,
        from_logits: bool = False,
        per_class: bool = False,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._classes = classes = whole_number(num_classes, "num_classes", 2, _MOST_CLASSES)
        self._from_logits, self._per_class = flag(from_logits, "from_logits"), flag(per_class, "per_class")
        score = Score() if from_logits else EachProbability(for_logits="pass from_logits=True")
        super().__init__(
            columns={
                "pred": Listed(score, classes, "num_classes", class_axis),
                "label": Labels(classes, ignore_index=ignore_index),
            },
            fields={**_histograms(classes), "logloss": Sum(), "total": Sum()},
            nan_policy=nan_policy,
            options={
                "num_classes": classes,
                "from_logits": self._from_logits,
                "per_class": self._per_class,
                **class_options(class_axis, ignore_index),
            },
        )

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: The probabilities of the classes, which must sum to 1, or with `from_logits` their logits.
            label: Class ids from 0, with the other axes of `pred`.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.MulticlassAUC(2, from_logits=True)
            >>> metric.update([[3.0, -1.0], [0.0, 2.0]], [0, 1])
            >>> metric.compute_local()["auc"]
            1.0
        """

    def terms(self, rows: Rows) -> Terms:
        p, own = rows["pred"], (np.arange(len(rows)), rows["label"])
        if self._from_logits:
            top = p.max(axis=1, keepdims=True)
            require_softmax(rows, top)
            if p[0].min() >= 0 and top.max() <= 1 and p.min() >= 0:
                refuse_probabilities(top, p.sum(axis=1, dtype=np.float64), "Leave from_logits out")
            p = np.exp(np.subtract(p, top, dtype=np.float64))
            p /= p.sum(axis=1, keepdims=True)
        else:
            require_class_probabilities(rows, p.sum(axis=1))
        cells, is_other = _cells(p, False), np.arange(self._classes) != rows["label"][:, None]
        logloss = -np.log(p[own].astype(np.float64).clip(CLIP, 1 - CLIP))
        return {"stat_pos": cells[own], "stat_neg": (cells, is_other), "logloss": logloss, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        of = aucs_of_classes(totals, self._classes)
        each = {name: of(name) for name in ("auc", "auc_error_bound", "pr_auc")}
        return {**class_figures(each, self._per_class), "logloss": totals["logloss"] / totals["total"]}

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {"all rows or none are of the class": True}


@built_in
class MultiLabel(RowMetric):
    """The AUC, average precision and F1 of several labels a row: averaged over the labels, and pooled.

    Each label has a histogram, as each class of `MulticlassAUC` has. One that cannot have a figure is NaN, and is left
    out of the mean.

    Args:
        num_labels: The number of labels.
        from_logits: Whether `pred` is logits, and not probabilities.
        threshold: The probability from which a label is predicted. With `from_logits`, 0.5 cuts the logits at 0.
        per_class: Whether to add "<label>/auc", and likewise each label's auc_error_bound, map and f1.
        class_axis: The axis of the labels, in `pred` and in `label`.
        ignore_index: The value that marks one unknown label. The row's others still count.
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        auc, auc_error_bound, map: The means over the labels of `AUC`'s auc, auc_error_bound and pr_auc.
        f1: The mean over the labels of 2 TP / (2 TP + FP + FN).
        micro_auc, micro_f1: The AUC and the F1 of all labels pooled.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> metric = fm.MultiLabel(2)
        >>> metric.update([[0.9, 0.6], [0.2, 0.7]], [[1, 1], [0, 0]])
        >>> metric.compute_local(only=["auc", "micro_f1"])
        {'auc': 0.5, 'micro_f1': 0.8}
    """

    def __init__(
        self,
        num_labels: int,
        *,
        from_logits: bool = False,
        threshold: float = 0.5,
        per_class: bool = False,
        class_axis: int = -1,
        ignore_index: int | None = None,
        nan_policy: str = "raise",
    ) -> None:
        self._labels = labels = whole_number(num_labels, "num_labels", 1, _MOST_CLASSES)
        self._from_logits, self._per_class = flag(from_logits, "from_logits"), flag(per_class, "per_class")
        threshold = share(threshold, "threshold")
        if from_logits and threshold in (0, 1):
            raise InputError(f"threshold is {threshold}. It is a probability, so 0.5 cuts logits at 0.")
        self._ignored = ignore_index
        self._cut = math.log(threshold / (1 - threshold)) if from_logits else threshold
        score = Score() if from_logits else EachProbability(for_logits="pass from_logits=True")
        super().__init__(
            columns={
                "pred": Listed(score, labels, "num_labels", class_axis),
                "label": Listed(Tag(ignore_index), labels, "num_labels", class_axis),
            },
            # The outcomes are by label, by truth and by decision.
            fields={**_histograms(labels), "outcomes": Counts((labels, 2, 2))},
            nan_policy=nan_policy,
            options={
                "num_labels": labels,
                "from_logits": self._from_logits,
                "threshold": threshold,
                "per_class": self._per_class,
                **class_options(class_axis, ignore_index),
            },
        )

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: A probability for each label, or with `from_logits` a logit, such as (n, num_labels).
            label: 0, 1 or `ignore_index`, of the same shape.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.MultiLabel(2, ignore_index=-1)
            >>> metric.update([[0.9, 0.6], [0.2, 0.7]], [[1, 1], [0, -1]])
            >>> metric.compute_local()["f1"]
            1.0
        """

    def terms(self, rows: Rows) -> Terms:
        pred, label = rows["pred"], rows["label"] == 1
        is_known = self._ignored is None or rows["label"] != self._ignored
        cells, outcome = (
            _cells(pred, self._from_logits),
            label * np.uint8(2) + (pred >= pred.dtype.type(self._cut)),
        )
        return {
            "stat_pos": (cells, label & is_known),
            "stat_neg": (cells, ~label & is_known),
            # No figure reads the true negatives, which are most of all.
            "outcomes": (np.arange(0, 4 * self._labels, 4) + outcome, (outcome > 0) & is_known),
        }

    def _micro_auc(self, totals: Mapping[str, Any]) -> Array:
        buckets, slots = class_bucket_count(self._labels), len(totals["count"])

        def pooled(name: str) -> formulas.Histograms:
            at, weight = totals[name].stored()
            assert at is not None
            at = (
                at & buckets - 1
                if slots == 1
                else at // (self._labels * buckets) * buckets + (at & buckets - 1)
            )
            if slots * buckets <= max(len(at), buckets):
                return None, np.bincount(at, weight, slots * buckets).astype(np.float64)
            cells, places = np.unique(at, return_inverse=True)
            return cells, np.bincount(places, weight).astype(np.float64)

        return formulas.auc_figures(pooled("stat_pos"), pooled("stat_neg"), buckets, slots)["auc"]

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        of, outcomes = aucs_of_classes(totals, self._labels), cache(totals["outcomes"].table)

        def f1(table: Array) -> Array:
            hits: Array = table[..., 1, 1]
            return hits / (hits + table[..., 0, 1] / 2 + table[..., 1, 0] / 2)

        each = {
            "auc": of("auc"),
            "auc_error_bound": of("auc_error_bound"),
            "map": of("pr_auc"),
            "f1": lambda: f1(outcomes()),
        }
        return {
            **class_figures(each, self._per_class),
            "micro_auc": lambda: self._micro_auc(totals),
            "micro_f1": lambda: f1(outcomes().sum(axis=1)),
        }

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        if figure.endswith("f1"):
            return {"no label is 1, and none was predicted": True}
        return {"no label is 1" if figure.endswith("map") else "a label is 1 in all rows or in none": True}
