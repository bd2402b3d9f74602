"""Reductions of plain arrays that are right for any mix of dtypes, and the same on every rank."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import InputError
from .._base.types import INT64_MAX, INT64_MIN, Array
from .._kernels.grids import ordered_bits
from .._transport.link import Link

if TYPE_CHECKING:
    from .._transport.agreement import Call

_LOW = 2**32 - 1
_OVERFLOW = "The sum over the ranks passes the range of int64. Use floats."


def split(integers: Array) -> Array:
    """Give int64 values as high and low halves, whose float64 sums are exact for up to 2**21 ranks."""
    return np.concatenate([integers >> 32, integers & _LOW]).astype(np.float64)


def rejoin(halves: Array) -> Array:
    high, low = halves.astype(np.int64).reshape(2, -1)
    high += low >> 32
    if ((high < -(2**31)) | (high >= 2**31)).any():
        raise InputError(_OVERFLOW)
    joined: Array = (high << 32) | (low & _LOW)
    return joined


def to_keys(values: Array, rule: str) -> Array:
    """Give int64 keys whose maximum is the wanted extreme. MPI's own differs by rank on NaN and on -0.0."""
    keys = ordered_bits(values.view(np.int64)) if values.dtype.kind == "f" else values
    keys = ~keys if rule == "min" else keys.copy()
    if values.dtype.kind == "f":
        keys[np.isnan(values)] = INT64_MAX
    return keys


def from_keys(keys: Array, rule: str, is_float: bool) -> Array:
    values = ~keys if rule == "min" else keys
    return np.where(keys == INT64_MAX, np.nan, ordered_bits(values).view(np.float64)) if is_float else values


def reduce(link: Link, call: Call, values: Array, rule: str) -> Array:
    """Reduce int64 or float64 values. If any rank has floats, the result is float64."""
    if rule == "sum" and values.size == 1:
        return sum_number(link, call, values.item()).reshape(values.shape)
    is_float = values.dtype.kind == "f"
    reach = 0.0
    if rule == "sum" and not is_float and values.size:
        reach = max(-float(values.min()), float(values.max()))
    floats, reach, _, _ = link.meet(call, (is_float, reach, 0, 0))
    flat = values.astype(np.float64 if floats else np.int64, order="C").reshape(-1)
    if rule != "sum":
        keys = to_keys(flat, rule)
        link.all_reduce(keys, "max")
        flat = from_keys(keys, rule, bool(floats))
    elif floats or reach < 2.0**62:
        link.all_reduce(flat, "sum")
    else:
        halves = split(flat)
        link.all_reduce(halves, "sum")
        flat = rejoin(halves)
    return flat.reshape(values.shape)


def sum_number(link: Link, call: Call, value: float) -> Array:
    """One number travels in the header itself."""
    numbers = (0, 0, value >> 32, value & _LOW) if isinstance(value, int) else (1, value, 0, 0)
    floats, float_sum, high, low = link.meet(call, numbers)
    whole = (int(high) << 32) + int(low) if high or low else 0
    if floats:
        return np.array(float_sum + whole)
    if not INT64_MIN <= whole <= INT64_MAX:
        raise InputError(_OVERFLOW)
    return np.array(whole, np.int64)
