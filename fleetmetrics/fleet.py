"""Global figures. This is the only module that knows that there are other ranks.

Every rank makes the collective calls in the same order, and gets the same answer.
"""

from __future__ import annotations

import math as _math
import numbers as _numbers
import typing as _typing

from . import _errors, _formulas
from ._jobs import birth as _birth  # noqa: F401 (It notes when the job started.)
from ._jobs import compute as _compute
from ._jobs import paddle_functions as _functions
from ._jobs import paddle_util as _util
from ._launch import patience as _patience
from ._transport import world as _world

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable
    from concurrent.futures import Future
    from os import PathLike
    from pathlib import Path
    from typing import Any

    from ._engine.metric import Metric
    from ._engine.scope import Scope
    from ._figures.comparison import Compared
    from ._jobs.compute import X
    from ._types import Array, Figures

__all__ = [
    "acc",
    "auc",
    "barrier_worker",
    "checkpoint",
    "compare",
    "compute",
    "compute_async",
    "dump",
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
    "util",
    "worker_index",
    "worker_num",
]

util = _util.Util()


def _comm_or_util(given: Any) -> Any:
    return None if given is util else given


def init(comm: Any = None, *, timeout: float = 1800.0, warn_after: float = 60.0) -> None:
    """Join the other ranks. It is optional, since the first collective call does it.

    A rank that waits warns after `warn_after` seconds, and raises RankError after `timeout`. Calling this
    again sets both anew.
    """
    for name, seconds in (("timeout", timeout), ("warn_after", warn_after)):
        if not isinstance(seconds, _numbers.Real) or not seconds > 0:
            raise _errors.InputError(f"{name} is {seconds!r}. It must be a positive number of seconds.")
    _world.require_same_comm(comm)
    _patience.PATIENCE.timeout, _patience.PATIENCE.warn_after = float(timeout), float(warn_after)
    _world.init(comm)


def worker_index() -> int:
    """This rank's number, from 0. It is local, so one rank may call it alone."""
    return _world.index()


def worker_num() -> int:
    """The number of ranks. It is local."""
    return _world.place()[1]


def is_first_worker() -> bool:
    """Whether this is rank 0. It is local."""
    return _world.is_first()


def barrier_worker() -> None:
    """Wait for every rank."""
    util.barrier()


def sum(input: Any, scope: Any = None, util: Any = None) -> Array:
    """The sum over the ranks, element by element: int64 for integers and bools, and otherwise float64."""
    return _functions.reduce_values("sum", input, scope, _comm_or_util(util), "fleet.sum")


def max(input: Any, scope: Any = None, util: Any = None) -> Array:
    """The greatest over the ranks, element by element. A NaN on any rank gives NaN."""
    return _functions.reduce_values("max", input, scope, _comm_or_util(util), "fleet.max")


def min(input: Any, scope: Any = None, util: Any = None) -> Array:
    """The least over the ranks, element by element. A NaN on any rank gives NaN."""
    return _functions.reduce_values("min", input, scope, _comm_or_util(util), "fleet.min")


def auc(stat_pos: Any, stat_neg: Any, scope: Any = None, util: Any = None) -> float:
    """The global AUC, from this rank's bucket counts of each class, lowest scores first."""
    both = _functions.reduce_histograms(stat_pos, stat_neg, scope, _comm_or_util(util))
    area = _formulas.auc(both[0], both[1])
    if _math.isnan(area):
        missing = "negative" if both[0].any() else "positive"
        _errors.warn(
            f"No rank has a {missing} row, so the AUC is undefined. fleet.auc gives 0.5, as Paddle does."
        )
        return 0.5
    return area


def mae(abserr: Any, total_ins_num: Any, scope: Any = None, util: Any = None) -> float:
    """The global mean absolute error, from this rank's sum of absolute errors and its number of rows."""
    sums = {"abserr": abserr, "total_ins_num": total_ins_num}
    return _functions.reduce_ratio("fleet.mae", sums, scope, _comm_or_util(util))


def mse(sqrerr: Any, total_ins_num: Any, scope: Any = None, util: Any = None) -> float:
    """The global mean squared error, from this rank's sum of squared errors and its number of rows."""
    sums = {"sqrerr": sqrerr, "total_ins_num": total_ins_num}
    return _functions.reduce_ratio("fleet.mse", sums, scope, _comm_or_util(util))


