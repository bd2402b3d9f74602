"""Inputs that more than one section uses."""

from pathlib import Path
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import clicks


def twenty_metrics(p: Any, y: Any, copies: int = 5) -> fm.Scope:
    scope = fm.Scope()
    for index in range(copies):
        scope.update({f"auc{index}": fm.AUC(num_thresholds=4095), f"acc{index}": fm.Accuracy()})
        scope.update({f"mse{index}": fm.Regression(), f"mean{index}": fm.Mean()})
    for name, metric in scope.items():
        metric.update(*((p,) if name.startswith("mean") else (p, y)))
    return scope


def users(rows: int, seed: int = 0) -> Any:
    """64-bit ids, with 50 rows a user on average."""
    ids = np.random.default_rng(0).integers(0, 2**63, rows // 50)
    return np.random.default_rng(seed).choice(ids, rows)


def write_csv(path: Path, rows: int) -> None:
    import pyarrow as pa
    from pyarrow import csv

    with csv.CSVWriter(str(path), pa.schema({"label": pa.int64(), "score": pa.float32()})) as writer:
        for seed in range(rows // 10**6):
            p, y = clicks(10**6, seed)
            writer.write(pa.table({"label": y, "score": p}))


def write_dumps(directory: Path, count: int) -> None:
    for rank in range(count):
        metric = fm.CTR(num_thresholds=4095)
        metric.update(*clicks(4096, rank))
        fleet.dump(metric, directory, rank=rank, world_size=count)
