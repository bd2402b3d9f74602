"""The C kernels against their numpy twin."""

import itertools
import os
import sys
import threading
from functools import partial

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import _kernels
from fleetmetrics._kernels import grids
from fleetmetrics._storage import cells

from .launching import run


def by_twin(make, *batch):
    before = _kernels.name
    _kernels.use("numpy")
    try:
        metric = make()
        metric.update(*batch)
        return metric, metric.compute_local()
    finally:
        _kernels.use(before)


@pytest.fixture
def check(kernel, monkeypatch):
    """Compares states, and fails if the batch leaves the tuned path."""
    if kernel == "numpy":
        pytest.skip("the twin is the reference")

    def compare(make, *batch):
        (twin, figures), metric = by_twin(make, *batch), make()
        with monkeypatch.context() as patch:
            patch.setattr(type(metric), "terms", None)
            metric.update(*batch)
        expected = twin.state_dict()
        for name, array in metric.state_dict().items():
            if name != ":marks":  # One of them is random.
                np.testing.assert_allclose(array, expected[name], rtol=1e-12, atol=0, err_msg=name)
        assert metric.compute_local() == pytest.approx(figures, rel=1e-10, nan_ok=True)

    return compare


@pytest.mark.skipif("CI" not in os.environ, reason="a user's machine may have no compiler")
def test_the_c_kernel_runs():
    assert _kernels.tuned
    assert _kernels.name == _kernels.native.instruction_sets()[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("thresholds", [None, 1, 4095])
def test_at_every_bucket_edge(check, thresholds, from_logits, dtype):
    edges = grids.lower_edges(thresholds or 0, from_logits).astype(dtype)
    tiny = np.finfo(dtype).smallest_subnormal
    if thresholds and from_logits:  # The two exponentials differ in their last bits, so step a hair aside.
        inner = edges[1:-1].astype(np.float64)
        scores = np.r_[inner - 1e-9, inner + 1e-9, 0, np.inf, -np.inf].astype(dtype)
    else:
        scores = np.r_[np.nextafter(edges, dtype(-np.inf)), edges, np.nextafter(edges, dtype(np.inf))]
        scores = np.r_[scores, np.array([-0.0, tiny, 1, np.inf, -tiny], dtype)]
        scores = scores if from_logits else scores[(scores >= 0) & (scores <= 1)]
    assert scores.dtype == dtype
    # Distinct weights, so that two rows cannot trade buckets unseen.
    batch = scores, np.arange(len(scores)) % 2, np.arange(len(scores)) + 1
    check(lambda: fm.CTR(num_thresholds=thresholds, from_logits=from_logits), *batch)


@pytest.mark.parametrize("n", [0, 1, 2, 7, 15, 17, 63, 511, 513, 4095, 4097, 16385, 32769, 70001])
def test_odd_lengths(check, n):
    rng = np.random.default_rng(n)
    y = rng.integers(0, 2, n)
    for p, weight in itertools.product(
        (rng.random(n, np.float32), np.full(n, 0.3)), (None, rng.random(n), 2.5)
    ):
        check(fm.CTR, p, y, weight)


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    moved[...] = array
    return moved


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 3, axis=0)[::3],
    "reversed": lambda a: a[::-1],
    "unaligned": unaligned,
    "fortran": np.asfortranarray,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_layouts(check, layout, dtype):
    rng = np.random.default_rng(0)
    p, y, w = rng.random((1201, 2)).astype(dtype), rng.integers(0, 2, (1201, 1)), rng.random(1201)
    p[:, 0] = 1 - p[:, 1]
    check(fm.CTR, layout(p), layout(y), layout(w))
    check(fm.AUC, layout(p[:, 0].copy()), layout(y))
    check(lambda: fm.CTR(from_logits=True), layout(p[:, :1] - 0.5), layout(y))
    scores = rng.integers(0, 9, (1201, 37)).astype(dtype)
    check(lambda: fm.Accuracy(k=5), layout(scores), layout(rng.integers(0, 37, 1201)), layout(w))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_dtypes_of_labels_and_weights(check, dtype):
    rng = np.random.default_rng(0)
    weight = rng.integers(0, 3, 700).astype(dtype)
    p = np.where(weight, rng.random(700), np.nan)
    check(fm.CTR, p, rng.integers(0, 2, 700).astype(dtype), weight)
    check(fm.Accuracy, np.c_[p, 1 - p], rng.integers(0, 2, 700).astype(dtype), weight)


