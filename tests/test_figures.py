"""Each figure against scikit-learn, or against its definition worked by brute force."""

import gc
import math
import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy.special import expit, log_expit
from sklearn import metrics as sk

import fleetmetrics as fm

from .cases import assert_same, binary, classes, grouped_by_sklearn


@pytest.fixture(params=["plain", "weighted"])
def weight(request):
    return None if request.param == "plain" else np.random.default_rng(1).random(1000) * 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_ctr(rng, weight, kernel):
    p, y = binary(rng, 1000).values()  # Scores a hundredth apart never share a bucket.
    figures = fm.CTR()(p, y, weight)
    rate, clipped = np.average(y, weights=weight), p.clip(1e-12, 1 - 1e-12)
    logloss = sk.log_loss(y, clipped, sample_weight=weight)
    expected = {
        "auc": sk.roc_auc_score(y, p, sample_weight=weight),
        "pr_auc": sk.average_precision_score(y, p, sample_weight=weight),
        "mae": sk.mean_absolute_error(y, p, sample_weight=weight),
        "mse": sk.mean_squared_error(y, p, sample_weight=weight),
        "rmse": sk.root_mean_squared_error(y, p, sample_weight=weight),
        "logloss": logloss,
        "ne": logloss / sk.log_loss(y, np.full(1000, rate), sample_weight=weight),
        "actual_ctr": rate,
        "predicted_ctr": np.average(p, weights=weight),
        "copc": rate / np.average(p, weights=weight),
        "count": 1000,
    }
    assert figures.keys() == {*expected, "auc_error_bound", "auc_stderr"}
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    assert math.isnan(figures["auc_stderr"]) == (weight is not None)


def test_the_bound_and_delongs_error_by_brute_force(rng, kernel):
    p, y = binary(rng, 400).values()
    figures = fm.AUC()(p, y, np.ones(400, bool))
    gaps = p[y == 1][:, None] - p[y == 0]
    wins = (gaps > 0) + (gaps == 0) / 2
    variance = wins.mean(1).var(ddof=1) / wins.shape[0] + wins.mean(0).var(ddof=1) / wins.shape[1]
    assert figures["auc_stderr"] == pytest.approx(math.sqrt(variance), rel=1e-12)
    assert figures["auc_error_bound"] == pytest.approx((gaps == 0).mean() / 2, rel=1e-12)


def test_ctr_from_logits(rng, weight, kernel):
    x, y = np.r_[rng.normal(0, 8, 996), 800, -800, np.inf, -np.inf], rng.random(1000) < 0.5
    figures = fm.CTR(from_logits=True)(x, y, weight)
    losses = -log_expit(np.where(y, x, -x)).clip(math.log(1e-12), math.log1p(-1e-12))
    assert figures["logloss"] == pytest.approx(np.average(losses, weights=weight), rel=1e-12)
    assert figures["predicted_ctr"] == pytest.approx(np.average(expit(x), weights=weight), rel=1e-12)


@pytest.mark.parametrize("likelihood", [1e-12, 1e-3, 1 - 1e-8, 1 - 1e-12])
def test_logloss_when_every_row_is_extreme(likelihood, kernel):
    logloss = fm.CTR()(np.full(1021, likelihood), np.ones(1021))["logloss"]
    assert logloss == pytest.approx(-math.log(likelihood), rel=1e-14, abs=1e-16)


