"""Which bucket a score falls in. The grids are part of the file format, and can never change."""

from functools import lru_cache

import numpy as np

from ._types import INT64_MAX, Array

DEFAULT_BUCKETS = 16384
#: Past this, float32 cannot hold T, and Paddle's rule would leave the table.
MAX_THRESHOLDS = 2**24


def bucket_count(thresholds: int) -> int:
    return thresholds + 1 if thresholds else DEFAULT_BUCKETS


def sigmoid(logits: Array) -> Array:
    odds = np.exp(-np.minimum(np.abs(logits, dtype=np.float64), 700))
    large = 1 / (1 + odds)
    return np.where(logits < 0, odds * large, large)


def bucket_of(scores: Array, thresholds: int, from_logits: bool) -> Array:
    """`thresholds` is Paddle's T, or 0 for the default grids."""
    if thresholds:
        p = sigmoid(scores) if from_logits else scores
        return (p * p.dtype.type(thresholds)).astype(np.int64)
    wide = scores.astype(np.float64)
    return _logit_bucket(wide) if from_logits else _probability_bucket(wide)


def _bits(values: Array | float) -> Array:
    """The bits of a float's size rise with it, by 2**52 an octave: a logarithm that needs no rounding."""
    return np.asarray(np.abs(values), np.float64).view(np.int64)


def _probability_bucket(p: Array) -> Array:
    """Buckets narrow towards 0, 1/2 and 1, which is where scores crowd."""
    to_end = np.minimum(p, 1 - p)
    inner = to_end > 0.25
    steps = (_bits(0.25) - _bits(np.where(inner, 0.5 - to_end, to_end))) >> 44
    knee, last = np.where(inner, 2048, 4608), np.where(inner, 2559, 5631)
    depth = np.minimum(np.minimum(steps, knee + ((steps - knee) >> 3)), last)
    bucket = np.where(inner, 5632 + depth, 5631 - depth)
    return np.where(p > 0.5, 16383 - bucket, bucket)


def _logit_bucket(logits: Array) -> Array:
    """An even term resolves ordinary logits, and a logarithmic one the tiny and the huge."""
    steps = np.clip((_bits(logits) - _bits(2.0**-20)) >> 46, 0, 3071)
    depth = steps + (np.minimum(np.abs(logits), 20) * 256).astype(np.int64)
    return np.where(logits < 0, 8191 - depth, 8192 + depth)


def ordered_bits(values: Array) -> Array:
    """Map the int64 bits of float64 values to integers of the same order. The map is its own inverse."""
    ordered: Array = values ^ ((values >> 63) & INT64_MAX)
    return ordered


@lru_cache(maxsize=4)
def lower_edges(thresholds: int, from_logits: bool) -> Array:
    """The least float64 score that falls in each bucket or a higher one, found by bisection."""
    wanted = np.arange(bucket_count(thresholds))
    ends = np.array([-np.inf, np.inf] if from_logits else [0.0, 1.0])
    low, high = (np.full(len(wanted), end) for end in ordered_bits(ends.view(np.int64)))
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = bucket_of(ordered_bits(middle).view(np.float64), thresholds, from_logits) >= wanted
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return ordered_bits(high).view(np.float64)
