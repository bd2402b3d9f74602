"""Global figures. This is the only module that knows that there are other ranks.

Every rank makes the collective calls in the same order, and gets the same answer, bit for bit. A call is collective
unless it says that it is local or writes only this rank's file. Importing, updating and dumping never start MPI.
"""

from __future__ import annotations

import math as _math
import numbers as _numbers
import typing as _typing

from ._base import errors as _errors
from ._jobs import birth as _birth  # noqa: F401 (It notes when the job started.)
from ._jobs import compute as _compute
from ._jobs import paddle_functions as _functions
from ._jobs import paddle_util as _util
from ._kernels import formulas as _formulas
from ._launch import patience as _patience
from ._transport import world as _world

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from concurrent.futures import Future
    from os import PathLike
    from pathlib import Path
    from typing import Literal

    from numpy.typing import ArrayLike

    from ._base.types import Array, Figures
    from ._core.metric import Metric
    from ._core.scope import Scope
    from ._explain.explanation import Explanation
    from ._figures.comparison import Compared
    from ._inputs.padding import B, Unpadded
    from ._jobs.compute import X
    from ._launch.frameworks import Ranks

__all__ = [
    "acc",
    "auc",
    "barrier_worker",
    "checkpoint",
    "compare",
    "compute",
    "compute_async",
    "dump",
    "explain",
    "finish",
    "init",
    "is_first_worker",
    "mae",
    "max",
    "merged",
    "min",
    "mse",
    "record",
    "restore",
    "resume",
    "rmse",
    "shard",
    "shard_mask",
    "sum",
    "unpadded",
    "util",
    "worker_index",
    "worker_num",
]

util = _util.Util()


def _comm_or_util(given: object) -> object:
    return None if given is util else given


def init(
    comm: Ranks | None = None,
    *,
    replicas: Ranks | Literal[False] | None = None,
    timeout: float = 1800.0,
    warn_after: float = 60.0,
) -> None:
    """Join the other ranks. The first collective call does it too, but until then a missing rank cannot be named.

    Calling it again sets both times anew. Another `comm` is then an error.

    Args:
        comm: The job's ranks: an mpi4py communicator, a torch process group, or a `DeviceMesh` of one dimension. By
            default, all that the launcher started.
        replicas: The ranks that hold the same rows as this one, as under tensor parallelism, in any of those forms.
            Only the first of them then adds to any sum, and all get one `shard`. Every rank passes its own group.
            False says that no rank is a replica, so that equal rows all count. It holds until it is given again.
        timeout: The seconds after which a rank that waits raises `RankError`.
        warn_after: The seconds after which it warns, and names the ranks that it waits for.

    Example:
        >>> fleet.init(timeout=600)
    """
    for name, seconds in (("timeout", timeout), ("warn_after", warn_after)):
        if not isinstance(seconds, _numbers.Real) or not seconds > 0:
            raise _errors.InputError(f"{name} is {seconds!r}. It must be a positive number of seconds.")
    _world.require_same_comm(comm)
    _patience.PATIENCE.timeout, _patience.PATIENCE.warn_after = float(timeout), float(warn_after)
    _world.init(comm)
    if replicas is not None:
        _world.name_replicas(replicas)


def worker_index() -> int:
    """Give this rank's number, from 0. It is local, so one rank may call it alone.

    Example:
        >>> fleet.worker_index()
        0
    """
    return _world.index()


def worker_num() -> int:
    """Give the number of ranks. It is local.

    Example:
        >>> fleet.worker_num()
        1
    """
    return _world.place()[1]


def is_first_worker() -> bool:
    """Say whether this is rank 0. It is local.

    Example:
        >>> fleet.is_first_worker()
        True
    """
    return _world.is_first()


@_world.collective
def barrier_worker() -> None:
    """Wait for every rank, and for this rank's calls in flight.

    Example:
        >>> fleet.barrier_worker()
    """
    util.barrier()


