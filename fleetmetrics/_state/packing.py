"""Flat, pickle-free forms for text and for lists of states."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

import numpy as np

from .._errors import MismatchError
from .._types import Array, Arrays
from .part import put, take

#: Ends each string. No UTF-8 text holds this byte.
_END = b"\xff"


def utf8(texts: Iterable[str]) -> Iterator[bytes]:
    return map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))


def pack_texts(texts: Iterable[str]) -> Array:
    return np.frombuffer(_END.join([*utf8(texts), b""]), np.uint8)


def unpack_texts(packed: Array) -> list[str]:
    pieces = packed.tobytes().split(_END)[:-1]
    return list(map(bytes.decode, pieces, repeat("utf-8"), repeat("surrogatepass")))


def stack(arrays: Arrays, path: str, items: list[Arrays]) -> None:
    """Put the items' flat arrays end to end under `path`, with their lengths. An absent array has length -1."""
    put(arrays, f"{path}:items", np.array([len(items)], np.int64))
    for name in sorted({name for item in items for name in item}):
        put(arrays, f"{path}:data/{name}", np.concatenate([item[name] for item in items if name in item]))
        lengths = [len(item[name]) if name in item else -1 for item in items]
        put(arrays, f"{path}:lengths/{name}", np.array(lengths, np.int64))


def unstack(arrays: Mapping[str, Array], path: str, most: int) -> list[Arrays]:
    count = int(take(arrays, f"{path}:items", "i", (1,))[0])
    if not 0 <= count <= most:
        raise MismatchError(f"The state holds {count:,} items under {path!r}, where at most {most:,} fit.")
    prefix = f"{path}:data/"
    items: list[Arrays] = [{} for _ in range(count)]
    for name in [name.removeprefix(prefix) for name in arrays if name.startswith(prefix)]:
        lengths = take(arrays, f"{path}:lengths/{name}", "i", (count,))
        ends = np.cumsum(np.maximum(lengths, 0))
        data = take(arrays, prefix + name, "biuf", (int(ends[-1]) if count else 0,))
        for item, length, end in zip(items, lengths.tolist(), ends.tolist(), strict=True):
            if length >= 0:
                item[name] = data[end - length : end]
    return items
