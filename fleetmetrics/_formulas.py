"""Sums in, figures out. Metrics, `fleet` functions and the command line share these."""

import math

import numpy as np

from . import _kernels
from ._types import Array, Figures


def ratio(above: float, below: float) -> float:
    return above / below if below else math.nan


def _pair_shares(pos: Array, neg: Array) -> tuple[float, float, float, float]:
    """Give the weight of each class, the AUC, and half the share of the pairs that are tied."""
    positives, negatives, wins, ties = _kernels.active.sweep_pairs(pos, neg)
    if not (positives and negatives):
        return positives, negatives, math.nan, math.nan
    if not 1e-200 < positives * negatives < 1e200:
        # Products of such weights leave float64's range.
        _, _, wins, ties = _kernels.active.sweep_pairs(pos / positives, neg / negatives)
        pairs = 1.0
    else:
        pairs = positives * negatives
    return positives, negatives, min((wins + ties / 2) / pairs, 1.0), ties / 2 / pairs


def auc(pos: Array, neg: Array) -> float:
    return _pair_shares(pos, neg)[2]


def auc_figures(pos: Array, neg: Array, *, weighted: bool) -> Figures:
    positives, negatives, area, bound = _pair_shares(pos, neg)
    pos_spread, neg_spread, precision_sum = _kernels.active.sweep_spread(pos, neg, positives, negatives, area)
    stderr = math.nan
    if not weighted and positives > 1 and negatives > 1:
        stderr = math.sqrt(
            pos_spread / (positives - 1) / positives + neg_spread / (negatives - 1) / negatives
        )
    return {
        "auc": area,
        "auc_error_bound": bound,
        "auc_stderr": stderr,
        "pr_auc": ratio(precision_sum, positives),
    }


def error_figures(abserr: float, sqrerr: float, total: float) -> Figures:
    mse = ratio(sqrerr, total)
    return {"mae": ratio(abserr, total), "mse": mse, "rmse": math.sqrt(mse)}


def rate_figures(clicks: float, prob: float, total: float) -> Figures:
    return {
        "actual_ctr": ratio(clicks, total),
        "predicted_ctr": ratio(prob, total),
        "copc": ratio(clicks, prob),
    }


def normalised_entropy(logloss: float, rate: float) -> float:
    if not 0 < rate < 1:
        return math.nan
    return logloss / -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate))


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
