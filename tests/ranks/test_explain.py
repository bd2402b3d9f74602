"""Segments on real ranks, which see different keys."""

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..test_explain import CROSS, GAMES, assert_same_findings, broken, fed, named, traffic


def test_the_ranks_give_the_findings_of_the_whole(own, rank, size, common_directory):
    old, new = traffic(), broken(traffic(1, games=0.5))
    shards = fed(old, where=old["device"] % size == rank), fed(new, where=own(12_000))
    found = fleet.explain(*shards, figure="mae")
    assert named(found) == [("mix", GAMES), ("change", CROSS)]
    mine = common_directory / str(rank)
    for name, rows, shard in zip(("old", "new"), (old, new), shards, strict=True):
        fleet.dump(fed(rows), mine / name, rank=0, world_size=1)
        fleet.checkpoint(shard, common_directory / name, step=1)
    fleet.barrier_worker()
    for sides in ([mine / "old", mine / "new"], sorted(common_directory.glob("*/step-*"), reverse=True)):
        assert_same_findings(found, fm.explain(*sides, figure="mae"))


def test_every_rank_learns_of_a_figure_that_one_asks_for(own, last):
    metric = fed(traffic(), where=own(12_000))
    with pytest.raises(fm.MismatchError):
        fleet.explain(metric, figure="mae" if last else "mse")
    with pytest.raises(fm.FleetMetricsError, match="'auc' cannot be explained"):
        fleet.explain(metric, figure="auc" if last else "mse")


def test_every_rank_learns_of_a_candidate_that_one_gives(own, last):
    metric = fed(traffic(), where=own(12_000))
    with pytest.raises(fm.MismatchError, match="on two sides"):
        fleet.explain(metric, metric if last else None)


@pytest.mark.usefixtures("last")
def test_ranks_with_the_same_rows_are_refused():
    with pytest.raises(fm.MismatchError, match="same rows"):
        fleet.explain(fed(traffic()))
    window = fm.Windowed(fm.Segments(fm.Regression(), by="device"), 2)
    window.update(np.random.default_rng(0).random(99), np.zeros(99), device=np.arange(99) % 3)
    with pytest.raises(fm.MismatchError, match="same rows"):
        fleet.explain(window)
