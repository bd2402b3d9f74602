import numpy as np
import pytest

import fleetmetrics as fm

from .cases import assert_same

nan = np.nan
UPDATES = [
    (fm.AUC, ([0.5, 1.5], [0, 1]), r"pred holds 1.5 at row 1.*from_logits"),
    (fm.AUC, ([0.5, nan], [0, 1]), r"pred holds nan at row 1.*nan_policy"),
    (fm.AUC, ([0.5, 0.5], [0, -1]), "label holds -1 at row 1"),
    (fm.AUC, ([9, 0.5, 0.5], [0, 1, 1], [0, 1, -2]), "weight holds -2.0 at row 2"),
    (fm.AUC, ([0.5, 0.5], [0]), "pred has 2 rows and label has 1"),
    (fm.AUC, ([0.5, 0.5], [0, 1], [1]), "pred has 2 rows and weight has 1"),
    (fm.AUC, ([0.5], 1), r"label has shape \(\)"),
    (fm.AUC, (np.zeros((2, 3)), [0, 1]), r"pred has shape \(2, 3\)"),
    (fm.AUC, ([0.5, 0.5], [[0, 1], [1, 0]]), r"label has shape \(2, 2\)"),
    (fm.AUC, (["0.5"], [1]), "pred holds '0.5' at row 0"),
    (fm.AUC, ([0.5j], [1]), "real numbers"),
    (fm.AUC, ([-0.5, -2], [0, 1]), "For log-probabilities, pass their exp"),
    (fm.AUC, ([0.5] * 3, [0, 1, 2]), "For more than two classes, use MulticlassAUC"),
    (fm.PrecisionRecall, ([0, 2], [0, 1]), "pred holds 2 at row 1.*num_classes"),
    (fm.Accuracy, ([-1, 1], [0, 1]), "If -1 is the negative class, pass pred > 0"),
    (fm.Regression, ([1, 2], 0), "label is one value. Repeat it"),
    (fm.AUC, (None, [1]), "pred is None"),
    (fm.AUC, ([[0.5], [0.5, 0.5]], [1, 1]), "pred .* cannot be read"),
    (fm.Accuracy, (np.ma.array(np.eye(2), mask=[[0, 0], [0, 1]]), [1, 1]), "masked in only a part of row 1"),
    (fm.AUC, ([0.5, 0.5], [1, None]), "label holds nan at row 1.*nan_policy"),
    (fm.AUC, ([0.5, 0.5], [1, 1], [1, None]), "weight holds nan at row 1.*nan_policy"),
    (fm.AUC, ([None, 1, "x"], [1, 1, 1]), "pred holds 'x' at row 2"),
    (fm.AUC, ([[0.5, 0.5, 0], [0.5, 7, 0]], np.ones((2, 3))), r"pred holds 7.0 at row \(1, 1\)"),
    (lambda: fm.AUC(from_logits=True), (np.zeros((2, 2)), [0, 1]), "one column"),
    (fm.Accuracy, (np.eye(3), [0, 1, 3]), "label holds 3 at row 2.*0 to 2"),
    (fm.Accuracy, (np.eye(3), [0, 1.5, 2]), "label holds 1.5 at row 1"),
    (fm.Accuracy, (np.eye(3), np.eye(3)), r"have shape \(3, 3\)"),
    (fm.Accuracy, ([[0, 1], [nan, 1]], [1, 1]), "pred holds nan at row 1"),
    (fm.Accuracy, ([2.5, -1.0], [1, 0]), "pred holds 2.5 at row 0.*threshold=0"),
    (fm.Accuracy, ([1, -100], [1, 0]), "pred holds -100 at row 1"),
    (lambda: fm.Accuracy(k=4), (np.eye(3), [0, 1, 2]), "k=4"),
    (lambda: fm.Accuracy(k=2), ([1, 0], [0, 1]), "k=2"),
    (fm.PrecisionRecall, (np.eye(3), [0, 1, 2]), "num_classes=3"),
    (fm.PrecisionRecall, ([0, 2], [0, 1]), "pred holds 2 at row 1"),
    (lambda: fm.PrecisionRecall(num_classes=3), ([0.5, 2.0], [0, 1]), "class ids as integers"),
    (fm.Regression, ([1, np.inf], [1, 1]), "pred holds inf at row 1"),
    (fm.Regression, (np.ones((2, 1)), np.ones((1, 2))), "label has shape"),
    (fm.Mean, (np.ones((2, 3)), [1, 1, 1]), r"value has shape \(2, 3\) and weight has \(3,\)"),
    (fm.Mean, (nan,), "value holds nan"),
    (fm.Mean, (1.0, -1), "weight holds -1"),
    (fm.ExactAUC, ([0, 2**53 + 1], [0, 1]), "pred holds 9007199254740993 at row 1"),
]


