"""ErrorBars against a jackknife by brute force, whose folds come from a hash written out here."""

import copy
import json
import math
import zlib

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._figures import student

from .cases import ROOT, Spread, assert_same, assert_same_state, grouped_by_sklearn
from .own_metrics import Everything, Panel

FIXTURE = ROOT / "tests" / "fixtures" / "error-bars-1"


def splitmix64(seed):
    x = (seed + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def fold_of(unit, folds=32):
    number = zlib.crc32(unit.encode()) if isinstance(unit, str) else int(unit)
    return (splitmix64(number) >> 32) * folds >> 32


def draw(seed=0, n=1500, users=300):
    rng = np.random.default_rng(seed)
    pred = rng.uniform(0.02, 0.98, n).round(2)
    return {
        "pred": pred,
        "label": (rng.random(n) < pred).astype(int),
        "weight": rng.choice([0, 0.5, 1, 3], n),
        "unit": rng.integers(0, users, n),
    }


def by_brute_force(name, figure, unit, counted, folds=32):
    """`figure` takes a mask of the rows."""
    fold = np.array([fold_of(each, folds) for each in unit.tolist()])
    left_out = np.array([figure(counted & (fold != k)) for k in np.unique(fold[counted])])
    return {name: figure(counted), f"{name}_stderr": math.sqrt((len(left_out) - 1) * left_out.var())}


class FoldedRegression(fm.Regression):
    """A user's class keeps no sums by unit, so its errors come from the folds."""


class FoldedMean(fm.Mean):
    pass


def fed(metric, rows, where=slice(None), **more):
    metric.update(**{name: column[where] for name, column in {**rows, **more}.items()})
    return metric


def assert_holds(figures, expected):
    assert_same({name: figures[name] for name in expected}, {n: float(v) for n, v in expected.items()}, 1e-7)


def scorer(score, rows):
    return lambda kept: score(rows["label"][kept], rows["pred"][kept], sample_weight=rows["weight"][kept])


@pytest.mark.parametrize(
    ("metric", "name", "score"),
    [
        (fm.CTR, "auc", sk.roc_auc_score),
        (fm.CTR, "logloss", sk.log_loss),
        (fm.ExactAUC, "auc", sk.roc_auc_score),
        (FoldedRegression, "mae", sk.mean_absolute_error),
        (fm.PrecisionRecall, "f1", lambda y, p, **weight: sk.f1_score(y, p >= 0.5, **weight)),
    ],
)
def test_bounds_are_those_of_the_jackknife(metric, name, score):
    rows = draw()
    figures = fed(fm.ErrorBars(metric(), folds=12, confidence=0.9), rows).compute_local()
    assert_holds(figures, by_brute_force(name, scorer(score, rows), rows["unit"], rows["weight"] > 0, 12))
    fold = np.array([fold_of(each, 12) for each in rows["unit"].tolist()])
    squares = stats.zscore([scorer(score, rows)(fold != k) for k in range(12)]) ** 2
    t = stats.t.isf(0.05, 11 if name == "f1" else min(round(3 * 12**2 / (squares**2).sum() - 2), 11))
    value, stderr, low, high = (figures[name + ending] for ending in ("", "_stderr", "_low", "_high"))
    if name in ("logloss", "mae"):
        assert np.log([value / low, high / value]) == pytest.approx(t * stderr / value)
        return
    # Wilson's bounds lie t of their own standard errors away, and part of half a trial more.
    trials = value * (1 - value) / stderr**2
    for gap, bound, part in ((value - low, low, 1 - value), (high - value, high, value)):
        assert gap - part**2 / (2 * trials) == pytest.approx(t * math.sqrt(bound * (1 - bound) / trials))


@pytest.mark.parametrize("unit", ["the group", "coarser", "across the groups"])
def test_a_group_lies_within_one_unit(unit):
    rows = draw(n=200, users=12)
    group = rows.pop("unit")
    units = {"the group": group, "coarser": group // 2, "across the groups": np.arange(200) % 23}[unit]
    more = {} if unit == "the group" else {"unit": units}

    def gauc(kept):
        return grouped_by_sklearn(rows["pred"], rows["label"], group, rows["weight"] * kept)["gauc"]

    metric = fed(fm.ErrorBars(fm.GroupedAUC(), folds=4), rows, group=group, **more)
    if unit == "across the groups":
        with pytest.raises(fm.InputError, match="A group must lie within one unit"):
            metric.compute_local()
        assert metric.compute_local(only="gauc") == pytest.approx({"gauc": gauc(1)})
    else:
        # A window that may hold this many rows keeps only the folds.
        window = fed(fm.Windowed(fm.ErrorBars(fm.GroupedAUC(), folds=4), 10_000), rows, group=group, **more)
        assert_holds(window.compute_local(), by_brute_force("gauc", gauc, units, rows["weight"] > 0, 4))
        left_out = np.array([gauc(units != each) for each in np.unique(units)])
        jackknife = math.sqrt((len(left_out) - 1) * left_out.var())
        assert metric.compute_local()["gauc_stderr"] == pytest.approx(jackknife, rel=0.15)


@pytest.mark.parametrize("metric", [fm.CTR, fm.ExactAUC, fm.GroupedAUC, Everything, Panel])
def test_each_slice_has_the_bounds_of_its_own_rows(metric):
    rows, by = (
        draw(1, 600, 60),
        np.random.default_rng(0).choice(["de", "us", "rare"], 600, p=[0.6, 0.38, 0.02]),
    )
    rows["group"] = rows.pop("unit")
    whole = fed(fm.ErrorBars(fm.Sliced(metric()), folds=6), rows, by=by)
    figures = whole.compute_local(min_count=30)
    assert not any(name.startswith("rare") for name in figures)
    for key, where in (("", by == by), ("de/", by == "de"), ("us/", by == "us")):
        own = fed(fm.ErrorBars(metric(), folds=6), rows, where).compute_local()
        assert any(name.endswith("_low") and value == value for name, value in own.items())
        assert_same({name: figures[key + name] for name in own}, own, 1e-8)
    plain = fm.Sliced(metric())
    plain.observe(
        by=by, **{n: v for n, v in rows.items() if n != "group" or metric not in (fm.CTR, fm.ExactAUC)}
    )
    assert_same(whole.overall().compute_local(), plain.compute_local(), 1e-9)


def test_a_row_with_several_keys_and_padding():
    rows = draw(2, 400)
    by = [["a", "b"] if row % 3 else ["a"] for row in range(400)]
    metric = fm.ErrorBars(fm.Sliced(FoldedRegression()))
    metric.update(**rows, by=by)
    counted = (rows["weight"] > 0) & (np.arange(400) % 3 > 0)
    expected = by_brute_force("b/mae", scorer(sk.mean_absolute_error, rows), rows["unit"], counted)
    assert_holds(metric.compute_local(), expected)


def test_a_scope_falls_back_on_the_group_and_only_pays_for_what_is_asked():
    rows = draw(3)
    group, expected = rows.pop("unit"), fed(fm.ErrorBars(fm.CTR()), draw(3)).compute_local()
    outside = fm.ErrorBars(fm.Scope({"click": fm.CTR(), "user": fm.GroupedAUC()}))
    inside = fm.Scope({"click": fm.ErrorBars(fm.CTR()), "user": fm.ErrorBars(fm.GroupedAUC())})
    for each in (outside, inside):
        each.observe(**rows, group=group)
        assert each.compute_local(only="*/ne_low") == {"click/ne_low": expected["ne_low"]}
        assert each.compute_local(only="*/auc_stderr") == {"click/auc_stderr": expected["auc_stderr"]}
        with pytest.raises(fm.InputError, match="no figure can match"):
            each.compute_local(only="*/count_low")
    assert_same(outside.compute_local(), inside.compute_local())


class Loudest(Spread):
    figure_meanings = {"peak": fm.Meaning(interval=False)}  # noqa: RUF012


def test_counts_and_extremes_get_no_interval():
    value, unit = np.random.default_rng(0).normal(size=200), np.arange(200)
    bounded = {"mean", "mean_stderr", "mean_low", "mean_high"}
    figures = fed(fm.ErrorBars(fm.Mean()), {"value": value}).compute_local()
    assert figures.keys() == bounded | {"min", "max", "total", "count"}
    own = fed(fm.ErrorBars(Loudest()), {"value": value, "unit": unit}).compute_local()
    assert own.keys() == {name.replace("mean", "moment") for name in bounded} | {"peak", "rows"}
    assert_holds(own, by_brute_force("moment", lambda kept: value[kept].mean(), unit, unit >= 0))


def test_the_fold_of_a_unit_is_frozen(kernel):
    assert splitmix64(0) == 0xE220A8397B1DCDAF  # The generator's published first output.
    units = [0, 7, -1, 2**63 - 1, -(2**63), 2**64 - 1, "ann", "007", "日本", ""]
    for unit in units:
        for given in {unit, str(unit)}:
            metric = fm.ErrorBars(fm.Mean(), folds=1000)
            metric.update([1], unit=[given])
            assert metric.state_dict()["rows"].argmax() == fold_of(unit, 1000)


def frozen_scope():
    scope = fm.Scope(
        {"land": fm.ErrorBars(fm.Sliced(fm.Regression(), by="by")), "all": fm.ErrorBars(fm.Mean())}
    )
    number = np.arange(240)
    unit = [f"user{each}" if each % 2 else str(each) for each in number // 2]
    scope["land"].update(number % 7, number % 5, unit=unit, by=number % 2)
    scope["all"].update(number % 11)
    return scope


def test_a_released_file_reads_back_and_has_todays_folds():
    then, now = json.loads((FIXTURE / "figures.json").read_text()), fm.aggregate(FIXTURE)
    assert then.keys() == now.keys()
    stored = {name: value for name, value in then.items() if not name.endswith(("_low", "_high"))}
    assert_same({name: now[name] for name in stored}, stored, 1e-9)
    restored = frozen_scope()
    fleet.restore(restored, FIXTURE)
    old, new = restored.state_dict(), frozen_scope().state_dict()
    new = {name: array for name, array in new.items() if ":units/" not in name}
    assert_same_state(old, {name: 0 * array if "digests" in name else array for name, array in new.items()})


def test_rows_with_no_unit_are_hashed_by_their_place_whatever_the_batches(tmp_path):
    rows = draw(4)
    del rows["unit"]
    counted, metric = rows["weight"] > 0, fed(fm.ErrorBars(FoldedRegression()), rows, slice(700))
    fleet.dump(metric, tmp_path)
    fleet.restore(metric, tmp_path)
    for start in range(700, 1500, 32):
        fed(metric, rows, slice(start, start + 32))
    expected = by_brute_force("mae", scorer(sk.mean_absolute_error, rows), counted.cumsum() - 1, counted)
    assert_holds(metric.compute_local(), expected)


@pytest.mark.parametrize("metric", [fm.Mean, Spread])
def test_a_window_of_single_rows_spreads_them(metric):
    window, values = fm.Windowed(fm.ErrorBars(metric()), 200), np.random.default_rng(0).normal(size=230)
    for value in values:
        window.update([value])
    (stderr,) = window.compute_local(only="m*_stderr").values()
    assert stderr == pytest.approx(stats.sem(values[30:]), rel=0.35)


@pytest.mark.parametrize(("metric", "rel"), [(fm.Mean, 0.03), (FoldedMean, 0.3)])
def test_copies_of_a_window_and_a_resumed_one_are_as_if_each_had_run_alone(metric, rel, tmp_path):
    rng = np.random.default_rng(0)
    old = rng.normal(size=(12, 50))
    new = old + rng.normal(0, 0.3, old.shape)

    def run(window, batches):
        for batch in batches:
            window.update(batch)
        return window

    def make():
        return fm.Windowed(fm.ErrorBars(metric()), 5)

    template = make()
    copies = [run(copy.deepcopy(template), each) for each in (old, new)]
    found = fleet.compare(*copies)
    assert_same(found, fleet.compare(run(make(), old), run(make(), new)), 1e-9)
    assert found["mean/high"] - found["mean/diff"] == pytest.approx(
        2 * stats.sem((new - old)[7:], None), rel=rel
    )
    fleet.checkpoint(run(make(), new[:9]), tmp_path, step=9)
    fleet.resume(resumed := make(), tmp_path)
    assert_same(fleet.compare(copies[0], run(resumed, new[9:])), found, 1e-9)
    assert_same(resumed.compute_local(), copies[1].compute_local(), 1e-9)


def test_too_few_units_give_nan_and_say_so():
    rows = draw(users=5)
    metric = fed(fm.ErrorBars(fm.Regression()), rows)
    figures = metric.compute_local()
    assert figures["mae"] > 0 and math.isnan(figures["mae_low"]) and math.isnan(figures["mae_stderr"])
    assert "since there are too few units" in str(metric)
    assert "too few" not in str(fm.ErrorBars(fm.Regression()))
    rare = fed(fm.ErrorBars(fm.PrecisionRecall()), draw(), label=np.arange(1500) < 6).compute_local()
    assert math.isnan(rare["recall_low"]) and rare["acc_low"] < rare["acc"]


@pytest.mark.parametrize(("units", "rows_each"), [(15, 1), (164, 1), (164, 20), (5000, 1)])
@pytest.mark.parametrize("metric", [fm.Mean, fm.Accuracy])
def test_no_mistake_yet_leaves_room_for_some(metric, units, rows_each):
    ones, bars = np.ones(units * rows_each), fm.ErrorBars(metric(), folds=1024)
    bars.update(*[ones] * (1 + (metric is fm.Accuracy)), unit=np.arange(len(ones)) // rows_each)
    stderr, low, high = bars.compute_local(only=["*_stderr", "*_low", "*_high"]).values()
    wilson = stats.binomtest(units, units).proportion_ci(method="wilson").low
    assert (stderr, high) == (0, 1) and 1 - low == pytest.approx(1 - wilson, rel=0.2)


def test_a_perfect_recall_rests_on_the_positives_alone():
    label = np.arange(20_000) < 12
    figures = fed(fm.ErrorBars(fm.PrecisionRecall()), {"pred": label * 1.0, "label": label}).compute_local()
    assert 0.6 < figures["recall_low"] < 0.85 and figures["acc_low"] > 0.999


@pytest.mark.parametrize(
    ("metric", "rows", "name", "reason"),
    [
        (
            fm.Regression,
            {"pred": np.arange(99), "label": np.arange(99)},
            "mae",
            "all units give the same value",
        ),
        (fm.Quantiles, {"value": np.arange(400)}, "p99", "too few rows lie beyond the quantile"),
        (
            fm.CTR,
            {"pred": np.linspace(0.1, 0, 500), "label": np.arange(500) < 3},
            "logloss",
            "the rarer label",
        ),
        *(
            (metric, {"pred": np.linspace(1, 0, 500), "label": label}, "auc", "the rarer label")
            for metric in (fm.AUC, fm.ExactAUC)
            for label in (np.isin(np.arange(500), [3, 9, 30, 70]), ~np.isin(np.arange(500), [300, 400, 490]))
        ),
    ],
)
def test_bounds_that_would_not_hold_are_nan_with_the_reason(metric, rows, name, reason):
    bars = fed(fm.ErrorBars(metric()), rows)
    figures = bars.compute_local()
    assert math.isfinite(figures[name]) and math.isnan(figures[f"{name}_low"]) and reason in str(bars)


def test_a_quantiles_bounds_are_near_the_order_statistics_and_hold_whole_numbers():
    value, by = np.random.default_rng(0).lognormal(size=6000), np.arange(6000) % 3
    bars = fm.ErrorBars(fm.Sliced(fm.Scope({"time": fm.Quantiles(q=0.9, relative_error=1e-5)})))
    bars.observe(value=value[10:], by=by[10:])
    bars.observe(value=value[:10], by=np.full(10, -1))
    figures, own = (
        bars.compute_local(only=["*_low", "*_high"], min_count=11),
        np.sort(value[10:][by[10:] == 1]),
    )
    ranks = own.searchsorted([figures["1/time/p90_low"], figures["1/time/p90_high"]])
    np.testing.assert_allclose(ranks, stats.binom.ppf([0.025, 0.975], len(own), 0.9), atol=3)
    whole = fed(fm.ErrorBars(fm.Quantiles(q=0.5)), {"value": np.arange(3000) % 3 + 2}).compute_local()
    assert 2.9 < whole["p50_low"] <= 3 <= whole["p50_high"] < 3.1


def test_a_users_figure_may_have_a_range_of_its_own():
    class Grade(fm.Mean):
        figure_meanings = {"mean": fm.Meaning("higher", within=(1, 5))}  # noqa: RUF012

    figures = fed(fm.ErrorBars(Grade()), {"value": np.r_[1, np.full(29, 5)]}).compute_local()
    assert 1 < figures["mean_low"] < figures["mean"] < figures["mean_high"] <= 5


def test_a_missing_unit_follows_the_nan_policy():
    strict, lenient = fm.ErrorBars(fm.Mean()), fm.ErrorBars(fm.Mean(nan_policy="omit"))
    with pytest.raises(fm.InputError, match="unit holds None at row 1"):
        strict.update([1, 2], unit=["a", None])
    assert_same_state(strict.state_dict(), fm.ErrorBars(fm.Mean()).state_dict())
    lenient.update([1, 2], unit=["a", None])
    assert lenient.compute_local(only=["mean", "omitted"]) == {"mean": 1.0, "omitted": 1}


def test_a_metric_may_hold_error_bars():
    class Floor(fm.Metric):
        def __init__(self):
            self.bars = fm.ErrorBars(fm.Sliced(fm.ExactAUC()), folds=4)

        def update(self, **columns):
            self.bars.update(**columns)

        def calculate(self):
            return self.bars.compute_local(only="1/auc_low")

    rows = {**draw(), "by": np.arange(1500) % 2}
    metric = fed(Floor(), rows)
    assert metric.compute_local() == metric.bars.compute_local(only="1/auc_low") != {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fm.Sliced(fm.ErrorBars(fm.AUC())), r"write ErrorBars\(Sliced"),
        (lambda: fm.ErrorBars(fm.Windowed(fm.AUC(), 2)), r"write Windowed\(ErrorBars"),
        (lambda: fm.ErrorBars(fm.Scope({"a": fm.ErrorBars(fm.AUC())})), "cannot wrap ErrorBars"),
        (lambda: fm.ErrorBars(fm.AUC(), folds=1), "folds"),
        (lambda: fm.ErrorBars(fm.AUC(), confidence=95), "such as 0.95"),
        (lambda: fm.ErrorBars(fm.Mean()).update([1, 2, 3], unit=[1, 2]), "unit has 2"),
        (lambda: fm.ErrorBars(fm.Mean()).update([1], unit=[0.5]), "unit holds 0.5"),
        (lambda: fm.Meaning(within=(1, 0)), "the least and the greatest"),
        (lambda: fm.Meaning("up"), "'higher', 'lower'"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(fm.InputError, match=message):
        make()


def test_students_t_is_scipys():
    t, degrees = (
        each.ravel() for each in np.meshgrid([0, 0.01, -1, 1.7, 3, 40, np.inf], [1, 2, 15, 31, 1023])
    )
    np.testing.assert_allclose(student.two_sided_p(t, degrees), 2 * stats.t.sf(abs(t), degrees), 1e-9)
    for level in (0.5, 0.95, 0.9999):
        np.testing.assert_allclose(
            student.critical(level, degrees), stats.t.isf((1 - level) / 2, degrees), 1e-7
        )


@pytest.mark.parametrize("make", [fm.Mean, fm.Quantiles])
@pytest.mark.parametrize("rows", [50, 12_000])
def test_an_infinite_value_is_no_overflow_when_its_unit_is_left_out(make, rows):
    figures = fm.ErrorBars(make())(np.r_[np.inf, np.arange(rows)])
    assert figures["mean"] == np.inf and np.isnan(figures["mean_low"])
