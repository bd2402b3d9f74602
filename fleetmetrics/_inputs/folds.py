"""Which fold a unit falls in. This is part of the file format, and can never change: it is what pairs two runs."""

from __future__ import annotations

import re
import zlib
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._types import Array
from .keys import Keys

#: Text that is just how Python writes some integer.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


class Folds(NamedTuple):
    of_rows: Array
    #: The number of rows in each fold.
    sizes: Array


def folds_of_numbers(numbers: Array, folds: int) -> Folds:
    found = Folds(np.empty(len(numbers), np.int64), np.zeros(folds, np.int64))
    _kernels.active.fold_numbers(numbers, *found)
    return found


def _number(key: Any) -> int:
    if type(key) is int or _INTEGER.fullmatch(key):
        return int(key) % 2**64
    return zlib.crc32(key.encode("utf-8", "surrogatepass"))


def folds_of(keys: Keys, folds: int) -> Folds:
    if keys.distinct is None:
        return folds_of_numbers(keys.codes, folds)
    numbers = np.fromiter(map(_number, keys.distinct), np.uint64, len(keys.distinct))
    return folds_of_numbers(numbers.view(np.int64)[keys.codes], folds)
