"""What ExactAUC stores of 10^7 float32 rows, and a rank's peak while it updates and computes."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import added_megabytes, clicks, head, marked, row

RANK, SIZE = fleet.worker_index(), fleet.worker_num()
ROWS, BATCH = 10**7 // SIZE, 5000
SCORES: dict[str, Callable[[Any], Any]] = {
    "ordinary scores": lambda p: p,
    "99% equal": lambda p: np.where(np.arange(len(p)) % 100, np.float32(0.1), p),
    "a range a rank": lambda p: p - np.float32(RANK),
}


def filled(change: Callable[[Any], Any]) -> fm.ExactAUC:
    metric = fm.ExactAUC()
    for start in range(0, ROWS, BATCH):
        p, y = clicks(BATCH, RANK * ROWS + start)
        metric.update(change(p), y)
    return metric


def fill_and_compute(change: Callable[[Any], Any]) -> None:
    fleet.compute(filled(change))


if __name__ == "__main__":
    fleet.compute(fm.ExactAUC())
    if SIZE == 1:
        head("ranks", "bytes stored a row", *(f"peak, {name}" for name in SCORES))
    clicks(1)
    tracemalloc.start()
    kept = filled(SCORES["ordinary scores"])
    stored = tracemalloc.get_traced_memory()[0] / ROWS
    tracemalloc.stop()
    del kept
    peaks = [f"{added_megabytes(partial(fill_and_compute, change)):.0f} MB" for change in SCORES.values()]
    row(SIZE, marked(f"{stored:.2f}", stored <= 6), *peaks)
