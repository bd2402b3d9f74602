"""The figures that can be explained. Each is a ratio of sums, or a function of one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._base.types import Array

#: The places of a ratio's sums, along the last axis but one.
WEIGHT, NUMERATOR, OTHER = range(3)


def _weight(weight: Array, other: Array) -> Array:
    return weight


def _other(weight: Array, other: Array) -> Array:
    return other


def _entropy(weight: Array, positives: Array) -> Array:
    """The summed log loss of always predicting the rate of positives."""
    rate = positives / weight
    is_mixed = (rate > 1e-12) & (rate < 1 - 1e-12)
    return np.where(is_mixed, -weight * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate)), 0)


class Ratio(NamedTuple):
    numerator: str
    #: The sum that the denominator needs besides the weight.
    other: str = "total"
    divisor: Callable[[Array, Array], Array] = _weight
    #: Turns the ratio into the figure, and keeps its order.
    shown: Callable[[Array], Array] = np.positive

    @property
    def sums(self) -> tuple[str, str, str]:
        return "total", self.numerator, self.other

    def denominator(self, sums: Array) -> Array:
        return self.divisor(sums[..., WEIGHT, :], sums[..., OTHER, :])

    def figure(self, sums: Array) -> Array:
        return self.shown(sums[..., NUMERATOR, :] / self.denominator(sums))


RATIOS = {
    "ne": Ratio("logloss", "positives", _entropy),
    "perplexity": Ratio("logloss", shown=np.exp),
    "logloss": Ratio("logloss"),
    "copc": Ratio("positives", "prob", _other),
    "acc": Ratio("correct"),
    "rmse": Ratio("sqrerr", shown=lambda mse: np.sqrt(np.maximum(mse, 0))),
    "mse": Ratio("sqrerr"),
    "mae": Ratio("abserr"),
    "mean": Ratio("sum"),
    "actual_ctr": Ratio("positives"),
    "predicted_ctr": Ratio("prob"),
}
