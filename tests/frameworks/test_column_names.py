"""A table's column names are never contradicted by reading it by position."""

import numpy as np
import pytest

import fleetmetrics as fm

from ..cases import assert_same

pytestmark = pytest.mark.frameworks

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6]])


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    library = pytest.importorskip(request.param)
    make = library.table if request.param == "pyarrow" else library.DataFrame
    name = (lambda each: each) if request.param == "pandas" else str
    return lambda values, names: make(dict(zip(map(name, names), np.transpose(values), strict=True)))


@pytest.mark.parametrize(
    "make",
    [fm.Accuracy, fm.Calibration, lambda: fm.MulticlassAUC(3), lambda: fm.Background(fm.Classification(3))],
)
def test_numbered_classes_must_be_in_order(frame, make):
    for names in ([2, 0, 1], ["p_2", "p_0", "p_1"], [1, 2, 3]):
        with pytest.raises(fm.InputError, match="would be read as the classes 0 to 2"):
            metric = make()
            metric.update(frame(P, names), [0, 1, 2])
            metric.compute_local()
    for names in ([0, 1, 2], ["p_0", "p_1", "p_2"], ["cat", "ant", "bee"]):
        assert make()(frame(P, names), [0, 1, 2]) == make()(P, [0, 1, 2])


def test_two_probabilities_must_be_in_order(frame):
    for names in ([1, 0], [True, False]):
        with pytest.raises(fm.InputError, match="classes 0 to 1"):
            fm.CTR().update(frame([[0.9, 0.1]], names), [1])


@pytest.mark.parametrize("make", [fm.Regression, lambda: fm.MultiLabel(3), lambda: fm.R2(outputs=3)])
def test_two_tables_must_name_their_columns_in_one_order(frame, make):
    for names in (["a", "b", "c"], ["p_a", "p_b", "p_c"]):
        with pytest.raises(fm.InputError, match="Put them in one order"):
            make().update(frame(P, names), frame(np.eye(3), ["b", "a", "c"]))
        assert make()(frame(P, names), frame(np.eye(3), ["a", "b", "c"])) == make()(P, np.eye(3))
    assert make()(frame(P, ["t1", "t2", "t3"]), np.eye(3)) == make()(P, np.eye(3))


def test_the_keys_of_a_tables_columns_are_not_mixed_up():
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    keys = {"shop": [0, 0, 1], "slot": [1, 1, 1]}
    for table in (
        pd.DataFrame(keys),
        pl.DataFrame(keys),
        pa.table(keys),
        pd.MultiIndex.from_arrays([*keys.values()]),
    ):
        with pytest.raises(fm.InputError, match="For their cross, pass a dict"):
            fm.Sliced(fm.Mean()).update([1, 2, 6], by=table)
    assert fm.Sliced(fm.Mean())([1, 2, 6], by=dict(pd.DataFrame(keys)))["0/1/mean"] == 1.5
    assert fm.Sliced(fm.Mean())([1, 2, 6], by=pd.DataFrame(keys)[["shop"]])["0/mean"] == 1.5


def test_a_rows_keys_may_be_a_tensor_of_any_length():
    torch = pytest.importorskip("torch")
    for second in ([2], [2, 2]):
        figures = fm.Sliced(fm.Mean())([1, 5], by=[torch.tensor([1, 2]), torch.tensor(second)])
        assert (figures["1/mean"], figures["2/mean"]) == (1, 3)


@pytest.mark.parametrize("make", [fm.Regression, fm.CTR, fm.Accuracy])
def test_a_table_of_one_column_is_a_column(frame, make):
    pred, label = P[:, :1], np.array([[1], [0], [1]])
    for labels in (label, frame(label, ["y"])):
        assert_same(make()(frame(pred, ["p"]), labels), make()(pred[:, 0], label[:, 0]))


@pytest.mark.parametrize("names", [("No", "Yes"), (".pred_neg", ".pred_pos"), ("NEGATIVE", "POSITIVE")])
@pytest.mark.parametrize("make", [fm.CTR, fm.Accuracy])
def test_a_positive_class_that_comes_first_by_name_is_refused(frame, make, names):
    pairs, label = np.array([[0.8, 0.2], [0.3, 0.7]]), [0, 1]
    assert_same(make()(frame(pairs, names), label), make()(pairs, label))
    with pytest.raises(fm.InputError, match="would be read as the classes 0 to 1"):
        make()(frame(pairs[:, ::-1], names[::-1]), label)


def test_whole_lists_are_not_paired_against_their_names(frame):
    assert fm.Ranking()(frame(P, "abc"), frame(np.eye(3), "abc"))["mrr"] == 1
    with pytest.raises(fm.InputError, match="Put them in one order"):
        fm.Ranking()(frame(P, "abc"), frame(np.eye(3)[:, ::-1], "cba"))


def test_a_lists_places_may_be_counted_from_one_beside_columns_with_no_names(frame):
    named, unnamed = frame(P, ["s1", "s2", "s3"]), frame(np.eye(3), [0, 1, 2])
    assert_same(fm.Ranking()(named, unnamed), fm.Ranking()(P, np.eye(3)))
    for metric, pred in ((fm.Ranking(), frame(P, ["s2", "s1", "s3"])), (fm.MultiLabel(3), named)):
        with pytest.raises(fm.InputError, match="Put them in one order"):
            metric(pred, unnamed)
