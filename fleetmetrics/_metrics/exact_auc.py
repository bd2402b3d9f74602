"""The AUCs that keep their rows: over all of them, and within each group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._engine.metric import built_in, engine_update
from .._engine.row_fields import RankedRows, RowsBy
from .._engine.row_metric import RowMetric
from .._inputs.columns import Binary, Key, Score
from .._inputs.rows import Rows
from .._state.snapshots import snapshot
from .._types import Array
from .curves import Curves

if TYPE_CHECKING:
    from .._reduce.groups import Groups


@built_in
class ExactAUC(Curves):
    """The AUC of any real scores, with no buckets. It keeps each score, and no rank ever holds them all."""

    _is_final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"pred": Score(), "label": Binary()}, fields={"rows": RankedRows()}, nan_policy=nan_policy
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None) -> None:
        """Add rows: any real scores, and labels of 0 or 1."""
        self._add_columns(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"rows": (rows["pred"], rows["label"])}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"auc": lambda: totals["rows"]["auc"]}

    def _histogram(self) -> tuple[Array, Array, Array]:
        state: Any = snapshot(self._live_store)
        pos, neg = (state.children["rows"].children[side].table() for side in ("pos", "neg"))
        scores, places = np.unique(np.concatenate([pos["score"], neg["score"]]), return_inverse=True)
        positives, negatives = (
            np.bincount(own, side.get("weight"), len(scores)).astype(np.float64)
            for own, side in zip(np.split(places, [len(pos["score"])]), (pos, neg), strict=True)
        )
        return positives, negatives, scores.astype(np.float64)

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"every label is the same": figure == "auc"}


@built_in
class GroupedAUC(RowMetric):
    """The AUC within each group, such as a user, averaged over the groups. A group may span ranks."""

    _is_final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"pred": Score(), "label": Binary(), "group": Key()},
            fields={"rows": RowsBy("group", {"score": float, "label": bool})},
            nan_policy=nan_policy,
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any) -> None:
        """Add rows: any real scores, labels of 0 or 1, and an integer or a string for each row's group."""
        super().update(pred, label, weight, group=group)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"rows": {"score": rows["pred"], "label": rows["label"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Any]:
        auc, weight = found = np.empty((2, len(groups)))
        _kernels.active.group_aucs(groups["score"], groups["label"], groups.weight, groups.starts, found)
        return {
            "weighted_auc": auc * weight,
            "weight": weight,
            "auc": auc,
            "scored": weight > 0,
            "skipped": weight == 0,
        }

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {
            "gauc": lambda: totals["rows"]["weighted_auc"] / totals["rows"]["weight"],
            "uauc": lambda: totals["rows"]["auc"] / totals["rows"]["scored"],
            "groups": lambda: totals["rows"]["scored"].astype(np.int64),
            "groups_skipped": lambda: totals["rows"]["skipped"].astype(np.int64),
        }

    def why_nan(self, figure: str, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"no group has both labels": True}
