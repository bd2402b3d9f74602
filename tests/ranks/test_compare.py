"""Error bars and comparisons on real ranks."""

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import assert_same
from ..test_compare import two_models


def scope(rows, where):
    metrics = {"land": fm.Sliced(fm.CTR()), "exact": fm.ExactAUC(), "grouped": fm.GroupedAUC()}
    bars = fm.ErrorBars(fm.Scope(metrics), folds=4)
    # The groups lie across the units, so each spans folds as well as ranks.
    bars.observe(**{name: column[where] for name, column in {**rows, "group": rows["by"]}.items()})
    return bars


def test_the_ranks_give_the_comparison_of_the_whole(own, common_directory):
    old, new = two_models(n=600)
    found = fleet.compare(scope(old, own(600)), scope(new, own(600)[::-1]))
    mine = common_directory / str(fleet.worker_index())
    for name, rows in (("old", old), ("new", new)):
        fleet.dump(scope(rows, slice(None)), mine / name, rank=0, world_size=1)
    expected = fm.compare(mine / "old", mine / "new")
    assert_same(found, expected, 1e-7)
    assert found.verdicts == expected.verdicts and found["exact/auc/low"] < found["exact/auc/high"]
