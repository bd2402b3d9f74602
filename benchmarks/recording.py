"""What `fleet.record` costs a job: on 2 ranks whose steps wait, and on 1 that computes and has a core to spare."""

import itertools
import statistics
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from mpi4py import MPI

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import Work, clicks, duration, head, marked, row
from .workloads import twenty_metrics

WORLD = MPI.COMM_WORLD
STEP_SECONDS, STEPS, TURNS = 0.02, 50, 3


def median_seconds(work: Work) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=STEPS))


def recorder(scope: fm.Scope, run: Path, reset: bool = False) -> Work:
    steps = itertools.count()
    return lambda: fleet.record(scope, run, step=next(steps), reset=reset)


def require_recorded(scope: fm.Scope, run: Path, steps: int) -> None:
    expected = fleet.compute(scope)
    fleet.barrier_worker()
    rows = fm.history(run)
    assert len(rows) == steps and all(
        each[name] == expected[name] for each in rows for name in ("auc0/auc", "mean4/count")
    )


def hold(scope: fm.Scope, run: Path) -> None:
    """Rank 0's time in each call. The calls follow each other at once, for both kinds alike."""
    blocking, recording, record = [], [], recorder(scope, run)
    for _ in range(TURNS):
        fleet.barrier_worker()
        blocking.append(median_seconds(partial(fleet.compute, scope)))
        time.sleep(1.0 * WORLD.rank)
        recording.append(median_seconds(record))
    require_recorded(scope, run, TURNS * STEPS)
    ours, limit = statistics.median(recording), statistics.median(blocking)
    target = marked(f"a blocking `compute` with nobody late, {duration(limit)}", ours <= limit)
    row("time that `record` holds a rank while the other is 1 s late", duration(ours), target)


def matrix_step() -> Work:
    """A product of matrices that takes about STEP_SECONDS."""
    right, trial = np.ones((512, 512)), np.ones((256, 512))
    left = np.ones((int(256 * STEP_SECONDS / median_seconds(lambda: trial @ right)), 512))
    return partial(np.matmul, left, right, out=np.empty_like(left))


def job_seconds(step: Work, after_step: Work) -> float:
    fleet.barrier_worker()
    start = time.perf_counter()
    for _ in range(2 * STEPS):
        step()
        after_step()
    fleet.barrier_worker()  # The calls in flight count too.
    return float(fleet.max(time.perf_counter() - start))


def slow_down(scope: fm.Scope, run: Path, title: str, step: Work, reset: bool = False) -> None:
    record = recorder(scope, run, reset)
    ratios = [job_seconds(step, record) / job_seconds(step, lambda: None) for _ in range(TURNS)]
    if reset:
        counts = [each["mean0/count"] for each in fm.history(run)]
        assert counts == [WORLD.size * 4096] + [0] * (2 * TURNS * STEPS - 1)
    else:
        require_recorded(scope, run, 2 * TURNS * STEPS)
    slower = statistics.median(ratios) - 1
    row(f"slow-down of 20 ms steps that {title}", f"{slower:.2%}", marked("1%", slower <= 0.01))


if __name__ == "__main__":
    fleet.init()
    with tempfile.TemporaryDirectory() as own:
        folder, twenty = Path(WORLD.bcast(own)), twenty_metrics(*clicks(4096, WORLD.rank))
        if WORLD.size > 1:
            head("work, recording 20 metrics at every step", "ours", "target")
            hold(twenty, folder / "hold")
            wait = partial(time.sleep, STEP_SECONDS)
            slow_down(twenty, folder / "kept", "wait as on a device, 2 ranks", wait)
            slow_down(
                twenty, folder / "reset", "wait as on a device, 2 ranks, `reset=True`", wait, reset=True
            )
        else:
            slow_down(
                twenty, folder / "busy", "multiply matrices, 1 rank with a core to spare", matrix_step()
            )
        WORLD.Barrier()
