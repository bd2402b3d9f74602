"""The AUCs that keep their rows: over all of them, and within each group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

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
        self._add(pred, label, weight)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"rows": (rows["pred"], rows["label"])}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"auc": lambda: totals["rows"]["auc"]}

    def _histogram(self) -> tuple[Array, Array, Array]:
        state: Any = snapshot(self._state)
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
            fields={"rows": RowsBy("group", {"score": float, "label": bool}, order="score")},
            nan_policy=nan_policy,
        )

    @engine_update
    def update(self, pred: Any, label: Any, weight: Any = None, *, group: Any) -> None:
        """Add rows: any real scores, labels of 0 or 1, and an integer or a string for each row's group."""
        super().update(pred, label, weight, group=group)

    def terms(self, rows: Rows) -> Mapping[str, Any]:
        return {"rows": {"score": rows["pred"], "label": rows["label"]}}

    def group_terms(self, groups: Groups) -> Mapping[str, Any]:
        # A run is the rows of one group that have one score.
        score, is_first = groups["score"], np.zeros(len(groups["score"]), bool)
        is_first[groups.starts] = True
        runs = np.flatnonzero(is_first | np.r_[True, score[1:] != score[:-1]])
        weight = 1.0 if groups.weight is None else groups.weight
        pos, neg, starts = groups["label"] * weight, ~groups["label"] * weight, groups.starts
        if len(runs) < len(score):
            pos, neg, starts = (
                np.add.reduceat(pos, runs),
                np.add.reduceat(neg, runs),
                np.flatnonzero(is_first[runs]),
            )
        lengths = np.diff(starts, append=len(pos))
        positives, negatives = np.add.reduceat(pos, starts), np.add.reduceat(neg, starts)

        neg_share = neg / np.repeat(np.where(negatives > 0, negatives, 1), lengths)
        beaten = _running_within(neg_share, starts, lengths) - neg_share / 2
        scored = (positives > 0) & (negatives > 0)
        auc = np.where(scored, np.clip(np.add.reduceat(pos * beaten, starts) / positives, 0, 1), 0)
        total = np.where(scored, positives + negatives, 0)
        return {
            "weighted_auc": auc * total,
            "weight": total,
            "auc": auc,
            "scored": scored,
            "skipped": ~scored,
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


def _running_within(shares: Array, starts: Array, lengths: Array) -> Array:
    """Running sums that restart with each group. The sum is kept near 0, so no group costs another digits."""
    steps = shares.copy()
    steps[starts[1:]] -= np.add.reduceat(shares, starts)[:-1]
    running = np.cumsum(steps)
    within: Array = running - np.repeat(running[starts] - shares[starts], lengths)
    return within