@_world.collective
def sum(input: ArrayLike, scope: object = None, util: object = None) -> Array:
    """Give the sum over the ranks, element by element: float64 if any rank gave floats, and otherwise int64.

    Args:
        input: A number, an array or a tensor, of one shape on all ranks. Or a Paddle Variable, or a name such as
            `"click/stat_pos"`.
        scope: Where a name or a Variable is looked up: a `Scope`, a mapping or a Paddle scope. The default is
            `fm.global_scope()`, and then Paddle's.
        util: The ranks, if they are not the job's: a `comm` as for `init`, Paddle's `fleet.util`, or any object
            with its `all_reduce(array, mode)`, whose checks are then its own.

    Example:
        >>> fleet.sum([1, 2]).tolist()
        [1, 2]
    """
    return _functions.reduce_values("sum", input, scope, _comm_or_util(util), "fleet.sum")


@_world.collective
def max(input: ArrayLike, scope: object = None, util: object = None) -> Array:
    """Give the greatest over the ranks, element by element. A NaN on any rank gives NaN.

    Args:
        input: Numbers or their name, as for `sum`.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> float(fleet.max(0.25))
        0.25
    """
    return _functions.reduce_values("max", input, scope, _comm_or_util(util), "fleet.max")


@_world.collective
def min(input: ArrayLike, scope: object = None, util: object = None) -> Array:
    """Give the least over the ranks, element by element. A NaN on any rank gives NaN.

    Args:
        input: Numbers or their name, as for `sum`.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> float(fleet.min(0.25))
        0.25
    """
    return _functions.reduce_values("min", input, scope, _comm_or_util(util), "fleet.min")


@_world.collective
def auc(stat_pos: ArrayLike, stat_neg: ArrayLike, scope: object = None, util: object = None) -> float:
    """Give the global AUC, from this rank's bucket counts of each class.

    It is the chance that a positive is in a higher bucket than a negative, where one bucket counts half. If no rank
    has one of the classes it is 0.5, as in Paddle, with a `RuntimeWarning`.

    Args:
        stat_pos: The positives in each bucket, lowest scores first, of shape (B,) or (1, B). Or their name.
        stat_neg: The negatives, likewise.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> fleet.auc([0, 1, 1], [1, 1, 0])
        0.875
    """
    both = _functions.reduce_histograms(stat_pos, stat_neg, scope, _comm_or_util(util))
    area = _formulas.auc(both[0], both[1])
    if _math.isnan(area):
        missing = "negative" if both[0].any() else "positive"
        _errors.warn(
            f"No rank has a {missing} row, so the AUC is undefined. fleet.auc gives 0.5, as Paddle does."
        )
        return 0.5
    return area


@_world.collective
def mae(abserr: ArrayLike, total_ins_num: ArrayLike, scope: object = None, util: object = None) -> float:
    """Give the global mean absolute error: the sum of `abserr` over the sum of `total_ins_num`.

    Each sum is one number, or its name, and may not be negative or NaN. With no rows on any rank the result is NaN,
    with a `RuntimeWarning`.

    Args:
        abserr: This rank's sum of absolute errors.
        total_ins_num: This rank's number of rows.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> fleet.mae(3.0, 4)
        0.75
    """
    sums = {"abserr": abserr, "total_ins_num": total_ins_num}
    return _functions.reduce_ratio("fleet.mae", sums, scope, _comm_or_util(util))


@_world.collective
def mse(sqrerr: ArrayLike, total_ins_num: ArrayLike, scope: object = None, util: object = None) -> float:
    """Give the global mean squared error: the sum of `sqrerr` over the sum of `total_ins_num`.

    Each sum is one number, or its name, and may not be negative or NaN. With no rows on any rank the result is NaN,
    with a `RuntimeWarning`.

    Args:
        sqrerr: This rank's sum of squared errors.
        total_ins_num: This rank's number of rows.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> fleet.mse(9.0, 4)
        2.25
    """
    sums = {"sqrerr": sqrerr, "total_ins_num": total_ins_num}
    return _functions.reduce_ratio("fleet.mse", sums, scope, _comm_or_util(util))


@_world.collective
def rmse(sqrerr: ArrayLike, total_ins_num: ArrayLike, scope: object = None, util: object = None) -> float:
    """Give the square root of `mse`.

    Args:
        sqrerr: This rank's sum of squared errors.
        total_ins_num: This rank's number of rows.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> fleet.rmse(9.0, 4)
        1.5
    """
    sums = {"sqrerr": sqrerr, "total_ins_num": total_ins_num}
    return _math.sqrt(_functions.reduce_ratio("fleet.rmse", sums, scope, _comm_or_util(util)))


