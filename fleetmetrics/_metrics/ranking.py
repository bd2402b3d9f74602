"""The metrics that keep their rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._ranking.exact import exact_figures
from .._ranking.grouped import grouped_figures
from .._state.part import LOCK
from .._state.rows import MIXED_GROUPS, GroupRows, ScoreRows
from .._transport.single import ALONE
from .._types import INT64_MAX, Array, Arrays, Figures
from .batch import Batch, column, key_column
from .row_metric import RowMetric

#: Picking rows makes an index of 8 bytes a row, which for this many stays in the cache.
_BLOCK = 2**16


def _scores_and_weights(batch: Batch) -> Arrays:
    columns = {"score": batch.floats("pred")}
    if batch.weight is not None and (batch.weight != 1).any():
        columns["weight"] = batch.weight
    return columns


class ExactAUC(RowMetric):
    """The AUC of any real scores, with no buckets. It keeps each score, and no rank ever holds them all."""

    _final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(nan_policy)
        self._rows = self._parts["rows"] = ScoreRows()

    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: a column of any real scores, and labels of 0 or 1."""
        batch = self._batch({"pred": column(pred, "pred"), "label": column(label, "label")}, weight)
        positive, columns = batch.positives(), _scores_and_weights(batch)
        chunks = [
            (table, {name: values[block].compress(wanted) for name, values in columns.items()})
            for block in (slice(start, start + _BLOCK) for start in range(0, len(batch), _BLOCK))
            for table, wanted in (("pos", positive[block]), ("neg", ~positive[block]))
        ]
        with LOCK:
            for table, chunk in chunks:
                self._rows.append(table, chunk)
            self._tally(len(batch), batch.omitted)

    def calculate(self) -> Figures:
        return self._with_counts(dict(self._rows.global_figures or exact_figures([self._rows], ALONE)[0]))


class GroupedAUC(RowMetric):
    """The AUC within each group, such as a user, averaged over the groups. A group may span ranks."""

    _final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(nan_policy)
        self._rows = self._parts["rows"] = GroupRows()

    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any) -> None:
        """Add rows: any real scores, labels of 0 or 1, and an integer or a string for each row's group."""
        columns = {"pred": column(pred, "pred"), "label": column(label, "label")}
        batch = self._batch({**columns, "group": key_column(group, "group")}, weight)
        chunk = {name: values.copy() for name, values in _scores_and_weights(batch).items()}
        chunk["label"] = batch.positives()
        with LOCK:
            if len(batch):
                chunk.update(_group_columns(batch.keys("group")))
                if self._rows.has_text not in (None, "text" in chunk):
                    batch.refuse("group", 0, MIXED_GROUPS)
                self._rows.append("all", chunk)
            self._tally(len(batch), batch.omitted)

    def calculate(self) -> Figures:
        return self._with_counts(dict(self._rows.global_figures or grouped_figures([self._rows], ALONE)[0]))


def _group_columns(keys: Array) -> Arrays:
    if isinstance(keys[0], str):
        return {"text": keys.copy()}
    if keys.dtype == np.int64:
        return {"id": keys.copy()}
    bits = (keys % 2**64 if keys.dtype == object else keys).astype(np.uint64)
    return {"id": bits.view(np.int64), "unsigned": keys > np.array(INT64_MAX, keys.dtype)}
