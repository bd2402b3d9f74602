"""Named arrays as files hold them: flat, pickle-free forms for text and for lists of states."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import TypeAlias, TypeVar

import numpy as np

from .._base.errors import InputError, MismatchError, listed
from .._base.types import Array, Arrays

T = TypeVar("T")

#: For each name, the flat arrays of several states end to end, and their lengths. An absent one has -1.
Stack: TypeAlias = dict[str, tuple[Array, Array]]

#: Ends each string. No UTF-8 text holds this byte.
END_OF_TEXT = b"\xff"


def put(arrays: dict[str, T], name: str, array: T) -> None:
    if name in arrays:
        raise InputError(f"Two arrays would be named {name!r}. Rename the entry whose name has a '/' or ':'.")
    arrays[name] = array


def _require(arrays: Mapping[str, object], name: str) -> None:
    if name not in arrays:
        raise MismatchError(f"The state has no array {name!r}. It has: {listed(arrays) or 'nothing'}.")


def take(arrays: Mapping[str, Array], name: str, kinds: str, shape: tuple[int, ...] | None = None) -> Array:
    """Give the named array, if it is of one of the dtype kinds, and flat or of the given shape."""
    _require(arrays, name)
    array = arrays[name]
    if (array.size and array.dtype.kind not in kinds) or (
        array.ndim != 1 if shape is None else array.shape != shape
    ):
        raise MismatchError(
            f"The state's array {name!r} is {array.dtype} of shape {array.shape}, which does not fit"
            f"{'' if shape is None else f' shape {shape}'}. It comes from a metric with other options."
        )
    return array


def take_stacked(stack: Stack, name: str, kinds: str) -> tuple[Array, Array]:
    _require(stack, name)
    return take({name: stack[name][0]}, name, kinds), stack[name][1]


def utf8(texts: Iterable[str]) -> Iterator[bytes]:
    return map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))


def pack_texts(texts: Iterable[str]) -> Array:
    return np.frombuffer(END_OF_TEXT.join([*utf8(texts), b""]), np.uint8)


def unpack_texts(packed: Array) -> list[str]:
    pieces = packed.tobytes().split(END_OF_TEXT)[:-1]
    return list(map(bytes.decode, pieces, repeat("utf-8"), repeat("surrogatepass")))


def stack_of_one(arrays: Mapping[str, Array], path: str) -> Stack:
    return {name: (array, np.array([array.size])) for name, array in arrays.items() if name.startswith(path)}


def stacked(items: list[Arrays]) -> Stack:
    return {
        name: (
            np.concatenate([item[name] for item in items if name in item]),
            np.array([len(item[name]) if name in item else -1 for item in items], np.int64),
        )
        for name in sorted({name for item in items for name in item})
    }


def unstacked(stack: Stack, count: int) -> list[Arrays]:
    items: list[Arrays] = [{} for _ in range(count)]
    for name, (data, lengths) in stack.items():
        ends = np.cumsum(np.maximum(lengths, 0))
        for item, length, end in zip(items, lengths.tolist(), ends.tolist(), strict=True):
            if length >= 0:
                item[name] = data[end - length : end]
    return items


def put_stack(arrays: Arrays, path: str, stack: Stack, count: int) -> None:
    put(arrays, f"{path}:items", np.array([count], np.int64))
    for name in sorted(stack) if count else ():
        put(arrays, f"{path}:data/{name}", stack[name][0])
        put(arrays, f"{path}:lengths/{name}", stack[name][1])


def take_stack(arrays: Mapping[str, Array], path: str, most: int) -> tuple[Stack, int]:
    count = int(take(arrays, f"{path}:items", "i", (1,))[0])
    if not 0 <= count <= most:
        raise MismatchError(f"The state holds {count:,} items under {path!r}, where at most {most:,} fit.")
    prefix, stack = f"{path}:data/", {}
    for name in [name.removeprefix(prefix) for name in arrays if name.startswith(prefix)]:
        lengths = take(arrays, f"{path}:lengths/{name}", "i", (count,))
        stack[name] = take(arrays, prefix + name, "biuf", (int(np.maximum(lengths, 0).sum()),)), lengths
    return stack, count
