"""A comparison is of the same rows, unless the caller says otherwise."""

import pickle

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .test_compare import plain, sliced, two_models
from .test_error_bars import FIXTURE, fed, frozen_scope, splitmix64

pytestmark = pytest.mark.filterwarnings("error")
OLD, NEW = two_models(n=2000)
SWAPPED = np.r_[NEW["label"][:200][::-1], NEW["label"][200:]]  # As many positives as before.
FLIPPED = np.r_[1 - NEW["label"][:200], NEW["label"][200:]]


def bare(metric):
    return metric


def omitting(rows, where):
    pred = rows["pred"].copy()
    pred[where] = np.nan
    return plain({**rows, "pred": pred}, metric=lambda: fm.AUC(nan_policy="omit"))


OTHER_ROWS = {
    "2,000 rows and the candidate 1,860": lambda: (plain(OLD), plain(NEW, where=slice(1860))),
    "units differ": lambda: (plain(OLD), plain({**NEW, "unit": NEW["unit"] + 1000})),
    "labels differ": lambda: (plain(OLD), plain({**NEW, "label": SWAPPED})),
    "weights differ": lambda: (plain(OLD), plain({**NEW, "weight": 1 + (np.arange(2000) == 7)})),
    "labels differ.*give each a unit": lambda: (
        plain(OLD, "unit"),
        plain(NEW, "unit", where=slice(None, None, -1)),
    ),
    "2,000 rows and the candidate 1,990": lambda: (omitting(OLD, []), omitting(NEW, slice(10))),
    "as many rows, but of other units": lambda: (omitting(OLD, slice(10, 20)), omitting(NEW, slice(10))),
    "Only the baseline has the slice 'jp'": lambda: (
        sliced(OLD),
        sliced({**NEW, "by": np.where(NEW["by"] == "jp", "us", NEW["by"])}),
    ),
    "as many rows in the slice 'br', but": lambda: (sliced(OLD), sliced({**NEW, "by": NEW["by"][::-1]})),
}


@pytest.mark.parametrize("message", OTHER_ROWS)
def test_other_rows_are_an_error_that_one_argument_settles(message):
    models = OTHER_ROWS[message]()
    with pytest.raises(fm.MismatchError, match=f"{message}.*different_rows=True"):
        fleet.compare(*models)
    found = fleet.compare(*models, only="auc", different_rows=True)
    assert found["auc/low"] < found["auc/diff"] < found["auc/high"]


@pytest.mark.parametrize(
    "metric",
    [
        fm.AUC,
        fm.CTR,
        fm.ExactAUC,
        fm.GroupedAUC,
        fm.Ranking,
        fm.PrecisionRecall,
        lambda: fm.Classification(2),
    ],
)
@pytest.mark.parametrize("wrap", [bare, lambda metric: fm.Windowed(metric, 2)])
def test_without_error_bars_the_totals_are_checked(metric, wrap):
    def model(rows, where=slice(None), **more):
        scope = fm.Scope({"a": wrap(metric()), "users": fm.GroupedAUC()})
        pred = rows["pred"] > 0.5 if isinstance(metric(), fm.Classification) else rows["pred"]
        columns = {"pred": pred * 1, "label": rows["label"], "group": rows["unit"], **more}
        scope.observe(**{name: column[where] for name, column in columns.items()})
        return scope

    assert fleet.compare(model(OLD), model(NEW, slice(None, None, -1)))["a/count/diff"] == 0
    for other in (model(NEW, label=FLIPPED), model(NEW, weight=np.full(2000, 2)), model(NEW, slice(1, None))):
        with pytest.raises(fm.MismatchError, match="a: The two are not of the same rows"):
            fleet.compare(model(OLD), other)


def test_only_the_metrics_that_are_asked_for_must_have_the_same_rows():
    old, new = (fm.Scope({"a": plain(OLD), "loss": fed(fm.Mean(), {"value": np.ones(n)})}) for n in (3, 4))
    assert fleet.compare(old, new, only="a/*")["a/auc/diff"] == 0


def test_the_same_rows_in_other_forms_are_the_same(kernel):
    weight = np.random.default_rng(0).choice([0, 0.1, 1], 2000)
    old, new = plain({**OLD, "weight": weight}), fm.ErrorBars(fm.CTR())
    for part, dtype in zip(np.array_split(np.flatnonzero(weight)[::-1], 4), "?bfd", strict=True):
        label, own = NEW["label"][part].astype(dtype), weight[part].astype("f" if dtype == "f" else "d")
        new.update(NEW["pred"][part], label, own, unit=NEW["unit"][part].astype(str))
    assert fleet.compare(old, new)["count/diff"] == 0
    assert fleet.compare(plain(OLD), plain({**NEW, "weight": np.ones(2000)}))["count/diff"] == 0