@pytest.mark.parametrize("n", [1, 530, 40_000])
@pytest.mark.parametrize(
    ("name", "bad"),
    [("pred", v) for v in (np.nan, -2e-4, 1.0002, np.inf, -np.inf)]
    + [("label", v) for v in (2, -1, 2**32, 2**32 + 1, -(2**63), 0.5, np.nan)]
    + [("weight", v) for v in (-1e-300, np.nan, np.inf)],
)
def test_a_bad_last_row_is_found(kernel, n, name, bad):
    for thresholds, dtype in itertools.product((None, 100), ("f4", "f8")):
        batch = {"pred": np.full(n, 0.5, dtype), "label": np.ones(n, type(bad)), "weight": np.ones(n)}
        batch[name][-1] = bad
        metric = fm.CTR(num_thresholds=thresholds)
        with pytest.raises(fm.InputError, match=f"{name} holds .* at row {n - 1}"):
            metric.update(**batch)
        assert not any(array.any() for array in metric.state_dict().values())


def test_formulas_give_the_twins_bits(kernel):
    rng = np.random.default_rng(0)
    metric = fm.CTR(num_thresholds=999)
    metric.update(rng.random(90_000), rng.random(90_000) < 0.3)
    pos, neg = metric.stat_pos * 0.37, metric.stat_neg * 1.1
    for name in ("sweep_pairs", "bucket_error"):
        assert getattr(_kernels.active, name)(pos, neg) == getattr(_kernels.twin, name)(pos, neg)
    pos, neg = pos * (rng.random(1000) < 0.3), neg * (rng.random(1000) < 0.6)
    pos[:200] = neg[:100] = 0
    dense, sparse, expected = np.empty((3, 10, 7))
    _kernels.twin.sweep_slots(None, pos, None, neg, 100, expected)
    _kernels.active.sweep_slots(None, pos, None, neg, 100, dense)
    _kernels.active.sweep_slots(
        np.flatnonzero(pos), pos[pos > 0], np.flatnonzero(neg), neg[neg > 0], 100, sparse
    )
    np.testing.assert_array_equal([dense, sparse], [expected] * 2)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("n", [0, 1, 2049, 300_001])
def test_the_sort_is_stable(kernel, dtype, n):
    rng = np.random.default_rng(0)
    for values in (rng.normal(0, 1e15, n), rng.integers(1, 9, n), np.full(n, -3)):
        expected, order = values.astype(dtype), np.arange(n)
        values, alone = expected.copy(), expected.copy()
        _kernels.active.sort_in_place(values, order)
        _kernels.active.sort_in_place(alone, None)
        np.testing.assert_array_equal(order, np.argsort(expected, kind="stable"))
        np.testing.assert_array_equal([values, alone], [expected[order]] * 2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [0, 1, 1001])
def test_locating_sorted_keys(kernel, dtype, n):
    rng = np.random.default_rng(0)
    pool = np.array([-np.inf, -0.0, 0.0, np.inf, *rng.normal(size=200)], dtype)
    values, keys = np.sort(rng.choice(pool, n)), np.sort(rng.choice(pool, 301))
    places = np.empty((2, len(keys)), np.int64)
    _kernels.active.locate(values, keys, places)
    np.testing.assert_array_equal(places, [(values < keys[:, None]).sum(1), (values <= keys[:, None]).sum(1)])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f4", "f8"])
def test_copying_counts(kernel, dtype):
    counts, out = (np.arange(2054) % 100).astype(dtype)[::2], np.empty(1027)
    assert _kernels.active.copy_counts(counts, out)
    np.testing.assert_array_equal(out, counts)
    for bad in {"i": [-1], "u": [], "f": [-1e-30, np.nan, np.inf]}[dtype[0]]:
        counts[-1] = bad
        assert not _kernels.active.copy_counts(counts, out)


