import numpy as np
import pytest

import fleetmetrics as fm

from .cases import Spread, assert_same, assert_same_state, binary


def make_scope():
    scope = fm.Scope(
        {
            "click": fm.CTR(),
            "own": Spread(),
            "land": fm.Sliced(fm.CTR(), by="country"),
            "inner": fm.Scope(
                {"user": fm.GroupedAUC(), "recent": fm.Windowed(fm.Accuracy(), 2), "loss": fm.Mean()}
            ),
        }
    )
    scope.counter("steps").update(3)
    return scope


def columns(seed=0, n=50):
    rng = np.random.default_rng(seed)
    more = {"group": rng.integers(0, 5, n), "country": rng.choice(["de", "us"], n), "value": rng.random(n)}
    return {**binary(rng, n), "weight": rng.integers(0, 3, n), **more}


def test_each_metric_gets_the_columns_that_it_names(kernel):
    observed, updated = make_scope(), make_scope()
    for seed in range(3):
        observed.observe(**(given := columns(seed)))
        rows = given["pred"], given["label"], given["weight"]
        for metric in (updated["click"], updated["inner"]["recent"]):
            metric.update(*rows)
        for metric in (updated["own"], updated["inner"]["loss"]):
            metric.update(given["value"], given["weight"])
        updated["land"].update(*rows, country=given["country"])
        updated["inner"]["user"].update(*rows, group=given["group"])
    assert_same(observed.compute_local(), updated.compute_local(), rel=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"contry": ["de"] * 50}, "No metric takes the column contry.*country"),
        ({"group": None}, "'user' needs group"),
        ({"country": None}, "land: .*column country"),
        ({"label": None}, "'click' needs label"),
        ({"group": [1] * 49 + [2.5], "weight": None}, "inner: user: group holds 2.5 at row 49"),
        ({"country": [1] * 50}, "same kind"),
        ({"value": [np.nan] * 50}, "value holds nan"),
    ],
)
def test_a_refused_batch_changes_no_metric(changes, message):
    scope = make_scope()
    scope.observe(**columns())
    before = scope.state_dict()
    with pytest.raises(fm.InputError, match=message):
        scope.observe(**{**columns(1), **changes})
    assert_same_state(scope.state_dict(), before)


def test_a_users_update_that_fails_last_undoes_all():
    class Picky(Spread):
        def update(self, value, weight=None):
            super().update(value, weight)
            raise KeyError("no")

    scope = make_scope()
    scope["picky"] = Picky()
    before = scope.state_dict()
    with pytest.raises(KeyError):
        scope.observe(**columns())
    assert_same_state(scope.state_dict(), before)


def test_a_column_is_converted_once():
    class Counted:
        calls = 0

        def __array__(self, *args, **kwargs):
            self.calls += 1
            return np.array([0.2, 0.9])

    scope, pred = (
        fm.Scope({"a": fm.CTR(), "b": fm.ExactAUC(), "c": fm.Sliced(fm.Regression(), by="k")}),
        Counted(),
    )
    scope.observe(pred, [0, 1], k=[1, 2])
    assert (pred.calls, scope.compute_local()["c/2/mae"]) == (1, pytest.approx(0.1))


def test_each_task_may_have_its_own_columns():
    scope = fm.Scope(
        {task: fm.Scope({"auc": fm.AUC(), "land": fm.Sliced(fm.AUC(), by="k")}) for task in ("click", "buy")}
    )
    scope.observe({"click": [0.1, 0.9], "buy": [0.9, 0.1]}, [0, 1], {"buy": [2, 2]}, k=["de", "de"])
    assert scope.compute_local(only="*/de/auc") == {"click/land/de/auc": 1, "buy/land/de/auc": 0}
    with pytest.raises(fm.InputError, match="'by'"):
        scope.observe({"click": [0.1], "by": [0.9]}, [0], k=["de"])
    with pytest.raises(fm.InputError, match=r"buy: .*needs pred"):
        scope.observe({"click": [0.1]}, [0], k=["de"])
    assert scope.compute_local()["click/auc/count"] == 2


def test_a_metric_that_would_ignore_the_weights_is_named():
    class Rows(fm.Metric):
        def update(self, label):
            self.counter("rows").update(len(label))

    with pytest.raises(fm.InputError, match="'rows' takes no weight"):
        fm.Scope({"rows": Rows(), "auc": fm.AUC()}).observe([0.5], [1], [0])


def test_an_update_that_passes_its_arguments_on_gets_its_bases_columns():
    class Logged(fm.AUC):
        def update(self, *args, **kwargs):
            super().update(*args, **kwargs)

    scope = fm.Scope({"logged": Logged(), "user": fm.GroupedAUC()})
    scope.observe([0.1, 0.9], [0, 1], group=[1, 1])
    assert scope.compute_local()["logged/auc"] == 1


def test_one_metric_under_two_names_is_never_fed_twice():
    with pytest.raises(fm.InputError, match="one object"):
        fm.Scope(dict.fromkeys("ab", fm.Mean())).observe(value=1)
