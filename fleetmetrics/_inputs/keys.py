"""Columns of keys, such as users or countries: integers or strings, told apart by their whole value."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from .. import _kernels
from .._base.errors import InputError
from .._base.types import INT64_MAX, Array
from .arrays import is_missing, packed, read, to_numbers
from .coded import CodedColumn, coded_column, first_occurrences
from .shapes import Shape, trimmed

T = TypeVar("T")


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
    codes, first_rows = first_occurrences(values)
    return codes, values[first_rows]


def numbered_objects(items: list[T]) -> tuple[Array, list[T]]:
    codes = np.empty(len(items), np.int64)
    return codes, _kernels.active.number_objects(items, codes)


class KeyColumn:
    """A column as it was given, flat. It is checked late, since padding may hold anything."""

    def __init__(self, name: str, shape: Shape, codes: Array, distinct: list[Any] | None = None) -> None:
        self.name, self.shape, self.codes, self.distinct = name, trimmed(shape), codes, distinct
        #: Marks the rows with a NaN or a None, if any has one.
        self.missing: Array | None = None
        #: Marks those of them that are masked, and so are padding.
        self.masked: Array | None = None
        #: The column's floats, if some are not whole or are too large to be exact.
        self.unsafe: tuple[Array, Array] | None = None
        self._kinds = set(map(type, distinct or ()))
        if distinct and not self._kinds <= {str, int}:
            marks = np.fromiter(map(is_missing, distinct), bool, len(distinct))
            self.missing = marks[codes] if marks.any() else None

    def lack(self, rows: Array) -> None:
        self.missing = rows if self.missing is None else self.missing | rows

    def shown(self, row: int) -> str:
        if self.missing is not None and self.missing[row] and self.unsafe is None:
            key = None if self.distinct is None else self.distinct[self.codes[row]]
            return repr(key if is_missing(key) else None)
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


def _plain_key(item: object) -> int | str | None:
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    if isinstance(item, float) and item.is_integer() and abs(item) < 2**53:
        return int(item)
    if isinstance(item, (numbers.Integral, np.bool_)) and -(2**63) <= int(item) < 2**64:
        return int(item)
    return None


def key_column(value: object, name: str) -> KeyColumn:
    if type(value) is list and value and type(value[0]) is str:
        return _from_objects(value, name, (len(value),))
    if coded := coded_column(value):
        return _from_coded(coded, name)
    array, nulls, masked = read(value, name)
    column = _from_array(array, name)
    for marks in (nulls, masked):
        if marks is not None:
            column.lack(marks.reshape(-1))
    column.masked = None if masked is None else masked.reshape(-1)
    return column


def _from_array(array: Array, name: str) -> KeyColumn:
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


def _from_objects(items: list[object], name: str, shape: Shape) -> KeyColumn:
    try:
        return KeyColumn(name, shape, *numbered_objects(items))
    except TypeError as error:
        raise InputError(f"{name} must hold an integer or a string for each row: {error}.") from None


def _from_coded(coded: CodedColumn, name: str) -> KeyColumn:
    """Only the distinct keys become Python objects."""
    try:
        renumbered, distinct = numbered_objects(coded.keys)  # A dictionary may hold a key twice.
    except TypeError as error:
        raise InputError(f"{name} must hold an integer or a string for each row: {error}.") from None
    codes = coded.codes if len(distinct) == len(coded.keys) else renumbered[coded.codes]
    return KeyColumn(name, (len(codes),), codes, distinct)
