"""Other kinds of batch, each as a multiple of the plain one's time."""

from functools import partial
from typing import Any

import numpy as np
import torch

import fleetmetrics as fm

from .harness import Work, clicks, duration, head, in_turn, marked, row

SIZES = (256, 4096, 2**20)


def variants(kind: Any, rows: int) -> dict[str, Work]:
    p, y = clicks(rows)
    rng = np.random.default_rng(1)
    return {
        "plain": partial(kind().update, p, y),
        "float32 weights": partial(kind().update, p, y, rng.random(rows, np.float32)),
        "a mask": partial(kind().update, p, y, rng.random(rows) < 0.9),
        "float64 scores": partial(kind().update, p.astype(np.float64), y),
        "logits": partial(kind(from_logits=True).update, np.log(p / (1 - p)), y),
        "(n, 2) scores": partial(kind().update, np.stack([1 - p, p], 1), y),
        "CPU tensors": partial(kind().update, torch.from_numpy(p), torch.from_numpy(y)),
        "all rows in one bucket": partial(kind().update, np.full_like(p, 0.3), y),
    }


def grids() -> None:
    p, y = clicks(256)
    head("an update of 256 rows", "4,096 buckets", "1,048,576 buckets", "ratio")
    wrappers: dict[str, tuple[Any, dict[str, Any]]] = {
        "`AUC`": (lambda metric: metric, {}),
        "`Windowed(AUC, 100)`": (lambda metric: fm.Windowed(metric, 100), {}),
        "`Sliced(AUC)`, 8 keys": (fm.Sliced, {"by": np.arange(256) % 8}),
    }
    for name, (wrap, keys) in wrappers.items():
        few, many = in_turn(
            *(partial(wrap(fm.AUC(num_thresholds=t)).update, p, y, **keys) for t in (4095, 2**20 - 1))
        )
        row(name, duration(few), duration(many), f"{many / few:.2f}")


if __name__ == "__main__":
    columns = [(kind, size) for kind in (fm.AUC, fm.CTR) for size in SIZES]
    head("batch", *(f"{kind.__name__}, {size:,}" for kind, size in columns))
    times = [in_turn(*variants(kind, size).values()) for kind, size in columns]
    for index, name in list(enumerate(variants(fm.AUC, 1)))[1:]:
        ratios = (each[index] / each[0] for each in times)
        row(name, *(marked(f"{ratio:.2f}", ratio <= 2) for ratio in ratios))
    print()
    grids()
