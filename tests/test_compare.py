"""fleet.compare and fm.compare."""

import math
import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import assert_same
from .test_error_bars import by_brute_force, fed

pytestmark = pytest.mark.filterwarnings("error")


def two_models(seed=0, n=4000, users=400):
    """The candidate's scores have less noise, but for those of the country "br"."""
    rng = np.random.default_rng(seed)
    unit, country = rng.integers(0, users, n), rng.choice(["br", "de", "us", "jp"], n, p=[0.1, 0.3, 0.3, 0.3])
    logit = rng.normal(-1, 1.5, n)
    rows = {"label": (rng.random(n) < stats.logistic.cdf(logit)).astype(int), "unit": unit, "by": country}
    noise = rng.normal(size=(2, n)) * [np.full(n, 1.5), np.where(country == "br", 5, 0.2)]
    return [{"pred": pred, **rows} for pred in stats.logistic.cdf(logit + noise).round(2).clip(0.01, 0.99)]


def sliced(rows, where=slice(None), **options):
    return fed(fm.ErrorBars(fm.Sliced(fm.CTR()), **options), rows, where)


def test_a_difference_has_the_jackknifes_paired_error():
    old, new = two_models(n=1000)

    def difference(kept):
        return roc_auc_score(new["label"][kept], new["pred"][kept]) - roc_auc_score(
            old["label"][kept], old["pred"][kept]
        )

    found = fleet.compare(sliced(old, folds=8), sliced(new, folds=8))
    for prefix, rows in (("", old["by"] != ""), ("de/", old["by"] == "de")):
        value, stderr = by_brute_force("", difference, old["unit"], rows, 8).values()
        low, high = stats.t.interval(0.95, 7, value, stderr)
        expected = {"diff": value, "low": low, "high": high, "p": 2 * stats.t.sf(abs(value / stderr), 7)}
        expected["detectable"] = stats.t.ppf([0.975, 0.8], 7).sum() * stderr
        assert {part: found[f"{prefix}auc/{part}"] for part in expected} == pytest.approx(expected, rel=1e-7)
    assert found["auc/baseline"] == pytest.approx(roc_auc_score(old["label"], old["pred"]))
    assert {n: v for n, v in found.items() if n.startswith("count/")} == {
        "count/baseline": 1000,
        "count/candidate": 1000,
        "count/diff": 0,
    }
    assert not any("_low" in name or "_stderr" in name for name in found)


def test_verdicts_know_which_way_is_good():
    old, new = map(sliced, two_models())
    found = pickle.loads(pickle.dumps(fleet.compare(old, new)))
    expected = {"auc": "better", "ne": "better", "de/auc": "better", "br/auc": "worse", "br/ne": "worse"}
    assert found.verdicts.items() >= {**expected, "actual_ctr": "no clear difference"}.items()
    assert fleet.compare(new, old).verdicts["auc"] == "worse"
    same = fleet.compare(old, old)
    assert set(same.verdicts.values()) == {"no clear difference"}
    assert [same[f"auc/{part}"] for part in ("diff", "low", "high", "p")] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(1.5, 1.2, "better"), (0.8, 0.6, "worse"), (0.7, 1.05, "better"), (0.995, 1.005, "lower")],
)
def test_copc_is_best_at_one(before, after, verdict):
    label = np.random.default_rng(0).random(5000) < 0.3
    models = [
        fed(fm.ErrorBars(fm.CTR()), {"pred": np.full(5000, label.mean() * factor), "label": label})
        for factor in (before, after)
    ]
    assert fleet.compare(*models).verdicts["copc"] == verdict


@pytest.mark.parametrize(("better", "verdict"), [("lower", "worse"), ("higher", "better"), (None, "higher")])
def test_a_users_metric_says_which_way_is_good(better, verdict):
    class Latency(fm.Mean):
        figure_meanings = {"mean": fm.Meaning(better)}  # noqa: RUF012

    value = np.random.default_rng(0).random(300)
    models = [fed(fm.ErrorBars(Latency()), {"value": value * k}) for k in (1, 1.01)]
    assert fleet.compare(*(fm.Scope({"a": each}) for each in models)).verdicts == {"a/mean": verdict}


