"""Each error's advice, taken from its text and followed, gives the right value."""

import json
import re
import warnings

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

import fleetmetrics as fm
from fleetmetrics._cli.main import main

rng = np.random.default_rng(0)
LOGITS = rng.normal(0, 2, (60, 2))
P = softmax(LOGITS, axis=1)[:, 1]
Y = (rng.random(60) < P).astype(int)
IS_PADDING = np.arange(60) % 7 == 3
WEIGHT = rng.random(60)


def refusal(metric, *columns, **named):
    with pytest.raises(fm.InputError) as caught:
        metric.update(*columns, **named)
    return str(caught.value)


def advised(pattern, message, **names):
    """Evaluate the code that the message gives at the pattern's group."""
    return eval(re.search(pattern, message)[1], {"np": np, **names})


def test_logits():
    logits = LOGITS[:, 0]
    assert refusal(fm.CTR(), logits, Y).endswith("from 0 to 1. For logits, pass from_logits=True.")
    assert fm.CTR(from_logits=True)(logits, Y)["logloss"] == pytest.approx(log_loss(Y, expit(logits)))


@pytest.mark.parametrize("shape", [(60,), (6, 10), (60, 1)])
@pytest.mark.parametrize("from_logits", [False, True])
def test_two_columns_of_logits(shape, from_logits):
    pred, label = LOGITS.reshape(*shape, 2), Y.reshape(shape)
    message = refusal(fm.CTR(from_logits=from_logits), pred, label)
    assert from_logits or "from_logits=True" in message
    one = advised(r"(pred\[.*\])", message, pred=pred)
    assert fm.CTR(from_logits=True)(one, label)["logloss"] == pytest.approx(log_loss(Y, P))


@pytest.mark.parametrize("shape", [(1200,), (40, 30)])
def test_two_tasks_side_by_side_are_refused(kernel, shape):
    tasks, label = np.random.default_rng(1).random((*shape, 2)), np.arange(1200).reshape(shape) % 2
    for metric, more in ((fm.AUC(), {}), (fm.Sliced(fm.CTR()), {"by": label})):
        assert "give each column to a metric of its own" in refusal(metric, tasks, label, **more)


def test_two_classes_are_not_doubted_for_rounding_or_padding(kernel):
    pairs = np.c_[1 - P, P].round(2) + np.c_[IS_PADDING * 5, np.zeros(60)]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert fm.AUC()(pairs, Y, ~IS_PADDING)["count"] == (~IS_PADDING).sum()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("past", [1e-7, 1e-5, 9e-5])
def test_rounding_counts_as_the_nearest_probability(kernel, dtype, past):
    given, label = np.array([1 + past, -past, 0.25, 1 + past], dtype), [1, 0, 1, 0]
    for make in (fm.CTR, lambda: fm.CTR(num_thresholds=10)):
        assert make()(given, label) == make()(np.array([1, 0, 0.25, 1], dtype), label)
    assert given[0] > 1


