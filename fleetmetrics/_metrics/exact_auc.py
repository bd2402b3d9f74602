"""The AUCs that keep their rows: over all of them, and within each group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._base.types import Array
from .._core.metric import built_in, describes_update
from .._core.row_fields import RankedRows, RowsBy
from .._core.row_metric import RowMetric
from .._figures.reasons import Reasons
from .._inputs.columns import Binary, Key, Score
from .._inputs.rows import Rows
from .._inputs.types import ColumnLike
from .curves import Curves
from .types import SlotFigures, Terms

if TYPE_CHECKING:
    from .._reduce.groups import Groups


@built_in
class ExactAUC(Curves):
    """The AUC of any real scores, with no buckets. It keeps each score, and no rank ever holds them all.

    Args:
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        auc: The chance that a positive outscores a negative, with a tie counting half.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.ExactAUC()([-3.0, 2.0, 1.5, 9.0], [0, 0, 1, 1])
        {'auc': 0.75, 'count': 4}
    """

    _is_final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"pred": Score(), "label": Binary()}, fields={"rows": RankedRows()}, nan_policy=nan_policy
        )

    @describes_update
    def update(self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None) -> None:
        """Add rows.

        Args:
            pred: A real score for each label.
            label: 0 or 1, in any shape. Each element is a row.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.ExactAUC()
            >>> metric.update([1, 2, 3], [0, 1, 0], weight=[3, 1, 1])
            >>> metric.compute_local()["auc"]
            0.75
        """

    def terms(self, rows: Rows) -> Terms:
        return {"rows": (rows["pred"], rows["label"])}

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        return {"auc": lambda: totals["rows"]["auc"]}

    def _histogram(self) -> tuple[Array, Array, Array]:
        pos, neg = self.totals()["rows"].values()
        scores, places = np.unique(np.concatenate([pos["score"], neg["score"]]), return_inverse=True)
        positives, negatives = (
            np.bincount(own, side.get("weight"), len(scores)).astype(np.float64)
            for own, side in zip(np.split(places, [len(pos["score"])]), (pos, neg), strict=True)
        )
        return positives, negatives, scores.astype(np.float64)

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {"every label is the same": figure == "auc"}


@built_in
class GroupedAUC(RowMetric):
    """The exact AUC within each group, such as a user, averaged over the groups.

    It keeps its rows, so a group may span updates, ranks and files.

    Args:
        nan_policy: "raise", or "omit" to skip rows with a NaN and count them in the figure `omitted`.

    Figures:
        gauc, uauc: The mean AUC of the groups that hold both classes: by their rows' weight, and equally.
        groups, groups_skipped: The number of those groups, and of the others.
        count: The number of rows that are not padding.

    Example:
        >>> import fleetmetrics as fm
        >>> fm.GroupedAUC()([0.9, 0.2, 0.3, 0.6, 0.5], [1, 0, 1, 0, 1], group=["ann", "ann", "bo", "bo", "cy"])
        {'gauc': 0.5, 'uauc': 0.5, 'groups': 2, 'groups_skipped': 1, 'count': 5}
    """

    _is_final = True

    def __init__(self, *, nan_policy: str = "raise") -> None:
        super().__init__(
            columns={"pred": Score(), "label": Binary(), "group": Key()},
            fields={"rows": RowsBy("group", {"score": float, "label": bool})},
            nan_policy=nan_policy,
        )

    @describes_update
    def update(
        self, pred: ColumnLike, label: ColumnLike, weight: ColumnLike | None = None, *, group: ColumnLike
    ) -> None:
        """Add rows.

        Args:
            pred: A real score for each label.
            label: 0 or 1.
            weight: One number, a number for each row, or a mask. A row of weight 0 is ignored, whatever it holds.
            group: Each row's group: all 64-bit integers, or all strings. For (n, L) lists, one for each list is enough.

        Example:
            >>> import fleetmetrics as fm
            >>> metric = fm.GroupedAUC()
            >>> metric.update([[0.9, 0.2, 0.1], [0.3, 0.6, 0.1]], [[1, 0, 0], [1, 0, 0]], group=[7, 8])
            >>> metric.compute_local()["uauc"]
            0.75
        """

    def terms(self, rows: Rows) -> Terms:
        return {"rows": {"score": rows["pred"], "label": rows["label"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Array | float]:
        auc, weight = found = np.empty((2, len(groups)))
        _kernels.active.group_aucs(groups["score"], groups["label"], groups.weight, groups.starts, found)
        return {
            "weighted_auc": auc * weight,
            "weight": weight,
            "auc": auc,
            "scored": weight > 0,
            "skipped": weight == 0,
        }

    def figures(self, totals: Mapping[str, Any]) -> SlotFigures:
        return {
            "gauc": lambda: totals["rows"]["weighted_auc"] / totals["rows"]["weight"],
            "uauc": lambda: totals["rows"]["auc"] / totals["rows"]["scored"],
            "groups": lambda: totals["rows"]["scored"].astype(np.int64),
            "groups_skipped": lambda: totals["rows"]["skipped"].astype(np.int64),
        }

    def why_nan(self, figure: str, totals: Mapping[str, object]) -> Reasons:
        return {"no group has both labels": True}
