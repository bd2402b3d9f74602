"""Turns whatever a user passes into a numpy array, without importing any framework."""

import numbers
import sys
from typing import Any

import numpy as np

from .._errors import InputError
from .._signals import is_interruption
from .._types import INT64_MAX, INT64_MIN, Array

#: Paddle's own copy is cheaper than a view of a tensor up to this many elements.
_PADDLE_COPIES_UP_TO = 4096


def to_array(value: Any, name: str) -> Array:
    """Give `value` as an array of any dtype, sharing its memory where that is possible."""
    if type(value) is np.ndarray:
        return value
    if value is None:
        raise InputError(f"{name} is None. It must be a number, a list, an array or a tensor.")
    try:
        return _convert(value)
    except Exception as error:
        if is_interruption(error):
            raise
        raise InputError(f"{name} ({type(value).__name__}) cannot be read as an array: {error}") from error


def _convert(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return _from_torch(value, torch)
    paddle = sys.modules.get("paddle")
    if paddle and isinstance(value, paddle.Tensor):
        return _from_paddle(value, paddle)
    if isinstance(value, (list, tuple)):
        return _from_sequence(value)
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError("its masked elements would count. Pass the mask as weight=~array.mask")
    return np.asarray(value)


def _from_torch(tensor: Any, torch: Any) -> Array:
    array: Array
    try:
        array = (tensor.detach() if tensor.requires_grad else tensor).numpy()
    except (TypeError, RuntimeError):  # It is on a device, or numpy lacks its dtype.
        tensor = tensor.detach().cpu()
        if tensor.is_floating_point() and tensor.dtype != torch.float64:
            tensor = tensor.float()
        array = tensor.numpy(force=True)
    return array


def _from_paddle(tensor: Any, paddle: Any) -> Array:
    if tensor.dtype == paddle.bfloat16:  # Its numpy() gives the raw bits as uint16.
        tensor = tensor.astype("float32")
    if tensor.size > _PADDLE_COPIES_UP_TO and tensor.place.is_cpu_place():
        return np.from_dlpack(tensor.detach())
    return np.asarray(tensor.numpy())


def _from_sequence(items: list[Any] | tuple[Any, ...]) -> Array:
    kinds = set(map(type, items))
    if all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds):
        array = np.asarray(items)
        rounded = array.dtype.kind == "f" and items and all(issubclass(k, numbers.Integral) for k in kinds)
        return np.array(items, object) if rounded else array
    if any(issubclass(kind, (str, bytes, type(None))) for kind in kinds):
        return np.array(items, object)  # numpy would turn numbers into text, and cut trailing NULs.
    return np.asarray([_convert(item) for item in items])


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (isinstance(item, float) and item != item)


def to_numbers(value: Any, name: str) -> Array:
    """Give `value` as bools, integers, float32 or float64, in the machine's byte order."""
    array = to_array(value, name)
    dtype = array.dtype
    if dtype.kind in "biu" or dtype.char in "fd":
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.kind == "O":
        return _from_objects(array, name)
    if dtype.kind == "f" or dtype.type.__module__ == "ml_dtypes":
        return array.astype(np.float32 if dtype.itemsize < 4 else np.float64)
    seen = f"holds {array.flat[0]!r} at row 0" if array.ndim and array.size else f"is {value!r}"
    raise InputError(f"{name} {seen} (dtype {dtype}). It must hold real numbers.")


def _from_objects(array: Array, name: str) -> Array:
    items = [np.nan if is_missing(item) else item for item in array.flat]
    for index, item in enumerate(items):
        row = np.unravel_index(index, array.shape or (1,))[0]
        if isinstance(item, (str, bytes, complex)) or not hasattr(item, "__float__"):
            raise InputError(f"{name} holds {item!r} at row {row}. It must hold real numbers.")
        if isinstance(item, numbers.Integral) and not INT64_MIN <= int(item) <= INT64_MAX:
            raise InputError(f"{name} holds {item} at row {row}, which is past int64. Pass it as a float.")
    whole = all(isinstance(item, (numbers.Integral, np.bool_)) for item in items)
    return np.array(items, np.int64 if whole else np.float64).reshape(array.shape)


def to_wide(value: Any, name: str) -> Array:
    """Give `value` as int64 if it holds integers or bools, and otherwise as float64."""
    array = to_numbers(value, name)
    if array.dtype == np.uint64 and array.size and int(array.max()) > INT64_MAX:
        raise InputError(f"{name} holds {array.max()}, which is past int64. Pass it as a float.")
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)


def packed(array: Array, dtype: Any) -> Array:
    """Give an array of at least one axis as the C kernels need it: contiguous and aligned."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def whole_number(value: Any, name: str, least: int, most: int = INT64_MAX) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"from {least:,} " + ("up" if most == INT64_MAX else f"to {most:,}")
        raise InputError(f"{name} is {value!r}. It must be a whole number {span}.")
    return int(value)