def test_slices_are_flagged_by_holms_method():
    rng = np.random.default_rng(1)
    by, zeros = np.repeat(np.arange(40), 150), np.zeros(6000)
    models = [
        fed(fm.ErrorBars(fm.Sliced(fm.Mean())), {"value": value, "by": by})
        for value in (zeros, rng.normal(by / 100, 1))
    ]
    found = fleet.compare(*models)
    p = np.array([found[f"{key}/mean/p"] for key in range(40)])
    adjusted = np.maximum.accumulate(np.sort(p) * np.arange(40, 0, -1))[p.argsort().argsort()]
    flagged = [found.verdicts[f"{key}/mean"] != "no clear difference" for key in range(40)]
    # A slice's own p may be raised first, for heavy tails, but these values have none to speak of.
    assert (flagged <= (adjusted < 0.05)).all() and (flagged >= (adjusted < 0.002)).all()
    assert 0 < (adjusted < 0.002).sum() <= sum(flagged) < (p < 0.05).sum()


def test_dumps_of_other_world_sizes_orders_and_kinds_of_id_are_paired(tmp_path):
    old, new = two_models(n=1500)
    expected = fleet.compare(sliced(old), sliced(new))
    new["unit"], shard = new["unit"].astype(str), np.random.default_rng(0).integers(0, 3, 1500)
    fleet.dump(sliced(old), tmp_path / "old")
    for rank in range(3):
        own = np.flatnonzero(shard == rank)[::-1]
        fleet.dump(sliced(new, own), tmp_path / "new", rank=rank, world_size=3)
    assert_same(fm.compare(tmp_path / "old", tmp_path / "new"), expected, 1e-6)


def test_only_names_figures_or_their_parts_and_min_count_leaves_out_slices():
    old, new = map(sliced, two_models(n=1500))
    whole = fleet.compare(old, new)
    assert fleet.compare(old, new, only="ne") == {n: v for n, v in whole.items() if n.startswith("ne/")}
    assert fleet.compare(old, new, only="*/auc/low", min_count=300) == {
        f"{key}/auc/low": whole[f"{key}/auc/low"] for key in ("de", "jp", "us")
    }
    with pytest.raises(fm.InputError, match="no figure can match"):
        fleet.compare(old, new, only="gauc")


def test_without_error_bars_there_is_only_the_difference():
    old, new = (fm.Scope({"loss": fed(fm.Mean(), {"value": np.array(v)})}) for v in ([1, 3], [1, 2]))
    old.counter("steps").update(2), new.counter("steps").update(5)
    assert fleet.compare(old, new, only=["*mean", "steps/diff"]) == {
        "loss/mean/baseline": 2,
        "loss/mean/candidate": 1.5,
        "loss/mean/diff": -0.5,
        "steps/diff": 3,
    }


def plain(rows, *dropped, metric=fm.CTR, where=slice(None), wrap=fm.ErrorBars):
    return fed(wrap(metric()), {n: v for n, v in rows.items() if n not in ("by", *dropped)}, where)


CAVEATS = {
    "32 folds and the candidate 8": lambda a, b: (sliced(a), sliced(b, folds=8)),
    "Only the baseline has error bars": lambda a, b: (plain(a), plain(b, "unit", wrap=lambda m: m)),
    "Only the baseline has mae, mse": lambda a, b: (plain(a), plain(b, metric=fm.AUC)),
    "Only the candidate has the slices": lambda a, b: (plain(a), sliced(b)),
    r"Only the candidate has more\.": lambda a, b: (
        fm.Scope({"a": plain(a)}),
        fm.Scope({"a": plain(b), "more": fm.AUC()}),
    ),
    "threshold=0.5 and the candidate threshold=0.3": lambda a, b: (
        plain(a, metric=fm.Accuracy),
        plain(b, metric=lambda: fm.Accuracy(threshold=0.3)),
    ),
}


@pytest.mark.parametrize("message", CAVEATS)
def test_what_weakens_a_comparison_is_said_once(message):
    models = CAVEATS[message](*two_models(n=2000))
    with pytest.warns(RuntimeWarning, match=message) as warnings:
        assert fleet.compare(*models)
    assert len(warnings) == 1


