"""The metrics of classes, lists and values equal outside references: over ranks, slices, windows and dumps."""

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet

from ..references import every_reference


@every_reference
def test_uneven_shards_give_the_reference(reference, own, common_directory):
    rows, stale = reference.rows(0, 200), reference.rows(1, 20)
    by, mine = np.arange(200) % 3 == 0, np.flatnonzero(own(200))
    recent = fm.Windowed(fm.Sliced(reference.make()), 2)
    scope = fm.Scope({"all": reference.make(), "recent": recent})
    recent.update(**stale, by=np.ones(20, int))
    for some in np.array_split(mine, 2):
        scope.observe(**{name: column[some] for name, column in rows.items()}, by=by[some].astype(int))
    fleet.dump(scope, common_directory)
    for figures in (fleet.compute(scope), fm.aggregate(common_directory)):
        reference.check(figures, rows, prefix="all/")
        reference.check(figures, rows, prefix="recent/")
        reference.check(figures, rows, by, prefix="recent/1/")
