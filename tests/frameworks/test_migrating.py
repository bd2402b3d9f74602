"""The equals and the differences that docs/migrating.md lists for torchmetrics."""

import math

import numpy as np
import pytest

import fleetmetrics as fm

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore::UserWarning")]
torch, tm = pytest.importorskip("torch"), pytest.importorskip("torchmetrics")
from torchmetrics import classification as cl  # noqa: E402
from torchmetrics import retrieval  # noqa: E402

rng = np.random.default_rng(0)
P, LOGITS, TAGS = rng.random(400), rng.normal(0, 2, (400, 5)), rng.random((400, 4))
Y, IDS, HAS_TAG = (
    rng.random(400) < P,
    (LOGITS + rng.gumbel(size=(400, 5))).argmax(1),
    rng.random((400, 4)) < TAGS,
)
BINARY, CLASSES, LABELS = (P, Y.astype(int)), (LOGITS, IDS), (TAGS, HAS_TAG.astype(int))
REALS, TOKENS = (P, P + TAGS[:, 0]), (LOGITS.reshape(20, 20, 5), np.where(Y, IDS, -100).reshape(20, 20))
QUERIES = np.arange(400) // 20


def theirs(metric, *columns, **named):
    metric.update(*map(torch.tensor, columns), **{name: torch.tensor(each) for name, each in named.items()})
    return float(metric.compute())


@pytest.mark.parametrize(
    ("there", "here", "figure", "rows"),
    [
        (cl.BinaryAUROC(), fm.ExactAUC(), "auc", BINARY),
        (cl.BinaryAveragePrecision(), fm.AUC(), "pr_auc", BINARY),
        (cl.BinaryAccuracy(), fm.Accuracy(), "acc", BINARY),
        (cl.BinaryPrecision(), fm.PrecisionRecall(), "precision", BINARY),
        (cl.BinaryRecall(), fm.PrecisionRecall(), "recall", BINARY),
        (cl.BinaryF1Score(), fm.PrecisionRecall(), "f1", BINARY),
        (cl.BinarySpecificity(), fm.Classification(2, per_class=True), "0/recall", BINARY),
        (cl.BinaryCalibrationError(), fm.Calibration(), "ece", BINARY),
        (cl.MulticlassAccuracy(5, top_k=2, average="micro"), fm.Accuracy(k=2), "acc", CLASSES),
        (tm.Accuracy("multiclass", num_classes=5), fm.Accuracy(), "acc", CLASSES),
        (cl.MulticlassAccuracy(5), fm.Classification(5), "balanced_acc", CLASSES),
        (cl.MulticlassPrecision(5), fm.Classification(5), "precision", CLASSES),
        (cl.MulticlassRecall(5), fm.Classification(5), "recall", CLASSES),
        (cl.MulticlassF1Score(5), fm.Classification(5), "f1", CLASSES),
        (cl.MulticlassF1Score(5, average="weighted"), fm.Classification(5), "weighted_f1", CLASSES),
        (cl.MulticlassJaccardIndex(5), fm.Classification(5), "iou", CLASSES),
        (cl.MulticlassMatthewsCorrCoef(5), fm.Classification(5), "mcc", CLASSES),
        (cl.MulticlassCohenKappa(5), fm.Classification(5), "kappa", CLASSES),
        (cl.MulticlassAUROC(5), fm.MulticlassAUC(5, from_logits=True), "auc", CLASSES),
        (cl.MulticlassAveragePrecision(5), fm.MulticlassAUC(5, from_logits=True), "pr_auc", CLASSES),
        (cl.MulticlassCalibrationError(5), fm.Calibration(from_logits=True), "ece", CLASSES),
        (cl.MulticlassCalibrationError(5, norm="max"), fm.Calibration(from_logits=True), "mce", CLASSES),
        (cl.MultilabelAUROC(4), fm.MultiLabel(4), "auc", LABELS),
        (cl.MultilabelAveragePrecision(4), fm.MultiLabel(4), "map", LABELS),
        (cl.MultilabelF1Score(4), fm.MultiLabel(4), "f1", LABELS),
        (cl.MultilabelF1Score(4, average="micro"), fm.MultiLabel(4), "micro_f1", LABELS),
        (tm.text.Perplexity(ignore_index=-100), fm.Perplexity(ignore_index=-100), "perplexity", TOKENS),
        (tm.MeanAbsoluteError(), fm.Regression(), "mae", REALS),
        (tm.MeanSquaredError(), fm.Regression(), "mse", REALS),
        (tm.R2Score(), fm.R2(), "r2", REALS),
        (tm.ExplainedVariance(), fm.R2(), "explained_variance", REALS),
        (tm.PearsonCorrCoef(), fm.R2(), "pearson", REALS),
        (tm.MeanMetric(), fm.Mean(), "mean", REALS),
        (tm.MaxMetric(), fm.Mean(), "max", (P,)),
    ],
)
def test_equals(there, here, figure, rows):
    is_bucketed = figure in ("auc", "pr_auc", "map") and not isinstance(here, fm.ExactAUC)
    assert here(*rows)[figure] == pytest.approx(theirs(there, *rows), abs=1e-3 if is_bucketed else 1e-5)


