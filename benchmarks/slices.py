"""Sliced metrics: updates beside unsliced ones, and on 2 ranks a compute beside release 0.1's."""

import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import Work, clicks, duration, head, in_turn, marked, require_close, row

BATCH, BATCHES, RELEASE = 4096, 1024, "80588c9"


class Within(fm.RowMetric):
    def __init__(self) -> None:
        columns = {"pred": fm.Real(), "label": fm.Real()}
        super().__init__(columns=columns, fields={"hits": fm.Sum(), "total": fm.Sum()})

    def terms(self, rows: Any) -> Mapping[str, Any]:
        return {"hits": abs(rows["pred"] - rows["label"]) <= 0.2, "total": 1}

    def figures(self, totals: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"share": totals["hits"] / totals["total"]}


def verdict(name: str, ours: float, other: float, most: float) -> None:
    row(
        name,
        duration(ours),
        duration(other),
        f"{ours / other:.3g}",
        marked(f"{most:.3g}", ours / other <= most),
    )


def updates(
    name: str, make: Callable[[], Any], figure: str, keys: Any, most: float, rows: int = BATCH
) -> None:
    """Every batch is new to the metric. Both sides find it in the cache, as a job's own batch would be."""
    p, y = (column.reshape(BATCHES, rows) for column in clicks(BATCHES * rows))
    by = np.random.default_rng(0).choice(keys, p.shape)
    answers = {}

    def work(is_sliced: bool) -> float:
        metric, seconds = fm.Sliced(make()) if is_sliced else make(), 0.0
        for index in range(BATCHES):
            batch, more = (p[index].copy(), y[index].copy()), {"by": by[index].copy()} if is_sliced else {}
            start = time.perf_counter()
            metric.update(*batch, **more)
            seconds += time.perf_counter() - start
        start = time.perf_counter()
        copy = metric.__copy__()  # It sorts in the cells that are still loose.
        seconds += time.perf_counter() - start
        answers[is_sliced] = copy.compute_local()
        return seconds / BATCHES

    sliced, plain = np.median([(work(True), work(False)) for _ in range(5)], axis=0)
    own = by == keys[7]
    require_close(answers[True][f"{keys[7]}/{figure}"], make()(p[own], y[own])[figure], 1e-12)
    require_close(answers[True][figure], answers[False][figure], 1e-12)
    verdict(name, sliced, plain, most)


def memory() -> None:
    code = f"""
import resource, numpy as np, fleetmetrics as fm
from benchmarks.harness import clicks
sliced = fm.Sliced(fm.CTR())
for seed in range(10**7 // {BATCH} + 1):
    sliced.update(*clicks({BATCH}, seed), by=np.random.default_rng(~seed % 2**32).integers(0, 100_000, {BATCH}))
figures = fm.fleet.compute(sliced)
assert sum(figures[f"{{key}}/count"] for key in range(100_000)) == figures["count"] > 10**7
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
    peak = (
        int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) * 1024 / 1e6
    )
    found = f"100,000 slices of 10^7 rows, with a compute: {peak:.0f} MB at the peak, at most 1,000"
    print("\n" + marked(found, peak <= 1000))


def old_release(folder: Path) -> Any:
    """Build release 0.1 with its C kernel, and import it under another name."""
    if fleet.is_first_worker():
        archive = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "built", "."]
        subprocess.run(install, cwd=folder, check=True, capture_output=True)
        (folder / "built/fleetmetrics").rename(folder / "built/old_fleetmetrics")
        base = folder / "built/old_fleetmetrics/_metrics/base.py"
        base.write_text(base.read_text().replace('"fleetmetrics._"', '"old_fleetmetrics._"'))
    fleet.barrier_worker()
    sys.path.append(str(folder / "built"))
    return importlib.import_module("old_fleetmetrics")


def computes(old: Any) -> None:
    rows = 400_000 // fleet.worker_num()
    (p, y), by = (
        clicks(rows, fleet.worker_index()),
        np.random.default_rng(fleet.worker_index()).integers(0, 200, rows),
    )
    ours, theirs = fm.Sliced(fm.CTR()), old.Sliced(old.CTR())
    for start in range(0, rows, BATCH):
        for metric in (ours, theirs):
            metric.update(p[start : start + BATCH], y[start : start + BATCH], by=by[start : start + BATCH])
    works: list[Work] = [
        partial(fleet.compute, ours),
        partial(fleet.compute, ours, only="*/ne"),
        partial(old.fleet.compute, theirs),
    ]
    whole, only_ne, expected = (dict(work()) for work in works)  # type: ignore[call-overload]
    require_close([whole[name] for name in expected], list(expected.values()), 1e-12)
    require_close(
        [only_ne[f"{key}/ne"] for key in range(200)], [expected[f"{key}/ne"] for key in range(200)], 1e-12
    )
    seconds = in_turn(*works, rounds=11)
    head("`fleet.compute`, 200 slices, 400,000 rows, 2 ranks", "ours", "release 0.1", "ratio", "at most")
    verdict("all figures", seconds[0], seconds[2], 1 / 5)
    verdict('`only="*/ne"`', seconds[1], seconds[2], 1 / 50)


if __name__ == "__main__" and fleet.worker_num() == 1:
    head("update", "sliced", "unsliced", "ratio", "at most")
    updates("`CTR`, 200 integer keys", fm.CTR, "auc", np.arange(200) * 7919, 8)
    updates("`CTR`, 5,000 integer keys", fm.CTR, "auc", np.arange(5000) * 7919, 25)
    names = [f"country {number}" for number in range(200)]
    updates("`CTR`, 200 string keys, as objects", fm.CTR, "auc", np.array(names, object), 40)
    updates("`CTR`, 200 string keys, of fixed width", fm.CTR, "auc", np.array(names), 40)
    for rows in (256, BATCH):
        updates(f"a metric in numpy, 50 keys, {rows:,} rows", Within, "share", np.arange(50), 5, rows)
    memory()
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        first = fleet.util.all_gather(list(made.encode()), ragged=True)[0]
        print(end="\n" * fleet.is_first_worker())
        computes(old_release(Path(bytes(first.tolist()).decode())))
        fleet.barrier_worker()
