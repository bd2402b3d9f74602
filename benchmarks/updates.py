"""Updates, beside Paddle's C++ operator and torch.topk."""

import statistics
import subprocess
import sys
from functools import partial

import numpy as np
import paddle
import torch

import fleetmetrics as fm
from fleetmetrics import _kernels

from .harness import clicks, duration, in_turn, marked, race_head, race_row, read_once, require_close


def histograms(kind: type[fm.AUC] | type[fm.CTR], target: float, rows: int) -> None:
    p, y = clicks(rows)
    tensors = paddle.to_tensor(p[:, None]), paddle.to_tensor(y[:, None])
    stats = [paddle.zeros([1, 4096], "int64") for _ in range(2)]
    theirs = partial(paddle._C_ops.auc, *tensors, *stats, None, "ROC", 4095, 0)
    expected = float(theirs()[0])
    require_close(kind(num_thresholds=4095)(p, y)["auc"], expected, 1e-12)
    require_close(kind()(p, y)["auc"], expected, 1e-3)
    seconds = in_turn(partial(kind().update, p, y), theirs, read_once(p, y))
    race_row(f"`{kind.__name__}().update`, {rows:,} rows", target, seconds)


def top_5() -> None:
    rng = np.random.default_rng(0)
    scores, label = rng.standard_normal((256, 1000), np.float32), rng.integers(0, 1000, 256)
    scores[np.arange(256), label] += 2.5
    tensor, truth = torch.from_numpy(scores), torch.from_numpy(label)[:, None]

    def theirs() -> object:
        return (torch.topk(tensor, 5).indices == truth).sum()

    require_close(fm.Accuracy(k=5)(scores, label)["acc"] * 256, theirs(), 0)
    seconds = in_turn(partial(fm.Accuracy(k=5).update, scores, label), theirs, read_once(scores, label))
    race_row("`Accuracy(k=5).update`, 256 x 1,000", 8, seconds)


def start_up() -> None:
    code = "import numpy, time; start = time.perf_counter(); import fleetmetrics; print(time.perf_counter() - start)"
    seconds = statistics.median(
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(21)
    )
    print(
        f"\n`import fleetmetrics`, beyond numpy: {duration(seconds)}, {marked('at most 25 ms', seconds <= 0.025)}"
    )


if __name__ == "__main__":
    print(f"kernel: {_kernels.name}\n")
    race_head()
    for size in (256, 4096, 2**20):
        histograms(fm.AUC, 2.5 if size == 256 else 3.5, size)
    for size in (256, 4096, 2**20):
        histograms(fm.CTR, 1, size)
    top_5()
    start_up()
