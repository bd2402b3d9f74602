"""Ranking, Quantiles and R2 at their edges, the sampling options and curves of AUC, and the files of them all."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._statfile.format import declared_bytes

from . import references
from .cases import assert_same, binary, lists
from .memory import bytes_of_arrays

pytestmark = pytest.mark.filterwarnings("error")


def test_padded_lists_equal_rows_with_groups_and_the_two_forms_add_up():
    rng = np.random.default_rng(0)
    pred, label = lists(rng, 30).values()
    weight = rng.choice([0, 1, 1, 2], label.shape)
    weight[3] = 0
    kept, group = weight > 0, np.indices(label.shape)[0]
    expected = references.ranking(pred[kept], label[kept], weight[kept], group[kept], ks=[2])
    pred, label = np.where(kept, pred, np.nan), np.where(kept, label, -1)
    both = fm.Ranking(k=2)
    both.update(pred[:9], label[:9], weight[:9])
    both.update(pred[9:], label[9:], weight[9:], group=np.arange(21))
    masked = fm.Ranking(k=2)(np.ma.array(pred, mask=~kept), label, np.maximum(weight, 1))
    for figures in (fm.Ranking(k=2)(pred, label, weight), both.compute_local(), masked):
        assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert masked["count"] == kept.any(axis=1).sum()


def test_ranking_by_hand():
    figures = fm.Ranking(k=2)([3, 2, 1, 9], [0, 1, 1, 0], group=["a", "a", "a", "b"])
    third = 1 / math.log2(3)
    expected = {"ndcg_2": third / (1 + third), "precision_2": 0.5, "recall_2": 0.5, "hit_2": 1, "mrr": 0.5}
    counts = {"pair_ratio": 0, "groups": 1, "groups_skipped": 1, "count": 4}
    assert figures == pytest.approx({**expected, "map": (1 / 2 + 2 / 3) / 2, **counts})
    assert fm.Ranking()([[2, 1]], [[1, 0]])["pair_ratio"] == math.inf
    assert fm.Ranking(k=1)(np.zeros((1, 5000)), np.arange(5000)[None] < 50)["hit_1"] == pytest.approx(0.01)


def test_observe_gives_a_ranking_its_groups_only_if_there_are_any():
    scope = fm.Scope({"feed": fm.Ranking(k=1)})
    scope.observe(pred=[[2, 1]], label=[[1, 0]])
    scope.observe(pred=[2, 1], label=[0, 1], group=[7, 7])
    assert scope.compute_local()["feed/hit_1"] == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.Ranking().update([1, 2], [0, 1]), "no group"),
        (lambda: fm.Ranking().update([[1], [2]], [[0], [1]]), "no group"),
        (lambda: fm.Ranking().update([[1, 2]], [[3, -1]]), "label holds -1 at row 0.*weight of 0"),
        (lambda: fm.Ranking().update([[1, 2]], [[0, 1]], [[3, -1]]), "weight holds -1"),
        (lambda: fm.Ranking(gain="exponential").update([1], [2000], group=[1]), "at most 800"),
        (lambda: fm.Ranking(k=[]), "k has 0 values"),
        (lambda: fm.Ranking(gain="log"), "gain is 'log'"),
        (lambda: fm.Quantiles(q=50), "q is 50"),
        (lambda: fm.Quantiles(relative_error=0), "relative_error is 0"),
        (lambda: fm.R2(outputs=3).update(np.eye(2), np.eye(2)), "outputs is 3"),
        (lambda: fm.CTR(negative_rate=0), "negative_rate is 0"),
        (lambda: fm.CTR(soft_labels=True).update([0.5], [2]), "label holds 2"),
        (lambda: fm.AUC().at(recall=0.5, fpr=0.1), "exactly one"),
        (lambda: fm.AUC().at(precision=90), "precision is 90"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(fm.InputError, match=message):
        call()


@pytest.mark.parametrize("error", [0.3, 2**-8, 0.005, 1e-6])
def test_quantiles_keep_their_error_over_all_of_float64(error, kernel):
    rng, q = np.random.default_rng(0), np.arange(101) / 100
    everywhere = np.r_[2.0 ** rng.uniform(-1050, 1000, 400) * rng.choice([-1, 1], 400), [0, -0.0] * 9, 5e-324]
    for values in (everywhere, rng.normal(size=100), np.full(3, 1e8 + 1), np.array([1, np.inf, np.inf, 2])):
        figures = fm.Quantiles(q=q, relative_error=error)(values)
        found = [figures[f"p{each}"] for each in range(101)]
        np.testing.assert_allclose(found, np.quantile(values, q, method="inverted_cdf"), error)


def test_quantiles_names_shapes_and_light_slices():
    figures = fm.Quantiles(q=[0.999, 0.001, 0.07, 1])(np.arange(6).reshape(2, 3), [0, 1])
    assert list(figures)[:4] == ["p0_1", "p7", "p99_9", "p100"]
    assert (figures["min"], figures["mean"], figures["count"]) == (3, 4, 3)
    assert fm.Quantiles()(2.5)["p50"] == 2.5
    sliced = fm.Sliced(fm.Quantiles())([5, 1, 2, 3], [1e20, 1, 1, 1], by=[0, 1, 1, 1])
    assert sliced["1/p50"] == pytest.approx(2, rel=0.005)


def test_quantiles_take_fixed_memory():
    metric, values = fm.Quantiles(), np.random.default_rng(0).lognormal(0, 9, 10**5)
    assert bytes_of_arrays(lambda: [metric.update(values) for _ in range(200)]) < 5e6


def test_r2_of_targets_near_1e8_in_many_batches():
    rng, metric = np.random.default_rng(0), fm.R2()
    label = rng.normal(size=1000)
    pred = label + rng.normal(0.1, 0.5, 1000)
    for some in np.split(np.arange(1000), 20):
        metric.update(pred[some] + 1e8, label[some] + 1e8)
    assert metric.compute_local() == pytest.approx({**references.r2(pred, label), "count": 1000}, rel=1e-7)


def test_r2_of_equal_labels_is_scikit_learns():
    for pred in ([0.1, 0.1, 0.1], [0.1, 0.2, 0.1]):
        figures = fm.R2()(pred, [0.1] * 3)
        assert figures["r2"] == float(len(set(pred)) == 1) and math.isnan(figures["pearson"])
    assert math.isnan(fm.R2()(1.0, 2.0)["r2"])


def test_negative_rate_recovers_the_figures_of_all_the_traffic():
    p = np.repeat([0.02, 0.1, 0.3], 100)
    label = np.tile(np.arange(100), 3) < np.repeat([4, 12, 28], 100)
    kept, biased = label | (np.arange(300) % 4 == 0), p / (p + (1 - p) / 4)
    whole = {name: value for name, value in fm.CTR()(p, label).items() if name not in ("count", "auc_stderr")}
    for from_logits, scores in ((False, biased), (True, logit(biased))):
        figures = fm.CTR(negative_rate=0.25, from_logits=from_logits)(scores[kept], label[kept])
        assert {name: figures[name] for name in whole} == pytest.approx(whole)
        assert math.isnan(figures["auc_stderr"])


def test_soft_labels_read_aggregated_rows():
    p, clicks, shown = np.array([0.1, 0.4, 0.8]), np.array([1, 0, 5]), np.array([10, 4, 5])
    label = np.concatenate([np.arange(n) < k for k, n in zip(clicks, shown, strict=True)])
    expected = {**fm.CTR()(np.repeat(p, shown), label), "count": 3, "auc_stderr": math.nan}
    assert_same(fm.CTR(soft_labels=True)(p, clicks / shown, shown), expected)
    assert_same(fm.AUC(soft_labels=True)(p, [0, 1, 1]), fm.AUC()(p, [0, 1, 1]))


def test_new_options_at_their_defaults_leave_the_spec_as_it_was():
    assert repr(fm.CTR(negative_rate=1)) == "CTR(num_thresholds=None, from_logits=False, nan_policy='raise')"
    assert repr(fm.Accuracy(class_axis=-1)) == "Accuracy(k=1, threshold=0.5, nan_policy='raise')"
    with pytest.raises(fm.MismatchError, match="negative_rate"):
        fm.CTR().merge(fm.CTR(negative_rate=0.5))


@pytest.mark.parametrize("from_logits", [False, True])
def test_calibration_is_of_each_tenth_of_the_rows(from_logits):
    rng, metric = np.random.default_rng(0), fm.AUC(from_logits=from_logits)
    np.testing.assert_array_equal(metric.calibration(2), [[np.nan] * 2, [np.nan] * 2, [0, 0]])
    logits = np.linspace(-7, 2, 500)
    label = rng.random(500) < expit(logits)
    metric.update(logits if from_logits else expit(logits), label, 2)
    expected = (
        expit(logits).reshape(10, 50).mean(axis=1),
        label.reshape(10, 50).mean(axis=1),
        np.full(10, 100),
    )
    np.testing.assert_allclose(metric.calibration(), expected, rtol=2e-3)


@pytest.mark.parametrize("kind", [fm.CTR, fm.ExactAUC])
def test_at_gives_the_best_of_all_thresholds(kind):
    metric, (pred, label) = kind(), binary(np.random.default_rng(0), 300).values()
    metric.update(pred, label)
    points = [
        {
            "precision": label[pred >= t].mean(),
            "recall": (pred[label == 1] >= t).mean(),
            "fpr": (pred[label == 0] >= t).mean(),
            "threshold": t,
        }
        for t in np.unique(pred)[::-1]
    ]

    def best(wanted, *names):
        return pytest.approx(max(filter(wanted, points), key=lambda each: [each[n] for n in names]), rel=3e-3)

    assert metric.at(precision=0.8) == best(lambda each: each["precision"] >= 0.8, "recall")
    assert metric.at(recall=0.6) == best(lambda each: each["recall"] >= 0.6, "precision", "recall")
    assert metric.at(fpr=0.1) == best(lambda each: each["fpr"] <= 0.1, "recall")
    assert metric.at(threshold=points[40]["threshold"]) == pytest.approx(points[40], rel=3e-3)
    metric.update([1.0], [0], 1000)
    assert all(map(math.isnan, metric.at(precision=0.9).values()))


def test_the_exact_curves_are_scikit_learns():
    rng, metric = np.random.default_rng(0), fm.ExactAUC()
    assert len(metric.roc_curve()[0]) == 1
    pred, label, weight = (
        rng.normal(size=200).round(1),
        rng.random(200) < 0.4,
        np.r_[np.ones(99), rng.random(101)],
    )
    metric.update(pred[:99], label[:99])
    metric.update(pred[99:], label[99:], weight[99:])
    np.testing.assert_allclose(
        metric.roc_curve(), sk.roc_curve(label, pred, sample_weight=weight, drop_intermediate=False)
    )
    for ours, theirs in zip(
        metric.pr_curve(), sk.precision_recall_curve(label, pred, sample_weight=weight), strict=True
    ):
        np.testing.assert_allclose(ours, theirs)


def test_frozen_files_of_these_metrics_give_their_figures():
    folder = Path(__file__).parent / "fixtures/format-1/families"
    assert_same(fm.aggregate(folder), json.loads((folder / "figures.json").read_text()))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Classification", {"num_classes": 256}),
        ("Classification", {"num_classes": 2**21}),
        ("MulticlassAUC", {"num_classes": 2**24}),
        ("MultiLabel", {"num_labels": 2**14}),
        ("MultiLabel", {"num_labels": 2**24}),
        ("Calibration", {"bins": 9000}),
        ("Quantiles", {"relative_error": 1e-6}),
        ("R2", {"outputs": 900}),
        ("Ranking", {"k": range(1, 900)}),
    ],
)
def test_a_spec_declares_the_bytes_of_its_empty_state(kind, options, tmp_path):
    with np.load(fleet.dump(getattr(fm, kind)(**options), tmp_path)) as file:
        spec = json.loads(file["manifest"].item())["spec"]
    held = bytes_of_arrays(lambda: getattr(fm, kind)(**options))
    held -= 8 * len(options.get("k", ()))  # That option is kept as an array too.
    assert declared_bytes(spec) == pytest.approx(held, abs=128)


@references.every_reference
def test_each_figure_alone_in_a_window_and_with_error_bars(reference):
    rows, window = reference.rows(0, 200), fm.Windowed(reference.make(), 1)
    metric = reference.fed(rows)
    figures = metric.compute_local()
    for name, value in figures.items():
        assert_same(metric.compute_local(only=name), {name: value})
    window.update(**reference.rows(1))
    window.update(**rows)
    assert_same(window.compute_local(), figures)
    bars = fm.ErrorBars(reference.make(), folds=4)(**rows)
    figures.pop("auc_stderr", None)  # The folds' takes the place of DeLong's.
    assert_same({name: bars[name] for name in figures}, figures)
    assert 0 < bars[f"{next(iter(figures))}_stderr"] < 1


@pytest.mark.parametrize(
    "with_axis", [("pred",), ("pred", "label"), ("weight",), ("pred", "label", "weight")]
)
@pytest.mark.parametrize("make", [fm.Ranking, lambda: fm.ErrorBars(fm.Ranking())])
def test_whole_lists_may_have_a_last_axis_of_one(make, with_axis):
    pred = np.ma.array([[0.9, 0.2, 1.0], [0.3, 0.6, 0.7]], mask=[[0, 0, 1], [0, 0, 0]])
    for scores, mrr in ((pred, 0.75), (pred.data, 0.5)):
        given = {
            "pred": scores,
            "label": np.array([[1, 0, 0]] * 2),
            "weight": np.array([[1, 1, 1], [1, 1, 0]]),
        }
        given.update({name: given[name][..., None] for name in with_axis})
        assert make()(**given)["mrr"] == mrr
