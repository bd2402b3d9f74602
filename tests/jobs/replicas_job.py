"""Runs on 4 ranks of MPI. Ranks 0 and 1 are replicas, as are 2 and 3, unless a step says otherwise."""

import pickle
import sys

import pytest
from mpi4py import MPI

import fleetmetrics as fm
from fleetmetrics import fleet
from tests.cases import CASES, assert_same

#: One for each way in which state is kept, unless the job is asked for all.
SOME = ["auc", "r2", "grouped-text", "bars", "windowed-bars", "sliced-custom"]
NAMES = list(CASES) if sys.argv[1] == "all" else SOME
WORLD = MPI.COMM_WORLD
rank = WORLD.rank
PAIRS, CROSSED = WORLD.Split(rank // 2), WORLD.Split(rank % 2)


def fed(*seeds, names=NAMES):
    """A scope of every kind of metric. Those of several seeds are merged, as ranks' are."""
    scopes = [
        fm.Scope({name: CASES[name].fed(CASES[name].rows(seed, 200)) for name in names}) for seed in seeds
    ]
    return sum(scopes[1:], scopes[0])


def same(figures, expected):
    assert_same(figures, expected, rel=1e-9)


def refused(pattern, call, *args, kind=fm.MismatchError, **options):
    with pytest.raises(kind, match=pattern):
        call(*args, **options)


def repeats_are_refused():
    for name, metric in fed(min(rank, 2)).items():
        refused(
            r"^[Rr]anks 2.{1,5}3 were fed the same rows.*compute_local.*replicas=group", fleet.compute, metric
        )
        state = WORLD.bcast(CASES[name].fed(CASES[name].rows(0, 2, weighted=False)).state_dict())
        metric.load_state_dict(state)
        metric.update(**CASES[name].rows(rank))
        refused("hold the same saved state", fleet.compute, metric)
    scope = fed(rank // 2, names=["mean", "auc"])
    refused(r"ranks 0, 1 were fed the same rows in 'auc', as were ranks 2, 3", fleet.merged, scope)
    refused("same rows", fleet.compare, scope, scope)
    refused("same rows", lambda: fleet.compute_async(scope).result())
    refused("same rows", fleet.compute, scope, reset=True)
    refused("same rows", fleet.compute, scope)  # The rows have come back, and so have their marks.
    fleet.checkpoint(scope, "repeated", step=1)
    fleet.barrier_worker()
    refused("share rows", fleet.resume, scope, "repeated")
    scope.reset()
    scope.merge(fed(rank, names=["mean", "auc"]))
    same(fleet.compute(scope), fed(0, 1, 2, 3, names=["mean", "auc"]).compute_local())
    for name in ("accuracy", "custom", "declared", "windowed", "of-wrappers"):
        few = CASES[name].fed(CASES[name].rows(0, 2, weighted=False))
        refused("same saved state", fleet.compute, pickle.loads(WORLD.bcast(pickle.dumps(few))))


def a_window_slides_past_equal_rows():
    window = fm.Windowed(fm.AUC(), 2)
    window.update(**CASES["auc"].rows(0))
    window.load_state_dict(WORLD.bcast(window.state_dict()))
    for step in range(2):
        refused("same saved state", fleet.compute, window)
        window.update(**CASES["auc"].rows((step, rank, 1), weighted=False))
    assert fleet.compute(window, expect_count=2400)["count"] == 2400
    refused("is 600, and the metric has 2,400", fleet.compute, window, expect_count=600, reset=True)
    refused("expect_count", fleet.compute, window, expect_count=2400 + rank)
    assert fleet.compute(window)["count"] == 2400


def equal_rows_all_count():
    fleet.init(replicas=False)
    scope, expected = fed(0, names=["mean", "auc"]), fed(0, 0, 0, 0, names=["mean", "auc"]).compute_local()
    same(fleet.compute(scope), expected)
    fleet.dump(scope, "equal")
    fleet.barrier_worker()
    same(fm.aggregate("equal"), expected)
    assert fleet.resume(scope, "repeated") == 1
    scope.load_state_dict(WORLD.bcast(scope.state_dict()))
    refused("same saved state", fleet.compute, scope)


def replicas_count_once():
    fleet.init(replicas=PAIRS)
    fleet.init(timeout=60)
    scope, whole = fed(rank // 2), fed(0, 1)
    expected = whole.compute_local()
    same(fleet.compute(scope), expected)
    same(fleet.compute(scope, only="*/auc"), whole.compute_local(only="*/auc"))
    same(fleet.merged(scope).compute_local(), expected)
    same(fleet.record(scope, "run", step=1).result(), expected)
    same(fleet.compute(scope, comm=CROSSED), expected)
    same(fleet.compute(scope, comm=PAIRS), scope.compute_local())
    same(
        dict(fleet.compare(scope["bars"], scope["bars"])),
        dict(fleet.compare(whole["bars"], whole["bars"], comm=MPI.COMM_SELF)),
    )
    built_in = [name for name in NAMES if CASES[name].built_in]
    fleet.dump(fed(rank // 2, names=built_in), "once")
    fleet.checkpoint(scope, "saved", step=1)
    same(fleet.compute_async(scope, reset=True).result(), expected)
    assert scope["auc"].compute_local()["count"] == 0
    same(fm.aggregate("once"), fed(0, 1, names=built_in).compute_local())

    assert fleet.resume(scope, "saved") == 1
    same(scope.compute_local(), fed(rank // 2).compute_local())
    for other in (CROSSED, WORLD, MPI.COMM_SELF):
        fleet.init(replicas=other)
        assert fleet.resume(scope, "saved") == 1
        same(fleet.compute(scope), expected)


def numbers_count_once():
    fleet.init(replicas=PAIRS)
    assert list(fleet.shard(5)) == [[0, 2, 4], [1, 3]][rank // 2]
    assert fleet.shard_mask(3).tolist() == [True, rank < 2]
    assert (fleet.sum(rank), fleet.sum(0.5), fleet.max(rank), fleet.min(-rank)) == (2, 1.0, 3, -3)
    assert fleet.sum([1, rank]).tolist() == fleet.util.all_reduce([1, rank]).tolist() == [2, 2]
    assert (fleet.acc(rank, 10), fleet.sum(1, util=CROSSED)) == (0.1, 2)
    assert fleet.auc([rank % 2, 1], [1, 0]) == 1
    scope = fm.Scope({"window": fm.Windowed(fm.Sliced(fm.Quantiles()), 2)})
    scope.counter("peak", reduce="max").update(rank)
    scope.counter("steps").update(1)
    scope["window"].update([rank], by=["a"])
    fleet.dump(scope, "extremes")
    for figures in (fleet.compute(scope), fleet.merged(scope).compute_local(), fm.aggregate("extremes")):
        assert [figures[name] for name in ("peak", "steps", "window/a/max", "window/count")] == [3, 2, 3, 2]


def wrong_replicas_are_refused():
    metric = fm.Mean()
    metric.update([1.0] * (rank == 3))
    refused("Rank 3 has rows that rank 2 lacks.*pipeline", fleet.compute, metric)
    fleet.dump(metric, "lost")
    fleet.barrier_worker()
    refused("00003.npz was saved without its rows. Rank 3 has rows that rank 2 lacks", fm.aggregate, "lost")
    refused("same rows", fleet.compute, fed(0, names=["auc"]))
    refused("not all of those say the same", fleet.init, replicas=PAIRS if rank else CROSSED)
    for bad in (True, 2, MPI.COMM_NULL):
        refused("It must be the ranks", fleet.init, replicas=bad, kind=fm.InputError)
    assert fleet.sum(1) == 2


fleet.init(timeout=60)
for step in (
    repeats_are_refused,
    a_window_slides_past_equal_rows,
    equal_rows_all_count,
    replicas_count_once,
    numbers_count_once,
    wrong_replicas_are_refused,
):
    step()
    if rank == 0:
        print(step.__name__, flush=True)
