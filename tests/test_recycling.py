"""A compute uses the memory of the last one again, but never while something still refers to it."""

import copy

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._storage.recycling import recycled

BYTES = 80_008

VIEWS = {
    "itself": lambda array: array,
    "a view of a view": lambda array: array.view(np.float64)[1:].reshape(2, -1).T,
    "an array over it": lambda array: np.ndarray((3,), np.int64, array, 8)[1:],
    "a memoryview of a view": lambda array: array[8:].data,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS.keys())
def test_memory_is_given_again_only_once_no_view_of_it_is_left(view):
    held = view(recycled(BYTES))
    second = recycled(BYTES)
    assert not np.shares_memory(held, second)
    second[:] = 7
    del second
    assert (recycled(BYTES) == 7).all()


def test_copies_keep_their_rows_through_later_computes():
    metric, copies = fm.AUC(num_thresholds=8191), []
    for label in ([0, 1], [1, 0], [0, 1]):
        metric.update([0.2, 0.8], label)
        copies.append((copy.deepcopy(metric), fleet.merged(metric), fleet.compute_async(metric)))
        fleet.compute(metric, reset=True)
    for (twin, merged, future), auc in zip(copies, (1, 0, 1), strict=True):
        assert twin.compute_local()["auc"] == merged.compute_local()["auc"] == future.result()["auc"] == auc
