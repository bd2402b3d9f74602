"""Too few runs to hold each figure to the full limits, but enough to catch a method that is wrong."""

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import fleetmetrics as fm

from ..cases import grouped_by_sklearn
from . import traffic, trials


def test_the_truth_within_users_is_scikit_learns():
    pred, _, label, user = traffic.by_users(np.random.default_rng(0), 1, 25).values()
    own = [user == each for each in np.unique(user[label == 1])]
    ndcg = [ndcg_score([label[rows]], [pred[rows]], k=10) if rows.sum() > 1 else 1 for rows in own]
    expected = {"gauc": grouped_by_sklearn(pred, label, user)["gauc"], "ndcg_10": np.mean(ndcg)}
    assert traffic.within_users(pred, label, user) == pytest.approx(expected)


def test_the_paired_error_is_near_delongs():
    assert trials.ratio_to_delong(15) == pytest.approx(1, abs=0.15)


def test_periodic_rows_are_spread():
    """Dealt out in turn, they would give an error many times DeLong's."""
    rows = traffic.by_rows(np.random.default_rng(0), "periodic")
    plain, bars = (m(rows["old"], rows["label"])["auc_stderr"] for m in (fm.AUC(), fm.ErrorBars(fm.AUC())))
    assert bars == pytest.approx(plain, rel=0.3)


@pytest.mark.heavy
@pytest.mark.parametrize("scenario", trials.SCENARIOS)
def test_intervals_hold_the_truth(scenario):
    held = trials.coverage(scenario, 100, population=0.2)
    assert min(held.values()) >= 0.86 and 0.92 <= np.mean(list(held.values())) <= 0.98, held


@pytest.mark.heavy
def test_equal_models_are_seldom_called_different():
    assert np.mean(list(trials.false_alarms("users differ", 60).values())) <= 0.08


@pytest.mark.heavy
@pytest.mark.parametrize("thinning", [1, 0.03])
def test_unchanged_slices_are_seldom_flagged(thinning):
    assert trials.flagged_runs(20, thinning=thinning) <= 0.1
