"""Calls across 2 ranks, beside Paddle, torchmetrics and hand-written MPI."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import torch
import torchmetrics
from mpi4py import MPI
from paddle.distributed.fleet import metrics as paddles

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import Work, clicks, in_turn, race_head, race_row, require_close
from .workloads import twenty_metrics

WORLD = MPI.COMM_WORLD


def bare_all_reduce(nbytes: int) -> Work:
    return partial(WORLD.Allreduce, MPI.IN_PLACE, np.zeros(nbytes // 8))


class MpiUtil:
    def all_reduce(self, array: Any, mode: str) -> Any:
        total = np.empty_like(array)
        WORLD.Allreduce(array, total)
        return total


def auc_by_hand(pos: Any, neg: Any) -> float:
    WORLD.Barrier()
    both = np.concatenate([pos, neg], dtype=np.float64)
    WORLD.Allreduce(MPI.IN_PLACE, both)
    pos, neg = both[: len(pos)], both[len(pos) :]
    below = np.cumsum(neg)
    return float((pos @ below - pos @ neg / 2) / (pos.sum() * below[-1]))


def sum_by_hand(value: float) -> Any:
    WORLD.Barrier()
    total = np.array(value)
    WORLD.Allreduce(MPI.IN_PLACE, total)
    return total


def auc(buckets: int) -> None:
    metric = fm.AUC(num_thresholds=buckets - 1)
    metric.update(*clicks(2**20, WORLD.rank))
    pos, neg = metric.stat_pos.astype(np.int64), metric.stat_neg.astype(np.int64)
    ours = partial(fleet.auc, pos, neg)
    peers: list[tuple[str, float, Work]] = [("by hand", 1, partial(auc_by_hand, pos, neg))]
    if buckets == 4096:
        peers.insert(0, ("Paddle", 50, partial(paddles.auc, pos[None], neg[None], util=MpiUtil())))
    for name, target, theirs in peers:
        require_close(ours(), theirs(), 1e-12)
        race_row(
            f"`fleet.auc`, {buckets:,} buckets; {name}",
            target,
            in_turn(ours, theirs, bare_all_reduce(16 * buckets)),
        )


def one_number() -> None:
    ours, theirs = partial(fleet.sum, 1.5), partial(sum_by_hand, 1.5)
    require_close(ours(), theirs(), 0)
    race_row("`fleet.sum` of one number; by hand", 1, in_turn(ours, theirs, bare_all_reduce(8)))


def twenty() -> None:
    p, y = clicks(4096, WORLD.rank)
    scope, pred, label = twenty_metrics(p, y), torch.from_numpy(p), torch.from_numpy(y)
    makers = {
        "auc": (partial(torchmetrics.classification.BinaryAUROC, thresholds=4096), (pred, label)),
        "acc": (torchmetrics.classification.BinaryAccuracy, (pred, label)),
        "mse": (torchmetrics.MeanSquaredError, (pred, label)),
        "mean": (torchmetrics.MeanMetric, (pred,)),
    }
    metrics = {}
    for name in scope:
        make, batch = makers[name[:-1]]
        metrics[f"{name}/{name[:-1]}"] = metric = make(compute_with_cache=False)
        metric.update(*batch)

    def theirs() -> list[float]:
        return [float(metric.compute()) for metric in metrics.values()]

    figures = fleet.compute(scope)
    require_close([figures[name] for name in metrics], theirs(), 1e-5)
    limit = bare_all_reduce(sum(array.nbytes for array in scope.state_dict().values()))
    with_reset = partial(fleet.compute, twenty_metrics(p, y), reset=True)
    ours, some, reset, peer, least = in_turn(
        partial(fleet.compute, scope), partial(fleet.compute, scope, only="*/auc"), with_reset, theirs, limit
    )
    race_row("`fleet.compute`, 20 metrics; torchmetrics", 50, [ours, peer, least])
    race_row("the same; a bare all-reduce of its bytes", 1 / 5, [ours, least, least])
    race_row("the same with `reset=True`; a bare all-reduce", 1 / 6, [reset, least, least])
    race_row('the same with `only="*/auc"`; all figures', 1, [some, ours, least])


def exact() -> None:
    p, y = clicks(10**7 // WORLD.size, WORLD.rank)
    answers = {}

    def ours() -> None:
        metric = fm.ExactAUC()
        metric.update(p, y)
        answers["ours"] = fleet.compute(metric)["auc"]

    def theirs() -> None:
        metric = torchmetrics.classification.BinaryAUROC()
        metric.update(torch.from_numpy(p), torch.from_numpy(y))
        answers["theirs"] = float(metric.compute())

    seconds = in_turn(ours, theirs, bare_all_reduce(p.nbytes), rounds=5)
    require_close(answers["ours"], answers["theirs"], 1e-6)
    race_row("`ExactAUC`, 10^7 rows; torchmetrics", 10, seconds)


if __name__ == "__main__":
    fleet.init()
    race_head()
    auc(4096)
    auc(2**20)
    one_number()
    with tempfile.TemporaryDirectory() as directory:
        store = f"file://{WORLD.bcast(directory)}/store"
        torch.distributed.init_process_group("gloo", store, rank=WORLD.rank, world_size=WORLD.size)
        twenty()
        exact()
        torch.distributed.destroy_process_group()
        WORLD.Barrier()
