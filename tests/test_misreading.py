"""Ordinary inputs that would give a wrong figure if they were read as they come."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import assert_same, assert_same_state

pytestmark = pytest.mark.filterwarnings("error")


def refusal(metric, *columns, **named):
    before = metric.state_dict()
    with pytest.raises(fm.InputError) as caught:
        metric.update(*columns, **named)
    assert_same_state(metric.state_dict(), before)
    return str(caught.value)


def no_skill(classes, rows=400):
    rng = np.random.default_rng(classes)
    logits = rng.normal(0, 0.3, (rows, classes)) + np.r_[3, np.zeros(classes - 1)]
    return logits, np.where(rng.random(rows) < 0.95, 0, rng.integers(1, classes, rows))


BINARY = [fm.AUC, fm.CTR, fm.ExactAUC, partial(fm.CTR, soft_labels=True), fm.Accuracy, fm.Calibration]


@pytest.mark.parametrize("make", [*BINARY, fm.PrecisionRecall, lambda: fm.Windowed(fm.CTR(), 2)])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_hot_labels_are_refused(make, classes):
    logits, label = no_skill(classes)
    p, one_hot = softmax(logits, axis=1), np.eye(classes)[label]
    padded = one_hot * (np.arange(400) < 390)[:, None]
    for pred, labels in (
        (p, one_hot),
        (p.round(2), padded),
        (p[:1], one_hot[:1]),
        (logits, one_hot.astype(bool)),
        (np.eye(classes, dtype=int)[p.argmax(1)], one_hot),
        (p.reshape(20, 20, -1), one_hot.reshape(20, 20, -1)),
    ):
        assert "label.argmax(-1)" in refusal(make(), pred, labels)


def test_the_advice_for_one_hot_labels_gives_the_right_value():
    logits, label = no_skill(2)
    p = softmax(logits, axis=1)
    assert fm.ExactAUC()(p[:, 1], label)["auc"] == pytest.approx(sk.roc_auc_score(label, p[:, 1]))
    figures = fm.CTR()(p, np.eye(2)[label].argmax(-1))
    assert (figures["auc"], figures["count"]) == pytest.approx(
        (sk.roc_auc_score(label, p[:, 1]), 400), abs=2e-3
    )


def test_one_hot_images_and_groups_are_refused_but_a_groups_one_positive_is_not():
    logits, label = no_skill(3)
    p, one_hot, group = softmax(logits, axis=1), np.eye(3)[label], np.arange(400)
    images = [each.reshape(16, 5, 5, 3).transpose(0, 3, 1, 2) for each in (p, one_hot)]
    for metric in (fm.AUC(), fm.Accuracy(class_axis=1)):
        assert "label.argmax(1)" in refusal(metric, *images)
    assert "one-hot" in refusal(fm.GroupedAUC(), p, one_hot, group=group)
    assert "one-hot" in refusal(fm.Sliced(fm.CTR()), p, one_hot, by=group % 2)
    assert fm.GroupedAUC()(logits, one_hot, group=group)["groups"] == 400


def test_a_weight_for_each_element_says_that_elements_are_rows():
    pred, label = [[0.2, 0.9], [0.7, 0.4]], [[0, 1], [1, 0]]
    assert fm.AUC()(pred, label, np.ones((2, 2)))["count"] == 4


@pytest.mark.parametrize("ignored", [0, 2])
def test_an_ignored_class_is_in_no_average(ignored):
    rng = np.random.default_rng(ignored)
    pred, label = rng.integers(0, 4, (2, 200))
    kept, others = label != ignored, [each for each in range(4) if each != ignored]
    scored = label[kept], pred[kept]
    means = sk.precision_recall_fscore_support(*scored, labels=others, average="macro")
    expected = dict(zip(("precision", "recall", "f1"), means, strict=False), acc=sk.accuracy_score(*scored))
    figures = fm.Classification(4, ignore_index=ignored, per_class=True)(pred, label)
    for each in (figures, fm.PrecisionRecall(num_classes=4, ignore_index=ignored)(pred, label)):
        assert {name: each[name] for name in expected} == pytest.approx(expected)
    assert figures["iou"] == pytest.approx(sk.jaccard_score(*scored, labels=others, average="macro"))
    assert math.isnan(figures[f"{ignored}/f1"])
    p = rng.dirichlet(np.ones(4), 200)
    figures = fm.MulticlassAUC(4, ignore_index=ignored)(p, label)
    for name, score in (("auc", sk.roc_auc_score), ("pr_auc", sk.average_precision_score)):
        mean = np.mean([score(label[kept] == each, p[kept, each]) for each in others])
        assert figures[name] == pytest.approx(mean, abs=1e-3)
    figures = fm.Classification(3, ignore_index=0)([0, 0, 1, 0, 2, 2], [0, 0, 1, 1, 2, 2])
    assert (figures["recall"], figures["iou"]) == (0.75, 0.75)


@pytest.mark.parametrize(
    "make",
    [
        fm.Perplexity,
        partial(fm.MulticlassAUC, 3, from_logits=True),
        partial(fm.Calibration, from_logits=True),
    ],
)
def test_probabilities_are_no_logits(make, kernel):
    logits, label = no_skill(3)
    p = softmax(logits, axis=1)
    for pred in ([[0.9, 0.05, 0.05], [0.1, 0.8, 0.1]], p[:1].astype("f4"), p.astype("f2"), np.eye(3)[label]):
        assert "are probabilities" in refusal(make(), pred, label[: len(pred)])
    behind = fm.Background(make())
    with pytest.raises(fm.InputError, match="are probabilities"):
        behind.update(p, label)
        behind.compute_local()
    assert_same(make()(np.log(p), label), make()(logits, label), rel=1e-9)
    for valid in ([[0, 1, 0]], [[2, -1, 0]], [[0.3, 0.3, 0.41]], [[0.2, 0.3, 0.5], [4, 1, 2]]):
        assert make()(valid, label[: len(valid)])["count"] == len(valid)


def test_accuracy_cuts_only_rows_that_are_probabilities():
    pred, label, metric = [[0.4, 0.6], [0.45, 0.55], [0.2, 0.7]], [0, 0, 1], fm.Accuracy(threshold=0.65)
    assert "pred sums to 0.9 at row 2" in refusal(metric, pred, label)
    assert metric(pred[:2], label[:2])["acc"] == 1
    assert "pred sums to 0.9 at row 0" in refusal(metric, pred[2:], label[2:])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_row_of_two_columns_must_sum_to_one(kernel, dtype):
    p, label = np.random.default_rng(0).random(1100).astype(dtype), np.arange(1100) % 2
    for row in (0, 100, 511, 1099):
        pairs, weight = np.c_[1 - p, p], np.arange(1100) % 7 != (row + 1) % 7
        pairs[row, 0] += 0.1
        for laid in (pairs, np.asfortranarray(pairs), np.c_[pairs, p][:, :2]):
            for weights in (None, weight):
                assert f"sums to 1.1 at row {row}," in refusal(fm.CTR(), laid, label, weights)
            others = np.arange(1100) != row
            assert_same(fm.CTR()(laid, label, others), fm.CTR()(p, label, others))
    pairs[row, 0] = np.nan
    assert "nan at row 1099" in refusal(fm.AUC(), pairs, label)
    assert fm.AUC(nan_policy="omit")(pairs, label)["omitted"] == 1


def test_r2_does_not_pool_targets():
    label = np.random.default_rng(0).normal([0, 100], 1, (50, 2))
    pred = np.broadcast_to(label.mean(axis=0), label.shape)
    assert "outputs=2" in refusal(fm.R2(), pred, label)
    assert fm.R2(outputs=2)(pred, label)["r2"] == pytest.approx(sk.r2_score(label, pred), abs=1e-12)
    assert fm.R2()(pred[:, :1], label[:, :1])["r2"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (fm.Mean, [[1e308]]),
        (fm.Quantiles, [[-1e308]]),
        (fm.Regression, [[1e154], [0]]),
        (lambda: fm.Windowed(fm.Mean(), 3), [[1e308]]),
    ],
)
def test_a_sum_past_the_range_of_float64_is_refused(make, rows, kernel):
    metric = make()
    metric.update(*rows)
    assert "range of float64" in refusal(metric, *rows)
    assert "range of float64" in refusal(make(), *(each * 2 for each in rows))
    with pytest.raises(fm.InputError, match="range of float64"), np.errstate(over="ignore"):
        (metric + metric).compute_local()


def test_moments_past_the_range_are_refused_and_an_infinite_value_is_not():
    assert "range of float64" in refusal(fm.R2(), [1e200, -1e200], [1e200, -0.9e200])
    assert fm.Mean()([1, np.inf])["mean"] == fm.Quantiles()([1, np.inf])["mean"] == math.inf


@pytest.mark.parametrize(
    "make",
    [
        partial(fm.Classification, 10_000),
        partial(fm.PrecisionRecall, num_classes=10_000),
        partial(fm.Calibration, bins=10_000),
    ],
)
def test_the_memory_of_many_slices_follows_the_touched_cells(make):
    rng, metric = np.random.default_rng(0), fm.Sliced(make())
    by, label = np.arange(20_000) % 2000, rng.integers(0, 10_000, 20_000)
    pred = np.where(rng.random(20_000) < 0.5, label, np.roll(label, 2000))
    if make.func is fm.Calibration:
        pred, label = rng.random(20_000), label % 2
    tracemalloc.start()
    try:
        metric.update(pred, label, by=by)
        figures = fleet.compute(metric)
        assert tracemalloc.get_traced_memory()[1] < 2000 * 10_000  # An eighth of one whole table.
    finally:
        tracemalloc.stop()
    own = by == 7
    if make.func is fm.Calibration:
        assert figures["7/ece"] == pytest.approx(np.abs(pred - label)[own].mean())
    else:
        assert figures["7/f1"] == pytest.approx(sk.f1_score(label[own], pred[own], average="macro"))


@pytest.mark.parametrize("make", [fm.Accuracy, fm.PrecisionRecall, fm.Classification])
def test_sequences_of_two_ids_are_no_one_hot_labels_of_more_classes(make):
    pred, label = np.random.default_rng(0).integers(0, 5, (2, 30, 2))
    for rows in (slice(None), slice(1)):
        figures = make(num_classes=5)(pred[rows], label[rows])
        assert figures["acc"] == pytest.approx(sk.accuracy_score(label[rows].ravel(), pred[rows].ravel()))
    assert "one-hot" in refusal(make(num_classes=5), *np.eye(2, dtype=int)[[pred[:, 0] % 2, label[:, 0] % 2]])
    assert "num_classes" in refusal(fm.Accuracy(), pred, label)


@pytest.mark.parametrize(
    "make", [fm.AUC, fm.Accuracy, partial(fm.Accuracy, k=2), partial(fm.Classification, 3), fm.Calibration]
)
def test_an_error_names_one_hot_labels_before_any_advice_for_logits(make):
    logits, label = no_skill(3, rows=8)
    one_hot = np.eye(3)[label]
    for columns in ((logits, one_hot), (softmax(logits, axis=1), one_hot * 0.7 + 0.1), (label, one_hot)):
        assert "label.argmax(-1)" in refusal(make(), *columns).partition("For logits")[0]
    assert "one-hot" not in refusal(make(), logits, 1 - one_hot)


@pytest.mark.parametrize("make", [fm.CTR, fm.ExactAUC, fm.Accuracy, fm.Calibration])
def test_an_error_names_the_order_of_scikit_learns_arguments(make):
    logits, label = no_skill(2)
    p = softmax(logits, axis=1)
    for scores in (p, p[:, 1], logits[:, 1]):
        assert "swapped" in refusal(make(), label, scores).partition("soft_labels")[0]
    assert "swapped" not in refusal(make(), p[:, 0], p[:, 1])


def test_several_bools_a_row_are_no_keys():
    assert "several bools a row" in refusal(fm.Sliced(fm.Mean()), [1, 2, 3], by=np.eye(3, dtype=bool))
    assert fm.Sliced(fm.Mean())([[1, 2], [4, 5]], by=np.eye(2, dtype=bool))["1/mean"] == 3
