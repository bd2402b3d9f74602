"""The numpy twin of groups.c."""

import numpy as np

from .._base.types import Array


def place_by_code(codes: Array, starts: Array) -> None:
    """Replace each code by its row's place in a stable sort, and set `starts` to where each code begins there."""
    order = np.argsort(codes, kind="stable")
    starts[:] = codes[order].searchsorted(np.arange(len(starts)))
    codes[order] = np.arange(len(codes))


def group_aucs(score: Array, positive: Array, weight: Array | None, starts: Array, out: Array) -> None:
    """Set the two rows of `out` to each group's AUC and weight, or to 0 for a group of one class."""
    group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(score)))
    order = np.lexsort((score, group))
    score, positive, weights = score[order], positive[order], 1.0 if weight is None else weight[order]
    # A run is the rows of one group that have one score.
    runs = np.flatnonzero(np.r_[True, (score[1:] != score[:-1]) | (group[1:] != group[:-1])])
    pos, neg = np.add.reduceat(positive * weights, runs), np.add.reduceat(~positive * weights, runs)
    starts = runs.searchsorted(starts)
    lengths = np.diff(starts, append=len(pos))
    positives, negatives = np.add.reduceat(pos, starts), np.add.reduceat(neg, starts)

    neg_share = neg / np.repeat(np.where(negatives > 0, negatives, 1), lengths)
    beaten = _running_within(neg_share, starts, lengths) - neg_share / 2
    auc = np.clip(np.add.reduceat(pos * beaten, starts) / np.where(positives > 0, positives, 1), 0, 1)
    out[:] = np.where((positives > 0) & (negatives > 0), [auc, positives + negatives], 0)


def _running_within(shares: Array, starts: Array, lengths: Array) -> Array:
    """Running sums that restart with each group. The sum is kept near 0, so no group costs another digits."""
    steps = shares.copy()
    steps[starts[1:]] -= np.add.reduceat(shares, starts)[:-1]
    running = np.cumsum(steps)
    within: Array = running - np.repeat(running[starts] - shares[starts], lengths)
    return within
