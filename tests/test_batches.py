"""Batches as models and tables give them: with more axes or none, and with masked or missing elements."""

from functools import partial, wraps

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import _kernels

from .cases import CASES, assert_same

BUILT_IN = {name: case for name, case in CASES.items() if case.built_in}
every_built_in = pytest.mark.parametrize("case", BUILT_IN.values(), ids=BUILT_IN.keys())
KEYS = ("by", "group", "unit")


def folded(rows, shape):
    return {name: values.reshape((*shape, *values.shape[1:])) for name, values in rows.items()}


def outcome(case, rows):
    metric = case.make()
    metric.update(**rows)
    return metric.compute_local()


def takes_any_axes(case):
    """A column of floats for Accuracy has one axis, and the second axis of a Ranking is a list."""
    rows = case.rows(0, 24)
    one_float = rows.get("pred", rows["weight"]).ndim == 1
    return "Ranking" not in repr(case.make()) and not (one_float and "acc" in outcome(case, rows))


@every_built_in
def test_more_axes_or_none_give_the_figures_of_the_flat_rows(case):
    if not takes_any_axes(case):
        pytest.skip("its axes have a meaning")
    rows = case.rows(1, 24)
    expected = outcome(case, rows)
    for shape in ((4, 6), (2, 3, 4), (24, 1), (1, 24), (4, 1, 6)):
        assert_same(outcome(case, folded(rows, shape)), expected, rel=1e-9)
    crossed = {name: np.asfortranarray(values) for name, values in folded(rows, (4, 6)).items()}
    assert_same(outcome(case, crossed), expected, rel=1e-9)
    one = case.rows(1, 1, weighted=False)
    assert_same(outcome(case, folded(one, ())), outcome(case, one))
    assert outcome(case, folded(case.rows(1, 0), (0, 6)))["count"] == 0


@every_built_in
def test_a_rows_weight_and_keys_cover_its_elements(case):
    if not takes_any_axes(case):
        pytest.skip("its axes have a meaning")
    rows = folded(
        case.rows(2, 36), (6, 6)
    )  # Square, so that numpy's broadcasting would fit too, and be wrong.
    short = {name: values[:, 0] for name, values in rows.items() if name in ("weight", *KEYS)}
    flat = {name: values.reshape(36, *values.shape[2:]) for name, values in rows.items()}
    expected = outcome(case, {**flat, **{name: values.repeat(6) for name, values in short.items()}})
    assert_same(outcome(case, {**rows, **short}), expected, rel=1e-9)
    assert_same(
        outcome(case, {**rows, **{n: values[:, None] for n, values in short.items()}}), expected, rel=1e-9
    )


@pytest.mark.skipif(not _kernels.tuned, reason="there is no fused kernel")
@pytest.mark.parametrize("name", ["ctr", "ctr-logits", "top-2"])
def test_contiguous_batches_of_any_shape_reach_the_fused_kernel(name, monkeypatch):
    case, rows = CASES[name], CASES[name].rows(3, 24)
    expected = outcome(case, rows)
    kind = type(case.make())
    monkeypatch.setattr(kind, "terms", wraps(kind.terms)(lambda *_: pytest.fail("the kernel declined")))
    rows = folded(rows, (2, 3, 4))
    assert_same(outcome(case, rows), expected)
    assert outcome(case, {**rows, "weight": [1, 0]})["count"] == 12
    assert outcome(case, {**rows, "weight": np.ma.array([1, 1], mask=[0, 1])})["count"] == 12
    if name == "ctr":
        assert_same(outcome(case, {**rows, "pred": np.stack([1 - rows["pred"], rows["pred"]], -1)}), expected)


@every_built_in
def test_masked_rows_of_any_column_are_padding(case):
    rows, is_masked = case.rows(4, 30), np.arange(30) % 4 == 1
    expected = outcome(case, {**rows, "weight": rows["weight"] * ~is_masked})
    for name, values in rows.items():
        spoiled = values.copy()
        spoiled[is_masked] = {"f": np.nan, "i": -7, "b": True, "U": "?"}[values.dtype.kind]
        mask = np.broadcast_to(is_masked.reshape(-1, *[1] * (values.ndim - 1)), values.shape)
        assert_same(outcome(case, {**rows, name: np.ma.array(spoiled, mask=mask)}), expected, rel=1e-9)


