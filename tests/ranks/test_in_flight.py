"""`fleet.compute_async` and `fleet.record`, in every world."""

import concurrent.futures
import threading
import time

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import assert_same, assert_same_state, whole_scope


def mean_of(*values):
    metric = fm.Mean()
    metric.update(values)
    return metric


def wait_for(path):
    deadline = time.monotonic() + 50
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_it_gives_the_figures_of_the_moment_of_the_call(own):
    rng = np.random.default_rng(0)
    pred, label, land = rng.random(600), rng.integers(0, 2, 600), rng.choice(["de", "fr"], 600)
    scope, mine = fm.Scope({"all": fm.ExactAUC(), "land": fm.Sliced(fm.ExactAUC())}), own(600)
    futures = []
    for part in np.split(np.arange(600), 3):
        rows = part[mine[part]]
        scope["all"].update(pred[rows], label[rows])
        scope["land"].update(pred[rows], label[rows], by=land[rows])
        futures.append(fleet.compute_async(scope))
    blocking = fleet.compute(scope)
    assert all(isinstance(each, concurrent.futures.Future) and each.done() for each in futures)
    assert futures[-1].result() == blocking
    for end, future in zip((200, 400, 600), futures, strict=True):
        german = np.flatnonzero(land[:end] == "de")
        assert future.result()["all/auc"] == pytest.approx(roc_auc_score(label[:end], pred[:end]))
        assert future.result()["land/de/auc"] == pytest.approx(roc_auc_score(label[german], pred[german]))
    chosen = fleet.compute_async(scope, only="land/*/count", min_count=301).result()
    assert chosen == {f"land/{key}/count": n for key in ("de", "fr") if (n := (land == key).sum()) > 300}


def test_it_returns_before_a_late_rank_comes_and_the_reset_shows_at_once(rank, size, last, common_directory):
    if last:
        wait_for(common_directory / "returned")
    metric, futures = fm.Mean(), []
    for step in range(3):
        metric.update([step])
        futures.append(fleet.record(metric, common_directory / "run", step=step, reset=True))
        assert metric.compute_local()["count"] == 0
    if rank == 0:
        assert not any(each.done() or each.cancel() for each in futures)
        time.sleep(0.2)
        (common_directory / "returned").touch()
    expected = [{"mean": step, "count": size} for step in range(3)]
    assert [{name: each.result()[name] for name in ("mean", "count")} for each in futures] == expected
    fleet.barrier_worker()
    rows = fm.history(common_directory / "run", only=["mean", "count"])
    assert [row | {"time": 0} for row in rows] == [{"step": n, "time": 0, **expected[n]} for n in range(3)]


def test_an_entry_holds_each_ranks_rows_and_lateness_and_the_slices(rank, size, last, common_directory):
    from fleetmetrics._runs.reader import Reader

    scope = fm.Scope({"few": mean_of(1), "a/b": fm.Sliced(fm.Mean())})
    scope["a/b"].update(np.ones(rank + 2), by=["x/y"] * (rank + 2))
    if last:
        wait_for(common_directory / "returned")
        time.sleep(0.3)
    fleet.record(scope, common_directory / "run", step=0)
    if rank == 0:
        (common_directory / "returned").touch()
    fleet.barrier_worker()
    timeline = Reader(common_directory / "run").read()
    rows, lateness = timeline.ranks(0)
    assert len(timeline.segments) == 1 and rows.tolist() == list(range(2, size + 2))
    assert lateness.min() == 0 and lateness[-1] > lateness[0] + 0.05
    assert timeline.figures["a/b/x/y/mean"] == ("a/b/x/y/mean", "a/b", "x/y", "mean")


def test_a_users_metric_is_calculated_with_its_attributes_as_they_were(rank, size, last, common_directory):
    class Scaled(fm.Metric):
        def __init__(self):
            super().__init__()
            self.total, self.scale = self.counter("total"), [1]

        def calculate(self):
            return {"scaled": self.total * self.scale[0]}

    metric = Scaled()
    metric.total += 1
    if last:
        wait_for(common_directory / "changed")
    future = fleet.compute_async(fm.Scope({"m": metric}))
    metric.scale[0] = 100
    if rank == 0:
        (common_directory / "changed").touch()
    assert future.result() == {"m/scaled": size}


def test_calls_in_flight_are_bounded(rank, size, last, common_directory):
    metric = mean_of(1)
    if last:
        wait_for(common_directory / "full")
        time.sleep(0.1)
    futures = [fleet.compute_async(metric) for _ in range(64)]
    if rank == 0:
        assert not futures[0].done()
        (common_directory / "full").touch()
    futures.append(fleet.compute_async(metric))
    assert futures[0].done()
    assert [each.result()["count"] for each in futures] == [size] * 65


