"""The AUC of each of many classes or labels, from a histogram of the positives and of the negatives of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from .. import _formulas, _kernels
from .._engine.fields import Counts, Field, Sum
from .._engine.metric import built_in, engine_update
from .._engine.row_metric import RowMetric
from .._engine.totals import as_stored
from .._errors import InputError
from .._grids import DEFAULT_BUCKETS, class_bucket_count
from .._inputs.arrays import packed, whole_number
from .._inputs.class_columns import Labels, require_softmax, warn_unless_sums_are_one
from .._inputs.columns import Score
from .._inputs.list_columns import EachProbability, Listed, Tag
from .._inputs.rows import Rows
from .._kernels.twin import CLIP
from .._types import Array
from .options import class_options, flag, share
from .per_class import class_figures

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


def _aucs(totals: Mapping[str, Any], classes: int) -> Callable[[str], Callable[[], Array]]:
    """Give a function from the name of one of AUC's figures to a function that finds it for every class."""

    @cache
    def swept() -> dict[str, Array]:
        pos, neg = as_stored(totals["stat_pos"]), as_stored(totals["stat_neg"])
        return _formulas.auc_figures(pos, neg, class_bucket_count(classes), len(totals["count"]) * classes)

    return lambda name: lambda: swept()[name].reshape(-1, classes)


@built_in
class MulticlassAUC(RowMetric):
    """The AUC and average precision of each class against the rest, averaged over the classes, and the log loss."""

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

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: the probabilities or logits of the classes, of shape (n, C), and class ids."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        p, own = rows["pred"], (np.arange(len(rows)), rows["label"])
        if self._from_logits:
            top = p.max(axis=1, keepdims=True)
            require_softmax(rows, top)
            p = np.exp(np.subtract(p, top, dtype=np.float64))
            p /= p.sum(axis=1, keepdims=True)
        else:
            warn_unless_sums_are_one(p.sum(axis=1), "logloss")
        cells, is_other = _cells(p, False), np.arange(self._classes) != rows["label"][:, None]
        logloss = -np.log(p[own].astype(np.float64).clip(CLIP, 1 - CLIP))
        return {"stat_pos": cells[own], "stat_neg": (cells, is_other), "logloss": logloss, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        of = _aucs(totals, self._classes)
        each = {name: of(name) for name in ("auc", "auc_error_bound", "pr_auc")}
        return {**class_figures(each, self._per_class), "logloss": totals["logloss"] / totals["total"]}

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"all rows or none are of the class": True}


@built_in
class MultiLabel(RowMetric):
    """The AUC, average precision and F1 of several labels a row: averaged over the labels, and pooled.

    `threshold` is a probability, with `from_logits=True` too. `ignore_index` marks a label that is not known.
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

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: probabilities or logits, and labels of 0 or 1, both of shape (n, L)."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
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

        def pooled(name: str) -> _formulas.Histograms:
            at, weight = as_stored(totals[name])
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

        return _formulas.auc_figures(pooled("stat_pos"), pooled("stat_neg"), buckets, slots)["auc"]

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        of, outcomes = _aucs(totals, self._labels), cache(totals["outcomes"].table)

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

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        if figure.endswith("f1"):
            return {"no label is 1, and none was predicted": True}
        return {"no label is 1" if figure.endswith("map") else "a label is 1 in all rows or in none": True}
