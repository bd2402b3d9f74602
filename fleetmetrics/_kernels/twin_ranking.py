"""The numpy twin of ranking.c, which scores ranked lists. A figure is its mean over all orders of tied scores."""

import numpy as np

from .._base.types import Array


def _firsts(*columns: Array) -> Array:
    """Give the first row of each run of rows that are equal in all the columns."""
    return np.flatnonzero(np.r_[True, np.any([column[1:] != column[:-1] for column in columns], axis=0)])


def _before(values: Array, firsts: Array) -> Array:
    """Sum the whole numbers that come before each one in its run."""
    running = np.cumsum(values) - values
    within: Array = running - np.repeat(running[firsts], np.diff(firsts, append=len(values)))
    return within


def _rises(group: Array, level: Array) -> Array:
    """Count each group's pairs whose later level is the higher, by the first bit in which the two differ."""
    counts = np.zeros(group[-1] + 1)
    for bit in range(int(level.max()).bit_length()):
        order = np.lexsort((level >> bit + 1, group))
        is_high = level[order] >> bit & 1
        counts += np.bincount(group, is_high * _before(1 - is_high, _firsts(group, level[order] >> bit + 1)))
    return counts


def _pairs(group: Array, run: Array, gain: Array) -> list[Array]:
    """Give the pairs in the right order and those in the wrong one. A tie is half of each."""
    level = np.unique(gain, return_inverse=True)[1]
    up, down = (level[np.lexsort((sign * level, run))] for sign in (1, -1))
    return [
        (_rises(group, a) + _rises(group, b)) / 2 for a, b in ((up.max() - up, up.max() - down), (up, down))
    ]


def rank_lists(score: Array, gain: Array, starts: Array, ks: Array, out: Array) -> None:
    """Fill a row of `out` for each list. The lists begin at `starts`, and none is empty.

    A row holds 1, the reciprocal rank, the average precision, the right and the wrong pairs, and then for each k
    the NDCG, precision, recall and hit. It is all zeros for a list with no gain above 0.
    """
    lengths = np.diff(starts, append=len(score))
    group = np.repeat(np.arange(len(starts)), lengths)
    place = np.arange(len(score)) - starts[group]
    order = np.lexsort((-score, group))
    score, gain, ideal = score[order], gain[order], gain[np.lexsort((-gain, group))]

    runs = _firsts(group, score)
    run = np.repeat(np.arange(len(runs)), np.diff(runs, append=len(score)))
    is_relevant = (gain > 0).astype(np.int64)
    tied, relevant = np.bincount(run)[run], np.bincount(run, is_relevant)[run]
    share, mean_gain = relevant / tied, np.bincount(run, gain)[run] / tied
    step, earlier = place - place[runs][run], _before(is_relevant, starts)[runs][run]
    precision = (earlier + 1 + step * (relevant - 1) / np.maximum(tied - 1, 1)) / (place + 1)

    # The chance that each place holds the list's first relevant item.
    first = np.where((earlier == 0) & (step == 0), share, 0)
    for row in runs[((earlier == 0) & (relevant > 0) & (relevant < tied))[runs]].tolist():
        chance = relevant[row] / (tied[row] - np.arange(tied[row] - relevant[row] + 1))
        first[row : row + len(chance)] = chance * np.cumprod(np.r_[1, 1 - chance[:-1]])

    def total(values: Array) -> Array:
        return np.bincount(group, values)

    wanted = total(is_relevant)
    with np.errstate(all="ignore"):
        columns = [wanted > 0, total(first / (place + 1)), total(share * precision) / wanted]
        columns += _pairs(group, run, gain)
        for k in ks.tolist():
            discount, hits = (place < k) / np.log2(place + 2), total(share * (place < k))
            ndcg = total(mean_gain * discount) / total(ideal * discount)
            columns += [
                np.minimum(ndcg, 1),
                hits / k,
                hits / wanted,
                np.minimum(total(first * (place < k)), 1),
            ]
    out[:] = np.where(wanted > 0, columns, 0).T
