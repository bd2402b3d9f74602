"""The kernels of class scores, ranked lists and quantiles, on every instruction set and on the numpy twin."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.metrics import ndcg_score

import fleetmetrics as fm
from fleetmetrics._inputs.class_scores import NUMBERS, reduce_scores

from . import references
from .cases import assert_same_state


def numbers_by_numpy(scores, label):
    scores = scores.astype(float)
    top, order = scores.max(axis=1), np.argsort(-scores, axis=1, kind="stable")
    return np.c_[
        (order == label[:, None]).argmax(axis=1),
        order[:, 0],
        top,
        scores[np.arange(len(label)), label],
        np.exp(logsumexp(scores, axis=1) - top),
        np.exp(logsumexp(2 * scores, axis=1) - 2 * top),
        scores.min(axis=1),
        scores.sum(axis=1),
        (scores**2).sum(axis=1),
        np.where((scores >= 0).all(axis=1) & (scores.sum(axis=1) <= 2), scores.sum(axis=1), 0),
    ]


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[:] = array
    return moved


@pytest.mark.parametrize("classes", [1, 3, 16, 37, 5000])
def test_every_number_of_a_row_in_every_type_and_layout(kernel, classes):
    """The exps of a long row are summed in float32, in an order that the compiler chooses."""
    rng = np.random.default_rng(classes)
    scores, label = rng.integers(-40, 20, (12, classes)) / 8, rng.integers(0, classes, 12)
    scores[0], scores[1] = -np.abs(scores[0]) - 1, rng.choice([0.0, -0.0], classes)
    scores[2, 1:2], scores[5], scores[6, :3] = -np.inf, 2.0**-13, 0.25
    expected = numbers_by_numpy(scores, label)
    scores[3, -1], scores[4, 0], expected[3:5] = np.nan, -np.nan, np.nan
    bfloat16 = (scores.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    for given in (scores, scores.astype(np.float32), scores.astype(np.float16), bfloat16):
        all_but_last = np.repeat(given.reshape(3, 4, -1), [1, 1, 1, 2], axis=1)[:, :-1]
        for laid in (given, np.asfortranarray(given), unaligned(given), all_but_last):
            np.testing.assert_allclose(
                reduce_scores(laid, label, NUMBERS), expected, 1e-5 if classes > 1024 else 1e-13
            )
    for place, name in enumerate(NUMBERS):
        for given in (scores, scores.astype(np.float32)):
            np.testing.assert_allclose(reduce_scores(given, label, (name,))[:, 0], expected[:, place], 1e-5)


def test_every_float16_is_read_exactly(kernel):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    found = reduce_scores(halves[:, None], np.zeros(2**16, int), ("own",))
    np.testing.assert_array_equal(found[:, 0], halves.astype(float))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_shifted_and_padded_logits_are_not_copied(kernel, dtype):
    logits, label = np.zeros((4, 65, 2**15), dtype)[:, :-1], np.arange(256).reshape(4, 64)
    label[:, 50:] = -100
    metric = fm.Perplexity(ignore_index=-100)
    tracemalloc.start()
    metric.update(logits, label, label % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (logits.size * 1.5 if kernel == "numpy" else 10**5)
    assert metric.compute_local() == pytest.approx(
        {"perplexity": 2**15, "logloss": np.log(2**15), "acc": 0, "count": 100}
    )


@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_short_lists_equal_the_mean_over_every_order_of_their_ties(kernel, gain):
    rng = np.random.default_rng(0)
    pred = rng.choice([-np.inf, -0.0, 0, 1, 2], 200).astype(np.float32)
    rows = {"pred": pred, "label": rng.choice([0, 0, 0.5, 1, 3], 200), "group": rng.integers(0, 50, 200)}
    expected = references.ranking(
        **rows, ks=(1, 2, 4, 50), gain=lambda g: g if gain == "linear" else 2**g - 1
    )
    assert fm.Ranking(k=[50, 1, 4, 2], gain=gain)(**rows) == pytest.approx(
        {**expected, "count": 200}, rel=1e-12
    )


@pytest.mark.parametrize("length", [17, 96, 97, 700])
def test_long_lists_equal_scikit_learn_and_a_count_of_all_pairs(kernel, length):
    rng = np.random.default_rng(length)
    label = np.r_[rng.random((2, length)), rng.integers(0, 3, (2, length))]
    pred = label + rng.normal(size=label.shape)
    pred[::2] = pred[::2].round()
    higher, ahead = (each[:, :, None] - each[:, None, :] for each in (label, pred))
    right, wrong = (((higher > 0) * (1 + np.sign(sign * ahead)) / 2).sum() for sign in (1, -1))
    figures = fm.Ranking(k=(5, 1000))(pred, label)
    expected = ndcg_score(label, pred, k=5), ndcg_score(label, pred), right / wrong
    assert (figures["ndcg_5"], figures["ndcg_1000"], figures["pair_ratio"]) == pytest.approx(
        expected, rel=1e-12
    )


class QuantilesByTerms(fm.Quantiles):
    def terms(self, rows):
        return super().terms(rows)


@pytest.mark.parametrize("error", [0.9, 0.005, 1e-6])
def test_the_fused_quantiles_equal_their_terms(kernel, error):
    rng = np.random.default_rng(0)
    whole, weight = rng.integers(-900, 900, 1500), rng.choice([0, 0.5, 2], 1500)
    batches = [
        whole,
        whole.astype(np.float32)[::2] / 8,
        np.zeros(3),
        np.full(600, -2.0),
        np.array(7.0),
        whole > 0,
    ]
    batches = [(each, None) for each in batches] + [
        (np.where(weight, whole, np.nan), weight),
        (whole, np.array(3)),
    ]
    for batch in batches:
        fused, plain = fm.Quantiles(relative_error=error), QuantilesByTerms(relative_error=error)
        fused.update(*batch)
        plain.update(*batch)
        assert_same_state(fused.state_dict(), plain.state_dict())