@_world.collective
def acc(correct: ArrayLike, total: ArrayLike, scope: object = None, util: object = None) -> float:
    """Give the global accuracy: the sum of `correct` over the sum of `total`.

    Each sum is one number, or its name, and may not be negative or NaN. With no rows on any rank the result is NaN,
    with a `RuntimeWarning`.

    Args:
        correct: This rank's number of correct rows.
        total: This rank's number of rows.
        scope: Where a name is looked up, as for `sum`.
        util: The ranks, as for `sum`.

    Example:
        >>> fleet.acc(3, 4)
        0.75
    """
    return _functions.reduce_ratio(
        "fleet.acc", {"correct": correct, "total": total}, scope, _comm_or_util(util)
    )


@_world.collective
def compute(
    x: Metric | Scope,
    *,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    expect_count: int | Mapping[str, int] | None = None,
    comm: Ranks | None = None,
) -> Figures:
    """Give the global figures of a metric or a scope, as a flat dict of ints and floats.

    A figure that is undefined is NaN. Ranks that were fed the same rows, or hold the same saved state, are a
    `MismatchError`.

    Args:
        x: A metric or a scope.
        reset: Whether to empty `x` too. All ranks do, or none does.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.
        expect_count: The `count` that each metric must have, or a dict of them for some metrics of a scope, by name.
            Any other is a `MismatchError` on every rank.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> metric = fm.Accuracy()
        >>> metric.update([1, 0, 1, 1], [1, 1, 1, 1])
        >>> fleet.compute(metric, reset=True)
        {'acc': 0.75, 'count': 4}
    """
    return _compute.compute(x, reset, only, min_count, expect_count, _world.link(comm))


@_world.collective
def compare(
    baseline: Metric | Scope,
    candidate: Metric | Scope,
    *,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    different_rows: bool = False,
    comm: Ranks | None = None,
) -> Compared:
    """Say how the global figures of a candidate differ from those of a baseline.

    Each figure that both have gives `<figure>/baseline`, `/candidate` and `/diff`. With `ErrorBars` it also gives
    the paired `/low`, `/high`, `/p` and `/detectable`, and a verdict in the result's `verdicts`.

    Args:
        baseline: A metric or a scope.
        candidate: One that is built alike, and was fed the other model's predictions.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.
        different_rows: Says that the two are separate samples of one traffic, as in an A/B test. Without it, rows,
            units, labels, weights or slices that differ are a `MismatchError`.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> old, new = fm.ErrorBars(fm.Accuracy()), fm.ErrorBars(fm.Accuracy())
        >>> row, label = np.arange(1000), np.ones(1000, int)
        >>> old.update((row % 2 > 0).astype(int), label, unit=row)
        >>> new.update((row % 4 > 0).astype(int), label, unit=row)
        >>> compared = fleet.compare(old, new)
        >>> compared["acc/diff"], compared.verdicts["acc"]
        (0.25, 'better')
    """
    from ._jobs.compare import compare

    return compare(baseline, candidate, only, min_count, different_rows, _world.link(comm))


@_world.collective
def explain(
    x: Metric | Scope,
    candidate: Metric | Scope | None = None,
    *,
    figure: str | None = None,
    comm: Ranks | None = None,
) -> Explanation:
    """The segments in which one model is bad, or those that moved a figure from a baseline to a candidate.

    It gives a list with a dict for each finding, the greatest effect first, and `print` puts that in words. Where
    there is nothing to find, the list is empty at least 95 times in 100. The two sides may have different rows.

    Args:
        x: A `Segments`, or a scope that holds one. With a candidate, this is the baseline.
        candidate: The other side, built the same way.
        figure: The figure to explain, such as `"click/logloss"`. By default it is the metric's main one.
        comm: The ranks that take part. By default all do.

    Example:
        >>> old, new = fm.Segments(fm.Mean(), by="app"), fm.Segments(fm.Mean(), by="app")
        >>> for metric, app in ((old, np.arange(4000) % 4), (new, np.minimum(np.arange(6000) % 6, 3))):
        ...     metric.update(1 + 4 * (app == 3), app=app)
        >>> [(each["kind"], each["segment"], round(each["effect"], 6)) for each in fleet.explain(old, new)]
        [('mix', {'app': 3}, 1.0)]
    """
    from ._explain import explaining

    return explaining.explain(x, candidate, figure, _world.link(comm))


