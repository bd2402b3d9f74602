"""The metrics of classes: their figures, the batches that models give, and what they make of doubtful ones."""

import math
import re

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import fleetmetrics as fm

from . import references
from .cases import assert_same, shared_table

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
LOGITS = rng.normal(0, 2, (4, 3, 5, 6)).astype(np.float32)
LABELS = np.where(rng.random((4, 5, 6)) < 0.6, LOGITS.argmax(axis=1), rng.integers(0, 3, (4, 5, 6)))
OF_LOGITS = {
    "accuracy": lambda **options: fm.Accuracy(k=2, **options),
    "precision": lambda **options: fm.PrecisionRecall(num_classes=3, **options),
    "classification": lambda **options: fm.Classification(3, **options),
    "auc": lambda **options: fm.MulticlassAUC(3, from_logits=True, **options),
    "calibration": lambda **options: fm.Calibration(from_logits=True, **options),
    "perplexity": fm.Perplexity,
}
every_kind = pytest.mark.parametrize("make", OF_LOGITS.values(), ids=OF_LOGITS.keys())


def refusal(metric, *columns):
    with pytest.raises(fm.InputError) as caught:
        metric.update(*columns)
    return str(caught.value)


def agrees(figures, expected, tolerance=1e-12):
    return {name: figures[name] for name in expected} == pytest.approx(expected, abs=tolerance, nan_ok=True)


@every_kind
def test_more_axes_equal_the_flat_rows(make):
    last, weight = np.moveaxis(LOGITS, 1, -1), np.array([1, 0, 2, 0.5])
    expected = make()(last.reshape(-1, 3), LABELS.ravel(), np.repeat(weight, 30))
    assert expected["count"] == 90
    assert_same(make(class_axis=1)(LOGITS, LABELS, weight), expected)
    assert_same(make()(last, LABELS, np.repeat(weight, 30).reshape(4, 5, 6)), expected)
    assert_same(make()(last[0, 0, 0], LABELS[0, 0, 0]), make()(last[0, 0, :1], LABELS[0, 0, :1]))


@every_kind
@pytest.mark.parametrize("ignored", [-100, 255])
def test_ignored_labels_are_padding_whatever_their_scores(make, ignored, kernel):
    scores, labels = np.moveaxis(LOGITS, 1, -1).astype(np.float16), LABELS.copy()
    labels[:, 3:] = ignored
    kept = labels != ignored
    expected = make()(scores[kept].astype(np.float32), labels[kept])
    scores[~kept] = np.nan
    assert_same(make(ignore_index=ignored)(scores, labels), expected)
    assert make(ignore_index=ignored)(scores[:, 3:], labels[:, 3:])["count"] == 0


@every_kind
def test_a_nan_is_refused_or_omitted(make):
    scores, labels = LOGITS[:, :, 0, 0].copy(), LABELS[:, 0, 0]
    scores[2, 1] = np.nan
    assert "pred holds nan at row 2" in refusal(make(), scores, labels)
    assert_same(
        make(nan_policy="omit")(scores, labels),
        {**make()(scores[[0, 1, 3]], labels[[0, 1, 3]]), "omitted": 1},
    )


@every_kind
def test_the_advice_on_padding_and_on_labels_from_one_works(make):
    scores, labels = np.moveaxis(LOGITS, 1, -1), LABELS.copy()
    assert "pass label - 1" in refusal(make(), scores, labels + 1)
    labels[1:] = -100
    ignored = int(re.search(r"ignore_index=(-?\d+)", refusal(make(), scores, labels))[1])
    assert_same(make(ignore_index=ignored)(scores, labels), make()(scores[0], labels[0]))
    assert "class_axis=1" in refusal(make(), LOGITS, LABELS)


def test_published_four_class_predictions():
    table, names = shared_table("yardstick_hpc_cv.csv"), ["VF", "F", "M", "L"]
    scores = np.stack([table[name].astype(float) for name in names], axis=1)
    label = np.array([names.index(each) for each in table["obs"]])
    assert agrees(
        fm.Classification(4)(scores, label), {**references.classification(scores, label), "acc": 2457 / 3467}
    )
    figures, expected = fm.MulticlassAUC(4)(scores, label), references.multiclass_auc(scores, label)
    assert abs(figures["auc"] - expected["auc"]) <= figures["auc_error_bound"] < 1e-3
    assert agrees(fm.Calibration()(scores, label), references.calibration(scores, label), 1e-9)


