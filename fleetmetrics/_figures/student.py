"""Student's t distribution."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from .._base.types import Array

_MOST_STEPS = 300


def _beta_fraction(a: Array, b: Array, x: Array) -> Array:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    below, above = 1 / (1 - (a + b) * x / (a + 1)), np.ones(len(x))
    value = below
    for m in range(1, _MOST_STEPS):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            below, above = 1 / (1 + term * below), 1 + term / above
            value = value * below * above
        if not (np.abs(below * above - 1) > 1e-14).any():
            break
    return value


def two_sided_p(t: Array, degrees: Array) -> Array:
    """The chance of a value at least this far from 0, for flat arrays."""
    with np.errstate(all="ignore"):
        x, rest = 1 / (1 + t * t / degrees), 1 / (1 + degrees / (t * t))
        half = degrees / 2
        log_beta = np.array([math.lgamma(h) + math.lgamma(0.5) - math.lgamma(h + 0.5) for h in half.tolist()])
        front = np.exp(half * np.log(x) + np.log(rest) / 2 - log_beta)
        is_tail = x < (half + 1) / (half + 2.5)  # The fraction converges quickly on this side only.
        a, b = np.where(is_tail, half, 0.5), np.where(is_tail, 0.5, half)
        part = front * _beta_fraction(a, b, np.where(is_tail, x, rest)) / a
        return np.where(is_tail, part, 1 - part)


def _solved(confidence: float, degrees: Array) -> Array:
    """Newton's method. The tail is convex, so from 0 it never overshoots."""
    t = np.zeros(len(degrees))
    log_peak = np.array([math.lgamma((each + 1) / 2) - math.lgamma(each / 2) for each in degrees.tolist()])
    for _ in range(_MOST_STEPS):
        density = np.exp(log_peak - (degrees + 1) / 2 * np.log1p(t * t / degrees)) / np.sqrt(
            degrees * math.pi
        )
        step = (two_sided_p(t, degrees) - (1 - confidence)) / (2 * density)
        t += step
        if (step < 1e-9 * t).all():
            break
    return t


@lru_cache(maxsize=16)
def _known(confidence: float) -> dict[float, float]:
    return {}


def critical(confidence: float, degrees: Array) -> Array:
    """The half width of the central interval that has this chance."""
    distinct, places = np.unique(degrees, return_inverse=True)
    known = _known(confidence)
    if new := [each for each in distinct.tolist() if each not in known]:
        known.update(zip(new, _solved(confidence, np.array(new, float)).tolist(), strict=True))
    return np.array([known[each] for each in distinct.tolist()])[places]