@_world.collective
def compute_async(
    x: Metric | Scope,
    *,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Ranks | None = None,
) -> Future[Figures]:
    """Give at once a `concurrent.futures.Future` of what `compute` would give of the state as it is now.

    It waits for no rank, though every rank makes the call. Errors come through the future.

    Args:
        x: A metric or a scope.
        reset: Whether to empty `x` too. If the call fails, the rows are put back.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> future = fleet.compute_async(metric)
        >>> metric.update(50.0)
        >>> future.result()["mean"]
        2.0
    """
    from ._jobs import in_flight

    return in_flight.start(in_flight.Errand(), x, reset, only, min_count, comm)


@_world.collective
def record(
    x: Metric | Scope,
    run: str | PathLike[str],
    *,
    step: int,
    config: Mapping[str, object] | None = None,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Ranks | None = None,
) -> Future[Figures]:
    """As `compute_async`, and rank 0 adds the figures to a run, for `fm.history` and the live page.

    Args:
        x: A metric or a scope.
        run: The run's folder.
        step: The same on all ranks, and above the last at which these figures were recorded.
        config: The run's settings, which the page shows beside its figures.
        reset: Whether to empty `x` too, so that each entry has only its own rows.
        only: A glob such as `"*/auc"`, or a list of them. Other figures are not computed.
        min_count: Leaves out slices with fewer rows over all ranks.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> fleet.record(metric, "runs/first", step=1, config={"lr": 0.01}).result()["mean"]
        2.0
        >>> fleet.finish("runs/first")
    """
    from ._jobs import in_flight, record

    return in_flight.start(record.Recording(run, step, reset, config), x, reset, only, min_count, comm)


@_world.collective
def finish(directory: str | PathLike[str], *, error: BaseException | str | None = None) -> None:
    """End a run, and let other processes write to a run, a dump or a folder of checkpoints. Exiting does both too.

    For a run, every rank makes this call. When it returns, all entries are on disk and the run shows as finished,
    whatever this process does next.

    Args:
        directory: A folder that was given to `record`, `dump` or `checkpoint`.
        error: Why the run failed. The call then waits for no other rank, and rank 0's text is shown.

    >>> import tempfile
    >>> import fleetmetrics as fm
    >>> with tempfile.TemporaryDirectory() as run:
    ...     _ = record(fm.Mean(), run, step=1)
    ...     finish(run)
    ...     [row["step"] for row in fm.history(run)]
    [1]
    """
    from ._jobs.finish import finish

    finish(directory, error)


@_world.collective
def merged(x: X, *, comm: Ranks | None = None) -> X:
    """Give a global copy of a metric or a scope, for its curves and raw state.

    `fleet` refuses to reduce or dump the copy again. If the metric keeps rows, it holds those of every rank.

    Args:
        x: A metric or a scope.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> metric = fm.Classification(2)
        >>> metric.update([0, 1, 1], [0, 0, 1])
        >>> fleet.merged(metric).confusion_matrix().tolist()
        [[1.0, 1.0], [0.0, 1.0]]
    """
    return _compute.merged(x, _world.link(comm))