def test_curves(rng, weight):
    p, y = binary(rng, 1000).values()
    metric = fm.AUC()
    metric.update(np.c_[1 - p, p], y, weight)
    roc = sk.roc_curve(y, p, sample_weight=weight, drop_intermediate=False)
    pr = sk.precision_recall_curve(y, p, sample_weight=weight)
    for (*ours, edges), (*theirs, scores) in ((metric.roc_curve(), roc), (metric.pr_curve(), pr)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
        assert ((edges <= scores) & (edges >= scores - 0.001)).all()


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8"])
def test_top_k_ties_go_to_the_lower_class(rng, weight, k, dtype, kernel):
    scores, y = classes(rng, 1000).values()
    hits = (np.argsort(-scores, axis=1, kind="stable")[:, :k] == y[:, None]).any(axis=1)
    for pred in (
        scores.astype(dtype),
        np.asfortranarray(scores, dtype),
        scores.astype(dtype)[:, :, None, None],
    ):
        assert fm.Accuracy(k=k)(pred, y[:, None], weight)["acc"] == pytest.approx(
            np.average(hits, weights=weight)
        )


def test_accuracy_of_ids_and_of_binary_scores():
    assert fm.Accuracy()([3, 0, 7], [3, 1, 7]) == {"acc": 2 / 3, "count": 3}
    assert fm.Accuracy()([0.5, 0.49], [1, 0])["acc"] == 1
    assert fm.Accuracy(threshold=0.7)(np.float32([0.7, 0.6]), [1, 0])["acc"] == 1
    assert fm.Accuracy(threshold=0)([-3.0, 0.0, 8.0], [0, 1, 0])["acc"] == 2 / 3


@pytest.mark.parametrize("num_classes", [None, 7])
def test_precision_recall(rng, weight, num_classes):
    if num_classes:  # Class 5 is never predicted, and class 6 never occurs.
        pred, y = np.c_[rng.random((1000, 5)), np.zeros((1000, 2))], rng.integers(0, 6, 1000)
    else:
        pred, y = binary(rng, 1000).values()
    decided = pred.argmax(1) if num_classes else pred >= 0.5
    average = "macro" if num_classes else "binary"
    *expected, _ = sk.precision_recall_fscore_support(
        y, decided, average=average, sample_weight=weight, zero_division=0
    )
    expected += [sk.accuracy_score(y, decided, sample_weight=weight), 1000]
    for given in (pred, decided):
        figures = fm.PrecisionRecall(num_classes=num_classes)(given, y, weight)
        assert figures == pytest.approx(
            dict(zip(["precision", "recall", "f1", "acc", "count"], expected, strict=True))
        )


def test_regression_subtracts_in_float64():
    assert fm.Regression()(np.uint8([0, 200]), np.uint8([200, 0])) == {
        "mae": 200,
        "mse": 4e4,
        "rmse": 200,
        "count": 2,
    }
    assert fm.Regression()(np.float16([60000]), np.float16([-60000]))["mse"] == 120000**2


def test_mean(rng):
    value, weight = rng.random((6, 4)).astype(np.float32), rng.random((6, 4))
    expected = {"mean": np.average(value, weights=weight), "min": value.min(), "max": value.max()}
    assert fm.Mean()(value, weight) == pytest.approx(
        {**expected, "total": weight.sum(), "count": 24}, rel=1e-12
    )
    mean = fm.Mean()
    mean.update(2.0, weight=3)
    mean.update(np.float32(6), weight=1)
    mean.update(99, weight=0)
    assert_same(mean.compute_local(), {"mean": 3.0, "min": 2.0, "max": 6.0, "total": 4.0, "count": 2})


def test_sums_are_float64_and_counts_exact_to_2_to_the_53(kernel):
    assert fm.Mean()(np.full(100_000, 1000, np.float16))["mean"] == 1000
    metric = fm.CTR(num_thresholds=1)
    metric.update([0.0], [1], weight=2**53 - 2)
    metric.update(np.float32([0]), [1])
    assert int(metric.stat_pos[0]) == int(metric.total) == 2**53 - 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(rng, scale):
    p, y = binary(rng, 200).values()
    for metric in (fm.AUC(), fm.ExactAUC()):
        assert metric(p, y, scale)["auc"] == pytest.approx(sk.roc_auc_score(y, p), rel=1e-12)


def test_undefined_figures_are_nan():
    for metric in (
        fm.CTR(),
        fm.Accuracy(),
        fm.PrecisionRecall(num_classes=3),
        fm.Regression(),
        fm.ExactAUC(),
    ):
        figures = metric.compute_local()
        assert figures.pop("count") == 0
        assert np.isnan(list(figures.values())).all()
    assert math.isnan(fm.AUC()([0.2, 0.4], [1, 1])["auc"])
    assert math.isnan(fm.PrecisionRecall()([0.2], [1])["precision"])


@pytest.mark.parametrize("n", [300, 30_000])
def test_exact_auc(rng, n, kernel):
    y, w = rng.random(n) < 0.3, rng.random(n)
    fine = 1 + rng.integers(0, 50, n) * 2.0**-52  # All one value in float32.
    signed = rng.choice(np.float32([-1e30, -1, -0.0, 0.0, 1e-42, 2]), n)
    for scores in (fine, signed, rng.normal(size=n), rng.integers(-(2**40), 2**40, n)):
        for weight in (None, w):
            expected = sk.roc_auc_score(y, scores, sample_weight=weight)
            assert fm.ExactAUC()(scores, y, weight)["auc"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.heavy
def test_exact_auc_stores_at_most_six_bytes_a_row_even_row_by_row():
    metric, other, score, label = fm.ExactAUC(), fm.ExactAUC(), np.float32([0.5]), np.array([1])
    for _ in range(2048):  # Python 3.10 gives a function a cache at its 1,024th call.
        other.update(score, label)
    metric.update(score, label)
    tracemalloc.start()
    for _ in range(512 * 16 - 1):
        metric.update(score, label)
    gc.collect()  # Empties the interpreter's free lists, which are no part of the metric.
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 6 * 512 * 16


GROUPS = {
    "small": np.arange(40),
    "adjacent-64-bit": 2**63 - 1 - np.arange(40),
    "unsigned": np.uint64(2**64 - 1) - np.arange(40, dtype=np.uint64),
    "both-signs": np.array([-1, 2**64 - 1, -(2**63), 2**63, 0], object),
    "scripts": np.array(["ü", "u\u0308", "用户", "مستخدم", "🙂", "", "a", "a\0", "a ", "\udcff"], object),
    "same-crc32": np.array(["plumless", "buckeroo"]),
}


@pytest.mark.parametrize("ids", GROUPS.values(), ids=GROUPS.keys())
def test_groups_stay_whole_when_many_rows_are_summed_in_lots(rng, ids):
    times = 600  # Each row is repeated, which changes no group's AUC.
    p, y = binary(rng, 600).values()
    group, key = ids[rng.integers(0, min(len(ids), 8), 600)], rng.integers(0, 2, 600)
    weight, metric = np.r_[np.ones(100), rng.random(500)], fm.Sliced(fm.GroupedAUC())
    for some in np.split(np.arange(600), [100, 150]):
        rows = np.tile(some, times)
        metric.update(p[rows], y[rows], weight[rows], group=group[rows], by=key[rows])
    figures = metric.compute_local()
    for prefix, rows in (("", key >= 0), ("1/", key == 1)):
        expected = grouped_by_sklearn(p[rows], y[rows], group[rows], weight[rows])
        expected["count"] *= times
        assert_same({name: figures[prefix + name] for name in expected}, expected, rel=1e-10)


@cache
def grouped_batch(kind):
    """The rows, and the figures of scikit-learn without weights and with them."""
    rng, ids = np.random.default_rng(0), GROUPS[kind]
    p, y = binary(rng, 3000).values()
    group = ids[rng.integers(0, len(ids), 3000) * (rng.random(3000) < 0.5)]
    weight = rng.random(3000) * 10.0 ** (12 * (group == ids[0]))
    return p, y, weight, group, grouped_by_sklearn(p, y, group), grouped_by_sklearn(p, y, group, weight)


@pytest.mark.parametrize("kind", GROUPS)
def test_grouped_auc(kind, kernel):
    p, y, weight, group, plain, weighted = grouped_batch(kind)
    assert_same(fm.GroupedAUC()(p, y, group=group), plain)
    assert_same(fm.GroupedAUC()(p, y, weight, group=group), weighted)
    assert_same(fm.GroupedAUC()(p, y, group=group.tolist()), plain)
