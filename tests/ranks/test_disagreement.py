"""Ranks that disagree, or have bad input, all get an error, and the next call works."""

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import Spread


def computing(make, **options):
    return lambda: fleet.compute(make(), **options)


def fed(metric, **keys):
    metric.update([0.5], [1], **keys)
    return metric


PAIRS = [
    (lambda: fleet.sum(1), lambda: fleet.max(1), "called fleet.sum; rank {last} called fleet.max"),
    (lambda: fleet.mae(1, 1), lambda: fleet.acc(1, 1), "fleet.mae; rank {last} called fleet.acc"),
    (lambda: fleet.mse(1, 1), lambda: fleet.rmse(1, 1), "rank {last} called fleet.rmse"),
    (fleet.barrier_worker, computing(fm.Mean), "rank {last} called fleet.compute"),
    (computing(fm.Mean), lambda: fleet.merged(fm.Mean()), "rank {last} called fleet.merged"),
    (lambda: fleet.sum(np.ones((2, 3))), lambda: fleet.sum(np.ones((3, 2))), r"\(3, 2\)' in rank {last}"),
    (lambda: fleet.auc([1, 1], [1, 1]), lambda: fleet.auc([1] * 3, [1] * 3), r"\(3,\)' in rank {last}"),
    (computing(fm.AUC), computing(fm.CTR), "AUC in rank.* CTR in rank {last}"),
    (
        computing(fm.AUC),
        computing(lambda: fm.AUC(num_thresholds=16383)),
        "num_thresholds: None .* 16383 in rank {last}",
    ),
    (computing(fm.Accuracy), computing(lambda: fm.Accuracy(k=5)), "k: 1 in .* 5 in rank {last}"),
    (computing(Spread), computing(lambda: Spread(3)), "power: 1 in .* 3 in rank {last}"),
    (computing(fm.Mean), computing(fm.Mean, reset=True), "reset: False in .* True in rank {last}"),
    (
        computing(lambda: fm.Scope({"a": fm.Mean()})),
        computing(lambda: fm.Scope({"b": fm.Mean()})),
        "b: nothing in .* Mean in rank {last}",
    ),
    (
        computing(lambda: fm.Windowed(fm.Sliced(fm.AUC()), 2)),
        computing(lambda: fm.Windowed(fm.Sliced(fm.AUC(from_logits=True)), 2)),
        "from_logits: False .* True in rank {last}",
    ),
    (
        computing(lambda: fed(fm.GroupedAUC(), group=[7])),
        computing(lambda: fed(fm.GroupedAUC(), group=["7"])),
        "kind",
    ),
    (
        computing(lambda: fed(fm.Sliced(fm.AUC()), by=[7])),
        computing(lambda: fed(fm.Sliced(fm.AUC()), by=["7"])),
        "kind",
    ),
    (
        computing(lambda: fed(fm.Sliced(fm.AUC(), max_keys=1), by=[1])),
        computing(lambda: fed(fm.Sliced(fm.AUC(), max_keys=1), by=[2])),
        "GroupedAUC",
    ),
]


@pytest.mark.parametrize(("usual", "odd", "message"), PAIRS)
def test_a_mismatch_says_which_ranks_hold_what(last, size, usual, odd, message):
    with pytest.raises(fm.MismatchError, match=message.format(last=size - 1)):
        (odd if last else usual)()
    assert fleet.sum(1) == size


def test_names_in_another_order_are_no_mismatch(rank, size):
    scope = fm.Scope()
    for name in np.roll(["a", "b", "c"], rank).tolist():
        scope.counter(name).update(ord(name))
    assert fleet.compute(scope) == {"a": 97 * size, "b": 98 * size, "c": 99 * size}


class Unreadable:
    def __array__(self, *args, **kwargs):
        raise RuntimeError("device lost")


@pytest.mark.parametrize(
    ("call", "good", "bad", "message"),
    [
        (fleet.sum, 1, "no such name", "no such name"),
        (fleet.sum, 1, None, "None"),
        (fleet.sum, 1, 2**70, "past int64"),
        (fleet.max, 1, np.uint64(2**63), "past int64"),
        (fleet.min, 1, Unreadable(), "device lost"),
        (lambda pos: fleet.auc(pos, [1, 1]), [1, 1], [1, -1], "stat_pos holds -1 in bucket 1"),
        (lambda pos: fleet.auc(pos, [1, 1]), [1, 1], [np.nan, 1], "stat_pos holds nan in bucket 0"),
        (lambda pos: fleet.auc(pos, [1, 1]), [1, 1], [1, 1, 1], "3 buckets"),
        (lambda total: fleet.acc(1, total), 1, -1, "total is -1"),
        (lambda mode: fleet.util.all_reduce(1, mode), "sum", "mean", "mode is 'mean'"),
        (fleet.compute, fm.Mean(), {"a": fm.Mean()}, "fm.Scope"),
    ],
)
def test_one_ranks_bad_input(last, size, call, good, bad, message):
    with pytest.raises(fm.InputError if last else fm.RankError, match=message) as caught:
        call(bad if last else good)
    assert last or f"rank {size - 1} " in str(caught.value)
    assert fleet.sum(1) == size


def test_a_failed_compute_resets_nothing(last):
    metric = fm.AUC(from_logits=last)
    metric.update([0.2, 0.7], [0, 1])
    with pytest.raises(fm.MismatchError):
        fleet.compute(metric, reset=True)
    assert metric.compute_local().items() >= {"auc": 1, "count": 2}.items()