@pytest.mark.parametrize("classes", [6, 300])
def test_classes_that_are_absent_on_one_side_or_on_both(classes):
    pred, label, weight = np.array([0, 0, 1, 3, 1]), np.array([0, 2, 1, 1, 0]), np.array([1, 2, 3, 4, 5])
    metric = fm.Classification(classes, per_class=True)
    figures = metric(pred, label, weight)
    assert agrees(figures, references.classification(pred, label, weight))
    each = sk.precision_recall_fscore_support(
        label, pred, average=None, sample_weight=weight, zero_division=0
    )
    for name, values in zip(("precision", "recall", "f1"), each, strict=False):
        assert agrees(figures, {**{f"{c}/{name}": v for c, v in enumerate(values)}, f"4/{name}": math.nan})
    expected = sk.confusion_matrix(label, pred, sample_weight=weight, labels=range(classes))
    np.testing.assert_array_equal(metric.confusion_matrix(), expected)
    assert agrees(fm.Classification(classes)([1, 1], [1, 1]), {"mcc": 0, "kappa": math.nan, "f1": 1})


@pytest.mark.parametrize("classes", [2, 3, 600])
def test_a_class_with_no_auc_is_left_out_of_the_mean(classes):
    rng = np.random.default_rng(1)
    logits, label = rng.normal(size=(200, classes)), rng.integers(0, 2, 200)
    logits[:, 1] += label
    p = softmax(logits, axis=1)
    exact = [sk.roc_auc_score(label == each, p[:, each]) for each in (0, 1)]
    for from_logits, scores in ((True, logits), (False, p)):
        figures = fm.MulticlassAUC(classes, from_logits=from_logits, per_class=True)(scores, label)
        assert abs(figures["auc"] - np.mean(exact)) <= figures["auc_error_bound"] + 1e-15 < 2e-3
        assert abs(figures["1/auc"] - exact[1]) <= figures["1/auc_error_bound"] + 1e-15
        assert math.isnan(figures.get("2/auc", math.nan))
        assert figures["logloss"] == pytest.approx(sk.log_loss(label, p, labels=range(classes)))


@pytest.mark.parametrize("labels", [2, 300])
def test_multilabel_of_logits_with_a_threshold(labels):
    rng = np.random.default_rng(labels)
    logits = rng.integers(-8, 8, (60, labels)) / 4
    label = rng.random(logits.shape) < expit(logits)
    expected = references.multilabel(expit(logits), label, cut=0.7)
    assert agrees(fm.MultiLabel(labels, from_logits=True, threshold=0.7)(logits, label), expected)
    image = (each.reshape(6, 10, labels).transpose(0, 2, 1) for each in (expit(logits), label))
    assert agrees(fm.MultiLabel(labels, threshold=0.7, class_axis=1)(*image), expected)


def test_multilabel_leaves_out_unknown_labels_and_those_with_no_figure():
    pred, label = [[0.9, 0.8, 0.1], [0.2, 0.7, 0.2], [0.6, 0.1, 0.3]], [[1, -1, 0], [1, 1, 0], [0, 0, 0]]
    assert re.search("label holds -1 at row 0.*ignore_index=-1", refusal(fm.MultiLabel(3), pred, label))
    figures = fm.MultiLabel(3, per_class=True, ignore_index=-1)(pred, label)
    assert agrees(
        figures, {"0/auc": 0.5, "1/auc": 1, "2/auc": math.nan, "auc": 0.75, "f1": 0.75, "micro_f1": 2 / 3}
    )


def test_calibrations_curve_is_scikit_learns():
    p = np.r_[0, 1, 0.2, 0.2, np.random.default_rng(2).random(50) / 2]
    label, metric = np.arange(54) % 3 == 0, fm.Calibration(bins=5)
    assert agrees(metric(p, label), references.calibration(p, label, bins=5))
    confidence, share, weight = metric.curve()
    np.testing.assert_allclose((share, confidence), calibration_curve(label, p, n_bins=5, strategy="uniform"))
    assert weight.sum() == 54
    assert fm.Calibration()(np.c_[1 - p, p], label)["brier"] == pytest.approx(sk.brier_score_loss(label, p))
    assert agrees(
        fm.Calibration(from_logits=True)(p * 9 - 2, label), references.calibration(expit(p * 9 - 2), label)
    )


