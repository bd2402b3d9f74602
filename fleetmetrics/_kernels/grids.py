"""Which bucket a score falls in. The grids are part of the file format, and can never change."""

from functools import lru_cache

import numpy as np

from .._base.types import INT64_MAX, Array

DEFAULT_BUCKETS = 16384
#: Counts of up to this many cells are kept whole in a metric that is not sliced.
DENSE_UP_TO = 2**16
#: Past this, float32 cannot hold T, and Paddle's rule would leave the table.
MAX_THRESHOLDS = 2**24


def bucket_count(thresholds: int) -> int:
    return thresholds + 1 if thresholds else DEFAULT_BUCKETS


def class_bucket_count(classes: int) -> int:
    """With over 256 classes, neighbours in the default grid are joined, so that all the cells fit in 64 MiB."""
    return max(DEFAULT_BUCKETS >> ((classes - 1) // 256).bit_length(), 1024)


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


#: The octaves of float64, from 2**-1074 up, and one each for 0 and for infinity.
_OCTAVES = 2100


def value_bucket_count(bits: int) -> int:
    return 2 * _OCTAVES << bits


def value_bucket(values: Array, bits: int) -> Array:
    """The grid of quantiles, in rising order, with 2**bits even buckets in each octave of each sign."""
    size = _bits(values)
    depth = (size >> 52 - bits) + (52 << bits)
    if (is_tiny := size < 2**52).any():  # The bits of these are no logarithm until they are scaled up.
        depth[is_tiny] = _bits(values[is_tiny] * 2.0**52) >> 52 - bits
    return (_OCTAVES << bits) + np.where(values < 0, -depth, depth)


def value_of_bucket(bucket: Array, bits: int) -> Array:
    """The middle of each bucket. Those of 0 and of the infinities hold nothing else."""
    depth = np.abs(bucket - (_OCTAVES << bits))
    with np.errstate(all="ignore"):
        size = np.ldexp(1 + (depth % 2**bits + 0.5) / 2**bits, ((depth >> bits) - 1075).astype(np.int32))
    middle: Array = np.where(depth, size, 0) * np.where(bucket < _OCTAVES << bits, -1, 1)
    return middle