def rmse(sqrerr: Any, total_ins_num: Any, scope: Any = None, util: Any = None) -> float:
    """The square root of the global mean squared error."""
    sums = {"sqrerr": sqrerr, "total_ins_num": total_ins_num}
    return _math.sqrt(_functions.reduce_ratio("fleet.rmse", sums, scope, _comm_or_util(util)))


def acc(correct: Any, total: Any, scope: Any = None, util: Any = None) -> float:
    """The global accuracy, from this rank's number of correct rows and of all rows."""
    return _functions.reduce_ratio(
        "fleet.acc", {"correct": correct, "total": total}, scope, _comm_or_util(util)
    )


def compute(
    x: Metric | Scope,
    *,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Any = None,
) -> Figures:
    """The global figures of a metric or a scope. `reset=True` also empties it, unless the call fails.

    `only` is a glob or a list of them, and `min_count` leaves out slices with fewer rows over all ranks.
    """
    return _compute.compute(x, reset, only, min_count, _world.link(comm))


def compare(
    baseline: Metric | Scope,
    candidate: Metric | Scope,
    *,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Any = None,
) -> Compared:
    """For each global figure that both have: `<figure>/baseline`, `/candidate` and `/diff`.

    With error bars it also has the paired `/low`, `/high` and `/p`, and a verdict in the result's `verdicts`.
    """
    from ._jobs.compare import compare

    return compare(baseline, candidate, only, min_count, _world.link(comm))


def compute_async(
    x: Metric | Scope,
    *,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Any = None,
) -> Future[Figures]:
    """As `compute`, of the state as it is now, but it waits for no rank. Errors come through the future."""
    from ._jobs import in_flight

    return in_flight.start(in_flight.Errand(), x, reset, only, min_count, comm)


def record(
    x: Metric | Scope,
    run: str | PathLike[str],
    *,
    step: int,
    reset: bool = False,
    only: str | Iterable[str] | None = None,
    min_count: int = 0,
    comm: Any = None,
) -> Future[Figures]:
    """As `compute_async`, and rank 0 adds the figures to the folder `run`, for `fm.history` and the live page."""
    from ._jobs import in_flight, record

    return in_flight.start(record.Recording(run, step), x, reset, only, min_count, comm)


def merged(x: X, *, comm: Any = None) -> X:
    """A global copy of a metric or a scope, for its curves and raw state."""
    return _compute.merged(x, _world.link(comm))


def dump(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int | None = None,
    overwrite: bool = False,
    comm: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Path:
    """Write this rank's state to one .npz file in `directory`, and give its path. It waits for nobody."""
    from ._jobs import dumps

    return dumps.dump(x, directory, step, overwrite, dumps.place(comm, rank, world_size))


def restore(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    comm: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> int | None:
    """Replace the state of `x` with this rank's share of a dump of any world size, and give its step."""
    from ._jobs import dumps

    return dumps.restore(x, directory, dumps.place(comm, rank, world_size))


def checkpoint(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int,
    keep: int = 2,
    comm: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Path:
    """Write this rank's file of the checkpoint of `step`, and give its path. It waits for nobody.

    An older step is removed only once `keep` newer ones are whole.
    """
    from ._jobs import dumps
    from ._jobs.checkpoint import checkpoint

    return checkpoint(x, directory, step, keep, dumps.place(comm, rank, world_size))


def resume(
    x: Metric | Scope,
    directory: str | PathLike[str],
    *,
    step: int | None = None,
    comm: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> int | None:
    """Restore the newest whole checkpoint, or that of `step`, and give its step. With none yet, give None.

    The world size may have changed. Every rank makes this call, which is collective unless `rank` is passed.
    """
    from ._jobs.resume import resume

    return resume(x, directory, step, comm, rank, world_size)


def shard(n: int, *, comm: Any = None) -> range:
    """This rank's share of `range(n)`, with no repeats. It is local, and serves as a PyTorch sampler."""
    from ._inputs.arrays import whole_number

    rank, size = _world.place(comm)
    return range(rank, whole_number(n, "n", 0), size)


def shard_mask(n: int, *, chunk: int = 1, comm: Any = None) -> Array:
    """A bool for each row that a padding loader gives this rank, in order. It is False where a row is a repeat.

    The loader deals `n` rows to the ranks in turn, `chunk` at a time: 1 for PyTorch's DistributedSampler, and a
    rank's batch for Accelerate. Pass each batch's part of the mask as `weight`. It is local.
    """
    from ._inputs.dealing import real_rows

    return real_rows(n, chunk, *_world.place(comm))