def test_sequences_are_the_same_whatever_their_padding():
    rng = np.random.default_rng(0)
    pred, label, unit = rng.normal(size=(40, 8, 5)), rng.integers(0, 5, (40, 8)), np.arange(40)
    label[:, 6:] = -100

    def model(width, label):
        metric = fm.ErrorBars(fm.Perplexity(ignore_index=-100))
        metric.update(pred[:, :width], label[:, :width], unit=unit)
        return metric

    assert fleet.compare(model(8, label), model(6, label))["count/diff"] == 0
    with pytest.raises(fm.MismatchError, match="labels differ"):
        fleet.compare(model(8, label), model(8, label[::-1]))


def test_the_order_of_a_rows_labels_counts_unless_they_are_a_list():
    rng = np.random.default_rng(0)
    rows = {"pred": rng.random((50, 4)), "label": rng.integers(0, 2, (50, 4))}
    turned = {name: column[:, ::-1] for name, column in rows.items()}
    assert (
        fleet.compare(*(fed(fm.ErrorBars(fm.Ranking()), each) for each in (rows, turned)))["count/diff"] == 0
    )
    with pytest.raises(fm.MismatchError, match="labels differ"):
        fleet.compare(*(fed(fm.ErrorBars(fm.MultiLabel(4)), each) for each in (rows, turned)))


def test_the_digests_are_frozen(kernel):
    def mixed(unit, value):
        x = (splitmix64(unit) + int(np.float32(value).view(np.uint32))) % 2**32
        x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
        x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
        return x ^ x >> 16

    rng = np.random.default_rng(0)
    unit, label, weight = (
        rng.integers(0, 99, 1100),
        rng.choice([-0.0, 0.1, -7], 1100),
        rng.choice([1, 3], 1100),
    )
    metric = fm.ErrorBars(fm.Regression())
    metric.update(label, label, weight, unit=unit)
    sums = [
        sum(map(splitmix64, unit.tolist())),
        sum(mixed(u, v) for u, v in zip(unit.tolist(), label, strict=True) if v != 0),
        sum(mixed(u, v) for u, v in zip(unit.tolist(), weight, strict=True) if v != 1),
    ]
    assert metric.state_dict()["digests"].tolist() == [1100, 1100, *(each % 2**32 for each in sums)]


def test_states_with_no_digests_are_checked_as_far_as_they_allow(tmp_path):
    fleet.dump(frozen_scope(), tmp_path / "new")
    assert fm.compare(FIXTURE, tmp_path / "new")["land/mae/diff"] == 0
    resumed, whole, other = frozen_scope(), frozen_scope(), frozen_scope()
    fleet.restore(resumed, FIXTURE)
    for scope, unit in ((resumed, "a"), (whole, "a"), (other, "b")):
        scope["land"].update([1], [2], unit=[unit], by=[0])
    assert fleet.compare(pickle.loads(pickle.dumps(resumed)), whole)["land/count/baseline"] == 241
    with pytest.raises(fm.MismatchError, match="units differ"):
        fleet.compare(resumed, other)


@pytest.mark.parametrize(
    ("metric", "option", "values"), [(fm.AUC, "num_thresholds", (7, 4095)), (fm.Calibration, "bins", (5, 15))]
)
def test_another_yardstick_is_an_error(metric, option, values):
    models = [plain(OLD, metric=lambda value=value: metric(**{option: value})) for value in values]
    with pytest.raises(fm.MismatchError, match=f"Give both the same {option}"):
        fleet.compare(*models, different_rows=True)


def test_pickles_with_no_digests_carry_on():
    """They hold the numbers from 0, with and without a window and units."""
    metrics = pickle.loads((FIXTURE.parent / "error-bars-1.pickle").read_bytes())
    for metric, rows in zip(metrics, (50, 50, 50, 50_000), strict=True):
        metric.update([rows])
        assert metric.compute_local(only=["mean", "count"]) == {"mean": rows / 2, "count": rows + 1}
        assert fleet.compare(metric, metric)["mean/diff"] == 0