def test_disagreement_comes_through_the_future_and_loses_no_row(rank, size, last, common_directory):
    metric = mean_of(1, 2)
    other_layout = fleet.compute_async(fm.Accuracy() if last else metric, reset=True)
    metric.update([3])
    other_step = fleet.record(metric, common_directory / "run", step=int(last), reset=True)
    assert isinstance(other_layout.exception(), fm.MismatchError)
    with pytest.raises(fm.MismatchError, match="step"):
        other_step.result()
    with pytest.raises(fm.MismatchError, match="different calls"):
        fleet.compute(metric) if last else fleet.compute_async(metric).result()
    figures = fleet.compute_async(metric).result()
    assert (figures["mean"], figures["count"]) == (2, 3 * size)
    assert fm.history(common_directory / "run") == []


@pytest.mark.parametrize(
    "bad", [{"x": 3}, {"step": 1.5}, {"run": None}, {"only": "nonsense"}, {"min_count": -1}]
)
def test_bad_input_on_one_rank_is_named_on_the_others(rank, size, bad, common_directory):
    metric = mean_of(1)
    arguments = {"x": metric, "run": common_directory, "step": 1, "reset": True, **(bad if rank == 0 else {})}
    error = fleet.record(**arguments).exception()
    assert isinstance(error, fm.RankError if rank else fm.InputError)
    assert not rank or "rank 0 could not call fleet.record" in str(error)
    assert fleet.compute_async(metric).result()["count"] == size


def test_calls_on_two_communicators_do_not_mix(rank, size, same_parity):
    metric = mean_of(rank)
    futures = [fleet.compute_async(metric, comm=comm) for _ in range(5) for comm in (same_parity, None)]
    means = [np.mean(range(rank % 2, size, 2)), (size - 1) / 2]
    assert [each.result()["mean"] for each in futures] == means * 5


def test_a_callback_may_not_make_a_collective_call(rank, size, last, common_directory):
    metric, refusals = mean_of(1), []

    def callback(_):
        for call in (fleet.compute, fleet.compute_async):
            with pytest.raises(fm.InputError, match="callback"):
                call(metric)
            refusals.append(metric.compute_local()["count"])

    if last:
        wait_for(common_directory / "added")
    future = fleet.compute_async(metric)
    if rank == 0:
        future.add_done_callback(callback)
        (common_directory / "added").touch()
    fleet.barrier_worker()
    assert refusals == [1, 1] * (rank == 0)


def test_threads_may_be_named_after_their_rank(rank, size):
    futures = []
    thread = threading.Thread(
        target=lambda: futures.append(fleet.compute_async(mean_of(1))), name=f"logger-{rank}"
    )
    thread.start()
    thread.join()
    assert futures[0].result()["count"] == size


@pytest.mark.parametrize("reset", [False, True])
def test_every_kind_of_metric_gives_what_a_blocking_call_does(own, reset):
    scope, twin = whole_scope(own(60)), whole_scope(own(60))
    for each in (scope, twin):
        each["twice"] = each["again"] = mean_of(1, 2)
    for turn in range(3):
        assert_same(fleet.compute_async(scope, reset=reset).result(), fleet.compute(twin, reset=reset))
        assert_same_state(scope.state_dict(), twin.state_dict())
        for each in (scope, twin):
            each["inner"]["new"] = mean_of(turn)


def test_a_scope_gets_its_rows_back_and_a_global_one_is_refused(size):
    scope = fm.Scope({"dense": mean_of(1), "rows": fm.ExactAUC()})
    scope["rows"].update([0.5], [1])
    refused = fleet.compute_async(scope, reset=True, only="nonsense")
    scope["dense"].update([3])
    assert isinstance(refused.exception(), fm.InputError)
    assert fleet.compute(scope, only="*/count") == {"dense/count": 2 * size, "rows/count": size}
    merged = fleet.merged(scope)
    for _ in range(2):
        assert "fleet.merged" in str(fleet.compute_async(merged, reset=True).exception())
    assert merged.compute_local()["dense/count"] == 2 * size


def test_dumps_on_either_side_of_a_reset_add_up(rank, size, common_directory):
    scope = fm.Scope({"loss": fm.Mean()})
    for name in "ab":
        scope["loss"].update([1.0])
        fleet.dump(scope, common_directory / name)
        fleet.compute_async(scope, reset=True)
    fleet.barrier_worker()
    assert fm.aggregate([common_directory / name for name in "ab"])["loss/count"] == 2 * size
