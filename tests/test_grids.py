from functools import cache

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm

ROWS = 2_000_000
CROWDS = {
    **{f"rate-{rate}": (logit(rate), 1.0) for rate in (0.5, 0.1, 0.01, 0.001, 0.0001)},
    "rare-and-narrow": (logit(0.0001), 0.4),
    "near-one": (8, 1.0),
    "saturated": (14, 1.5),
    "near-half": (0, 0.01),
    "very-near-half": (0, 0.0001),
}


@pytest.mark.heavy
@pytest.mark.parametrize("crowd", CROWDS)
def test_the_default_grids_are_within_1e_4_of_the_exact_auc(crowd):
    rng, (centre, spread) = np.random.default_rng(0), CROWDS[crowd]
    signal = rng.normal(size=ROWS)
    x = (centre + spread * signal).astype(np.float32)
    p = expit(x)
    y = rng.random(ROWS) < (p if centre < 0 else expit(2 * signal))
    for metric, scores in ((fm.AUC(), p), (fm.AUC(from_logits=True), x)):
        assert len(metric.stat_pos) <= 16384
        assert abs(metric(scores, y)["auc"] - roc_auc_score(y, scores)) < 1e-4


def test_logits_do_not_saturate(kernel):
    for low, high in ((40, 41), (-41, -40), (1000, 1100), (-1e-5, 1e-5)):
        assert fm.AUC(from_logits=True)([low, high], [0, 1])["auc"] == 1


@cache
def batches_with_exact_aucs(from_logits):
    rng, found = np.random.default_rng(1), []
    for _ in range(25):
        n = rng.integers(4, 300)
        x = rng.normal(rng.choice([0, -9, 20]), 10.0 ** rng.uniform(-7, 1.5), n)
        scores = (x if from_logits else expit(x)).astype(rng.choice(["f4", "f8"]))
        y = np.r_[0, 1, x[2:] > np.median(x)] if rng.random() < 0.5 else np.r_[0, 1, rng.random(n - 2) < 0.3]
        weight = rng.random(n) if rng.random() < 0.5 else None
        found.append(((scores, y, weight), roc_auc_score(y, scores, sample_weight=weight)))
    return found


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("num_thresholds", [None, 1, 10, 4095])
def test_the_error_bound_holds(num_thresholds, from_logits, kernel):
    for batch, exact in batches_with_exact_aucs(from_logits):
        figures = fm.AUC(num_thresholds=num_thresholds, from_logits=from_logits)(*batch)
        assert abs(figures["auc"] - exact) <= figures["auc_error_bound"] + 1e-12


def test_paddles_bucket_is_taken_in_the_scores_own_precision(kernel):
    narrow = np.float32(np.arange(4096) / 4095)
    for scores in (narrow, narrow.astype(np.float64)):
        metric = fm.AUC(num_thresholds=4095)
        metric.update(scores, np.ones(4096))
        expected = [int(score * type(score)(4095)) for score in scores]
        np.testing.assert_array_equal(metric.stat_pos, np.bincount(expected, minlength=4096))