def dump(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int | None = None,
    overwrite: bool = False,
    comm: Ranks | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Path:
    """Write this rank's state to one .npz file, and give its path. It waits for no rank.

    Args:
        x: A metric or a scope.
        directory: The dump's folder, which gets a file from each rank.
        step: A number to keep with it, the same on all ranks.
        overwrite: Whether to replace an earlier dump. If that had more ranks, rank 0 removes their files.
        comm: The ranks, as for `init`, if they are not the job's.
        rank: This process's number, where the processes never meet, as in a job array.
        world_size: The number of those processes. It goes with `rank`.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> fleet.dump(metric, "stats/day-1").name
        'rank-00000.npz'
    """
    from ._jobs import dumps

    return dumps.dump(x, directory, step, overwrite, dumps.place(comm, rank, world_size))


def restore(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    comm: Ranks | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> int | None:
    """Replace the state of `x` with this rank's share of a dump of any world size, and give its step. It is local.

    Args:
        x: A metric or a scope, built as the dumped one was.
        directory: The dump's folder.
        comm: The ranks, as for `init`, if they are not the job's.
        rank: This process's number, where the processes never meet, as in a job array.
        world_size: The number of those processes. It goes with `rank`.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> _ = fleet.dump(metric, "stats/day-1", step=7)
        >>> fleet.restore(again := fm.Mean(), "stats/day-1"), again.compute_local()["mean"]
        (7, 2.0)
    """
    from ._jobs import dumps

    return dumps.restore(x, directory, dumps.place(comm, rank, world_size))


def checkpoint(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int,
    keep: int = 2,
    comm: Ranks | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Path:
    """Write this rank's file of a checkpoint, and give its path.

    It waits only for the entries that `record` has in flight, so that a run has every step that was saved.

    Args:
        x: A metric or a scope.
        directory: The folder of this job's checkpoints.
        step: The same on all ranks, and higher each time.
        keep: An older step is removed only once this many newer ones are whole.
        comm: The ranks, as for `init`, if they are not the job's.
        rank: This process's number, where the processes never meet, as in a job array.
        world_size: The number of those processes. It goes with `rank`.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> fm.aggregate(fleet.checkpoint(metric, "ckpt", step=100).parent)["mean"]
        2.0
    """
    from ._jobs import dumps
    from ._jobs.checkpoint import checkpoint

    return checkpoint(x, directory, step, keep, dumps.place(comm, rank, world_size))


@_world.collective
def resume(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int | None = None,
    comm: Ranks | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> int | None:
    """Restore the newest whole checkpoint, and give its step. With none yet, give None and leave `x` alone.

    The world size may have changed. Every rank makes this call, which is collective unless `rank` is passed.

    Args:
        x: A metric or a scope, built as the saved one was.
        directory: The folder that `checkpoint` wrote to.
        step: The step to restore in place of the newest, such as that of the model's own checkpoint.
        comm: The ranks, as for `init`, if they are not the job's.
        rank: This process's number, where the processes never meet, as in a job array.
        world_size: The number of those processes. It goes with `rank`.

    Example:
        >>> metric = fm.Mean()
        >>> metric.update([1.0, 3.0])
        >>> _ = fleet.checkpoint(metric, "ckpt", step=100)
        >>> fleet.resume(fm.Mean(), "ckpt")
        100
    """
    from ._jobs.resume import resume

    return resume(x, directory, step, comm, rank, world_size)


def shard(n: int, *, comm: Ranks | None = None) -> range:
    """Give this rank's share of `range(n)`, with no repeats. It is local, and serves as a PyTorch sampler.

    Shares differ in length by up to one, so a rank may have one batch fewer. Make collective calls after the loop.

    Args:
        n: The number of rows of all ranks.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> list(fleet.shard(3))
        [0, 1, 2]
    """
    from ._inputs.arrays import whole_number

    rank, size = _world.place_in_data(comm)
    return range(rank, whole_number(n, "n", 0), size)


def shard_mask(n: int, *, chunk: int = 1, comm: Ranks | None = None) -> Array:
    """Give a bool for each row that a padding loader gives this rank, in order. It is False where a row is a repeat.

    Pass each batch's part of the mask as `weight`. It is local.

    Args:
        n: The number of rows of all ranks.
        chunk: How many rows the loader deals to each rank in turn: 1 for PyTorch's DistributedSampler, and a rank's
            batch for Accelerate.
        comm: The ranks, as for `init`, if they are not the job's.

    Example:
        >>> fleet.shard_mask(3).tolist()
        [True, True, True]
    """
    from ._inputs.dealing import real_rows

    return real_rows(n, chunk, *_world.place_in_data(comm))


def unpadded(loader: Iterable[B]) -> Unpadded[B]:
    """Give each batch of a loader with a bool for each row, which is False for the repeats that pad a rank's share.

    Pass the bools as `weight`. It is local: it reads the loader's own settings, and a loader whose repeats it cannot
    tell is an `InputError`.

    Args:
        loader: A PyTorch `DataLoader`, with or without a `DistributedSampler`, one that Accelerate has prepared, or
            a list of batches.

    >>> import fleetmetrics as fm
    >>> metric = fm.Mean()
    >>> for losses, is_real in unpadded([[1.0, 2.0], [6.0]]):
    ...     metric.update(losses, weight=is_real)
    >>> compute(metric)["mean"]
    3.0
    """
    from ._inputs.padding import Unpadded

    return Unpadded(loader)