def test_masks_in_a_scope_in_lists_of_keys_and_for_a_users_metric():
    scope = fm.Scope({"all": fm.AUC(), "each": fm.Sliced(fm.CTR())})
    scope.observe(np.ma.masked_invalid([0.9, 0.1, np.nan]), [1, 0, 1], by=["a", "a", None])
    assert scope.compute_local(only="*count") == {"all/count": 2, "each/count": 2, "each/a/count": 2}
    genres = np.ma.masked_equal([[1, 2], [1, 0], [0, 0]], 0)
    figures = fm.Sliced(fm.Mean())([1, 3, 8], by=genres)
    assert {name: v for name, v in figures.items() if "mean" in name} == {"mean": 4, "1/mean": 2, "2/mean": 1}
    figures = CASES["sliced-custom"].make()([1.0, 3.0], by=np.ma.array([7, 8], mask=[0, 1]))
    assert {name: v for name, v in figures.items() if "rows" in name} == {"rows": 1, "7/rows": 1}
    assert fm.Mean()([np.ma.array([1, 9], mask=[0, 1]), np.array([2, 3])])["mean"] == 2
    assert fm.Mean()(np.ma.masked)["count"] == 0


def test_gaps_in_lists_and_along_a_class_axis():
    ragged = np.ma.masked_invalid([[0.9, 0.1, np.nan], [0.9, 0.5, 0.1]])
    assert fm.Ranking(k=1)(ragged, [[1, 0, 5], [0, 1, 0]], [3, 1])["mrr"] == (3 + 0.5) / 4
    with pytest.raises(fm.InputError, match="label holds nan"):
        fm.Ranking().update([[0.9, 0.1]], [[1, None]])
    rng = np.random.default_rng(0)
    pred, label, is_masked = (
        rng.dirichlet([1, 1], (2, 5)),
        rng.integers(0, 2, (2, 5)),
        rng.random((2, 5)) < 0.4,
    )
    masked = np.ma.array(pred, mask=np.stack([is_masked] * 2, -1)).transpose(0, 2, 1)
    assert_same(
        fm.Perplexity(class_axis=1)(masked * 2, label),
        fm.Perplexity()(pred[~is_masked] * 2, label[~is_masked]),
    )
    for make in (fm.Accuracy, partial(fm.MulticlassAUC, 2), fm.Calibration):
        assert_same(make(class_axis=1)(masked, label), make()(pred[~is_masked], label[~is_masked]), rel=1e-9)
    assert fm.MultiLabel(2)([[0.9, 1.00001], [0.2, 0.1], [0.3, 0.2]], [[1, 1], [0, 0], [0, 0]])["auc"] == 1


def arrow_forms(items, kind):
    pa = pytest.importorskip("pyarrow")
    plain, half = pa.array(items, kind), len(items) // 2
    chunks = [pa.array(each, kind) for each in (items[:half], items[half:])]
    yield from (
        plain,
        pa.array([None, *items], kind)[1:],
        pa.chunked_array(chunks),
        plain.dictionary_encode(),
    )
    yield plain.dictionary_encode(null_encoding="encode")
    yield pa.chunked_array([chunk.dictionary_encode() for chunk in chunks])


def check_nullable_class_ids(column):
    """The column holds 2, null, 1, 0 and 2."""
    for kind in (fm.Accuracy, lambda **policy: fm.PrecisionRecall(num_classes=3, **policy)):
        for batch in ((column, [2, 2, 1, 1, 0]), ([2, 2, 1, 1, 0], column)):
            figures = kind(nan_policy="omit")(*batch)
            assert (figures["acc"], figures["count"], figures["omitted"]) == (0.5, 4, 1)
            with pytest.raises(fm.InputError, match=r"at row 1\. Pass nan_policy"):
                kind().update(*batch)
    assert fm.Mean(nan_policy="omit")([1, 1, 1, 1, 1], weight=column)["total"] == 5