@pytest.mark.skipif(not _kernels.tuned, reason="no C kernel")
@pytest.mark.parametrize(("metric", "shape"), [(fm.CTR(), 2**24), (fm.Accuracy(), (2**16, 256))])
def test_large_batches_release_the_gil(metric, shape):
    pred = np.broadcast_to(np.float32(0.5), shape)
    label, go, ran = np.broadcast_to(1, len(pred)), threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The thread can then run only if the kernel lets it.
    try:
        thread.start()
        go.set()
        metric.update(pred, label)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_with_no_c_kernel_the_twin_serves_with_a_notice():
    code = (
        "import sys; sys.modules['fleetmetrics._kernels.native'] = None\n"
        "import fleetmetrics as fm; print(fm.AUC()([0.1, 0.9], [0, 1])['auc'])"
    )
    outcome = run([sys.executable, "-c", code]).ok()
    assert outcome.out == "1.0\n"
    assert "no C kernel" in outcome.err


@pytest.mark.parametrize("n", [1, 9, 513, 20_000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_fused_sums(check, n, dtype):
    rng = np.random.default_rng(n)
    p, y = (rng.integers(0, 11, n) / 10).astype(dtype), rng.integers(0, 2, n)
    for weight in (None, np.r_[1, rng.choice([0, 1, 0.3], n - 1)], 2.5, 3):
        check(fm.Regression, p, y, weight)
        check(fm.Mean, p - 2, weight)
        for kind, (threshold, shift) in itertools.product(
            (fm.Accuracy, fm.PrecisionRecall), ((0.5, 0), (0.7, 0), (0, 0.5))
        ):
            check(partial(kind, threshold=threshold), p - shift, y, weight)
    check(fm.Mean, -0.25, 8)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -0.5, 1.5])
def test_the_fused_sums_decline_a_bad_last_row(kernel, bad):
    good, column = np.ones(600), np.r_[np.full(599, 0.5), bad]
    for kind in (fm.Accuracy, fm.PrecisionRecall, *([] if np.isfinite(bad) else [fm.Regression])):
        for batch in ((column, good), (good / 2, np.r_[good[1:], bad])):
            with pytest.raises(fm.InputError, match="at row 599"):
                kind().update(*batch)


@pytest.mark.parametrize("weighted", [False, True])
def test_aucs_of_short_and_long_groups(kernel, weighted):
    rng, lengths = np.random.default_rng(0), [1, 2, 7, 8, 9, 40, 700, 3000]
    score, label = (
        rng.choice([-np.inf, -0.0, 0.0, *rng.normal(size=50)], sum(lengths)),
        rng.random(sum(lengths)) < 0.4,
    )
    weight, starts, found = (
        rng.random(len(score)) if weighted else None,
        np.cumsum([0, *lengths[:-1]]),
        np.empty((2, 8)),
    )
    _kernels.active.group_aucs(score, label, weight, starts, found)
    for start, length, auc in zip(starts, lengths, found[0], strict=True):
        own = slice(start, start + length)
        s, y, w = score[own], label[own], np.ones(length) if weight is None else weight[own]
        wins = (s[y, None] > s[~y]) + (s[y, None] == s[~y]) / 2
        assert auc == pytest.approx(
            np.average(wins, weights=np.outer(w[y], w[~y])) if wins.size else 0, rel=1e-12
        )


@pytest.mark.parametrize("more", [0, 1, 5, 40, 400])
@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_merged_cells_are_the_sums_of_both_lists(kernel, more, dtype):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        old = np.unique(rng.integers(5, 595, 500))
        new = np.sort(rng.integers(0, 600, more // 2 + 1).repeat(2)[:more]).astype(dtype)
        counts, amounts = rng.integers(1, 9, len(old)) / 4, rng.integers(1, 9, more) / 4 if seed % 2 else None
        table = np.bincount(old, counts, 600) + np.bincount(new, amounts, 600)
        found = cells.merged(cells.Cells(old, counts), new, amounts)
        assert found.at.tolist() == np.flatnonzero(table).tolist()
        assert found.counts.tolist() == table[table > 0].tolist()
