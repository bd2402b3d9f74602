"""Error bars and comparisons on real ranks."""

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import assert_same
from ..test_compare import two_models
from ..test_error_bars import FoldedMean
from ..test_few_units import clustered


def scope(rows, where):
    metrics = {"land": fm.Sliced(fm.CTR()), "exact": fm.ExactAUC(), "grouped": fm.GroupedAUC()}
    bars = fm.ErrorBars(fm.Scope(metrics), folds=4)
    # Each group lies within a unit, and spans the ranks.
    bars.observe(**{name: column[where] for name, column in {**rows, "group": rows["unit"]}.items()})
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


def test_few_units_have_the_textbooks_error_on_any_ranks(own):
    rng = np.random.default_rng(0)
    value, user, land = rng.random(600) < 0.6, rng.integers(0, 50, 600), rng.integers(0, 3, 600)
    mine = own(600)
    scope = fm.Scope(
        {
            "rows": fm.ErrorBars(fm.Mean()),
            "users": fm.ErrorBars(fm.Sliced(fm.Mean(), macro=True)),
            "tries": fm.ErrorBars(fm.PassAtK()),
            "many": fm.ErrorBars(fm.Mean()),
        }
    )
    scope["rows"].update(value[mine])
    scope["users"].update(value[mine], unit=user[mine], by=land[mine])
    scope["tries"].update(value[mine], group=user[mine].astype(str), unit=user[mine] // 2)
    many, folded = np.arange(12_000)[own(12_000)], fm.ErrorBars(FoldedMean())
    for each in (scope["many"], folded):
        each.update(many % 7, unit=many)
    passed = np.bincount(user, value) / np.bincount(user)
    expected = {
        "rows/mean_stderr": clustered(value, np.arange(600)),
        "users/mean_stderr": clustered(value, user),
        "users/1/mean_stderr": clustered(value[land == 1], user[land == 1]),
        "tries/pass_1_stderr": clustered(passed, np.arange(50) // 2),
        "many/mean_stderr": fleet.compute(folded)["mean_stderr"],
    }
    for figures in (fleet.compute(scope), fleet.merged(scope).compute_local()):
        assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=2e-3)
        assert figures["users/macro_mean"] == pytest.approx(
            np.mean([value[land == k].mean() for k in range(3)])
        )


def test_every_rank_learns_that_one_ranks_labels_differ(own):
    rows = two_models(n=600)[0]
    flipped = rows["label"] ^ (rows["pred"] == rows["pred"].max())
    for make in (fm.AUC, lambda: fm.ErrorBars(fm.AUC())):
        old, new = make(), make()
        old.update(rows["pred"][own(600)], rows["label"][own(600)])
        new.update(rows["pred"][own(600)], flipped[own(600)])
        with pytest.raises(fm.MismatchError, match="labels"):
            fleet.compare(old, new)
