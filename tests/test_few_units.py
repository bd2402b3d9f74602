"""Up to 10,000 units, a metric of sums has the textbook's clustered standard error. So has its mean over slices."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import assert_same
from .test_error_bars import by_brute_force

pytestmark = pytest.mark.filterwarnings("error")


def clustered(value, unit, weight=None):
    """The cluster-robust error of a weighted mean, with the usual G / (G - 1)."""
    weight = np.ones(len(value)) if weight is None else weight
    place = np.unique(unit, return_inverse=True)[1]
    sums = np.bincount(place, weight * (value - np.average(value, weights=weight)))
    return math.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / weight.sum()


def bars(metric, *columns, **named):
    wrapped = fm.ErrorBars(metric)
    wrapped.update(*columns, **named)
    return wrapped


def near(expected):
    return pytest.approx(expected, rel=2e-3)


def without_units(metric):
    """Give it as a release that kept only folds would have stored it."""
    old = pickle.loads(pickle.dumps(metric))
    old.load_state_dict({n: array for n, array in metric.state_dict().items() if ":units/" not in n})
    return old


def test_520_questions_give_one_answer_however_their_ids_are_spelled():
    old, new = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [300, 35, 21, 164], axis=1)
    assert (round(stats.sem(new - old), 4), round(p := stats.ttest_rel(new, old).pvalue, 2)) == (0.0144, 0.06)
    for spelling in range(20):
        ids, order = (
            np.array([f"{spelling}-{n}" for n in range(520)]),
            np.random.default_rng(spelling).permutation(520),
        )
        models = bars(fm.Mean(), old, unit=ids), bars(fm.Mean(), new[order], unit=ids[order])
        assert fleet.compare(*models)["mean/p"] == pytest.approx(p)
        assert models[1].compute_local()["mean_stderr"] == pytest.approx(stats.sem(new))


@pytest.mark.parametrize("units", [12, 300])
def test_each_metric_of_sums_has_the_clustered_error(units, tmp_path):
    rng = np.random.default_rng(units)
    unit = np.r_[np.arange(units), (units * rng.random(5 * units) ** 3).astype(int)]
    n, own = len(unit), rng.normal(size=units)[unit]
    pred, label, weight = (
        special.expit(own + rng.normal(size=n)),
        rng.integers(0, 2, n),
        rng.uniform(0.1, 3, n),
    )
    logits, land = (
        rng.normal(size=(n, 3)) * np.exp(own)[:, None],
        np.r_[np.zeros(units), rng.integers(0, 2, n - units)],
    )
    loss = -special.log_softmax(logits, axis=1)[np.arange(n), label]
    scope = fm.Scope({"mean": fm.Mean(), "acc": fm.Accuracy(), "fit": fm.Regression()})
    scope = fm.Scope({"a": fm.ErrorBars(fm.Sliced(scope)), "b": fm.ErrorBars(fm.Sliced(fm.Perplexity()))})
    for rank, rows in enumerate(np.array_split(rng.permutation(n), 3)):
        scope.reset()
        for batch in np.array_split(rows, 4):
            shared = {"weight": weight[batch], "unit": unit[batch], "by": land[batch].astype(int)}
            scope["a"].observe(pred[batch], label[batch], value=1e6 + own[batch], **shared)
            scope["b"].update(logits[batch], label[batch], **shared)
        fleet.dump(scope, tmp_path, rank=rank, world_size=3)
    figures = fm.aggregate(tmp_path)
    for key, rows in (("", land >= 0), ("0/", land == 0)):

        def error(value, rows=rows):
            return clustered(value[rows], unit[rows], weight[rows])

        squares = (pred - label) ** 2
        expected = {
            f"a/{key}mean/mean": error(own),
            f"a/{key}acc/acc": error((pred >= 0.5) == label),
            f"a/{key}fit/mae": error(abs(pred - label)),
            f"a/{key}fit/rmse": error(squares) / 2 / np.average(squares[rows], weights=weight[rows]) ** 0.5,
            f"b/{key}perplexity": error(loss) * np.exp(np.average(loss[rows], weights=weight[rows])),
        }
        assert {name: figures[f"{name}_stderr"] for name in expected} == near(expected)


def test_r2_has_the_delta_methods_error():
    rng = np.random.default_rng(0)
    label, unit = 1e5 + rng.normal(size=400), rng.integers(0, 60, 400)
    pred = label + rng.normal(0, 0.7, 400)
    influence = (
        (pred - label) ** 2 - (1 - sk.r2_score(label, pred)) * (label - label.mean()) ** 2
    ) / label.var()
    assert bars(fm.R2(), pred, label, unit=unit).compute_local()["r2_stderr"] == near(
        clustered(influence, unit)
    )


@pytest.mark.parametrize("spelled", [int, str])
def test_pass_at_k_has_the_error_of_its_questions_or_of_coarser_units(spelled):
    rng = np.random.default_rng(0)
    passed, question = rng.random((2, 40, 6)) < rng.random((40, 1)), np.arange(40)
    scores = 1 - special.comb(6 - passed.sum(axis=2), 2) / special.comb(6, 2)
    for unit in (None, question // 3):
        models = [fm.ErrorBars(fm.Sliced(fm.PassAtK(k=2))) for _ in range(2)]
        for model, samples in zip(models, passed, strict=True):
            for sample in samples.T:
                model.update(sample, group=list(map(spelled, question)), unit=unit, by=question % 2)
        unit = question if unit is None else unit
        figures, stderr = models[0].compute_local(), clustered(scores[1] - scores[0], unit)
        assert figures["pass_2_stderr"] == near(clustered(scores[0], unit))
        assert figures["1/pass_2_stderr"] == near(clustered(scores[0, 1::2], unit[1::2]))
        t = abs(np.mean(scores[1] - scores[0])) / stderr
        assert fleet.compare(*models)["pass_2/p"] == near(2 * stats.t.sf(t, unit.max()))


def test_with_no_unit_each_sequence_is_one_across_batches_and_merges():
    rng = np.random.default_rng(0)
    loss = rng.gamma(2, size=(60, 1)) + rng.random((60, 20))
    mask = np.arange(20) < rng.integers(1, 20, (60, 1))
    mask[[0, 31]] = False
    first, second = (
        bars(fm.Perplexity(from_losses=True), loss[rows], weight=mask[rows])
        for rows in (slice(20), slice(20, 45))
    )
    first.merge(second)
    first.update(loss[45:], weight=mask[45:])
    assert first.compute_local()["logloss_stderr"] == near(clustered(loss[mask], mask.nonzero()[0]))
    logits, label = rng.normal(size=(30, 1, 4)).repeat(9, axis=1), np.zeros((30, 9), int)
    expected = stats.sem(special.log_softmax(logits[:, 0], axis=1)[:, 0])
    assert bars(fm.Perplexity(), logits, label).compute_local()["logloss_stderr"] == near(expected)


def test_past_10_000_units_the_folds_serve_and_the_state_shrinks():
    value, unit = np.random.default_rng(0).normal(size=30_000), np.arange(30_000) % 10_000
    metric = fm.ErrorBars(fm.Mean())
    for rows in np.array_split(np.arange(30_000), 40):
        metric.update(value[rows], unit=unit[rows])
    assert metric.compute_local()["mean_stderr"] == near(clustered(value, unit))
    assert 10**5 < len(pickle.dumps(metric)) < 10**6
    metric.update([0.0], unit=[10_000])
    value, unit = np.r_[value, 0], np.r_[unit, 10_000]
    expected = by_brute_force("mean", lambda kept: value[kept].mean(), unit, unit >= 0)
    assert metric.compute_local()["mean_stderr"] == pytest.approx(expected["mean_stderr"])
    assert len(pickle.dumps(metric)) < 20_000
    metric.reset()
    metric.update(value[:50])
    assert metric.compute_local()["mean_stderr"] == near(stats.sem(value[:50]))


def test_a_state_with_only_folds_is_paired_and_merged_by_those():
    rng = np.random.default_rng(0)
    old, unit = rng.normal(size=400), np.arange(400) // 2
    new = old + rng.normal(0, 0.1, 400)
    stored, live = without_units(bars(fm.Mean(), old, unit=unit)), bars(fm.Mean(), new, unit=unit)
    diff, stderr = by_brute_force("", lambda kept: (new - old)[kept].mean(), unit, unit >= 0).values()
    for pair in ((stored, live), (live, stored)):
        assert fleet.compare(*pair)["mean/p"] == pytest.approx(2 * stats.t.sf(abs(diff / stderr), 31))
    live.merge(stored)
    expected = by_brute_force("mean", lambda kept: (new + old)[kept].mean() / 2, unit, unit >= 0)
    assert live.compute_local()["mean_stderr"] == pytest.approx(expected["mean_stderr"])


@pytest.mark.parametrize("shift", [500, 100])
def test_other_rows_have_the_unpaired_error_less_what_their_units_share(shift):
    rng = np.random.default_rng(0)
    level = rng.normal(size=1000)
    ids = np.arange(500), np.arange(500) + shift
    values = [level[each] + rng.normal(0, 0.3, 500) for each in ids]
    models = (bars(fm.Mean(), value, unit=each) for value, each in zip(values, ids, strict=True))
    found = fleet.compare(*models, different_rows=True)
    before, after = (np.bincount(i, v - v.mean(), 1000) for v, i in zip(values, ids, strict=True))
    stderr = math.sqrt(((after - before) ** 2).sum() / 500 / 499)
    assert found["mean/high"] - found["mean/diff"] == near(stats.t.isf(0.025, 499) * stderr)


def test_arrays_that_are_used_again_do_not_change_the_sums():
    value, unit, metric = np.arange(20.0), np.arange(20), fm.ErrorBars(fm.Mean())
    metric.update(value, unit=unit)
    value[:], unit[:] = 0, 0
    assert metric.compute_local()["mean_stderr"] == near(stats.sem(np.arange(20)))


def tasks(seed=0):
    rng = np.random.default_rng(seed)
    task = np.repeat(["a", "b", "c"], [400, 40, 15])
    return task, (rng.random(455) < np.repeat([0.9, 0.5, 0.3], [400, 40, 15])) * 1.0


def test_macro_is_the_mean_over_the_slices_that_have_the_figure(tmp_path):
    task, label = tasks()
    label[task == "c"], pred = 0, np.random.default_rng(1).random(455)
    metric = fm.Sliced(fm.Scope({"rank": fm.ExactAUC(), "hit": fm.Accuracy()}), macro=True)
    metric.observe(pred, label, by=task)
    expected = {
        "rank/macro_auc": np.mean([sk.roc_auc_score(label[task == t], pred[task == t]) for t in "ab"]),
        "hit/macro_acc": np.mean(
            [sk.accuracy_score(label[task == t], pred[task == t] >= 0.5) for t in "abc"]
        ),
    }
    assert {n: v for n, v in metric.compute_local(min_count=50).items() if "macro" in n} == pytest.approx(
        expected
    )
    assert metric.compute_local(only="*/macro_*") == pytest.approx(expected)
    fleet.dump(metric, tmp_path)
    assert_same(fm.aggregate(tmp_path), metric.compute_local())
    assert_same(pickle.loads(pickle.dumps(metric)).compute_local(), metric.compute_local())
    with pytest.raises(fm.InputError, match="no figure can match"):
        metric.compute_local(only="*/macro_count")
    with pytest.raises(fm.InputError, match="True or False"):
        fm.Sliced(fm.Mean(), macro="yes")
    assert "macro" not in repr(fm.Sliced(fm.Mean(), macro=False))


def test_macro_has_the_stratified_error_and_a_verdict():
    task, old = tasks()
    new, ones = np.where((task != "a") & (np.arange(455) % 2 > 0), 1, old), np.ones(455)

    def stratified(value):
        return math.hypot(*(stats.sem(value[task == t]) for t in "abc")) / 3

    models = [bars(fm.Sliced(fm.Accuracy(), macro=True), each, ones, by=task) for each in (old, new)]
    figures, found = models[0].compute_local(), fleet.compare(*models)
    assert figures["macro_acc_stderr"] == near(stratified(old))
    assert models[0].compute_local(only="macro_acc_low") == {"macro_acc_low": figures["macro_acc_low"]}
    t = found["macro_acc/diff"] / stratified(new - old)
    degrees = round(9 / (1 / 400 + 1 / 40 + 1 / 15)) - 1  # Kish's number of equal units, less one.
    assert (
        stats.t.isf(found["macro_acc/p"] / 2, degrees) == near(t) and found.verdicts["macro_acc"] == "better"
    )


def test_macro_of_a_metric_in_folds_has_the_jackknifes_error():
    rng = np.random.default_rng(0)
    pred, by, unit = rng.random(600), rng.integers(0, 2, 600), rng.integers(0, 90, 600)
    label = rng.random(600) < pred

    def macro(kept):
        return np.mean([sk.f1_score(label[kept & (by == k)], pred[kept & (by == k)] >= 0.5) for k in (0, 1)])

    metric = fm.ErrorBars(fm.Sliced(fm.PrecisionRecall(), macro=True), folds=8)
    metric.update(pred, label, by=by, unit=unit)
    expected = by_brute_force("macro_f1", macro, unit, unit >= 0, 8)
    assert metric.compute_local(only=list(expected)) == pytest.approx(expected)


def test_a_slice_of_one_unit_leaves_macro_with_no_interval():
    metric = bars(fm.Sliced(fm.Mean(), macro=True), np.arange(30) % 7, by=np.arange(30) > 0)
    figures = metric.compute_local()
    assert math.isfinite(figures["macro_mean"]) and math.isnan(figures["macro_mean_low"])


def test_a_mean_of_quantiles_claims_no_interval():
    figures = bars(
        fm.Sliced(fm.Quantiles(), macro=True), np.arange(400), by=np.arange(400) % 2
    ).compute_local()
    assert figures["macro_p50"] == pytest.approx(199, rel=0.02) and "macro_p50_low" not in figures


def test_right_answers_of_uneven_weight_are_worth_as_many_as_kish_says():
    weight = np.random.default_rng(0).lognormal(0, 1, 164)
    figures = fm.ErrorBars(fm.Accuracy())([1] * 164, [1] * 164, weight)
    worth = weight.sum() ** 2 / (weight**2).sum()
    assert 1 - figures["acc_low"] == pytest.approx(1.96**2 / (worth + 1.96**2), rel=0.1)
