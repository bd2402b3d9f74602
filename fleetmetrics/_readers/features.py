"""Decides from a sample of its cells how a column becomes keys: as it is, cut into ranges, or not at all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._base.types import Array
from . import guessing, keys
from .arrays import filled, from_numpy
from .classes import is_missing
from .numbers import floats, has_decimal_commas, numbers

_SAMPLE_ROWS = 50_000
_RANGES = 5
#: The most values that a column keeps as they are: of numbers, such as the day of the month, and of names.
_MOST_NUMBERS, _MOST_NAMES = 31, 250
_UNIT_WORDS = frozenset(
    "user userid uid visitor customer client member account patient subject session visit query qid request".split()  # noqa: SIM905
)


def as_read(cells: pa.Array) -> pa.Array:
    """Give numbers as they are, and all else as text. A cell that holds several values is missing."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    try:
        return keys.as_strings(keys.keys(cells))
    except keys.UnusableKeysError:
        return pa.nulls(len(cells), pa.string())


def _as_text(cells: pa.Array) -> pa.Array:
    """So that 7, 7.0 and "7" are one key, and NaN is missing."""
    return keys.without_zero_fraction(keys.keys(keys.as_strings(cells)))


class Feature(NamedTuple):
    name: str
    #: Where its numbers are cut. With none, each value is a key.
    edges: list[float]
    has_decimal_commas: bool = False
    #: Why it is of no use, unless it is asked for.
    fault: str = ""
    #: How likely it is to be the unit, if it can be: the greater, the likelier.
    as_unit: list[int] = []  # noqa: RUF012

    def keys(self, cells: pa.Array) -> pa.Array:
        if not self.edges:
            encoded = as_read(cells).dictionary_encode()
            texts = keys.as_dictionary(_as_text(encoded.dictionary))
            return pa.DictionaryArray.from_arrays(texts.indices.take(encoded.indices), texts.dictionary)
        found = floats(numbers(cells, self.has_decimal_commas))
        ends = [f"{edge:.15g}" for edge in self.edges]
        ranges = [f"below {ends[0]}", *(f"{a} to {b}" for a, b in pairwise(ends)), f"{ends[-1]} or more"]
        # In the cells' own precision, or a float32's 0.7 would be below 0.7.
        places = np.array(self.edges, found.dtype).searchsorted(found, "right").astype(np.int64)
        return pa.DictionaryArray.from_arrays(from_numpy(places, ~np.isnan(found)), pa.array(ranges))


class CellSample:
    """Random rows from all over the files, since those may be sorted. The same files give the same rows."""

    def __init__(self, names: Iterable[str]) -> None:
        self._rng, self._lots, self._last_lot = np.random.default_rng(0), np.empty(0), 1.0
        self.cells = {name: pa.array([], pa.string()) for name in names}
        self.gaps: Counter[str] = Counter()
        self.classes: set[str] = set()

    def add(self, count: int, columns: dict[str, pa.Array]) -> None:
        lots = self._rng.random(count)
        rows = np.flatnonzero(lots <= self._last_lot)
        lots = np.concatenate([self._lots, lots[rows]])
        if len(lots) > _SAMPLE_ROWS:
            self._last_lot = np.partition(lots, _SAMPLE_ROWS)[_SAMPLE_ROWS]
        kept = np.flatnonzero(lots <= self._last_lot)
        self._lots = lots[kept]
        for name, cells in columns.items():
            self.gaps[name] += cells.null_count
            added = keys.as_strings(_as_text(cells.take(from_numpy(rows))))
            self.cells[name] = pa.concat_arrays([self.cells[name], added]).take(from_numpy(kept))


def feature(name: str, samples: list[CellSample]) -> Feature:
    """There is a sample of each side."""
    cells = pa.concat_arrays([sample.cells[name] for sample in samples])
    present = cells.filter(from_numpy(filled(cells)))
    distinct, commas = present.unique(), has_decimal_commas(present)
    if len(distinct) + (len(present) < len(cells)) < 2:
        return Feature(name, [], fault="only one value")
    # What comes from the score or the label would "explain" everything, and hide the causes.
    kind = "result" if guessing.is_result(name) else guessing.flag_of(name)
    if not kind and len(distinct) > _MOST_NUMBERS and any(name in sample.classes for sample in samples):
        kind = "class"
    if kind:
        return _cut(name, present, commas)._replace(fault=f"named as a {kind}")
    if len(distinct) <= _MOST_NUMBERS:
        return Feature(name, [])
    cut, is_unit = _cut(name, present, commas), _is_named_as_unit(name)
    is_named = is_unit or guessing.is_id(name)
    repeats = any(len(sample.cells[name].unique()) < len(sample.cells[name]) for sample in samples)
    if not is_unit and repeats and len(distinct) <= _MOST_NAMES and (is_named or not cut.edges):
        return Feature(name, [])
    if is_named:
        is_whole = len(present) == len(cells) and not any(sample.gaps[name] for sample in samples)
        return Feature(name, [], fault="ids", as_unit=[repeats, is_unit, -len(distinct)] * is_whole)
    if not cut.edges:
        return cut._replace(fault="too many values" if repeats else "ids")
    return cut if repeats or np.any(numbers(present, commas) % 1 > 0) else cut._replace(fault="ids")


def _is_named_as_unit(name: str) -> bool:
    """`user` and `session_id` are, and `user_age` is not."""
    return not _UNIT_WORDS.isdisjoint(guessing.words(name)[-2 if guessing.is_id(name) else -1 :])


def _cut(name: str, present: pa.Array, commas: bool) -> Feature:
    found = numbers(present, commas)
    unread = present.filter(from_numpy(np.isnan(found))).unique().to_pylist()
    values = np.sort(found[np.isfinite(found)])
    if not all(map(is_missing, unread)) or len(np.unique(values)) <= _MOST_NUMBERS:
        return Feature(name, [])
    cuts = values[len(values) * np.arange(1, _RANGES) // _RANGES]
    cuts = np.maximum(cuts, values[values > values[0]][0])  # Many values may be the least, as 0 often is.
    return Feature(name, sorted({_rounded(cut, values) for cut in cuts.tolist()}), commas)


def _rounded(edge: float, values: Array) -> float:
    """Give the number of fewest digits that cuts the sorted values at nearly the same place."""
    for digits in range(1, 16):
        short = float(f"{edge:.{digits}g}")
        if (
            abs(values.searchsorted(short) - values.searchsorted(edge)) <= 0.02 * len(values)
            and short > values[0]
        ):
            return short
    return edge
