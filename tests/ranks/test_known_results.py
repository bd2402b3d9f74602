"""Published results of real predictions, on uneven shards."""

import math

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import grouped_by_sklearn, shared, shared_table


@pytest.fixture
def figures(own):
    def of(metric, *columns, **keys):
        mine = own(len(columns[0]))
        metric.update(*(column[mine] for column in columns), **{name: v[mine] for name, v in keys.items()})
        return fleet.compute(metric)

    return of


def assert_auc(figures, scores, label, expected, *weight, tolerance=1e-12, **options):
    assert figures(fm.ExactAUC(), scores, label, *weight)["auc"] == pytest.approx(expected, abs=tolerance)
    bucketed = figures(fm.AUC(**options), scores, label, *weight)
    assert abs(bucketed["auc"] - expected) <= bucketed["auc_error_bound"] + tolerance < 0.01


def test_yardstick_two_class(figures):
    table = shared_table("yardstick_two_class.csv")
    p, y = table["Class1"].astype(float), table["truth"] == "Class1"
    assert_auc(figures, p, y, 0.9393138573899673)
    assert_auc(figures, p, y, 0.9324405222925298, table["weight"].astype(float))
    assert figures(fm.Accuracy(), p, y)["acc"] == 0.838
    assert figures(fm.CTR(), p, y)["logloss"] == pytest.approx(0.3283096498853139, rel=1e-12)


def test_yardstick_four_classes(figures):
    table, names = shared_table("yardstick_hpc_cv.csv"), ["VF", "F", "M", "L"]
    scores = np.column_stack([table[name].astype(float) for name in names])
    label = np.array([names.index(name) for name in table["obs"]])
    assert [figures(fm.Accuracy(k=k), scores, label)["acc"] for k in (1, 2, 3)] == [
        2457 / 3467,
        3143 / 3467,
        3400 / 3467,
    ]


def test_yardstick_solubility(figures):
    table = shared_table("yardstick_solubility.csv")
    metric = fm.Regression()
    found = figures(metric, *(table[name].astype(float) for name in ("prediction", "solubility", "weight")))
    expected = pytest.approx((0.5682938341166234, 0.7538961785445598), rel=1e-12)
    assert (found["mae"], found["rmse"]) == expected
    assert (fleet.mae(metric.abserr, metric.total), fleet.rmse(metric.sqrerr, metric.total)) == expected


def test_mlnet_census(figures):
    table = shared_table("mlnet_census_fasttree.tsv")
    margin, p, y = (table[name].astype(float) for name in ("Score", "Probability", "Label"))
    assert_auc(figures, p, y, 0.958893, tolerance=5e-7)
    assert_auc(figures, margin, y, 0.958893, tolerance=5e-7, from_logits=True)
    assert figures(fm.Accuracy(threshold=0), margin, y)["acc"] == 0.908
    assert figures(fm.CTR(), p, y)["logloss"] / math.log(2) == pytest.approx(0.353688, abs=5e-7)


def test_open_bandit(figures):
    table = shared_table("open_bandit_bts_men.csv")
    p, y, segment = (
        table["propensity_score"].astype(float),
        table["click"].astype(int),
        table["segment"].astype(int),
    )
    assert_auc(figures, p, y, 0.5612968613870488)
    grouped = figures(fm.GroupedAUC(), p, y, group=segment)
    assert (grouped["groups"], grouped["groups_skipped"]) == (34, 238 - 34)
    assert grouped == pytest.approx(grouped_by_sklearn(p, y, segment), abs=1e-12)


def test_hanley_and_mcneil(figures):
    table = shared_table("hanley_mcneil_1982.csv")
    counts = np.r_[table["negatives"], table["positives"]].astype(int)
    rating, y = np.repeat(np.tile(np.arange(5) / 4, 2), counts), np.repeat(np.arange(10) // 5, counts)
    metric = fm.AUC(num_thresholds=4)
    found = figures(metric, rating, y)
    assert found["auc"] == fleet.auc(metric.stat_pos, metric.stat_neg) == 2642 / 2958
    assert found["auc_stderr"] == pytest.approx(0.0307244, abs=5e-8)


def test_paddles_buckets_and_figures(figures):
    table, metric = shared_table("yardstick_two_class.csv"), fm.CTR(num_thresholds=4095)
    found = figures(metric, table["Class1"].astype(np.float32), table["truth"] == "Class1")
    saved = [np.load(shared(f"paddle/counters_rank{rank}.npz")) for rank in (0, 1)]
    for name in ("stat_pos", "stat_neg"):
        np.testing.assert_array_equal(fleet.sum(name, metric), saved[0][name][0] + saved[1][name][0])
    assert found["auc"] == pytest.approx(0.9393298737907617, rel=1e-14)
    assert found["bucket_error"] == pytest.approx(0.024959259327955848, rel=1e-14)
    in_float32 = {"mae": 0.18267771, "rmse": 0.32499015, "predicted_ctr": 0.54473972, "copc": 0.94724138}
    assert {name: found[name] for name in in_float32} == pytest.approx(in_float32, rel=1e-6)
