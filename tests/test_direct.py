"""An update that C runs in one call gives the state that numpy gives, step by step."""

import copy

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import _kernels

from .calls import python_calls

pytestmark = pytest.mark.skipif(not _kernels.tuned, reason="it needs the C kernel")

SHAPES = {
    "plain": (lambda: fm.Scope({"a": fm.CTR(), "b": fm.Regression(), "c": fm.Accuracy()}), ()),
    "window": (lambda: fm.Windowed(fm.Scope({"a": fm.CTR(), "b": fm.Regression()}), 7), ()),
    "sliced": (lambda: fm.Sliced(fm.CTR(from_logits=True)), ("by",)),
    "small tables": (lambda: fm.Sliced(fm.AUC(num_thresholds=7)), ("by",)),
    "units": (lambda: fm.ErrorBars(fm.CTR(num_thresholds=63)), ("unit",)),
    "no units": (lambda: fm.ErrorBars(fm.AUC()), ()),
    "units and slices": (lambda: fm.ErrorBars(fm.Sliced(fm.CTR(), by="land"), folds=4), ("unit", "land")),
    "a recommender": (
        lambda: fm.Scope({"all": fm.Sliced(fm.CTR()), "last": fm.Windowed(fm.CTR(), 9)}),
        ("by",),
    ),
}


def batch(seed, keys, weighted):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 700))
    columns = {"pred": rng.random(n, np.float32), "label": rng.integers(0, 2, n)}
    if weighted:
        columns["weight"] = [rng.random(n) + 0.5, 2.0, rng.integers(0, 3, n)][seed % 3]
    for name in keys:
        kind = ["i8", "i4", "i2", "i1", "u4"][seed % 5]
        columns[name] = np.repeat(rng.integers(0, 5 + seed // 10, n).astype(kind), 2)[
            :: 2 if seed % 2 else -2
        ]
    return columns


def fed(make, keys, weighted):
    x = make()
    for seed in range(40):
        x.observe(**batch(seed, keys, weighted))
        if seed == 25:
            x.compute_local()
        if seed == 30:
            x = copy.deepcopy(x)
    return x


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("make", "keys"), SHAPES.values(), ids=SHAPES.keys())
def test_the_state_is_that_of_numpy(make, keys, weighted):
    before = _kernels.name
    _kernels.use("numpy")
    try:
        twin = fed(make, keys, weighted)
    finally:
        _kernels.use(before)
    x = fed(make, keys, weighted)
    assert x.compute_local() == pytest.approx(twin.compute_local(), rel=1e-6, nan_ok=True)
    expected = twin.state_dict()
    for name, array in x.state_dict().items():
        if not name.endswith(":marks"):
            np.testing.assert_allclose(array, expected[name], rtol=1e-10, err_msg=name)


@pytest.mark.parametrize(("make", "keys"), SHAPES.values(), ids=SHAPES.keys())
def test_known_keys_need_next_to_no_python(make, keys):
    x, columns = make(), batch(1, keys, False)
    for _ in range(3):
        x.observe(**columns)
    assert python_calls(lambda: x.observe(**columns)) <= 5


@pytest.mark.parametrize(("make", "keys"), SHAPES.values(), ids=SHAPES.keys())
@pytest.mark.parametrize("fault", ["label", "length", "name"])
def test_a_bad_batch_changes_nothing(make, keys, fault):
    x, columns = make(), batch(1, keys, False)
    for _ in range(3):
        x.observe(**columns)
    before, last = x.compute_local(), list(columns)[-1]
    bad = {
        "label": {"label": columns["label"] + 1},
        "length": {last: columns[last][1:]},
        "name": {"other": 1},
    }
    with pytest.raises(fm.InputError):
        x.observe(**{**columns, **bad[fault]})
    assert x.compute_local() == pytest.approx(before, rel=0, nan_ok=True)


def test_arrays_of_the_other_byte_order_are_read_rightly():
    metric = fm.Regression()
    metric.update(np.array([1, 2], ">f4"), np.array([2, 4], ">i8"))
    assert metric.compute_local()["mae"] == 1.5