@pytest.mark.parametrize(
    ("there", "figure"),
    [
        (retrieval.RetrievalNormalizedDCG(top_k=5), "ndcg_5"),
        (retrieval.RetrievalPrecision(top_k=5), "precision_5"),
        (retrieval.RetrievalRecall(top_k=5), "recall_5"),
        (retrieval.RetrievalHitRate(top_k=5), "hit_5"),
        (retrieval.RetrievalMRR(), "mrr"),
        (retrieval.RetrievalMAP(), "map"),
        (retrieval.RetrievalAUROC(), "uauc"),
    ],
)
def test_equals_in_retrieval(there, figure):
    here = fm.GroupedAUC() if figure == "uauc" else fm.Ranking(k=5)
    assert here(*BINARY, group=QUERIES)[figure] == pytest.approx(
        theirs(there, *BINARY, indexes=QUERIES), abs=1e-5
    )


def test_a_score_of_exactly_a_half():
    assert (theirs(cl.BinaryAccuracy(), [0.5], [1]), fm.Accuracy()([0.5], [1])["acc"]) == (0, 1)


def test_ties_in_top_k():
    tied = np.zeros((1, 10), np.float32)
    here = [label for label in range(10) if fm.Accuracy(k=2)(tied, [label])["acc"]]
    there = [y for y in range(10) if theirs(cl.MulticlassAccuracy(10, top_k=2, average="micro"), tied, [y])]
    assert (here, there) == ([0, 1], sorted(torch.tensor(tied[0]).topk(2).indices.tolist()))


def test_ties_in_retrieval():
    there = {
        theirs(retrieval.RetrievalMRR(), [0.5, 0.5], label, indexes=[0, 0]) for label in ([0, 1], [1, 0])
    }
    assert (there, fm.Ranking()([0.5, 0.5], [0, 1], group=[0, 0])["mrr"]) == ({0.5, 1}, 0.75)


def test_a_query_with_nothing_relevant():
    rows, queries = ([0.9, 0.1, 0.9, 0.1], [1, 0, 0, 0]), [0, 0, 1, 1]
    assert theirs(retrieval.RetrievalMRR(), *rows, indexes=queries) == 0.5
    assert theirs(retrieval.RetrievalMRR(empty_target_action="skip"), *rows, indexes=queries) == 1
    assert fm.Ranking()(*rows, group=queries)["mrr"] == 1


def test_a_relevant_row_with_a_negative_score():
    assert theirs(retrieval.RetrievalMRR(), [-1.0, -2.0], [1, 0], indexes=[0, 0]) == 0
    assert fm.Ranking()([-1.0, -2.0], [1, 0], group=[0, 0])["mrr"] == 1


def test_logits_are_guessed_batch_by_batch():
    there, here = cl.BinaryAccuracy(), fm.Accuracy(threshold=0)
    for logits in ([3.0], [0.2]):
        there.update(torch.tensor(logits), torch.tensor([1]))
        here.update(logits, [1])
    assert (float(there.compute()), here.compute_local()["acc"]) == (0.5, 1)


def test_undefined_figures():
    assert theirs(cl.BinaryAUROC(), [0.1, 0.9], [1, 1]) == theirs(cl.BinaryPrecision(), [0.1], [1]) == 0
    assert math.isnan(fm.ExactAUC()([0.1, 0.9], [1, 1])["auc"])
    assert math.isnan(fm.PrecisionRecall()([0.1], [1])["precision"])


def test_a_class_with_no_rows():
    rows = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1]
    assert theirs(cl.MulticlassAUROC(3), *rows) == pytest.approx(2 / 3)
    assert fm.MulticlassAUC(3)(*rows)["auc"] == 1


def test_a_class_that_is_predicted_and_never_true():
    rows = [0, 1, 2], [0, 1, 1]
    assert theirs(cl.MulticlassAccuracy(3), *rows) == pytest.approx(0.5)
    assert fm.Classification(3)(*rows).items() >= {"balanced_acc": 0.75, "recall": 0.5}.items()


def test_the_axis_of_classes():
    pred, label = LOGITS.reshape(20, 20, 5).transpose(0, 2, 1).copy(), IDS.reshape(20, 20)
    there = theirs(cl.MulticlassAccuracy(5, average="micro"), pred, label)
    assert fm.Accuracy(class_axis=1)(pred, label)["acc"] == pytest.approx(there)


