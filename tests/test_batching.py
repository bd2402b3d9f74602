"""A metric's figures, and whether it refuses rows, do not depend on how the rows are cut into batches.

tests/test_laws.py holds every metric and wrapper to this on its usual rows. Here every kind of input meets every
metric that reads scores or classes, whether it suits the metric or not.
"""

from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

import fleetmetrics as fm

from .cases import assert_same

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 12
rng = np.random.default_rng(0)
P, BITS, IDS = rng.random(ROWS), np.arange(ROWS) % 2, np.arange(ROWS) % 3
LOGITS = rng.normal(0.4, 1, (ROWS, 4, 3))


def but_last(values, last):
    return np.concatenate([values[:-1], [last]])


INPUTS = {
    "probabilities": (P, BITS),
    "some whole": (np.where(P < 0.5, P.round(), P), BITS),
    "one logit": (but_last(P, 2.0), BITS),
    "logits": (LOGITS[:, 0, 0], BITS),
    "a third class": (P.round(), but_last(BITS, 2)),
    "bools": (P < 0.5, BITS),
    "decisions": ((P < 0.5).astype(int), BITS),
    "ids": (np.roll(IDS, 1) * BITS, IDS),
    "ids as floats": (np.roll(IDS, 1) * BITS * 1.0, IDS),
    "percentages": ((P * 100).astype(int), BITS),
    "whole percentages": (but_last(P.round(), 90.0), BITS),
    "columns": (P[:, None], BITS[:, None]),
    "pairs": (np.c_[1 - P, P], BITS),
    "one odd pair": (but_last(np.c_[1 - P, P], [0.2, 0.7]), BITS),
    "pairs of logits": (LOGITS[:, 0, :2], BITS),
    "one-hot pairs": (np.c_[1 - P, P], np.eye(2)[BITS]),
    "two tasks": (np.c_[P[::-1], P], np.c_[BITS, IDS > 0]),
    "classes": (softmax(LOGITS[:, 0], axis=1), IDS),
    "one odd row of classes": (but_last(softmax(LOGITS[:, 0], axis=1), [0.5, 0.5, 0.5]), IDS),
    "logits of classes": (LOGITS[:, 0], IDS),
    "whole logits": (but_last(np.eye(3)[IDS] * np.arange(1, ROWS + 1)[:, None], [0, 1, 0]), IDS),
    "tokens": (LOGITS, rng.integers(0, 3, (ROWS, 4))),
    "one token": (LOGITS[:, :1], IDS[:, None]),
    "elements": (rng.random((ROWS, 3)), but_last(np.eye(3)[IDS], [1, 1, 0])),
    "elements of logits": (LOGITS[:, 0], but_last(np.eye(3)[IDS], [0, 0, 0])),
}
METRICS = {
    **{f"accuracy-{each}": partial(fm.Accuracy, threshold=each) for each in (0.5, 0.65, 0, 50)},
    "accuracy-of-3": partial(fm.Accuracy, num_classes=3),
    "top-2": partial(fm.Accuracy, k=2),
    "precision": fm.PrecisionRecall,
    "precision-0.3": partial(fm.PrecisionRecall, threshold=0.3),
    "macro": partial(fm.PrecisionRecall, num_classes=3, ignore_index=0),
    "classification-2": partial(fm.Classification, 2),
    "classification-3": partial(fm.Classification, 3),
    "ctr": fm.CTR,
    "ctr-logits": partial(fm.CTR, from_logits=True),
    "exact": fm.ExactAUC,
    "calibration": fm.Calibration,
    "calibration-logits": partial(fm.Calibration, from_logits=True),
    "multiclass": partial(fm.MulticlassAUC, 3),
    "multiclass-logits": partial(fm.MulticlassAUC, 3, from_logits=True),
    "multilabel": partial(fm.MultiLabel, 3),
    "perplexity": fm.Perplexity,
    "regression": fm.Regression,
    "r2": fm.R2,
}


def outcome(make, pred, label, size):
    """Give the figures, or None if any batch is refused."""
    metric = make()
    try:
        for start in range(0, ROWS, size):
            metric.update(pred[start : start + size], label[start : start + size])
    except fm.InputError:
        return None
    return metric.compute_local()


@pytest.mark.parametrize("make", METRICS.values(), ids=METRICS)
def test_any_batching_of_any_input_has_one_outcome(make):
    taken = 0
    for name, (pred, label) in INPUTS.items():
        # Rows that are probabilities are no valid logits, and one that is neither hides them.
        if name.startswith("one odd") and (
            make is fm.Perplexity or "from_logits" in getattr(make, "keywords", ())
        ):
            continue
        whole = outcome(make, pred, label, ROWS)
        for size in (1, 5):
            cut = outcome(make, pred, label, size)
            assert (cut is None) == (whole is None), f"{name}, {size} at a time"
            if whole:
                assert_same(cut, whole, rel=1e-9)
        taken += whole is not None
    assert taken


@pytest.mark.parametrize("weight", [0.1, 0.3, 0.7, 1 / 3])
def test_equal_weights_leave_quantiles_alone_in_any_batching(weight):
    values, q = np.repeat(2.0 ** np.arange(10), 3), (0.2, 0.5, 0.9)
    for size in (1, 4, 30):
        metric = fm.Quantiles(q=q)
        for start in range(0, 30, size):
            metric.update(values[start : start + size], weight)
        found = list(metric.compute_local(only="p*").values())
        assert found == pytest.approx(np.quantile(values, q, method="inverted_cdf"), rel=0.005)


@pytest.mark.parametrize("odd", [np.nan, None, "b"])
def test_a_batch_of_several_keys_a_row_may_start_with_any_row(odd):
    values, keys = [1.0, 2.0, 4.0], [odd, ["a", "b"], ["b"]]
    expected = {"a/mean": 2, "b/mean": 7 / 3 if odd == "b" else 3}
    for order in ([0, 1, 2], [1, 2, 0]):
        metric = fm.Sliced(fm.Mean(nan_policy="omit"))
        metric.update([values[row] for row in order], by=[keys[row] for row in order])
        assert metric.compute_local(only="*/mean") == pytest.approx(expected)
