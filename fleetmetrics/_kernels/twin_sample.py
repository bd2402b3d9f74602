"""Hashes a metric's first batches, until their rows are too varied for another rank to have them by chance.

A batch is read from its end, since its rows may be tokens, and every rank's may start with one prompt.
Labels prove nothing, since all ranks may share them. So only a prediction that could not have been foreseen counts:
one that is not its label, nor the one before, nor the next in an even series, nor the end of a run seen before.
The hash is stored in stat files, so it can never change.
"""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

from .._base.types import Array

#: The words of a sample. The mark is 0 until the rows are varied enough. The last 16 are a set of 1,024 bits.
MARK, IS_DONE, HASH, ROWS, SURPRISES, BITS, RUN, LAST, LAST_STEP, SEEN = range(10)
WORDS = SEEN + 16

#: Two ranks have such rows by chance about once in 2**48 pairs.
_ENOUGH_BITS = 48
MOST_ROWS, MOST_COLUMNS = 8192, 16
#: Fewer values with no label may be a setting that all ranks share, such as a learning rate.
_FEWEST_LONE_VALUES = 8
_ALL = 2**64 - 1


def _mixed(bits: int) -> int:
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15 & _ALL
    return bits ^ bits >> 29


def _bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def _one_number_a_row(column: Any) -> list[float]:
    table = np.atleast_1d(column)[::-1][:MOST_ROWS]
    table = table.reshape(len(table), -1)[:, :MOST_COLUMNS].astype(np.float64)
    values = np.zeros(len(table))
    with np.errstate(all="ignore"):
        for index, each in enumerate(table.T):
            values += (index + 1) * np.where(np.abs(each) < 1e300, each, 0)
    return values.tolist()


def _is_new(words: list[int], key: int) -> bool:
    word, bit = divmod(_mixed(key) >> 54, 64)
    is_new = not words[SEEN + word] >> bit & 1
    words[SEEN + word] |= 1 << bit
    return is_new


def sample_rows(sample: Array, *columns: Any) -> None:
    """Take in a batch: its predictions, then any labels and other columns, and last its weights or None."""
    *columns, weight = columns  # type: ignore[assignment]
    if not columns or not np.size(columns[0]) or sample[IS_DONE]:
        return
    words, (last, last_step) = sample.tolist(), sample[LAST:SEEN].view(np.float64).tolist()
    values = list(map(_one_number_a_row, columns))
    if len(columns) == 1 and np.size(columns[0]) < _FEWEST_LONE_VALUES:
        words[ROWS], values = words[ROWS] + 1, []
    weights = None if weight is None else _one_number_a_row(weight)
    for index, row in enumerate(zip(*values, strict=False)):
        if words[MARK] or words[ROWS] >= MOST_ROWS:
            break
        if weights and not weights[min(index, len(weights) - 1)]:
            continue
        for each in row:
            words[HASH] = _mixed(words[HASH] + _bits(each) + 1 & _ALL)
        value, step = row[0], row[0] - last
        words[ROWS] += 1
        words[RUN] = (words[RUN] << 5) + _mixed(_bits(value)) & _ALL
        is_foreseen = (
            not step or row[1:2] == (value,) or abs(step - last_step) <= 1e-5 * (abs(value) + abs(step))
        )
        # One fraction may fill each batch on every rank, as a learning rate does. Class ids come in runs when sorted.
        is_foreseen = is_foreseen or (not last_step and value != round(value))
        last, last_step = value, step
        if is_foreseen or not _is_new(words, words[RUN]):
            continue
        is_round = abs(value * 1000 - round(value * 1000)) < 1e-3  # As a person would type it.
        words[BITS] += 3 if not is_round and _is_new(words, ~_bits(value) & _ALL) else 1
        words[SURPRISES] += 1
        if words[BITS] + words[SURPRISES] * math.log2(words[ROWS] / words[SURPRISES]) >= _ENOUGH_BITS:
            words[MARK] = words[HASH] | 1
    words[IS_DONE] = bool(words[MARK]) or words[ROWS] >= MOST_ROWS
    words[LAST:SEEN] = _bits(last), _bits(last_step)
    sample[:] = words
