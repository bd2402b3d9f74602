"""Columns of keys, such as users or countries: integers or strings, told apart by their whole value."""

from __future__ import annotations

import numbers
import sys
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _kernels
from .._errors import InputError
from .._types import INT64_MAX, Array
from .arrays import is_missing, packed, to_array, to_numbers
from .shapes import Shape, trimmed


class Keys(NamedTuple):
    """A checked key for each row."""

    #: Each row's place in `distinct`, or with no such list, its key.
    codes: Array
    #: All `int` or all `str`, or for a cross, tuples of those.
    distinct: list[Any] | None = None
    #: The names of the columns of a cross.
    columns: tuple[str, ...] = ()

    def values(self) -> Array:
        return self.codes if self.distinct is None else np.array(self.distinct, object)[self.codes]


def numbered(values: Array) -> tuple[Array, Array]:
    """Give a code for each element of a flat array, and the distinct elements that the codes stand for."""
    codes, first_rows = np.empty((2, len(values)), np.int64)
    count = _kernels.active.number_values(np.ascontiguousarray(values), codes, first_rows)
    return codes, values[first_rows[:count]]


def numbered_objects(items: list[Any]) -> tuple[Array, list[Any]]:
    codes = np.empty(len(items), np.int64)
    return codes, _kernels.active.number_objects(items, codes)


class KeyColumn:
    """A column as it was given, flat. It is checked late, since padding may hold anything."""

    def __init__(self, name: str, shape: Shape, codes: Array, distinct: list[Any] | None = None) -> None:
        self.name, self.shape, self.codes, self.distinct = name, trimmed(shape), codes, distinct
        #: Marks the rows with a NaN or a None, if any has one.
        self.missing: Array | None = None
        #: The column's floats, if some are not whole or are too large to be exact.
        self.unsafe: tuple[Array, Array] | None = None
        self._kinds = set(map(type, distinct or ()))
        if distinct and not self._kinds <= {str, int}:
            marks = np.fromiter(map(is_missing, distinct), bool, len(distinct))
            self.missing = marks[codes] if marks.any() else None

    def shown(self, row: int) -> str:
        if self.distinct is not None:
            return repr(self.distinct[self.codes[row]])
        return "nan" if self.unsafe is None else str(self.unsafe[0][row])

    def _refuse(self, row: int, what: str) -> NoReturn:
        raise InputError(f"{self.name} holds {self.shown(row)} at row {row}. It must be {what}.")

    def checked(self, rows: Array | None) -> Keys:
        """Give the keys of the rows with these numbers, or of all. None of them is missing."""
        codes = self.codes if rows is None else self.codes[rows]

        def require(good: Array, what: str) -> None:
            if not good.all():
                self._refuse(int(good.argmin() if rows is None else rows[good.argmin()]), what)

        if self.distinct is None:
            if self.unsafe is not None:
                safe = self.unsafe[1] if rows is None else self.unsafe[1][rows]
                require(safe, "an integer or a string: a float this large or fractional is no safe key")
            return Keys(codes)
        distinct, kinds = self.distinct, self._kinds
        if rows is not None:
            codes, used = numbered(codes)
            distinct = list(map(distinct.__getitem__, used.tolist()))
            kinds = set(map(type, distinct))
        if kinds <= {str}:
            return Keys(codes, distinct)
        plain = list(map(_plain_key, distinct))
        if type(plain[0]) is str:
            require(np.array([type(key) is str for key in plain])[codes], "a string like the first")
        else:
            require(
                np.array([type(key) is int for key in plain])[codes],
                "a 64-bit integer, or all must be strings",
            )
        renumbered, plain = numbered_objects(plain)  # b"a" and "a" are one key.
        return Keys(renumbered[codes], plain)


def _plain_key(item: Any) -> int | str | None:
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    if isinstance(item, float) and item.is_integer() and abs(item) < 2**53:
        return int(item)
    is_id = isinstance(item, (numbers.Integral, np.bool_)) and -(2**63) <= int(item) < 2**64
    return int(item) if is_id else None


def key_column(value: Any, name: str) -> KeyColumn:
    if type(value) is list and value and type(value[0]) is str:
        return _from_objects(value, name, (len(value),))
    if type(value).__module__.startswith("pyarrow") and (column := _from_arrow(value, name)):
        return column
    array = to_array(value, name)
    kind, flat = array.dtype.kind, array.reshape(-1)
    if kind in "mMc":
        raise InputError(f"{name} has dtype {array.dtype}. It must hold integers or strings.")
    if kind in "US" or (array.dtype == np.uint64 and flat.size and flat.max() > INT64_MAX):
        codes, distinct = numbered(flat)
        return KeyColumn(name, array.shape, codes, distinct.tolist())
    if kind in "biu":
        return KeyColumn(name, array.shape, packed(flat, np.int64))
    if kind == "f":
        return _from_floats(to_numbers(flat, name), name, array.shape)
    return _from_objects(flat.tolist(), name, array.shape)


def _from_floats(floats: Array, name: str, shape: Shape) -> KeyColumn:
    safe = (floats == np.trunc(floats)) & (np.abs(floats) < 2.0 ** (np.finfo(floats.dtype).nmant + 1))
    column = KeyColumn(name, shape, np.where(safe, floats, 0).astype(np.int64))
    if not safe.all():
        column.unsafe = floats, safe
        column.missing = np.isnan(floats) if np.isnan(floats).any() else None
    return column


def _from_objects(items: list[Any], name: str, shape: Shape) -> KeyColumn:
    try:
        return KeyColumn(name, shape, *numbered_objects(items))
    except TypeError as error:
        raise InputError(f"{name} must hold an integer or a string for each row: {error}.") from None


def _from_arrow(value: Any, name: str) -> KeyColumn | None:
    """Arrow numbers strings itself, with no Python object for each row."""
    arrow = sys.modules["pyarrow"]
    if not isinstance(value, (arrow.Array, arrow.ChunkedArray)) or arrow.types.is_floating(value.type):
        return None
    if arrow.types.is_nested(value.type) or (arrow.types.is_integer(value.type) and not value.null_count):
        return None
    encoded = value if arrow.types.is_dictionary(value.type) else value.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    entries = [*encoded.dictionary.to_pylist(), None]
    indices = encoded.indices
    indices = indices.cast("int64").fill_null(len(entries) - 1) if indices.null_count else indices
    codes, used = numbered(np.from_dlpack(indices).astype(np.int64))  # to_numpy would import pandas.
    renumbered, distinct = numbered_objects([entries[index] for index in used.tolist()])
    return KeyColumn(
        name, (len(codes),), codes if len(distinct) == len(used) else renumbered[codes], distinct
    )
