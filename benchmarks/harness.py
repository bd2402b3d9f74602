"""Data, timing and tables."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetmetrics import fleet

Work = Callable[[], object]


def clicks(rows: int, seed: int = 0) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Calibrated scores whose log-odds are normal, with a click rate of about 15%."""
    rng = np.random.default_rng(seed)
    scores = 1 / (1 + np.exp(2 - rng.standard_normal(rows, np.float32)))
    return scores.astype(np.float32), (rng.random(rows, np.float32) < scores).astype(np.int64)


def require_close(ours: Any, theirs: Any, tolerance: float) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=False)


def _seconds(work: Work, calls: int) -> float:
    fleet.barrier_worker()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return float(fleet.max((time.perf_counter() - start) / calls))  # The slowest rank's.


def in_turn(*works: Work, rounds: int = 21) -> list[float]:
    """Give the median seconds of each work. They alternate, so that a drifting machine hits all alike."""
    calls = [
        max(1, int(0.02 / min(_seconds(work, 1), _seconds(work, 1) if rounds > 5 else 9))) for work in works
    ]
    times = [[_seconds(work, count) for work, count in zip(works, calls, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def duration(seconds: float) -> str:
    scale, unit = next(
        (s, u) for s, u in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")) if seconds * s >= 0.9995
    )
    return f"{seconds * scale:.3g} {unit}"


def row(*cells: object) -> None:
    if fleet.is_first_worker():
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def marked(target: str, is_met: Any) -> str:
    return target if is_met else f"{target} **missed**"


def race_head() -> None:
    head("work", "ours", "peer", "ratio", "target", "limit", "ours / limit")


def race_row(name: str, target: float, seconds: Sequence[float]) -> None:
    ours, peer, limit = seconds
    verdict = marked(f"{target:.3g}x", peer / ours >= target)
    row(
        name,
        duration(ours),
        duration(peer),
        f"{peer / ours:.3g}x",
        verdict,
        duration(limit),
        f"{ours / limit:.3g}",
    )


def read_once(*arrays: NDArray[Any]) -> Work:
    """The least that any update can cost: one vectorised pass over its bytes."""
    words = np.concatenate([array.reshape(-1).view(np.uint32) for array in arrays])
    return words.argmax if words.size < 2**16 else words.max


def _status_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(field + ":")[2].split()[0]) * 1024 / 1e6


def added_megabytes(work: Work) -> float:
    """How far `work` raises the resident memory at its peak, on the rank where that is most."""
    import ctypes

    ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed earlier would hide the rise.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_megabytes("VmRSS")
    work()
    return float(fleet.max(_status_megabytes("VmHWM") - before))