def test_eval_accepts_the_same_rounding(tmp_path, capsys):
    pytest.importorskip("pyarrow")
    (tmp_path / "a.csv").write_text("score,label\n1.00001,1\n-1e-7,0\n0.5,1\n")
    assert main(["eval", str(tmp_path / "a.csv"), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["logloss"] == pytest.approx(np.log(2) / 3)


def test_every_metric_of_probabilities_accepts_the_same_rounding():
    near, exact = np.array([[1.00001, -1e-5], [0.25, 0.75]]), np.array([[1, 0], [0.25, 0.75]])
    for make, label in (
        (fm.Calibration, [0, 0]),
        (lambda: fm.MulticlassAUC(2), [0, 1]),
        (lambda: fm.MultiLabel(2), np.eye(2)),
    ):
        assert make()(near, label) == pytest.approx(make()(exact, label), abs=1e-4)
    assert fm.Accuracy()(near[0], [1, 0])["acc"] == 1
    assert fm.CTR(soft_labels=True)([0.5, 0.5], near[0])["actual_ctr"] == 0.5


def test_labels_that_are_shares():
    assert "soft_labels=True" in refusal(fm.CTR(), [0.25], [0.4])
    assert fm.CTR(soft_labels=True)([0.25], [0.4])["logloss"] == pytest.approx(
        -0.4 * np.log(0.25) - 0.6 * np.log(0.75)
    )


def test_classes_that_are_numbered_from_one():
    label = np.array([1, 2, 3])
    label = advised(r"pass (label - \d)", refusal(fm.Classification(3), np.eye(3), label), label=label)
    assert fm.Classification(3)(np.eye(3), label)["acc"] == 1


def test_ragged_lists():
    pa = pytest.importorskip("pyarrow")
    message = refusal(fm.Ranking(), pa.array([[-2, -1], [3, 2, 1]]), pa.array([[0, 1], [0, 1, 0]]))
    assert message.endswith("Pad the lists to one length, and give the padding a weight of 0")
    assert (
        fm.Ranking()([[-2, -1, 0], [3, 2, 1]], [[0, 1, 0], [0, 1, 0]], [[1, 1, 0], [1, 1, 1]])["mrr"] == 0.75
    )


def test_a_larger_overshoot_is_not_taken_for_logits_first():
    pred = np.r_[P[:-1], 1.001]
    for kind in (fm.CTR, fm.Accuracy, fm.Calibration):
        assert re.search(r"from 0 to 1\. If it has only overshot, clip", refusal(kind(), pred, Y))
    assert fm.CTR()(pred.clip(0, 1), Y)["mse"] == pytest.approx(np.mean((np.r_[P[:-1], 1] - Y) ** 2))


def test_percentages():
    scale = advised(r"percentages, divide by (\d+)", refusal(fm.CTR(), P * 100, Y))
    assert fm.CTR()(P * 100 / scale, Y)["logloss"] == pytest.approx(log_loss(Y, P))


@pytest.mark.parametrize(
    "kind", [fm.AUC, fm.ExactAUC, fm.Accuracy, fm.PrecisionRecall, lambda: fm.Classification(2)]
)
@pytest.mark.parametrize("dtype", [int, float])
def test_labels_of_minus_one_and_one(kind, dtype):
    signs = (2 * Y - 1).astype(dtype)
    figures = kind()(P, advised(r"pass (label > \d)", refusal(kind(), P, signs), label=signs))
    truth = roc_auc_score(Y, P) if "auc" in figures else accuracy_score(Y, P >= 0.5)
    assert figures.get("auc", figures.get("acc")) == pytest.approx(truth, abs=1e-3)


def test_labels_of_one_and_two():
    label = advised(r"pass (label - \d)", refusal(fm.ExactAUC(), P, Y + 1), label=Y + 1)
    assert fm.ExactAUC()(P, label)["auc"] == pytest.approx(roc_auc_score(Y, P))


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("mark", [-1, -100, 255])
def test_labels_that_mark_padding(mark, weight):
    label = np.where(IS_PADDING, mark, Y)
    message = refusal(fm.ExactAUC(), P, label, weight)
    assert "label > 0" not in message  # With 0 among the labels, that would count the padding as negatives.
    mask = advised(r"pass weight=(.*)\.$", message, label=label, weight=weight)
    kept = ~IS_PADDING
    truth = roc_auc_score(Y[kept], P[kept], sample_weight=None if weight is None else weight[kept])
    assert fm.ExactAUC()(P, label, mask)["auc"] == pytest.approx(truth)


@pytest.mark.parametrize("gap", [np.nan, None])
def test_missing_values(gap):
    label = [gap if is_padding else int(y) for y, is_padding in zip(Y, IS_PADDING, strict=True)]
    policy = advised(r"nan_policy=('\w+')", refusal(fm.ExactAUC(), P, label))
    truth = roc_auc_score(Y[~IS_PADDING], P[~IS_PADDING])
    assert fm.ExactAUC(nan_policy=policy)(P, label)["auc"] == pytest.approx(truth)


def test_a_class_that_is_masked_in_some_rows():
    pred = np.ma.array([[0.1, 0.2, 0.9], [0.8, 0.1, 0.1]], mask=[[0, 0, 1], [0, 0, 0]])
    for metric, lowest in ((fm.Accuracy(), -np.inf), (fm.Classification(3), 0)):
        message = refusal(metric, pred, [1, 0])
        filled = advised(r"with (pred\.filled\(value\))\. The lowest", message, pred=pred, value=lowest)
        assert metric(filled, [1, 0])["acc"] == 1


def test_a_masked_array_where_there_are_no_rows():
    counter, values = fm.Counter(2), np.ma.array([1.0, 50.0], mask=[0, 1])
    assert ".filled(value)" in refusal(counter, values)
    counter += values.filled(0)
    assert counter.tolist() == [1, 0]


def test_an_integer_past_int64():
    assert "as a float" in refusal(fm.Mean(), [2**70])
    assert fm.Mean()([float(2**70)])["mean"] == 2**70


def test_too_few_classes():
    classes = advised(r"num_classes=(\d+)", refusal(fm.PrecisionRecall(), np.eye(3), [0, 1, 1]))
    assert fm.PrecisionRecall(num_classes=classes)(np.eye(3), [0, 1, 1])["acc"] == 2 / 3


def test_logits_for_a_decision():
    threshold = advised(r"threshold=(\d)", refusal(fm.Accuracy(), LOGITS[:, 0], Y))
    truth = accuracy_score(Y, expit(LOGITS[:, 0]) >= 0.5)
    assert fm.Accuracy(threshold=threshold)(LOGITS[:, 0], Y)["acc"] == pytest.approx(truth)