def test_a_nan():
    assert (
        theirs(tm.MeanMetric(), [1.0, math.nan]) == fm.Mean(nan_policy="omit")([1.0, math.nan])["mean"] == 1
    )


PRED, TARGET = REALS
IS_RIGHT = (TAGS > 0.5) == HAS_TAG


@pytest.mark.parametrize(
    ("there", "rows", "each_row"),
    [
        (tm.MeanAbsolutePercentageError(), REALS, abs(PRED - TARGET) / abs(TARGET)),
        (tm.MeanSquaredLogError(), REALS, (np.log1p(PRED) - np.log1p(TARGET)) ** 2),
        (cl.MultilabelExactMatch(4), LABELS, IS_RIGHT.all(-1)),
        (cl.MultilabelAccuracy(4), LABELS, IS_RIGHT),
        (cl.MultilabelHammingDistance(4), LABELS, ~IS_RIGHT),
    ],
)
def test_means_of_a_value_for_each_row(there, rows, each_row):
    assert fm.Mean()(each_row)["mean"] == pytest.approx(theirs(there, *rows), abs=1e-5)


def test_figures_that_follow_from_ours():
    ours = fm.PrecisionRecall()(*BINARY)
    p, r = ours["precision"], ours["recall"]
    assert 5 * p * r / (4 * p + r) == pytest.approx(theirs(cl.BinaryFBetaScore(2.0), *BINARY))
    assert fm.Regression()(*REALS)["rmse"] == pytest.approx(
        theirs(tm.MeanSquaredError(squared=False), *REALS)
    )
    for kind in (tm.F1Score, tm.Precision, tm.Recall):
        micro = theirs(kind("multiclass", num_classes=5), *CLASSES)
        assert fm.Classification(5)(*CLASSES)["acc"] == pytest.approx(micro)
    each = fm.Classification(2, per_class=True)(*BINARY)
    assert each["1/iou"] == pytest.approx(theirs(cl.BinaryJaccardIndex(), *BINARY))
    assert each["mcc"] == pytest.approx(theirs(cl.BinaryMatthewsCorrCoef(), *BINARY))


def test_word_error_rate_is_a_weighted_mean():
    there = tm.text.WordErrorRate()(["a b c", "d"], ["a b d e", "f"])
    edits, words = np.array([2, 1]), np.array([4, 1])
    assert fm.Mean()(edits / words, weight=words)["mean"] == pytest.approx(float(there))


def test_matrices_and_classes():
    here = fm.Classification(5, per_class=True)
    figures, columns = here(*CLASSES), [torch.tensor(each) for each in CLASSES]
    assert here.confusion_matrix().tolist() == cl.MulticlassConfusionMatrix(5)(*columns).tolist()
    each = cl.MulticlassF1Score(5, average=None)(*columns).tolist()
    assert [figures[f"{index}/f1"] for index in range(5)] == pytest.approx(each)


def test_a_threshold_for_a_precision():
    here = fm.ExactAUC()
    here.update(*BINARY)
    recall, _ = cl.BinaryRecallAtFixedPrecision(0.8)(*map(torch.tensor, BINARY))
    assert here.at(precision=0.8)["recall"] == pytest.approx(float(recall))


def test_running():
    there, here = tm.wrappers.Running(tm.MeanMetric(), 3), fm.Windowed(fm.Mean(), 3)
    for batch in np.split(P, [10, 50, 200, 220]):
        there.update(torch.tensor(batch))
        here.update(batch)
    assert here.compute_local()["mean"] == pytest.approx(float(there.compute()))


def test_a_mean_for_each_sample():
    pred, label = LOGITS.argmax(1).reshape(20, 20), IDS.reshape(20, 20)
    there = cl.MulticlassAccuracy(5, average="micro", multidim_average="samplewise")
    here = fm.Sliced(fm.Accuracy())(pred, label, by=np.arange(20))
    each = there(torch.tensor(pred), torch.tensor(label)).tolist()
    assert [here[f"{index}/acc"] for index in range(20)] == pytest.approx(each)


def test_a_query_of_one_class_in_auc():
    rows, queries = ([0.9, 0.1, 0.9, 0.1], [1, 0, 1, 1]), [0, 0, 1, 1]
    assert theirs(retrieval.RetrievalAUROC(), *rows, indexes=queries) == 0.5
    assert fm.GroupedAUC()(*rows, group=queries)["uauc"] == 1


def test_a_long_sum():
    there, here = tm.SumMetric(), fm.Counter()
    for value in (2.0**24, 1.0):
        there.update(value)
        here.update(value)
    assert (float(there.compute()), float(here)) == (2**24, 2**24 + 1)


def test_a_model_holds_no_state_of_ours():
    model = torch.nn.Linear(1, 1)
    model.metric = fm.Mean()
    assert list(model.state_dict()) == ["weight", "bias"]
