"""The laws that hold for every metric."""

import contextlib
import copy
import gc
import pickle
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import assert_same, assert_same_state, every_case

pytestmark = every_case


@pytest.mark.parametrize("seed", range(3))
def test_any_split_and_any_merge_order_equal_the_whole(case, seed):
    rows, rng = case.rows(seed, weighted=seed > 0), np.random.default_rng(seed)
    shard = rng.choice(5, 300, p=[0.5, 0.3, 0.19, 0.01, 0])
    parts = [case.fed(rows, shard == index) for index in rng.permutation(5)]
    while len(parts) > 1:
        parts.insert(rng.integers(len(parts)), parts.pop() + parts.pop(0))
    assert_same(parts[0].compute_local(), case.fed(rows).compute_local())


@pytest.mark.parametrize("weighted", [False, True])
def test_batches_of_any_size_equal_the_whole(case, weighted):
    rows = case.rows(1, 40, weighted)
    whole = case.fed(rows).compute_local()
    # A window is of batches, so it must hold them all.
    for cuts in ([1], [7]) if isinstance(case.make(), fm.Windowed) else ([1, 3, 20], range(1, 40)):
        metric = case.make()
        for start, end in pairwise([0, *cuts, 40]):
            metric.update(**{name: column[start:end] for name, column in rows.items()})
        assert_same(metric.compute_local(), whole, rel=1e-10)


def test_no_call_leaves_a_batch_or_a_copy_of_the_state_to_the_garbage_collector(case):
    """Jobs that turn it off would run out of memory, and the rest would hold on to their tensors."""
    metric, background, rows = case.make(), fm.Background(case.make()), case.rows(0, 20)
    gc.collect(1)
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.disable()
    try:
        for each in (metric, background):
            each.update(**rows)
            each.compute_local()
        metric(**rows)
        metric.load_state_dict(copy.copy(metric).state_dict())
        fleet.compute(metric, reset=True)
        gc.collect(0)
        assert not {
            type(each) for each in gc.garbage if "fleetmetrics" in str(getattr(each, "__module__", ""))
        }
    finally:
        gc.enable()
        gc.set_debug(0)
        gc.garbage.clear()


def test_the_empty_state_is_an_identity(case):
    metric = case.fed(case.rows(2))
    expected = metric.compute_local()
    assert_same((metric + case.make()).compute_local(), expected)
    assert_same(case.make().merge(metric).compute_local(), expected)
    metric.reset()
    assert_same_state(metric.state_dict(), case.make().state_dict())


def test_an_empty_batch_changes_no_figure(case):
    metric = case.make()
    metric.update(**{name: [] for name in case.rows(0)})
    assert_same(metric.compute_local(), case.make().compute_local())


def test_reducing_twice_gives_the_same_and_changes_nothing(case):
    metric = case.fed(case.rows(3))
    before, expected = metric.state_dict(), metric.compute_local()
    assert_same(fleet.compute(metric), expected, rel=0)
    assert_same_state(metric.state_dict(), before)
    assert_same(fleet.compute(metric, reset=True), expected, rel=0)
    assert_same_state(metric.state_dict(), case.make().state_dict())


def test_a_dump_reads_back_the_same(case, tmp_path):
    metric, resumed = case.fed(case.rows(4)), case.fed(case.rows(5))
    fleet.dump(metric, tmp_path, step=9)
    assert fleet.restore(resumed, tmp_path) == 9
    assert_same(resumed.compute_local(), metric.compute_local(), rel=0)
    if case.built_in:
        assert_same(fm.aggregate(tmp_path), metric.compute_local(), rel=0)
    else:
        rows = "rows" if "rows" in metric.compute_local() else "count"
        assert fm.aggregate(tmp_path)[rows] == metric.compute_local()[rows]


def through_state_dict(metric):
    loaded = metric + metric
    loaded.load_state_dict(metric.state_dict())
    return loaded


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), through_state_dict]
)
def test_copies_are_equal_and_independent(case, clone):
    metric = case.fed(case.rows(6))
    expected, twin = metric.compute_local(), clone(metric)
    assert_same(twin.compute_local(), expected)
    twin.update(**case.rows(7))
    assert_same(metric.compute_local(), expected, rel=0)
    metric.update(**case.rows(7))
    assert_same(twin.compute_local(), metric.compute_local())


def test_calling_gives_the_batchs_own_figures(case):
    called, updated = case.fed(case.rows(8)), case.fed(case.rows(8))
    assert_same(called(**case.rows(9)), case.fed(case.rows(9)).compute_local())
    updated.update(**case.rows(9))
    assert_same(called.compute_local(), updated.compute_local())


def test_rows_of_weight_zero_are_ignored_whatever_they_hold(case, kernel):
    rows = case.rows(10)
    padding = rows["weight"] == 0
    expected = case.fed(rows, ~padding).compute_local()
    for name in rows.keys() - {"weight"}:
        column = rows[name].astype(
            object if name in ("by", "group") else np.result_type(rows[name], np.float32)
        )
        column[padding] = None if name in ("by", "group") else -7.5 if name == "label" else np.nan
        rows[name] = column
    assert_same(case.fed(rows).compute_local(), expected)


def test_a_refused_update_changes_nothing(case, kernel):
    metric, rows = case.fed(case.rows(11)), case.rows(12, 2000, weighted=False)
    before = metric.state_dict()
    name = "label" if "label" in rows else "value"
    rows[name] = rows[name].astype(float)
    rows[name][-1] = np.inf if name == "label" else np.nan
    with pytest.raises(fm.InputError, match=name):
        metric.update(**rows)
    assert_same_state(metric.state_dict(), before)


def test_a_metric_keeps_no_view_of_its_input(case):
    rows = case.rows(13)
    metric = case.fed(rows)
    expected = metric.compute_local()
    for column in rows.values():
        column[:] = column[0]
    assert_same(metric.compute_local(), expected, rel=0)


def test_threads_lose_no_count(case):
    """Threads switch at almost every instruction, while rows are taken out and refused updates are undone."""
    rows, metric, expected = case.rows(14, 40, weighted=False), case.make(), case.make()
    name = "label" if "label" in rows else "value"
    bad, taken = {**rows, name: np.full(np.shape(rows[name]), np.nan)}, []

    def work():
        for _ in range(8):
            metric.update(**rows)
            with contextlib.suppress(fm.InputError):
                metric.update(**bad)

    threads, interval = [threading.Thread(target=work) for _ in range(3)], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        is_window = isinstance(metric, fm.Windowed)
        while any(thread.is_alive() for thread in threads) and len(taken) < 12 and not is_window:
            taken.append(fleet.compute(metric, reset=True))
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    for _ in range(24):
        expected.update(**rows)
    whole, taken = expected.compute_local(), [*taken, metric.compute_local()]
    counts = [name for name in whole if name.rpartition("/")[2] in ("count", "rows")]
    assert counts and {n: sum(each.get(n, 0) for each in taken) for n in counts} == {
        n: whole[n] for n in counts
    }
    for each in taken:  # Every batch is the same, so whole batches give the same shares.
        shares = [n for n in each if n.rpartition("/")[2] in ("auc", "acc", "mae", "mean", "moment")]
        if each[counts[0]]:
            assert_same({n: each[n] for n in shares}, {n: whole[n] for n in shares}, rel=1e-11)