@pytest.mark.parametrize(("make", "batch", "message"), UPDATES)
def test_an_error_names_the_argument_the_row_and_the_value(make, batch, message, kernel):
    metric = make()
    with pytest.raises(fm.InputError, match=message):
        metric.update(*batch)
    assert_same(metric.compute_local(), make().compute_local())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([1, 2.5], "holds 2.5 at row 1"),
        (np.float32([1, 2**24]), "at row 1"),
        (["a", None], "holds None at row 1"),
        (["a", 1], "holds 1 at row 1"),
        ([1, 2**64], "holds 18446744073709551616 at row 1"),
        ([1], "2"),
        ("a", "shape"),
    ],
)
def test_bad_groups_and_keys(keys, message):
    with pytest.raises(fm.InputError, match=message):
        fm.GroupedAUC().update([0.1, 0.2], [0, 1], group=keys)
    with pytest.raises(fm.InputError, match=message):
        fm.Sliced(fm.AUC()).update([0.1, 0.2], [0, 1], by=keys)


def test_integers_and_strings_do_not_mix():
    for metric, name in ((fm.GroupedAUC(), "group"), (fm.Sliced(fm.AUC()), "by")):
        metric.update([0.1], [0], **{name: [7]})
        with pytest.raises(fm.InputError, match="same kind"):
            metric.update([0.1], [0], **{name: ["7"]})
        assert metric.compute_local()["count"] == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: fm.AUC(num_thresholds=0),
        lambda: fm.AUC(num_thresholds=10.5),
        lambda: fm.CTR(from_logits="no"),
        lambda: fm.Mean(nan_policy="ignore"),
        lambda: fm.Accuracy(k=0),
        lambda: fm.Accuracy(threshold=nan),
        lambda: fm.PrecisionRecall(num_classes=1),
        lambda: fm.Windowed(fm.Mean(), 0),
        lambda: fm.Sliced(fm.AUC),
        lambda: fm.Sliced(fm.Scope()),
        lambda: fm.Sliced(fm.Sliced(fm.AUC())),
        lambda: fm.Sliced(fm.Windowed(fm.AUC(), 3)),
        lambda: fm.Windowed(fm.Windowed(fm.AUC(), 3), 3),
        lambda: fm.Scope({"a": 3}),
        lambda: fm.Scope({3: fm.Mean()}),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_built(make):
    with pytest.raises(fm.InputError):
        make()


@pytest.mark.parametrize(
    "kind", [fm.AUC, fm.CTR, fm.Accuracy, fm.PrecisionRecall, fm.Regression, fm.ExactAUC]
)
def test_omit_skips_and_counts_rows_with_a_nan(kind, kernel):
    figures = kind(nan_policy="omit")(
        [0.2, nan, 0.7, 0.9, 0.4, nan], [0, 1, 1, nan, 1, 1], [1, 1, 2, 1, nan, 0]
    )
    assert_same(figures, {**kind()([0.2, 0.7], [0, 1], [1, 2]), "omitted": 3})
    with pytest.raises(fm.InputError, match="label holds inf at row 1"):
        kind(nan_policy="omit").update([nan, 0.5], [1, np.inf])


def test_states_with_other_options_do_not_merge():
    with pytest.raises(fm.MismatchError, match="from_logits: False in this one, True in the other"):
        fm.AUC().merge(fm.AUC(from_logits=True))
    with pytest.raises(fm.MismatchError, match="stat_pos"):
        fm.AUC().load_state_dict(fm.AUC(num_thresholds=9).state_dict())
    with pytest.raises(fm.MismatchError, match="abserr"):
        fm.AUC().load_state_dict(fm.CTR().state_dict())


def test_there_is_no_compute():
    with pytest.raises(AttributeError, match=r"compute_local\(\).*fleet.compute"):
        fm.AUC().compute()


@pytest.mark.parametrize("wrap", [lambda metric: metric, fm.ErrorBars])
@pytest.mark.parametrize("row", [{"a": 1}, object(), {1}])
def test_a_list_of_objects_is_named_as_no_numbers(wrap, row):
    with pytest.raises(fm.InputError, match=r"value holds .* at row 0"):
        wrap(fm.Mean()).update([row, row])
