"""Perplexity from losses, and pass@k."""

import math
from itertools import combinations

import numpy as np
import pytest
from scipy.special import log_softmax

import fleetmetrics as fm

from .cases import assert_same

rng = np.random.default_rng(0)
LOGITS, TOKENS, IS_REAL = rng.normal(0, 2, (4, 5, 7)), rng.integers(0, 7, (4, 5)), rng.random((4, 5)) < 0.7
LOSS = -np.take_along_axis(log_softmax(LOGITS, axis=-1), TOKENS[..., None], -1)[..., 0] * IS_REAL
PADDED, MEAN = np.where(IS_REAL, TOKENS, -100), float(LOSS[IS_REAL].mean())
EXPECTED = {"perplexity": math.exp(MEAN), "logloss": MEAN, "count": int(IS_REAL.sum())}


def test_losses_give_the_perplexity_of_their_logits():
    assert_same(fm.Perplexity(from_losses=True)(LOSS, weight=IS_REAL), EXPECTED)
    assert_same(fm.Perplexity(from_losses=True, ignore_index=-100)(LOSS, PADDED), EXPECTED)
    assert fm.Perplexity(ignore_index=-100)(LOGITS, PADDED)["perplexity"] == pytest.approx(math.exp(MEAN))
    of_means = fm.Perplexity(from_losses=True)(
        LOSS.sum(axis=1) / IS_REAL.sum(axis=1), weight=IS_REAL.sum(axis=1)
    )
    assert of_means["perplexity"] == pytest.approx(math.exp(MEAN))


def test_losses_reach_it_through_a_scope_and_wrappers():
    inner = fm.Sliced(fm.Perplexity(from_losses=True, ignore_index=-100))
    scope = fm.Background(fm.Scope({"lm": fm.Windowed(inner, 2), "logits": fm.Perplexity(ignore_index=-100)}))
    scope.observe(pred=LOGITS, label=PADDED, value=LOSS, by=["a", "b", "b", "b"])
    figures = scope.compute_local()
    assert [figures["lm/logloss"], figures["logits/logloss"]] == pytest.approx([MEAN, MEAN])
    assert figures["lm/a/logloss"] == pytest.approx(LOSS[0, IS_REAL[0]].mean())


def test_a_subclass_that_passes_its_arguments_on_is_fed_by_a_scope():
    class Passing(fm.Perplexity):
        def update(self, *args, **kwargs):
            super().update(*args, **kwargs)

    scope = fm.Scope({"lm": Passing(ignore_index=-100)})
    scope.observe(LOGITS, PADDED)
    assert scope.compute_local()["lm/logloss"] == pytest.approx(MEAN)


@pytest.mark.parametrize("wrap", [lambda x: x, fm.ErrorBars, fm.Background, lambda x: fm.Windowed(x, 2)])
def test_labels_beside_losses_do_not_pass_for_weights(wrap):
    with pytest.raises(TypeError, match=r"takes value by position, and got 2.*weight"):
        wrap(fm.Perplexity(from_losses=True)).update(LOSS, PADDED.clip(0))


def test_log_probabilities_are_no_losses():
    with pytest.raises(fm.InputError, match="pass -value"):
        fm.Perplexity(from_losses=True).update(-LOSS)
    with pytest.raises(fm.InputError, match="leave class_axis out"):
        fm.Perplexity(from_losses=True, class_axis=1)


@pytest.mark.parametrize("weighted", [False, True])
def test_pass_at_k_is_the_share_of_all_draws_with_a_right_sample(weighted):
    rng = np.random.default_rng(1)
    group = rng.permutation(np.repeat(np.arange(12), rng.integers(4, 9, 12)))
    value, weights = rng.random(len(group)) < group / 11, rng.random(12) if weighted else np.ones(12)
    figures = fm.PassAtK(k=(4, 1, 3))(value, weights[group], group=group)
    for k in (1, 3, 4):
        shares = [np.mean(list(map(any, combinations(value[group == each], k)))) for each in range(12)]
        assert figures[f"pass_{k}"] == pytest.approx(np.average(shares, weights=weights))
    assert (figures["groups"], figures["count"]) == (12, len(group))


def test_pass_at_k_of_binomials_past_float64():
    figures = fm.PassAtK(k=1000)(np.arange(5000) < 3, group=np.zeros(5000, int))
    assert figures["pass_1000"] == pytest.approx(1 - math.comb(4997, 1000) / math.comb(5000, 1000))


def test_a_question_with_too_few_samples_gives_nan_and_the_reason():
    metric = fm.Sliced(fm.PassAtK(k=(1, 2)))
    figures = metric([1, 0, 1], group=["a", "a", "b"], by=["x", "x", "y"])
    assert math.isnan(figures["pass_2"]) and math.isnan(figures["y/pass_2"])
    assert (figures["pass_1"], figures["x/pass_2"]) == (0.75, 1)
    assert "a question has fewer than 2 samples" in str(metric)
    assert metric([0], group=["b"], by=["y"])["count"] == 1 and metric.compute_local()["pass_2"] == 1


def test_pass_at_k_refuses_what_is_no_verdict():
    with pytest.raises(fm.InputError, match=r"value holds 0\.5 at row 0"):
        fm.PassAtK().update([0.5], group=[1])
    with pytest.raises(fm.InputError, match="k is 0"):
        fm.PassAtK(k=0)
