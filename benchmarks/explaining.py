"""`explain` beside two tools that search for slices, on the same rows with one broken cross. And its memory.

python -m benchmarks.explaining [ROWS]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import added_megabytes, duration, head, marked, row
from .planted import BROKEN, SHARES, Day, day

# pysubgroup asks for a numpy before 2, so it is installed apart, with none of what it asks for.
sys.path.append(str(Path(sys.prefix) / "torchrec"))

Segment = dict[str, int]
BATCH = 10_000


def losses(rows: Day) -> Any:
    return -np.log(np.where(rows.label, rows.pred, 1 - rows.pred))


def ours(rows: Day) -> list[Segment]:
    metric = fm.Segments(fm.CTR(), by=list(SHARES))
    metric.update(rows.pred, rows.label, unit=rows.unit, **rows.keys)
    return [each["segment"] for each in fleet.explain(metric, figure="logloss")]


def by_pysubgroup(rows: Day) -> list[Segment]:
    import pandas as pd
    import pysubgroup as ps

    frame = pd.DataFrame({**rows.keys, "loss": losses(rows)})
    selectors = [
        ps.EqualitySelector(name, key) for name, shares in SHARES.items() for key in range(len(shares))
    ]
    quality = ps.StandardQFNumeric(0.5)
    task = ps.SubgroupDiscoveryTask(
        frame, ps.NumericTarget("loss"), selectors, quality, result_set_size=3, depth=2
    )
    return [
        {each.attribute_name: each.attribute_value for each in found.selectors}
        for _, found, _ in ps.BeamSearch().execute(task).results
    ]


def by_sliceline(rows: Day) -> list[Segment]:
    from sliceline.slicefinder import Slicefinder

    finder = Slicefinder(alpha=0.95, k=3, max_l=2, min_sup=100, verbose=False)
    finder.fit(np.column_stack(list(rows.keys.values())), losses(rows))
    return [
        {name: int(key) for name, key in zip(SHARES, keys, strict=True) if key is not None}
        for keys in finder.top_slices_
    ]


def timed(find: Callable[[Day], list[Segment]], rows: Day, rounds: int) -> tuple[float, str]:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        found = find(rows)
        seconds.append(time.perf_counter() - start)
    said = (" and ".join(f"{name} {key}" for name, key in each.items()) for each in found)
    return float(np.median(seconds)), "; ".join(said) or "nothing"


def race(count: int) -> None:
    tools = {"fleetmetrics": (ours, 3), "pysubgroup": (by_pysubgroup, 3), "sliceline": (by_sliceline, 1)}
    broken, sound = (day(count, 0, is_broken=each, has_hard_app=False) for each in (True, False))
    head(
        "tool",
        f"{count:,} rows",
        f"with {' and '.join(f'{n} {k}' for n, k in BROKEN.items())} broken",
        "with nothing",
    )
    seconds = {}
    for name, (find, rounds) in tools.items():
        find(day(3000, 0))  # It imports what it needs.
        seconds[name], found = timed(find, broken, rounds)
        row(name, duration(seconds[name]), found, timed(find, sound, 1)[1])
    ratio = min(seconds["pysubgroup"], seconds["sliceline"]) / seconds["fleetmetrics"]
    print(f"\nThe faster peer takes {ratio:.3g} times as long. The target is {marked('10', ratio >= 10)}.\n")


def memory(count: int) -> None:
    batches = [day(BATCH, seed) for seed in range(10)]

    def work(rows: int) -> None:
        metric = fm.Segments(fm.CTR(), by=list(SHARES))
        for index in range(rows // BATCH):
            own = batches[index % len(batches)]
            metric.update(own.pred, own.label, unit=own.unit + index * BATCH, **own.keys)
        fleet.explain(metric)

    def refused() -> str:
        own = batches[0]
        try:
            metric = fm.Segments(fm.CTR(), by=[*SHARES, "request"])
            for index in range(count // BATCH):
                metric.update(own.pred, own.label, request=np.arange(BATCH) + index * BATCH, **own.keys)
        except fm.InputError as error:
            return str(error)
        return "**not refused**"

    few, many = (added_megabytes(lambda rows=rows: work(rows)) for rows in (count, 10 * count))  # type: ignore[misc]
    head("rows", "added memory", "target")
    row(f"{count:,}", f"{few:.1f} MB", "")
    row(f"{10 * count:,}", f"{many:.1f} MB", marked("the same", many <= 1.1 * few))
    start = time.perf_counter()
    refusal = refused()
    print(f"\nWith a column of ids, after {duration(time.perf_counter() - start)}: {refusal}")


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 10**6
    race(size)
    memory(size)
