"""Which fold a unit falls in, and the digests of the rows.

Both are part of the file format, and can never change: folds pair two runs, and digests show if their rows differ.
"""

from __future__ import annotations

import math
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import Array
from .batch import Batch
from .keys import Keys
from .shapes import Shape, leads, spread, trimmed

#: Text that is just how Python writes some integer.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


class Truth(NamedTuple):
    """What two models of the same rows share: a label and a weight for each row that counts, where it has one."""

    label: Array | None = None
    weight: Array | None = None
    #: Whether each label is only a hash of its row's several.
    is_hashed: bool = False

    def copy(self) -> Truth:
        label, weight = (None if each is None else each.copy() for each in (self.label, self.weight))
        return Truth(label, weight, self.is_hashed)


class Folds(NamedTuple):
    of_rows: Array
    #: The number of rows in each fold.
    sizes: Array
    #: The rows covered, those of them with a label, and the digests of the units, the labels and the weights.
    digests: Array
    label_sums: Array | None


def folds_of(numbers: Array, folds: int, truth: Truth, sums_labels: bool = False) -> Folds:
    of_rows, sizes = np.empty(len(numbers), np.int64), np.zeros(folds, np.int64)
    sums = np.zeros(folds) if sums_labels else None
    digests = _kernels.active.fold_rows(
        numbers, truth.label, truth.weight, of_rows, sizes, None if truth.is_hashed else sums
    )
    labelled = 0 if truth.label is None else len(numbers)
    return Folds(of_rows, sizes, np.array([len(numbers), labelled, *digests], np.int64), sums)


def _number(key: int | str) -> int:
    if isinstance(key, int) or _INTEGER.fullmatch(key):
        return int(key) % 2**64
    return zlib.crc32(key.encode("utf-8", "surrogatepass"))


def numbers_of(units: Keys) -> Array:
    if units.distinct is None:
        return units.codes
    numbers = np.fromiter(map(_number, units.distinct), np.uint64, len(units.distinct))
    return np.asarray(numbers.view(np.int64)[units.codes])


def truth_of(batch: Batch, shape: Shape, rows: Array | None, takes_lists: bool) -> Truth:
    """`rows` lists the rows that count, unless all do. With `takes_lists`, a row's several labels are a list."""
    label, weight = _table(batch, "label", shape), _table(batch, "weight", shape)
    if weight is not None and weight.shape[1] > 1:
        if label is not None and label.shape == weight.shape:
            label = np.where(weight != 0, label, 0)
        weight = _hashed(weight, takes_lists)
    is_hashed = label is not None and label.shape[1] > 1
    if label is not None and is_hashed:
        label = _hashed(np.fmax(label, 0) if takes_lists else label, takes_lists)
    where = slice(None) if rows is None else rows
    return Truth(
        None if label is None else label[where, 0], None if weight is None else weight[where, 0], is_hashed
    )


def _table(batch: Batch, name: str, shape: Shape) -> Array | None:
    """Give a column with a line for each row, if it has numbers that fit the rows."""
    if batch.given.get(name) is None or not (count := math.prod(shape)):
        return None
    with suppress(InputError):  # A user's own update may take labels that are no numbers.
        given = batch.with_gaps(name)
        values = given.with_nans() if given.masked is None else np.where(given.masked, 0, given.with_nans())
        if values.size and leads(shape, values.shape):
            return values.reshape(count, -1)
        if values.size == 1 or (values.size and leads(trimmed(values.shape), shape)):
            return spread(values.reshape(-1), shape)[:, None]
    return None


def _hashed(table: Array, in_any_order: bool) -> Array:
    """Give each line one number that float32 holds exactly. Zeros add nothing, so padding does not change it."""
    with np.errstate(over="ignore"):
        bits = np.nan_to_num(table.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    places = np.uint64(1) if in_any_order else np.arange(1, 2 * table.shape[1], 2, dtype=np.uint64)
    x = bits * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(((x ^ x >> np.uint64(32)) * places).sum(axis=1, keepdims=True) >> np.uint64(40))
