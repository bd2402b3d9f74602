"""Slices against a plain metric for each key, or against scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import fleetmetrics as fm
from fleetmetrics import _kernels, fleet

from .cases import CASES, Spread, assert_same, assert_same_state, binary, without_marks


def by_hand(make, rows, keys_of_rows):
    """A metric for each key, fed the rows that list it."""

    def figures(where):
        metric = make()
        metric.update(**{name: column[where] for name, column in rows.items()})
        return metric.compute_local()

    expected, counted = figures(slice(None)), rows.get("weight", np.ones(len(keys_of_rows))) > 0
    for key in {key for keys, is_kept in zip(keys_of_rows, counted, strict=True) if is_kept for key in keys}:
        own = figures(np.array([key in keys for keys in keys_of_rows]))
        expected |= {f"{key}/{name}": value for name, value in own.items()}
    return expected


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if not hasattr(case.make(), "observe") and n != "of-wrappers"]
)
def test_each_slice_is_a_metric_of_its_own(name):
    case = CASES[name]
    rows, keys = case.rows(1, 120), np.random.default_rng(0).choice([30, -1, 2**40], 120)
    sliced = fm.Sliced(case.make())
    for where in (slice(50), slice(50, None)):
        sliced.update(**{n: column[where] for n, column in rows.items()}, by=keys[where])
    assert_same(sliced.compute_local(), by_hand(case.make, rows, [[key] for key in keys]), rel=1e-10)


def test_a_key_that_is_also_a_class_is_refused_and_nothing_is_lost():
    sliced = fm.Sliced(fm.Classification(3, per_class=True))
    sliced.update([0, 1, 2], [0, 1, 1], by=[1, 1, 7])
    with pytest.raises(fm.InputError, match=r"'1/precision'.*also a class"):
        fleet.compute(sliced, reset=True)
    assert sliced.slices()[1].compute_local()["count"] == 2


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("thresholds", [None, 100])
def test_many_batches_through_every_form_of_storage(kernel, weighted, thresholds):
    """Loose cells are sorted in often, the small grid becomes a whole table, and late keys undo that."""
    times = 200  # Each row is repeated, so that there are megabytes of cells. That changes no ratio.
    rng, sliced = np.random.default_rng(0), fm.Sliced(fm.CTR(num_thresholds=thresholds))
    p, y = (rng.integers(0, 100, 6000) + 0.5) / 100, rng.random(6000) < 0.4
    key, weight = (
        rng.integers(0, 2 + np.arange(6000) // 2000) * 1000,
        rng.random(6000) if weighted else np.ones(6000),
    )
    for start in range(0, 6000, 100):
        own = np.tile(np.arange(start, start + 100), times)
        sliced.update(p[own], y[own], weight[own] if weighted else None, by=key[own])
        if start == 3000:
            sliced.compute_local()
    figures = sliced.compute_local()
    for each in (0, 1000, 2000, 3000):
        own = key == each
        expected = [f(y[own], p[own], sample_weight=weight[own]) for f in (roc_auc_score, log_loss)]
        assert [figures[f"{each}/auc"], figures[f"{each}/logloss"]] == pytest.approx(expected, rel=1e-11)
        assert figures[f"{each}/count"] == times * own.sum()


KEYS = {
    "list": ["de", "us", "de", ""],
    "fixed width": np.array(["de", "us", "de", ""]),
    "bytes": np.array([b"de", b"us", b"de", b""]),
    "objects": np.array(["de", np.str_("us"), b"de", ""], object),
    "strided": np.array(["de", "x", "us", "x", "de", "x", "", "x"])[::2],
}


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS.keys())
def test_forms_of_text_keys(keys, kernel):
    figures = fm.Sliced(fm.Mean())([1, 2, 5, 9], by=keys)
    assert [figures[f"{key}/mean"] for key in ("de", "us", "")] == [3, 2, 9]


def test_integer_keys_of_every_type_are_one_key(kernel):
    sliced = fm.Sliced(fm.Mean())
    for keys in ([7], np.uint8([7]), np.float32([7]), np.array([7], object), np.uint64([7])):
        sliced.update([1], by=keys)
    sliced.update([1, 1], by=np.uint64([7, 2**64 - 1]))
    assert sliced.compute_local(only="*/count") == {"7/count": 6, f"{2**64 - 1}/count": 1}


def test_crossed_keys(tmp_path):
    rng = np.random.default_rng(0)
    rows, land, slot = binary(rng, 200), rng.choice(["de", "us"], 200), rng.integers(0, 3, 200)
    expected = by_hand(fm.CTR, rows, [[f"{a}/{b}"] for a, b in zip(land, slot, strict=True)])
    named, unnamed = fm.Sliced(fm.CTR(), by=("land", "slot")), fm.Sliced(fm.CTR())
    named.update(**rows, slot=slot, land=land)
    first, rest = (
        {name: column[own] for name, column in rows.items()} for own in (slice(90), slice(90, None))
    )
    unnamed.update(**first, by={"land": land[:90], "slot": slot[:90]})
    unnamed.update(**rest, by={"slot": slot[90:], "land": land[90:]})  # The first order holds.
    fleet.dump(named, tmp_path)
    for figures in (named.compute_local(), unnamed.compute_local(), fm.aggregate(tmp_path)):
        assert_same(figures, expected)
    assert list(fm.load(tmp_path).slices())[:2] == [("de", 0), ("de", 1)]
    for keys, message in (({"land": ["de"], "hour": [1]}, "columns"), (["de"], "same columns")):
        with pytest.raises(fm.InputError, match=message):
            unnamed.update([0.5], [1], by=keys)
    with pytest.raises(fm.InputError, match="column slot"):
        named.update([0.5], [1], land=["de"])
    with pytest.raises(fm.MismatchError, match="by"):
        fm.Sliced(fm.CTR(), by="land").merge(fm.Sliced(fm.CTR(), by="slot"))


@pytest.mark.parametrize("name", ["ctr", "exact", "custom"])
def test_several_keys_a_row(name):
    case, rng = CASES[name], np.random.default_rng(0)
    rows, genres = (
        case.rows(2, 90),
        [rng.choice(["drama", "war", "noir"], rng.integers(4)).tolist() for _ in range(90)],
    )
    assert [] in genres and ["war", "war"] in genres
    assert_same(fm.Sliced(case.make())(**rows, by=genres), by_hand(case.make, rows, genres))
    pairs, land = rng.integers(0, 4, (90, 2)), rng.choice(["de", "us"], 90)
    for given in (pairs, pairs.tolist()):
        assert_same(fm.Sliced(case.make())(**rows, by=given), by_hand(case.make, rows, pairs.tolist()))
    crossed = [[f"{a}/{genre}" for genre in own] for a, own in zip(land, genres, strict=True)]
    assert_same(
        fm.Sliced(case.make())(**rows, by={"land": land, "genre": genres}), by_hand(case.make, rows, crossed)
    )


def test_lists_of_keys_that_are_empty_or_missing():
    assert fm.Sliced(fm.Mean())([1, 2], by=[[], []])["count"] == 2
    figures = fm.Sliced(fm.Mean(nan_policy="omit"))([1, 2, 4], by=[["a"], None, ["a", None]])
    assert (figures["omitted"], figures["a/count"]) == (2, 1)
    with pytest.raises(fm.InputError, match="by holds None at row 1"):
        fm.Sliced(fm.Mean()).update([1, 2], by=[["a"], None])
    with pytest.raises(fm.InputError, match="2 rows and by has 1"):
        fm.Sliced(fm.Mean()).update([1, 2], by=[["a", "b"]])


def test_wrappers_wrap_a_scope(tmp_path):
    rng = np.random.default_rng(0)
    rows, key = binary(rng, 100), rng.choice(["de", "us"], 100)
    scope = fm.Scope({"click": fm.CTR(), "inner": fm.Scope({"acc": fm.Accuracy()})})
    sliced, recent = fm.Sliced(scope, by="land"), fm.Windowed(fm.Sliced(scope, by="land"), 1)
    recent.update(**binary(rng, 100), land=key)
    for metric in (sliced, recent):
        metric.observe(**rows, land=key)
    fleet.dump(recent, tmp_path)
    scope.observe(**{name: column[key == "us"] for name, column in rows.items()})
    for figures in (sliced.compute_local(), recent.compute_local(), fm.aggregate(tmp_path)):
        assert_same({n[3:]: v for n, v in figures.items() if n.startswith("us/")}, scope.compute_local())
        assert figures["inner/acc/count"] == 100
    assert_same(sliced.slices()["us"].compute_local(), scope.compute_local())
    scope.counter("seen")
    with pytest.raises(fm.InputError, match="counters"):
        fm.Sliced(scope)


@pytest.mark.parametrize("make", [fm.Mean, Spread, lambda: fm.Scope({"mean": fm.Mean()})])
def test_min_count(make, tmp_path):
    for rank in range(2):
        sliced = fm.Sliced(make())
        sliced.update(value=[1.0] * 5, weight=[1, 1, 9, 1, 0], by=["a", "a", f"only{rank}", "b", "b"])
        fleet.dump(sliced, tmp_path, rank=rank, world_size=2)

    def keys(figures):
        return {name.partition("/")[0] for name in figures if "/" in name} - {"mean"}

    assert keys(sliced.compute_local(min_count=2)) == {"a"}
    assert keys(fm.aggregate(tmp_path, min_count=2)) == {"a", "b"}
    assert keys(fm.aggregate(tmp_path, min_count=5)) == set()


def test_the_default_limit_is_a_million_keys():
    sliced = fm.Sliced(fm.AUC())
    with pytest.raises(fm.InputError, match=r"1,000,001 slices.*1,000,000.*GroupedAUC"):
        sliced.update(np.zeros(1_000_001), np.zeros(1_000_001), by=np.arange(1_000_001))
    assert sliced.compute_local()["count"] == 0


def test_slices_refuse_to_pass_their_memory_before_they_allocate():
    class Wide(fm.Metric):
        def __init__(self):
            self.peak = self.counter("peak", 10**5, reduce="max")

        def update(self, value):
            self.peak.update(value.max())

    sliced = fm.Sliced(Wide())
    tracemalloc.start()
    try:
        with pytest.raises(fm.InputError, match=r"20,000 slices would hold 16,.*8,589,934,592.*max_bytes"):
            sliced.update(np.zeros(20_000), by=np.arange(20_000))
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        lambda: fm.Sliced(fm.ExactAUC(), max_bytes=10**5),
        lambda: fm.Windowed(fm.Sliced(fm.AUC()), 999, max_bytes=10**5),
    ],
)
def test_a_limit_on_memory_refuses_whole_updates(make):
    metric, rows, taken = make(), {**binary(np.random.default_rng(0), 500), "by": np.arange(500) % 7}, 0
    with pytest.raises(fm.InputError, match=r"limit is 100,000.*max_bytes"):
        while taken < 100:
            metric.update(**rows)
            taken += 1
    assert 3 < taken < 20
    assert metric.compute_local()["count"] == 500 * taken


@pytest.mark.parametrize("inner", [fm.Mean, Spread])
def test_a_window_refuses_keys_that_would_not_fit_together(inner):
    def window(*updates):
        made = fm.Windowed(fm.Sliced(inner(), max_keys=4), 2)
        for keys in updates:
            made.update([1.0] * len(keys), by=keys)
        return made

    held = window([1, 2, 3])
    before = held.state_dict()
    for change, message in (
        (lambda: held.update([1.0] * 3, by=[4, 5, 6]), "6 slices"),
        (lambda: held.update([1.0], by=["a"]), "same kind"),
        (lambda: held.merge(window([4, 5], [3])), "5 slices"),
    ):
        with pytest.raises(fm.InputError, match=message):
            change()
        assert_same_state(held.state_dict(), before)
    assert len(window([1, 2, 3], [3], [4, 5, 6], [], ["a"]).recent().slices()) == 1


def test_a_window_refuses_groups_of_another_kind():
    window = fm.Windowed(fm.GroupedAUC(), 2)
    window.update([0.5], [1], group=[7])
    with pytest.raises(fm.InputError, match="same kind"):
        window.update([0.5], [1], group=["7"])
    assert window.compute_local()["count"] == 1


@pytest.mark.parametrize("make", [fm.AUC, fm.CTR, lambda: fm.CTR(from_logits=True, num_thresholds=50)])
@pytest.mark.parametrize("n", [1, 513, 40_000])
def test_the_fused_kernel_fills_slots_as_the_terms_do(kernel, make, n, monkeypatch):
    if kernel == "numpy":
        pytest.skip("the terms are the reference")
    rng = np.random.default_rng(n)
    weight, label = rng.choice([0, 1, 0.3], n), rng.random(n) < 0.3
    pred, one, two = (
        np.where(weight, rng.random(n), np.nan),
        rng.integers(0, 5, n),
        rng.integers(0, 5, (n, 2)),
    )
    for batch, by in (
        ((pred, label, weight), one),
        ((pred, label, weight), two),
        ((np.nan_to_num(pred), label), one),
    ):
        fused, plain = fm.Sliced(make()), fm.Sliced(make())
        with monkeypatch.context() as patch:
            patch.setattr(type(make()), "terms", None)
            fused.update(*batch, by=by)
        with monkeypatch.context() as patch:
            patch.setattr(_kernels.active, "tally_bucket_rows", lambda *_: None)
            plain.update(*batch, by=by)
        expected = plain.state_dict()
        for name, array in without_marks(fused.state_dict()).items():
            np.testing.assert_allclose(array, expected[name], rtol=1e-12, err_msg=name)