def test_perplexity_of_masked_and_of_huge_logits(kernel):
    figures = fm.Perplexity()([[1e4, 1e4, -np.inf], [-1e4, -1e4, -np.inf]], [0, 1])
    assert agrees(figures, {"perplexity": 2, "acc": 0.5})
    assert fm.Perplexity()([[0, -np.inf]], [1])["perplexity"] == math.inf
    for row in ([-np.inf, -np.inf], [0, np.inf]):
        assert "inf at row 1" in refusal(fm.Perplexity(), [[0, 0], row], [0, 0])


def test_a_threshold_applies_to_integers_and_to_two_probabilities():
    assert fm.Accuracy(threshold=50)([90, 10], [1, 0])["acc"] == 1
    assert fm.Accuracy(threshold=300.5)(np.uint8([90, 10]), [0, 0])["acc"] == 1
    assert fm.PrecisionRecall(threshold=0)([3.0, -2.0, 1.0], [1, 0, 0])["precision"] == 0.5
    assert fm.Accuracy(threshold=0.7)([[0.4, 0.6], [0.2, 0.8]], [0, 1])["acc"] == 1
    assert fm.Classification(2, threshold=0.3, class_axis=0)([[0.6, 0.8], [0.4, 0.2]], [1, 0])["acc"] == 1


def test_a_threshold_that_cannot_apply_is_refused():
    for threshold, pred, label in (
        (0.7, [[-1.0, 2.0]], [1]),
        (50, [[3, 70]], [1]),
        (50, [3, 0], [3, 0]),
        (0, [1, 0], [1, 0]),
    ):
        assert "leave threshold out" in refusal(fm.Accuracy(threshold=threshold), pred, label)
        assert fm.Accuracy()(pred, label)["acc"] == 1


def test_two_columns_of_logits_need_no_threshold():
    for metric in (fm.Accuracy(), fm.Accuracy(threshold=0), fm.PrecisionRecall(), fm.Classification(2)):
        assert metric([[2.0, 3.0], [-1.0, -4.0], [5.0, 0.9]], [1, 0, 1])["acc"] == 2 / 3


def test_floats_are_class_ids_only_with_num_classes():
    for metric in (
        lambda: fm.Accuracy(num_classes=3),
        lambda: fm.PrecisionRecall(num_classes=3),
        lambda: fm.Classification(3),
    ):
        assert_same(metric()([0.0, 2.0, 1.0], [0.0, 2.0, 2.0]), metric()([0, 2, 1], [0, 2, 2]))
    for pred, label in (([90.0, 10.0], [1, 0]), ([2.0], [2]), ([1.0], [2])):
        assert "build the metric with num_classes" in refusal(fm.Accuracy(), pred, label)
    assert "num_classes=4" in refusal(fm.Accuracy(num_classes=3), np.eye(4), [0, 1, 2, 2])


def test_integer_scores_past_float64_do_not_tie():
    assert fm.Classification(2)(np.array([[2**60, 2**60 + 1]]), [1])["acc"] == 1


def test_binary_scores_of_any_shape_are_told_from_one_hot_labels():
    p, label = expit(LOGITS[0]), LOGITS[1] > 0
    for make in (fm.Accuracy, fm.PrecisionRecall, fm.Calibration):
        assert_same(make()(p, label), make()(p.ravel(), label.ravel()))
        assert make()(0.75, 1)["count"] == 1
        assert "label.argmax(-1)" in refusal(make(), [[0.3, 0.7], [0.9, 0.1]], [[0, 1], [0, 0]])


@pytest.mark.parametrize("make", [fm.Calibration, lambda: fm.MulticlassAUC(2)])
def test_scores_that_are_no_probabilities_of_classes(make):
    assert re.search("pred holds -2.0 at row 0.*from_logits=True", refusal(make(), [[0.5, -2.0]], [0]))
    assert "pred sums to 1.7 at row 1" in refusal(make(), [[0.2, 0.8], [0.9, 0.8]], [0, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: fm.Classification(1),
        lambda: fm.Classification(3, per_class="yes"),
        lambda: fm.MultiLabel(3, from_logits=True, threshold=0),
        lambda: fm.Calibration(bins=0),
        lambda: fm.Perplexity(ignore_index=0.5),
        lambda: fm.Perplexity().update([0.1, 0.2], [0, 1]),
        lambda: fm.Classification(4).update(np.eye(3), [0, 1, 2]),
        lambda: fm.MulticlassAUC(4).update(np.eye(3), [0, 1, 2]),
        lambda: fm.MultiLabel(3).update(np.eye(3), np.eye(3)[:2]),
    ],
)
def test_bad_options_and_shapes(make):
    with pytest.raises(fm.InputError):
        make()
