"""The kernels in numpy: the reference for the C code, and its stand-in where there is no compiler.

The counting functions take rows that are already checked. Their C twins also take unchecked rows, and
decline a batch that has a bad one.
"""

import math
from collections.abc import Callable

import numpy as np

from .._grids import bucket_of, sigmoid
from .._types import Array

CLIP = 1e-12


def count_buckets(
    pred: Array,
    label: Array,
    weight: Array | None,
    thresholds: int,
    from_logits: bool,
    state: tuple[Array, ...],
    acquire: Callable[[], object],
    release: Callable[[], object],
) -> bool:
    """Add to `state`: stat_neg, stat_pos, count, weighted, and for CTR the five sums after them."""
    weights = np.ones(len(pred)) if weight is None else weight
    positive = label == 1
    buckets = bucket_of(pred, thresholds, from_logits)
    sums = [len(pred), np.count_nonzero(weights != 1)]
    errors = _error_sums(pred, positive, weights, from_logits) if len(state) > 4 else []
    acquire()
    try:
        np.add.at(state[0], buckets[~positive], weights[~positive])
        np.add.at(state[1], buckets[positive], weights[positive])
        for field, amount in zip(state[2:], [*sums, *errors], strict=True):
            field += amount
    finally:
        release()
    return True


def _error_sums(pred: Array, positive: Array, weights: Array, from_logits: bool) -> list[float]:
    p = sigmoid(pred) if from_logits else pred.astype(np.float64)
    clipped = np.clip(p, CLIP, 1 - CLIP)
    rest = np.clip(sigmoid(-pred), CLIP, 1 - CLIP) if from_logits else 1 - clipped
    error = np.abs(p - positive)
    loss = -np.log(np.where(positive, clipped, rest))
    return [float(np.sum(weights * term)) for term in (1, error, error * error, p, loss)]


def count_top_k(pred: Array, label: Array, weight: Array | None, k: int) -> tuple[int, float, float]:
    """Give the count, the total weight and the weight of the rows whose label is among the top k."""
    weights = np.ones(len(pred)) if weight is None else weight
    own = np.take_along_axis(pred, label[:, None], axis=1)
    ahead = (pred > own) | ((pred == own) & (np.arange(pred.shape[1]) < label[:, None]))
    return len(pred), float(weights.sum()), float(weights[ahead.sum(axis=1) < k].sum())


def copy_counts(counts: Array, out: Array) -> bool:
    """Copy to float64. Gives whether every count is known to be finite, and not negative."""
    out[:] = counts
    return bool(out.min() >= 0 and out.max() < np.inf)


def _sum_in_order(terms: Array) -> float:
    return float(np.cumsum(terms)[-1]) if len(terms) else 0.0


def sweep_pairs(pos: Array, neg: Array) -> tuple[float, float, float, float]:
    """Give the weight of the positives, the negatives, the pairs that a positive wins, and tied pairs."""
    with np.errstate(all="ignore"):
        wins = _sum_in_order(pos[1:] * np.cumsum(neg)[:-1])
        return _sum_in_order(pos), _sum_in_order(neg), wins, _sum_in_order(pos * neg)


def sweep_spread(
    pos: Array, neg: Array, positives: float, negatives: float, auc: float
) -> tuple[float, float, float]:
    """Give DeLong's two sums of squares, and the sum over the positives of the precision at each."""
    pos, neg = pos[::-1], neg[::-1]
    pos_from_top, neg_from_top = np.cumsum(pos), np.cumsum(neg)
    with np.errstate(all="ignore"):
        pos_gap = (1 - (neg_from_top - neg / 2) * (1 / np.float64(negatives))) - auc
        neg_gap = (pos_from_top - pos / 2) * (1 / np.float64(positives)) - auc
        precision = np.where(pos_from_top > 0, pos_from_top / (pos_from_top + neg_from_top), 0)
        return (
            _sum_in_order(pos * (pos_gap * pos_gap)),
            _sum_in_order(neg * (neg_gap * neg_gap)),
            _sum_in_order(pos * precision),
        )


def bucket_error(pos: Array, neg: Array) -> float:
    """Paddle's calibration figure, as docs/reference.md defines it."""
    run_start = -1.0
    rows = clicks = score_sum = error_sum = scored_rows = 0.0
    for index, (clicked, shown) in enumerate(zip(pos.tolist(), (pos + neg).tolist(), strict=True)):
        score = index / len(pos)
        if score - run_start > 0.01:
            run_start, rows, clicks, score_sum = score, 0.0, 0.0, 0.0
        rows += shown
        clicks += clicked
        score_sum += score * shown
        if shown == 0 or score_sum == 0:
            continue
        mean = score_sum / rows
        if math.sqrt((1 - mean) / (mean * rows)) < 0.05:
            error_sum += abs(clicks / rows / mean - 1) * rows
            scored_rows += rows
            run_start = -1.0
    return error_sum / scored_rows if scored_rows else 0.0


def sort_in_place(values: Array, carried: Array | None) -> None:
    """Sort `values` stably, and move the elements of `carried` with them."""
    if carried is not None:
        carried[:] = carried[np.argsort(values, kind="stable")]
    values.sort()


def locate(values: Array, keys: Array, places: Array) -> None:
    """Both are sorted. Set the two rows of `places` to how many values are below each key, and up to it."""
    places[:] = values.searchsorted(keys, "left"), values.searchsorted(keys, "right")
