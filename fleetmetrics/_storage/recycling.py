"""Memory for the copies that every compute makes. New pages cost a fault each, which takes longer than the copy."""

from __future__ import annotations

from functools import lru_cache
from weakref import ref

import numpy as np

from .._base.types import Array

#: The allocator reuses smaller blocks by itself, and numpy asks for huge pages for larger ones.
_LEAST_BYTES, _MOST_BYTES = 2**16, 2**22


@lru_cache(maxsize=8)
def _last_of(nbytes: int) -> dict[int, tuple[bytearray, ref[Array]]]:
    return {}


def recycled(nbytes: int) -> Array:
    """Give bytes with any contents. They are given again only once this array and all its views are gone."""
    if not _LEAST_BYTES <= nbytes <= _MOST_BYTES:
        return np.empty(nbytes, np.uint8)
    shelf = _last_of(nbytes)
    last = shelf.pop(nbytes, None)  # One step, so that no other thread or signal handler gets it too.
    memory = last[0] if last and last[1]() is None else bytearray(nbytes)
    array = np.frombuffer(memory, np.uint8)
    shelf[nbytes] = memory, ref(array)
    return array
