"""Counts the collectives of each call, and the bytes that one rank hands to MPI for them."""

import math
from functools import partial
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._transport import world

from .harness import Work, clicks, duration, head, row
from .workloads import twenty_metrics, users

RANK, SIZE = fleet.worker_index(), fleet.worker_num()
#: The estimate's network: seconds for a message, and for a byte at 10 Gbit/s.
LATENCY, BYTE_SECONDS, MANY = 20e-6, 8e-10, 1024
#: The link's four operations, and the bytes that this rank puts into each.
OPERATIONS = {
    "_start_reduce": lambda values, rule: values.nbytes,
    "_start_gather": lambda block, blocks: block.nbytes,
    "_start_transpose": lambda sent, received: sent.nbytes,
    "_exchange": lambda buffers, sizes: sum(map(len, buffers)),
}


def operations_of(call: Work) -> list[tuple[str, int]]:
    link, seen = world.link(), []

    def noting(name: str, original: Any, *arguments: Any) -> Any:
        seen.append((name, OPERATIONS[name](*arguments)))  # type: ignore[no-untyped-call]
        return original(*arguments)

    for name in OPERATIONS:
        setattr(link, name, partial(noting, name, getattr(link, name)))
    call()
    for name in OPERATIONS:
        delattr(link, name)
    return seen


def estimate(operations: list[tuple[str, int]]) -> float:
    """The usual cost model of each collective, for 1,024 ranks that each hold what one holds here."""
    rounds = math.log2(MANY)
    costs = {
        "_start_reduce": lambda n: min(
            rounds * (LATENCY + n * BYTE_SECONDS), 2 * (rounds * LATENCY + n * BYTE_SECONDS)
        ),
        "_start_gather": lambda n: rounds * LATENCY + MANY * n * BYTE_SECONDS,
        "_start_transpose": lambda n: rounds * (LATENCY + MANY * 4 * BYTE_SECONDS),
        "_exchange": lambda n: MANY * LATENCY + n * BYTE_SECONDS,
    }
    return float(sum(costs[name](nbytes) for name, nbytes in operations))  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    p, y = clicks(100_000, RANK)
    sliced, exact, grouped = fm.Sliced(fm.AUC(num_thresholds=4095)), fm.ExactAUC(), fm.GroupedAUC()
    sliced.update(p, y, by=np.arange(len(p)) % 10)
    exact.update(p, y)
    grouped.update(p, y, group=users(len(p), RANK))
    calls: dict[str, Work] = {
        "`sum`, one number": partial(fleet.sum, 1),
        "`auc`, 4,096 buckets": partial(fleet.auc, *np.ones((2, 4096))),
        "20 metrics": partial(fleet.compute, twenty_metrics(p, y)),
        "`Sliced`, 10 AUCs": partial(fleet.compute, sliced),
        "`ExactAUC`": partial(fleet.compute, exact),
        "`GroupedAUC`": partial(fleet.compute, grouped),
    }
    if SIZE == 2:
        head("ranks", *calls)
    counted = [operations_of(call) for call in calls.values()]
    row(SIZE, *(f"{len(each)}; {fleet.max(sum(nbytes for _, nbytes in each)):,} B" for each in counted))
    if SIZE == 32:
        row("1,024, **estimated**", *(duration(estimate(each)) for each in counted))
