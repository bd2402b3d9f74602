"""Every kind of state that release 0.1 could write. In that release, `write` makes their files."""

import json
import pickle
from pathlib import Path

import numpy as np
from released_cases import CASES, Case, binary, plus, whole_scope

import fleetmetrics as fm
from fleetmetrics import fleet


class Gini(fm.AUC):
    def calculate(self):
        return {"gini": 2 * super().calculate()["auc"] - 1}


class Composite(fm.Metric):
    def __init__(self, edges):
        self.edges, self.exact, self.bins = edges, fm.ExactAUC(), self.counter("bins", 300)

    def update(self, pred, label, weight=None):
        self.exact.update(pred, label, weight)
        self.bins.update(1 if weight is None else weight, at=np.searchsorted(self.edges, pred))

    def calculate(self):
        return {"auc": self.exact.calculate()["auc"], "low": self.bins[0]}


def composite():
    return Composite(np.array([0.3, 0.6]))


KINDS = {
    **CASES,
    "subclass": Case(Gini, binary, built_in=False),
    "sliced-subclass": Case(lambda: fm.Sliced(Gini()), plus(binary, by=[1, 2]), built_in=False),
    "composite": Case(composite, binary, built_in=False),
    "sliced-composite": Case(lambda: fm.Sliced(composite()), plus(binary, by=["a", "b"]), built_in=False),
    "grouped-unsigned": Case(
        lambda: fm.Sliced(fm.GroupedAUC(nan_policy="omit")),
        plus(binary, by=list(range(60)), group=np.array([1, 2**64 - 1], np.uint64)),
    ),
}


def shard(name, rank):
    """Rank 0 has no weights, and rank 2 no rows. Rank 3 is for today's release to add."""
    if name == "scope":
        return whole_scope(slice(0) if rank == 2 else slice(rank, None, 4))
    case = KINDS[name]
    metric = case.make()
    for seed in range(2 * (rank != 2)):
        metric.update(**case.rows(10 * rank + seed, 80, weighted=rank > 0))
    return metric


NAMES = [*KINDS, "scope"]


def write():
    assert fm.__version__.startswith("0.1") and Path(fm.__file__).is_relative_to(Path.cwd())
    for name in NAMES:
        shards = [shard(name, rank) for rank in range(4)]
        for rank, each in enumerate(shards[:3]):
            fleet.dump(each, name, step=5, rank=rank, world_size=3)
        Path(f"{name}.pickle").write_bytes(pickle.dumps(shards[:3]))
        three = shards[0] + shards[1] + shards[2]
        with open(f"{name}.state", "wb") as file:
            np.savez(file, **three.state_dict())
        figures = {
            "three": three.compute_local(),
            "four": (three + shards[3]).compute_local(),
            "files": fm.aggregate(name),
        }
        Path(f"{name}.json").write_text(json.dumps(figures))
