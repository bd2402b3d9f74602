"""Which fold a unit falls in. This is part of the file format, and can never change: it is what pairs two runs."""

from __future__ import annotations

import re
import zlib
from typing import Any

import numpy as np

from .._types import Array
from .keys import Keys

#: Text that is just how Python writes some integer.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
#: The rows that are mixed at a time, so that the steps stay within the cache.
_BLOCK = 2**14
_STEP, _FIRST, _SECOND = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def folds_of_numbers(numbers: Array, folds: int) -> Array:
    """Scale the top 32 bits of SplitMix64's first output, with each 64-bit number as its seed."""
    mixed, spare = np.empty(len(numbers), np.uint64), np.empty(min(len(numbers), _BLOCK), np.uint64)
    for start in range(0, len(numbers), _BLOCK):
        x = mixed[start : start + _BLOCK]
        shifted = spare[: len(x)]
        np.add(numbers[start : start + _BLOCK].view(np.uint64), _STEP, out=x)
        for shift, factor in ((30, _FIRST), (27, _SECOND)):
            x ^= np.right_shift(x, np.uint64(shift), out=shifted)
            x *= factor
        x ^= np.right_shift(x, np.uint64(31), out=shifted)
        x >>= np.uint64(32)
        x *= np.uint64(folds)
        x >>= np.uint64(32)
    return mixed.view(np.int64)


def _number(key: Any) -> int:
    if type(key) is int or _INTEGER.fullmatch(key):
        return int(key) % 2**64
    return zlib.crc32(key.encode("utf-8", "surrogatepass"))


def folds_of(keys: Keys, folds: int) -> Array:
    if keys.distinct is None:
        return folds_of_numbers(keys.codes, folds)
    numbers = np.fromiter(map(_number, keys.distinct), np.uint64, len(keys.distinct))
    return folds_of_numbers(numbers, folds)[keys.codes]
