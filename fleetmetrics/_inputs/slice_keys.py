"""Reads the keys of slices from a batch: one column or a cross of several, with one key a row or several."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .arrays import is_missing, to_array
from .batch import Demand
from .frames import column_names
from .keys import KeyColumn, Keys, key_column, numbered
from .shapes import Shape, leads, mismatch, spread

_LISTS = (list, tuple, set, frozenset)


class _KeySource:
    """One column. If a row may have several keys, `owner` gives the row of each."""

    def __init__(self, value: Any, name: str, row_shape: Callable[[], Shape]) -> None:
        self.name = name
        self.owner: Array | None = None
        lists = _as_lists(value)
        if lists is not None and not _is_one_key_an_element(lists, row_shape):
            if getattr(value, "nlevels", 1) > 1:  # pandas' MultiIndex
                raise _of_table(name)
            self._flatten(lists)
            return
        try:
            self.column: KeyColumn = key_column(value, name)
        except InputError:  # Only now is it worth looking for lists past the first key.
            if lists is not None or not _holds_objects(value) or not any(map(_is_list, value)):
                raise
            self._flatten(list(value))
            return
        self.shape, self.missing = self.column.shape, self.column.missing
        if len(self.shape) > 1 and not leads(self.shape, row_shape()):  # Its last axis lists each row's keys.
            if column_names(value):
                raise _of_table(name)
            if str(getattr(value, "dtype", "")).endswith("bool"):
                raise InputError(
                    f"{name} has several bools a row, which would be read as the keys 0 and 1. For a slice of each "
                    "column that is True, pass each row's list of those columns."
                )
            self.shape, each = self.shape[:-1], self.shape[-1]
            self._own(np.repeat(np.arange(int(np.prod(self.shape))), each))

    def _flatten(self, lists: list[Any]) -> None:
        lists = [each if isinstance(each, _LISTS) else self._as_list(each) for each in lists]
        self.column, self.shape = key_column(list(chain.from_iterable(lists)), self.name), (len(lists),)
        self._own(np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists))))

    def _as_list(self, row: object) -> Array | list[object]:
        if isinstance(row, np.ndarray) and row.ndim:
            return row
        return to_array(row, self.name) if _is_list(row) else [row]

    def _own(self, owner: Array) -> None:
        self.owner, self.missing = owner, None
        missing, masked = self.column.missing, self.column.masked
        if missing is not None:
            missing = missing if masked is None else missing & ~masked
            self.missing = np.bincount(owner[missing], minlength=int(np.prod(self.shape))) > 0

    def demand(self) -> Demand:
        return Demand(
            self.name,
            self.shape,
            self.missing,
            self.column.shown if self.owner is None else lambda row: "None",
            self.column.masked if self.owner is None else None,
        )


def _of_table(name: str) -> InputError:
    return InputError(
        f"{name} has several columns, whose keys would be mixed up. For their cross, pass a dict of the columns. "
        "For several keys a row, pass an array."
    )


def _is_list(row: object) -> bool:
    return isinstance(row, _LISTS) or getattr(row, "ndim", 0) > 0


def _holds_objects(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (
        str(getattr(value, "dtype", "")) == "object" and value.ndim == 1
    )


def _as_lists(value: Any) -> list[Any] | None:
    """Give a column whose rows are lists as a list of those, and any other as None."""
    if type(value) is np.ndarray and value.dtype != object:
        return None
    if type(getattr(value, "type", None)).__name__.endswith("ListType"):  # Arrow's
        return value.to_pylist()
    if type(getattr(value, "dtype", None)).__name__ == "List":  # polars'
        return value.to_list()
    if type(getattr(getattr(value, "dtype", None), "pyarrow_dtype", None)).__name__.endswith("ListType"):
        return value.tolist()  # pandas', backed by Arrow
    if not _holds_objects(value):
        return None
    return list(value) if _is_list(next((item for item in value if not is_missing(item)), None)) else None


def _is_one_key_an_element(lists: list[Any], row_shape: Callable[[], Shape]) -> bool:
    shape = row_shape()
    return len(shape) > 1 and all(
        _is_list(each) and not isinstance(each, (set, frozenset)) and len(each) == shape[1] for each in lists
    )


class SliceKeys:
    def __init__(self, given: Mapping[str, object], row_shape: Callable[[], Shape]) -> None:
        self._sources = [_KeySource(value, name, row_shape) for name, value in given.items()]
        longest = max(self._sources, key=lambda source: len(source.shape))
        self.shape = longest.shape
        several = [source for source in self._sources if source.owner is not None]
        for source in self._sources:
            if not leads(source.shape, self.shape) or (
                source.owner is not None and source.shape != self.shape
            ):
                raise mismatch(longest.name, self.shape, source.name, source.shape)
        if len(several) > 1:
            raise InputError(
                f"{several[0].name} and {several[1].name} both have several keys a row. Only one may."
            )
        self._owner = several[0].owner if several else None
        #: Among several keys a row, a masked one only pads the row's list.
        self._unused = several[0].column.masked if several else None

    def demands(self) -> list[Demand]:
        return [source.demand() for source in self._sources]

    def checked(self, touched: Array | None) -> tuple[Keys, Array | None]:
        """Give the keys of the rows that count, and the row of each unless there is one for every row."""
        for source in self._sources:
            if source.missing is not None:
                present = ~spread(source.missing, self.shape)
                touched = present if touched is None else touched & present
        entries = (
            None
            if touched is None
            else np.flatnonzero(touched if self._owner is None else touched[self._owner])
        )
        if self._unused is not None and entries is not None:
            entries = entries[~self._unused[entries]]
        rows = entries if self._owner is None else self._owner if entries is None else self._owner[entries]
        each = [source.column.checked(self._places(source, entries, rows)) for source in self._sources]
        keys = each[0] if len(each) == 1 else _crossed(each, tuple(source.name for source in self._sources))
        if self._owner is None or rows is None:
            return keys, rows
        codes, distinct = numbered(keys.codes)
        once = np.unique(rows * len(distinct) + codes, return_index=True)[
            1
        ]  # A row counts once in each slice.
        return keys._replace(codes=keys.codes[once]), rows[once]

    def _places(self, source: _KeySource, entries: Array | None, rows: Array | None) -> Array | None:
        if source.owner is not None:
            return entries
        if source.shape == self.shape:
            return rows
        places = spread(np.arange(len(source.column.codes)), self.shape)
        return places if rows is None else places[rows]


def _crossed(each: list[Keys], columns: tuple[str, ...]) -> Keys:
    codes, tuples = np.zeros(len(each[0].codes), np.int64), list[tuple[int | str, ...]]([()])
    for keys in each:
        own, distinct = keys.codes, keys.distinct
        if distinct is None:
            own, values = numbered(own)
            distinct = values.tolist()
        codes, pairs = numbered(codes * len(distinct) + own)
        tuples = [(*tuples[pair // len(distinct)], distinct[pair % len(distinct)]) for pair in pairs.tolist()]
    return Keys(codes, tuples, columns)
