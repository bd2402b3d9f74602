"""A parcel of named arrays as one buffer, with no pickle."""

import json
import math
from typing import Any

import numpy as np

from .._base.types import Array, Arrays


def _aligned(offset: int) -> int:
    return -(-offset // 8) * 8


def _index(parcel: Arrays) -> bytes:
    return json.dumps([[name, array.dtype.str, array.shape] for name, array in parcel.items()]).encode()


def _size(index: bytes, parcel: Arrays) -> int:
    return _aligned(8 + len(index)) + sum(_aligned(array.nbytes) for array in parcel.values())


def packed_size(parcel: Arrays) -> int:
    """Give the length of `pack(parcel)`, without packing it."""
    return _size(_index(parcel), parcel) if parcel else 0


def pack(parcel: Arrays) -> Array:
    if not parcel:
        return np.empty(0, np.uint8)
    index = _index(parcel)
    buffer = np.zeros(_size(index, parcel), np.uint8)
    buffer[: 8 + len(index)] = np.frombuffer(len(index).to_bytes(8, "little") + index, np.uint8)
    for room, array in zip(unpack(buffer).values(), parcel.values(), strict=True):
        room[...] = array
    return buffer


def unpack(buffer: Array) -> Arrays:
    """Give views of the buffer."""
    if not len(buffer):
        return {}
    end = 8 + int.from_bytes(buffer[:8].tobytes(), "little")
    parcel = {}
    for name, dtype, shape in json.loads(buffer[8:end].tobytes()):
        start = _aligned(end)
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        parcel[name] = buffer[start:end].view(dtype).reshape(shape)
    return parcel


def from_json(value: object) -> Arrays:
    return {"json": np.frombuffer(json.dumps(value).encode(), np.uint8)}


def to_json(parcel: Arrays) -> Any:
    return json.loads(parcel["json"].tobytes())
