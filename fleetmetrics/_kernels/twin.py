"""The kernels in numpy: the reference for the C code, and its stand-in where there is no compiler.

The fused kernels, named `tally_...`, have no twin here. Theirs is the metric's own `terms`, which the core
turns to whenever a kernel declines a batch.
"""

import math
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from .._base.types import Array
from .grids import bucket_of, sigmoid
from .twin_groups import group_aucs as group_aucs
from .twin_groups import place_by_code as place_by_code
from .twin_ranking import rank_lists as rank_lists
from .twin_sample import sample_rows as sample_rows
from .twin_scores import reduce_scores as reduce_scores

CLIP = 1e-12


def _decline(*arguments: object) -> None:
    return None


tally_buckets = tally_bucket_rows = tally_quantiles = tally_top_k = _decline
tally_decisions = tally_differences = tally_values = _decline


def score_terms(
    thresholds: int, from_logits: bool, pred: Array, positive: Array, buckets: Array, errors: Array | None
) -> None:
    """Set each row's bucket and, in the four rows of `errors`, its abserr, sqrerr, probability and log loss."""
    buckets[:] = bucket_of(pred, thresholds, from_logits)
    if errors is not None:
        p = sigmoid(pred) if from_logits else pred.astype(np.float64)
        clipped = np.clip(p, CLIP, 1 - CLIP)
        rest = np.clip(sigmoid(-pred), CLIP, 1 - CLIP) if from_logits else 1 - clipped
        error = np.abs(p - positive)
        errors[:] = error, error * error, p, -np.log(np.where(positive, clipped, rest))


def pack_cells(
    slot: Array | None,
    size: int,
    cell: Array,
    wanted: Array | None,
    weight: Array | None,
    out_at: Array,
    out_weight: Array | None,
) -> int:
    """List slot * size + cell for the wanted rows, with their weights. Gives their number."""
    rows = slice(None) if wanted is None else wanted
    at = (cell if slot is None else slot * size + cell)[rows]
    out_at[: len(at)] = at
    if weight is not None and out_weight is not None:
        out_weight[: len(at)] = weight[rows]
    return len(at)


def merge_cells(
    at: Array, counts: Array, more_at: Array, more_counts: Array | None, out_at: Array, out_counts: Array
) -> int:
    """Join two sorted lists of cells, adding up equal ones. No counts means 1 each. Gives the length."""
    cells, places = np.unique(np.concatenate([at, more_at]), return_inverse=True)
    amounts = np.concatenate([counts, np.ones(len(more_at)) if more_counts is None else more_counts])
    out_at[: len(cells)], out_counts[: len(cells)] = cells, np.bincount(places, amounts)
    return len(cells)


def number_values(values: Array, codes: Array, first_rows: Array) -> int:
    """Number the distinct elements in the order in which they first occur, and note those rows."""
    _, first, places = np.unique(values, return_index=True, return_inverse=True)
    codes[:], first_rows[: len(first)] = np.argsort(np.argsort(first))[places], np.sort(first)
    return len(first)


