"""The second example job."""

import pytest

import fleetmetrics as fm

from ..cases import ROOT


def test_three_ranks_train_and_measure_as_one_does(mpirun, tmp_path):
    printed = [
        mpirun.python(int(ranks), ROOT / "scripts/train_ranker.py", "--stats", ranks, seconds=120).quiet().out
        for ranks in ("1", "3")
    ]
    alone, together = (fm.aggregate(tmp_path / ranks) for ranks in ("1", "3"))
    assert together == pytest.approx(alone, rel=1e-6)
    assert together["click/count"] == 5003 and together["feed/ndcg_10"] > 0.7
    assert all(f"feed/phone/ndcg_10 {together['feed/phone/ndcg_10']:.4g}" in each for each in printed)
