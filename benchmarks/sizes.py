"""Time and added memory on 2 ranks, at each benchmark's size and at ten times that."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import Work, added_megabytes, clicks, duration, head, in_turn, row
from .workloads import twenty_metrics, users

RANK, SIZE = fleet.worker_index(), fleet.worker_num()


def top_5(rows: int) -> Work:
    scores = np.random.default_rng(0).random((rows, 1000), np.float32)
    return partial(fm.Accuracy(k=5).update, scores, np.arange(rows) % 1000)


def update_and_compute(kind: Any, *columns: Any, **keys: Any) -> None:
    metric = kind()
    metric.update(*columns, **keys)
    fleet.compute(metric)


def grouped(rows: int) -> Work:
    group = users(rows, RANK)[: rows // SIZE]
    return partial(update_and_compute, fm.GroupedAUC, *clicks(rows // SIZE, RANK), group=group)


WORKS: dict[str, Callable[[int], Work]] = {
    "`AUC().update`, 2^20 rows": lambda times: partial(fm.AUC().update, *clicks(times * 2**20)),
    "`CTR().update`, 2^20 rows": lambda times: partial(fm.CTR().update, *clicks(times * 2**20)),
    "`Accuracy(k=5).update`, 256 rows": lambda times: top_5(times * 256),
    "`fleet.sum`, one number": lambda times: partial(fleet.sum, np.ones(times)),
    "`fleet.auc`, 4,096 buckets": lambda times: partial(fleet.auc, *np.ones((2, times * 4096))),
    "`fleet.auc`, 2^20 buckets": lambda times: partial(fleet.auc, *np.ones((2, times * 2**20))),
    "`fleet.compute`, 20 metrics": lambda times: partial(
        fleet.compute, twenty_metrics(*clicks(4096, RANK), 5 * times)
    ),
    "`ExactAUC`, 10^7 rows": lambda times: partial(
        update_and_compute, fm.ExactAUC, *clicks(times * 10**7 // SIZE, RANK)
    ),
    "`GroupedAUC`, 10^6 rows": lambda times: grouped(times * 10**6),
}

if __name__ == "__main__":
    head("work", "time", "at ten times", "memory", "at ten times")
    for name, make in WORKS.items():
        works = make(1), make(10)
        seconds = in_turn(*works, rounds=3 if "10^" in name else 9)
        row(name, *map(duration, seconds), *(f"{added_megabytes(work):.1f} MB" for work in works))
