import copy
import math
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm

from .cases import CASES, assert_same, binary


def test_each_slice_is_the_metric_of_its_rows():
    rng = np.random.default_rng(0)
    (p, y), key = binary(rng, 600).values(), rng.choice([5, -2, 2**62], 600)
    used = fm.ExactAUC()
    used.update([1], [1])
    sliced = fm.Sliced(used)
    expected = {"auc": float(roc_auc_score(y, p)), "count": 600}
    for each in (5, -2, 2**62):
        rows = key == each
        expected |= {f"{each}/auc": float(roc_auc_score(y[rows], p[rows])), f"{each}/count": int(rows.sum())}
    assert_same(sliced(p, label=y, by=key), expected)
    assert [metric.compute_local()["count"] for metric in sliced.slices().values()] == [
        expected[f"{each}/count"] for each in (-2, 5, 2**62)
    ]
    assert sliced.overall().compute_local()["count"] == 600


def test_a_mean_is_sliced_by_row_or_by_element():
    value = np.array([[1.0, 3.0], [5.0, 7.0]])
    assert (
        fm.Sliced(fm.Mean())(value, [[1, 0], [1, 1]], by=["a", "b"]).items()
        >= {"a/mean": 1, "b/mean": 6}.items()
    )
    assert fm.Sliced(fm.Mean())(value, 2, by=[[0, 1], [0, 1]]).items() >= {"0/mean": 3, "1/total": 4}.items()
    assert fm.Sliced(fm.Mean())(4.0, weight=8, by="a")["a/total"] == 8


def test_rows_with_no_key_can_be_omitted():
    figures = fm.Sliced(fm.Mean(nan_policy="omit"))([1, 2, np.nan], by=["a", None, "a"])
    assert figures.items() >= {"count": 1, "omitted": 2, "a/omitted": 1}.items()


def test_slices_cost_only_the_cells_that_rows_touch():
    sliced = fm.Sliced(fm.AUC())
    tracemalloc.start()
    sliced.update(np.zeros(50_000), np.zeros(50_000), by=np.arange(50_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # Whole histograms would take 13 GB.
    assert sliced.compute_local(only="49999/count") == {"49999/count": 1}


@pytest.mark.parametrize("name", ["auc", "ctr-even", "top-2", "mean", "grouped-text", "sliced", "custom"])
def test_a_window_holds_the_last_updates(name):
    case = CASES[name]
    window, batches = (
        fm.Windowed(case.make(), 3),
        [case.rows(seed, n) for seed, n in enumerate([9, 9000, 0, 40, 7, 30])],
    )
    for index, batch in enumerate(batches):
        window.update(**batch)
        expected = case.make()
        for recent in batches[max(index - 2, 0) : index + 1]:
            expected.update(**recent)
        assert_same(window.compute_local(), expected.compute_local())
    assert_same(window.recent().compute_local(), expected.compute_local())


@pytest.mark.parametrize("name", [name for name in CASES if "windowed" not in name and name != "of-wrappers"])
def test_a_long_window_that_is_read_at_every_step_holds_the_last_updates(name):
    case, size = CASES[name], 17
    window, batches = fm.Windowed(case.make(), size), [case.rows(seed, 20) for seed in range(24)]
    for index, batch in enumerate(batches):
        window.update(**batch)
        figures = window.compute_local()
        if index >= 15:
            expected = case.make()
            for recent in batches[max(index + 1 - size, 0) : index + 1]:
                expected.update(**recent)
            assert_same(figures, expected.compute_local())


def test_copies_of_a_long_window_go_their_own_ways_and_reads_change_no_bit():
    values = np.random.default_rng(0).normal(size=(2, 200)).tolist()
    read, unread = fm.Windowed(fm.Mean(), 50), fm.Windowed(fm.Mean(), 50)
    for step, (own, other) in enumerate(zip(*values, strict=True)):
        if step == 70:
            twin = copy.copy(read)
        read.update(own)
        unread.update(own)
        assert read.compute_local()["mean"] == pytest.approx(np.mean(values[0][: step + 1][-50:]))
        if step >= 70:
            twin.update(other)
            expected = np.mean((values[0][:70] + values[1][70 : step + 1])[-50:])
            assert twin.compute_local()["mean"] == pytest.approx(expected)
    assert read.compute_local() == unread.compute_local()


def test_windows_merge_with_their_newest_updates_aligned():
    long, short = fm.Windowed(fm.Mean(), 3), fm.Windowed(fm.Mean(), 3)
    for value in (1, 2, 4):
        long.update(value)
    short.update(80)
    both, counts = long + short, []
    for _ in range(4):
        counts.append(both.compute_local()["count"])
        both.update([])
    assert counts == [4, 3, 2, 0]


def test_a_window_of_slices_forgets_old_keys():
    window = fm.Windowed(fm.Sliced(fm.Mean(), max_keys=4), 2)
    for key in range(20):
        window.update([1.0], by=[key])
    assert [name for name in window.compute_local() if name.endswith("/count")] == ["18/count", "19/count"]


@pytest.mark.parametrize("updates", [5000, pytest.param(1_000_000, marks=pytest.mark.heavy)])
def test_a_window_does_not_drift(updates):
    window = fm.Windowed(fm.Mean(), 4)
    for value in (10.0 ** np.random.default_rng(0).uniform(-5, 18, updates)).tolist():
        window.update(value)
    for value in (0.1, 0.2, 0.3, 0.4):
        window.update(value)
    assert math.isclose(window.compute_local()["mean"], 0.25, rel_tol=1e-15)


def test_a_small_update_of_a_window_allocates_no_histogram():
    window = fm.Windowed(fm.AUC(num_thresholds=2**20), 50)
    window.update([0.5], [1])
    tracemalloc.start()
    for _ in range(200):
        window.update([0.5], [1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**18