def test_other_folds_give_the_unpaired_error():
    old, new = two_models()
    models = plain(old), plain(new, wrap=lambda metric: fm.ErrorBars(metric, folds=20))
    with pytest.warns(RuntimeWarning):
        found = fleet.compare(*models)
    stderr = math.hypot(*(each.compute_local()["ne_stderr"] for each in models))
    assert found["ne/high"] - found["ne/diff"] == pytest.approx(stats.t.isf(0.025, 19) * stderr, rel=0.1)


def test_too_few_units_on_either_side_give_no_verdict():
    old, new = two_models()
    found = fleet.compare(plain(old), plain(new, where=new["unit"] < 5), different_rows=True)
    assert math.isnan(found["auc/p"]) and math.isnan(found["auc/low"]) and "auc" not in found.verdicts


def test_nothing_in_common_is_an_error():
    with pytest.raises(fm.MismatchError, match="no figure in common"):
        fleet.compare(fm.Scope({"a": fm.AUC()}), fm.Scope({"b": fm.AUC()}))
    with pytest.raises(fm.InputError, match=r"fleet\.compare takes a metric"):
        fleet.compare("stats/old", "stats/new")


def test_models_that_agree_on_few_questions_may_still_differ():
    """No disagreement in n trials bounds their rate at about 3.7 / n."""
    for right in (np.ones(164), np.arange(164) % 2):
        found = fleet.compare(*(fed(fm.ErrorBars(fm.Mean()), {"value": right}) for _ in range(2)))
        assert [found["mean/high"], -found["mean/low"]] == pytest.approx([3.7 / 164] * 2, rel=0.2)
        assert found["mean/p"] == 1 and found["mean/detectable"] > found["mean/high"]


def test_a_slower_tail_is_found():
    old = np.random.default_rng(0).lognormal(size=20_000)
    new = np.where(old > 5, 1.3 * old, old)
    found = fleet.compare(*(fed(fm.ErrorBars(fm.Quantiles()), {"value": each}) for each in (old, new)))
    assert (found.verdicts["p50"], found.verdicts["p99"]) == ("no clear difference", "higher")
    assert found["p99/low"] < 0.3 * stats.lognorm(1).ppf(0.99) < found["p99/high"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (fm.Accuracy(k=2), fm.Classification(2), "acc is the top-2 accuracy and the candidate's the top-1"),
        (fm.PrecisionRecall(), fm.Classification(2), "f1 is that of class 1 and the candidate's the mean"),
        (fm.PrecisionRecall(num_classes=2), fm.PrecisionRecall(), "f1 is the mean over the classes"),
        (fm.AUC(num_thresholds=3), fm.CTR(), "num_thresholds=3 and the candidate num_thresholds=None"),
    ],
)
def test_one_model_is_not_compared_by_two_definitions_of_a_figure(old, new, message):
    rows = two_models(n=200)[0]
    rows["pred"] = np.c_[1 - rows["pred"], rows["pred"]]
    with pytest.raises(fm.MismatchError, match=message):
        fleet.compare(*(fed(fm.ErrorBars(fm.Sliced(each)), rows) for each in (old, new)))


def test_two_kinds_of_metric_compare_on_a_figure_that_they_define_alike():
    old, new = fm.PrecisionRecall(), fm.Classification(2)
    old.update([1, 0, 0, 0], [1, 1, 0, 0])
    new.update([1, 1, 0, 0], [1, 1, 0, 0])
    assert fleet.compare(old, new, only="acc")["acc/diff"] == 0.25


def test_a_difference_has_width_though_the_models_disagree_on_every_row():
    old, new = fm.ErrorBars(fm.Accuracy()), fm.ErrorBars(fm.Accuracy())
    old.update([0] * 20, [1] * 20)
    new.update([1] * 20, [1] * 20)
    change = fleet.compare(old, new)
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson").low
    assert (change["acc/low"], change["acc/high"]) == pytest.approx((wilson, 1), abs=0.03)
    assert change.verdicts["acc"] == "better"
