"""Sums in, figures out. Metrics, `fleet` functions and the command line share these.

They work on arrays with an element for each slot. The core calls them with numpy's warnings off.
"""

from typing import Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Array

#: The counts of one class in every slot: sorted cells and their counts, or None and a whole table.
Histograms = tuple[Array | None, Array]


def ratio(above: Any, below: Any) -> Array:
    """Divide, with NaN where there is nothing to divide by."""
    return np.where(below != 0, above, np.nan) / below


def auc(pos: Array, neg: Array) -> float:
    return _kernels.active.sweep_pairs(pos, neg)[2]


def auc_figures(pos: Histograms, neg: Histograms, buckets: int, slots: int) -> dict[str, Array]:
    """Give each slot's figures. The standard error holds only where every row weighs 1."""
    sums = np.empty((slots, 7))
    _kernels.active.sweep_slots(*pos, *neg, buckets, sums)
    positives, negatives, area, bound, pos_spread, neg_spread, precision_sum = sums.T
    if np.isinf(positives + negatives).any():
        raise InputError("The sum of the weights passes the range of float64. Scale them down.")
    variance = pos_spread / (positives - 1) / positives + neg_spread / (negatives - 1) / negatives
    return {
        "auc": area,
        "auc_error_bound": bound,
        "auc_stderr": np.sqrt(np.where(np.minimum(positives, negatives) > 1, variance, np.nan)),
        "pr_auc": precision_sum / positives,
    }


def error_figures(abserr: Array, sqrerr: Array, total: Array) -> dict[str, Array]:
    mse = sqrerr / total
    return {"mae": abserr / total, "mse": mse, "rmse": np.sqrt(mse)}


def normalised_entropy(logloss: Array, rate: Array) -> Array:
    return logloss / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))


def _from_top(pos: Array, neg: Array, edges: Array) -> tuple[Array, Array, Array]:
    used = np.flatnonzero(pos + neg)[::-1]
    return np.cumsum(pos[used]), np.cumsum(neg[used]), edges[used]


def _shares(running: Array) -> Array:
    return running / running[-1] if len(running) and running[-1] else np.full(len(running), np.nan)


def roc_curve(pos: Array, neg: Array, edges: Array) -> tuple[Array, Array, Array]:
    hits, false_alarms, thresholds = _from_top(pos, neg, edges)
    return np.r_[0.0, _shares(false_alarms)], np.r_[0.0, _shares(hits)], np.r_[np.inf, thresholds]


def pr_curve(pos: Array, neg: Array, edges: Array) -> tuple[Array, Array, Array]:
    hits, false_alarms, thresholds = _from_top(pos, neg, edges)
    precision = hits / (hits + false_alarms)
    return np.r_[precision[::-1], 1.0], np.r_[_shares(hits)[::-1], 0.0], thresholds[::-1]