def number_objects(items: list[Any], codes: Array) -> list[Any]:
    """The same for Python objects. Gives the distinct ones."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes[:] = np.fromiter(map(numbers.__getitem__, items), np.int64, len(items))
    return list(numbers)


def _digest(units: Array, values: Array, usual: int) -> int:
    """Sum MurmurHash3's finaliser of each row's unit plus its value's bits, but for rows of the usual value."""
    x = units + np.where(np.isnan(values), np.uint32(0x7FC00000), values.view(np.uint32))
    x = (x ^ x >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return int((x ^ x >> np.uint32(16))[values != usual].sum(dtype=np.uint32))


def fold_rows(
    numbers: Array, label: Array | None, weight: Array | None, out: Array, sizes: Array, sums: Array | None
) -> tuple[int, int, int]:
    """Set each number's fold, add up each fold's rows and labels, and give the digests of units, labels and weights.

    Of SplitMix64's first output, the top 32 bits choose the fold, and the others stand for the unit.
    """
    x = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    out[:] = (x >> np.uint64(32)) * np.uint64(len(sizes)) >> np.uint64(32)
    sizes += np.bincount(out, minlength=len(sizes))
    with np.errstate(over="ignore"):
        label, weight = (v if v is None else v.astype(np.float64).astype(np.float32) for v in (label, weight))
    if label is not None and sums is not None:
        sums += np.bincount(out, np.nan_to_num(label), len(sums))
    units = x.astype(np.uint32)
    return (
        int(units.sum(dtype=np.uint32)),
        0 if label is None else _digest(units, label, 0),
        0 if weight is None else _digest(units, weight, 1),
    )


def recall_keys(cache: Array, keys: Array, slots: Array) -> int:
    """Set each key's slot, or -1 if the cache lacks it, and give how many it lacks. This cache keeps nothing."""
    slots[:] = -1
    return len(keys)


def remember_keys(cache: Array, keys: Array, slots: Array) -> None:
    return None


def copy_counts(counts: Array, out: Array) -> bool:
    """Copy to float64. Gives whether every count is known to be finite, and not negative."""
    out[:] = counts
    return bool(out.min() >= 0 and out.max() < np.inf)


def _sum_in_order(terms: Array) -> float:
    return float(np.cumsum(terms)[-1]) if len(terms) else 0.0


def sweep_pairs(pos: Array, neg: Array) -> tuple[float, float, float, float]:
    """Give the weight of each class, the AUC, and half the share of the pairs that are tied."""
    with np.errstate(all="ignore"):
        positives, negatives = _sum_in_order(pos), _sum_in_order(neg)
        if not (positives and negatives):
            return positives, negatives, math.nan, math.nan
        pairs = positives * negatives
        if not 1e-200 < pairs < 1e200:  # Products of such weights leave float64's range.
            pos, neg, pairs = pos / positives, neg / negatives, 1.0
        wins, ties = _sum_in_order(pos[1:] * np.cumsum(neg)[:-1]), _sum_in_order(pos * neg)
    return positives, negatives, min((wins + ties / 2) / pairs, 1.0), ties / 2 / pairs


def _sweep_one(pos: Array, neg: Array) -> tuple[float, ...]:
    used = pos + neg != 0
    positives, negatives, auc, _ = shares = sweep_pairs(pos, neg)
    pos, neg = pos[used][::-1], neg[used][::-1]
    pos_from_top, neg_from_top = np.cumsum(pos), np.cumsum(neg)
    pos_gap = (1 - (neg_from_top - neg / 2) * (1 / np.float64(negatives))) - auc
    neg_gap = (pos_from_top - pos / 2) * (1 / np.float64(positives)) - auc
    precision = pos_from_top / (pos_from_top + neg_from_top)
    return *shares, *map(
        _sum_in_order, (pos * (pos_gap * pos_gap), neg * (neg_gap * neg_gap), pos * precision)
    )


def sweep_slots(
    pos_at: Array | None, pos: Array, neg_at: Array | None, neg: Array, buckets: int, out: Array
) -> None:
    """Fill a row of `out` for each slot, from dense counts or from sorted cells.

    It holds what `sweep_pairs` gives, DeLong's two sums of squares, and the sum of the positives' precisions.
    """

    def histogram(at: Array | None, counts: Array, slot: int) -> Array:
        if at is None:
            return counts.reshape(-1, buckets)[slot]
        own = slice(*at.searchsorted([slot * buckets, (slot + 1) * buckets]))
        return np.bincount(at[own] % buckets, counts[own], buckets)

    with np.errstate(all="ignore"):
        for slot in range(len(out)):
            out[slot] = _sweep_one(histogram(pos_at, pos, slot), histogram(neg_at, neg, slot))


def bucket_error(pos: Array, neg: Array) -> float:
    """Paddle's calibration figure, as the docstring of CTR defines it."""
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
