"""Turns whatever a user passes into a numpy array, without importing any framework."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import InputError
from .._base.signals import is_interruption
from .._base.types import INT64_MAX, INT64_MIN, Array
from .frames import READERS, library_of
from .given import Given, as_rows, if_any
from .tensors import from_paddle, from_torch

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_PLAIN = frozenset(map(np.dtype, (np.float64, np.float32, np.int64)))


def read(value: object, name: str) -> Given:
    """Give `value` as an array of any dtype, sharing its memory where that is possible."""
    if type(value) is np.ndarray:
        return Given(value)
    if value is None:
        raise InputError(f"{name} is None. It must be a number, a list, an array or a tensor.")
    try:
        return _convert(value)
    except Exception as error:
        if is_interruption(error):
            raise
        raise InputError(f"{name} ({type(value).__name__}) cannot be read as an array: {error}") from error


def _convert(value: object) -> Given:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return from_torch(value, torch)
    paddle = sys.modules.get("paddle")
    if paddle and isinstance(value, paddle.Tensor):
        return from_paddle(value)
    if isinstance(value, (list, tuple)):
        return _from_sequence(value)
    if isinstance(value, np.ndarray):
        return Given(np.asarray(value), masked=if_any(np.asarray(getattr(value, "mask", False))))
    if reader := READERS.get(library_of(value)):
        return reader(value)
    return Given(np.asarray(value.todense() if hasattr(value, "todense") else value))  # SciPy's and JAX's


def _from_sequence(items: Sequence[object]) -> Given:
    kinds = set(map(type, items))
    if all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds):
        array = np.asarray(items)
        whole = [issubclass(kind, numbers.Integral) for kind in kinds]
        if array.dtype.kind != "f" or not any(whole):
            return Given(array)
        if all(whole):  # numpy has rounded them.
            return Given(np.array(items, object))
        nulls = np.isnan(array)
        if nulls.any() and all(isinstance(item, numbers.Integral) or item != item for item in items):
            return Given(_from_sequence([0 if item != item else item for item in items]).values, nulls)
        return Given(array)
    if any(issubclass(kind, (str, bytes, type(None))) for kind in kinds):
        # numpy would turn numbers into text, and cut trailing NULs.
        return Given(np.fromiter(items, object, len(items)))
    rows = [_convert(item) for item in items]
    if odd := next((index for index, row in enumerate(rows) if row.values.shape != rows[0].values.shape), 0):
        raise ValueError(
            f"row 0 has shape {rows[0].values.shape}, and row {odd} has {rows[odd].values.shape}. "
            "Pad the rows to one shape"
        )
    values = np.asarray(
        [row.with_nans()[()] for row in rows]
    )  # numpy would keep an array of one object whole.
    if all(row.masked is None for row in rows):
        return Given(values)
    masks = [np.zeros(values.shape[1:], bool) if row.masked is None else row.masked for row in rows]
    return Given(values, masked=np.asarray(masks))


def _without_gaps(given: Given, name: str) -> Array:
    if given.masked is not None:
        raise InputError(
            f"{name} has masked elements, which would count here. Leave them out, or pass its .filled(value)."
        )
    return given.with_nans()


def to_array(value: object, name: str) -> Array:
    """As `read`, for a caller that knows no gaps. A missing integer makes floats, and a mask is refused."""
    return value if type(value) is np.ndarray else _without_gaps(read(value, name), name)


def is_missing(item: object) -> bool:
    return item is None or type(item).__name__ == "NAType" or (isinstance(item, float) and item != item)


def read_numbers(value: object, name: str) -> Given:
    """Give `value` as bools, integers, float32 or float64, in the machine's byte order."""
    if type(value) is np.ndarray and value.dtype in _PLAIN:
        return Given(value)
    array, nulls, masked = given = read(value, name)
    dtype = array.dtype
    if dtype.kind in "biu" or dtype.char in "fd":
        return given if dtype.isnative else Given(array.astype(dtype.newbyteorder("=")), nulls, masked)
    if dtype.kind == "O":
        gaps = nulls if masked is None else masked
        return _from_objects(array if gaps is None else np.where(gaps, np.nan, array), name)._replace(
            masked=masked
        )
    if dtype.type.__module__ == "ml_dtypes" and "int" in dtype.name:
        return Given(array.astype(np.int8), nulls, masked)
    if dtype.kind == "f" or dtype.type.__module__ == "ml_dtypes":
        return Given(array.astype(np.float32 if dtype.itemsize < 4 else np.float64), nulls, masked)
    seen = f"holds {array.flat[0]!r} at row 0" if array.ndim and array.size else f"is {value!r}"
    raise InputError(f"{name} {seen} (dtype {dtype}). It must hold real numbers.")


def to_numbers(value: object, name: str) -> Array:
    if type(value) is np.ndarray and value.dtype in _PLAIN:
        return value
    return _without_gaps(read_numbers(value, name), name)


def _from_objects(array: Array, name: str) -> Given:
    nulls = np.fromiter(map(is_missing, array.flat), bool, array.size).reshape(array.shape)
    items = array[~nulls].tolist()
    if (
        array.ndim == 1
        and items
        and (isinstance(items[0], (list, tuple)) or getattr(items[0], "shape", None))
    ):
        table = read_numbers(items, name)
        shape = table.values.shape
        elements = Given(_without_gaps(table, name).reshape(-1, *shape[2:]))
        return as_rows(elements, np.full(shape[0], shape[1]), nulls)
    for index, item in enumerate(items):
        if (
            isinstance(item, (str, bytes, complex))
            or not hasattr(item, "__float__")
            or getattr(item, "shape", None)
        ):
            raise InputError(
                f"{name} holds {item!r} at row {_row_of(index, nulls)}. It must hold real numbers."
            )
        if isinstance(item, numbers.Integral) and not INT64_MIN <= int(item) <= INT64_MAX:
            raise InputError(
                f"{name} holds {item} at row {_row_of(index, nulls)}, which is past int64. Pass it as a float."
            )
    whole = all(isinstance(item, (numbers.Integral, np.bool_)) for item in items)
    values = np.zeros(array.shape, np.int64) if whole else np.full(array.shape, np.nan)
    values[~nulls] = np.array(items, values.dtype)
    return Given(values, if_any(nulls) if whole else None)


def _row_of(index: int, nulls: Array) -> int:
    return int(np.argwhere(~np.atleast_1d(nulls))[index, 0])


def to_wide(value: object, name: str) -> Array:
    """Give `value` as int64 if it holds integers or bools, and otherwise as float64."""
    array = to_numbers(value, name)
    if array.dtype == np.uint64 and array.size and int(array.max()) > INT64_MAX:
        raise InputError(f"{name} holds {array.max()}, which is past int64. Pass it as a float.")
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)


def packed(array: Array, dtype: DTypeLike) -> Array:
    """Give an array of at least one axis as the C kernels need it: contiguous and aligned."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def whole_number(value: object, name: str, least: int, most: int = INT64_MAX) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"from {least:,} " + ("up" if most == INT64_MAX else f"to {most:,}")
        raise InputError(f"{name} is {value!r}. It must be a whole number {span}.")
    return int(value)