def check_nullable_keys(column, first, second):
    """The column holds first, first, null, second and second."""
    pred, label = [0.9, 0.1, 0.5, 0.2, 0.8], [1, 0, 1, 1, 0]
    figures = fm.GroupedAUC(nan_policy="omit")(pred, label, group=column)
    assert (figures["uauc"], figures["groups"], figures["omitted"]) == (0.5, 2, 1)
    figures = fm.Sliced(fm.AUC(nan_policy="omit"))(pred, label, by=column)
    assert {n: v for n, v in figures.items() if n.endswith("/auc")} == {f"{first}/auc": 1, f"{second}/auc": 0}
    with pytest.raises(fm.InputError, match=r"group holds \S+ at row 2. Pass nan_policy"):
        fm.GroupedAUC().update(pred, label, group=column)
    assert fm.GroupedAUC()(pred, label, [1, 1, 0, 1, 1], group=column)["groups"] == 2


def check_lists_of_scores(make):
    """`make` gives a column of lists."""
    scores = [[0.1, 0.7, 0.2], [0.6, 0.3, 0.1], [0.2, 0.2, 0.6]]
    assert fm.Accuracy()(make(scores), [1, 0, 0])["acc"] == 2 / 3
    assert fm.AUC()(make([[0.1, 0.9], [0.8, 0.2]]), [1, 0])["auc"] == 1
    figures = fm.Accuracy(nan_policy="omit")(make([None, *scores, [0.5, None, 0.5]]), [0, 1, 0, 0, 0])
    assert (figures["acc"], figures["omitted"]) == (2 / 3, 2)


KEY_PAIRS = [(2**62 + 1, 2**62 + 2, "int64"), (2**64 - 1, 2**64 - 2, "uint64"), ("a\0", "a\0b", "string")]


def test_missing_class_ids():
    for column in ([2, None, 1, 0, 2], [2, np.nan, 1, 0, 2], *arrow_forms([2, None, 1, 0, 2], "int8")):
        check_nullable_class_ids(column)


@pytest.mark.parametrize(("first", "second", "kind"), KEY_PAIRS)
def test_missing_keys(first, second, kind):
    items = [first, first, None, second, second]
    for column in (items, [first, first, np.nan, second, second], *arrow_forms(items, kind)):
        check_nullable_keys(column, first, second)


def test_missing_labels_in_arrow():
    pa = pytest.importorskip("pyarrow")
    for items, kind in (
        ([0, None, 1, 1], "int64"),
        ([0.0, None, 1.0, 1.0], "double"),
        ([False, None, True, True], "bool"),
    ):
        for column in arrow_forms(items, kind):
            for given in (column, pa.table({"label": column})):
                figures = fm.CTR(nan_policy="omit")([0.5] * 4, given)
                assert (figures["actual_ctr"], figures["omitted"]) == (2 / 3, 1)


def test_columns_of_lists():
    pa = pytest.importorskip("pyarrow")
    for make in (
        list,
        pa.array,
        lambda rows: pa.array([rows[-1], *rows], pa.large_list(pa.float32()))[1:],
        lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.list_(pa.float64(), len(rows[-1]))),
        lambda rows: pa.array(rows).to_numpy(zero_copy_only=False),
    ):
        check_lists_of_scores(make)
    tokens = np.eye(3)[[[0, 1], [2, 2]]]
    for column in (pa.array(tokens.tolist()), pa.FixedShapeTensorArray.from_numpy_ndarray(tokens)):
        assert fm.Accuracy()(column, pa.array([[0, 1], [2, 0]]))["acc"] == 0.75
    for ragged in (pa.array([None, [0.5, 0.5], [1.0]]), [[0.5, 0.5], [0.5, 0.5], [1.0]]):
        with pytest.raises(fm.InputError, match=r"row 2 .*Pad the"):
            fm.Accuracy().update(ragged, [0, 0, 0])


def test_a_sparse_matrix():
    from scipy.sparse import csr_array, csr_matrix

    for kind in (csr_array, csr_matrix):
        assert fm.Accuracy()(kind(np.eye(3)), [0, 1, 1])["acc"] == 2 / 3
