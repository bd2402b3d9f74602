import copy
import math
import operator
import threading
import time

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import assert_same


def counter(value, **options):
    made = fm.Scope().counter("c", np.shape(value), **options)
    made.update(value)
    return made


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "eq", "ne", "gt", "ge"]
)
@pytest.mark.parametrize("other", [2, 2.5, np.float32(3), np.array([4, 7])])
def test_a_counter_reads_like_its_array(name, other):
    operation, value = getattr(operator, name), np.array([7.0, 2.0])
    np.testing.assert_array_equal(operation(counter(value), other), operation(value, other), strict=True)
    np.testing.assert_array_equal(operation(other, counter(value)), operation(other, value), strict=True)
    np.testing.assert_array_equal(operation(counter(value), counter(value)), operation(value, value))


def test_conversions():
    two = counter(2, dtype="int64")
    assert (float(two), int(two), "abc"[two], -two, f"{two:03d}", len(counter([1, 2, 3]))) == (
        2.0,
        2,
        "c",
        -2,
        "002",
        3,
    )
    assert two.astype("float32").dtype == np.float32
    np.asarray(two)[...] = 9
    assert two == 2


def test_rules():
    scope = fm.Scope()
    for value in (3, -5, 1):
        for rule in ("sum", "max", "min"):
            scope.counter(rule, dtype="int64", reduce=rule).update(value)
    scope["sum"] += 10
    scope["sum"] -= 2.0
    scope.counter("untouched", reduce="max")
    scope.counter("table", (1, 2)).update(1, at=([0, 0, 0], [1, 1, 0]))
    expected = {"sum": 7, "max": 3, "min": -5, "untouched": math.nan, "table/0/0": 1.0, "table/0/1": 2.0}
    assert_same(scope.compute_local(), expected)
    assert scope.counter("max") is scope["max"]


@pytest.mark.parametrize(
    ("made", "change", "message"),
    [
        (counter(1, dtype="int64"), lambda c: c.update(0.5), "cannot take 0.5"),
        (counter(1, dtype="int64"), lambda c: c.update(2**63 - 1), "int64"),
        (counter([1, 1], dtype="int64"), lambda c: c.update([0, 2**63 - 1]), "int64"),
        (counter([1, 1], dtype="int64"), lambda c: c.update(2**62, at=[0, 0]), "int64"),
        (counter([1, 1]), lambda c: c.update(1, at=[0, 2]), "does not fit"),
        (counter([1, 1]), lambda c: c.update(1, at=[-1]), "negative"),
        (counter(1), lambda c: c.update([1, 2]), "shape"),
        (counter(1, reduce="max"), lambda c: operator.iadd(c, 1), "update"),
        (counter(1), lambda c: operator.imul(c, 2), "only through"),
    ],
)
def test_a_refused_change_leaves_the_counter(made, change, message):
    with pytest.raises(fm.InputError, match=message):
        change(made)
    assert np.all(made == 1)


def test_a_counter_cannot_be_declared_anew():
    scope = fm.Scope()
    scope.counter("n", 3)
    with pytest.raises(fm.InputError, match=r"\(3,\)"):
        scope.counter("n", 4)


def test_two_figures_of_one_name_are_an_error():
    scope = fm.Scope({"loss": fm.Mean()})
    scope.counter("loss/mean").update(1)
    with pytest.raises(fm.InputError, match="loss/mean"):
        fleet.compute(scope, reset=True)
    assert scope["loss/mean"] == 1


def test_one_metric_under_two_names_is_never_merged_twice():
    mean = fm.Mean()
    mean.update(1)
    scope = fm.Scope({"a": mean, "b": mean})
    assert (scope + scope.__copy__()).compute_local()["b/count"] == 2
    with pytest.raises(fm.InputError, match="one object"):
        scope.merge(scope)


def test_a_failed_merge_changes_nothing():
    scope = fm.Scope({"a": counter(1), "b": counter(2**62, dtype="int64")})
    with pytest.raises(fm.InputError, match="int64"):
        scope.merge(scope)
    assert scope.compute_local() == {"a": 1, "b": 2**62}


def test_look_up_by_name(monkeypatch):
    scope = fm.Scope({"eval": fm.Scope({"click": fm.CTR()})})
    scope["eval"]["click"].update([0.25, 0.5], [0, 1])
    assert fleet.auc("eval/click/stat_pos", "eval/click/stat_neg", scope) == 1
    assert fleet.mae("click/abserr", "click/total", dict(scope["eval"])) == 0.375
    assert fleet.sum("n", {"n": [1, 2]}).tolist() == [1, 2]
    monkeypatch.setitem(fm.global_scope(), "seen", counter(4))
    assert fleet.max("seen") == 4
    with pytest.raises(fm.InputError, match=r"'sen'.*It has: seen"):
        fleet.sum("sen")
    with pytest.raises(fm.InputError, match="whole CTR"):
        fleet.sum("eval/click", scope)


def test_no_count_is_lost_to_a_reset_while_threads_update():
    scope, p = fm.Scope({"auc": fm.AUC()}), np.linspace(0, 1, 50_000)
    seen = scope.counter("seen", 1000, "int64")

    def work():
        for _ in range(150):
            scope["auc"].update(p, p > 0.5)
            seen.update(1)

    threads, taken = [threading.Thread(target=work) for _ in range(3)], []
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        taken.append(fleet.compute(scope, reset=True))
        time.sleep(0.001)  # Python's locks are not fair, so a tight loop could starve the updates.
    taken.append(fleet.compute(scope))
    assert sum(each["auc/count"] for each in taken) == 450 * 50_000
    assert sum(each["seen/999"] for each in taken) == 450


def test_what_a_user_attaches_to_a_scope_or_a_built_in_metric_is_not_copied(tmp_path):
    scope = fm.Scope({"loss": fm.Mean()})
    scope.lock = scope["loss"].lock = threading.Lock()
    scope.observe(value=2)
    fleet.dump(scope, tmp_path)
    assert fleet.merged(scope).lock is scope.lock
    assert fm.aggregate(tmp_path)["loss/mean"] == 2


def test_a_scope_feeds_what_was_added_since_its_last_batch():
    scope = fm.Scope({"inner": fm.Scope({"a": fm.Mean()})})
    scope.observe(value=1)
    scope["inner"]["b"] = fm.Mean()
    twin = copy.deepcopy(scope)
    scope.observe(value=1)
    del scope["inner"]["a"]
    scope.observe(value=1)
    twin.observe(value=[1] * 5)
    assert scope.compute_local(only="*/count") == {"inner/b/count": 2}
    assert twin.compute_local(only="*/count") == {"inner/a/count": 6, "inner/b/count": 5}
