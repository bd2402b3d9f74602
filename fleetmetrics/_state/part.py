"""The tree that all state lives in.

Merging in memory, across ranks and across files is one operation: one part exports its arrays by name, and
another absorbs them.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from .._errors import InputError, MismatchError, listed
from .._types import Array, Arrays, Spec

#: Guards every state. One lock cannot deadlock, and makes a snapshot of a whole scope consistent.
LOCK = threading.RLock()
# A child forked while another thread holds the lock would never get it.
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

P = TypeVar("P", bound="Part")


class Part:
    """A branch, whose children do the work. Its methods are private because public classes inherit them."""

    _parts: Mapping[str, Part] = {}
    #: Random marks of the rows in this part. Two states that share a mark share rows.
    _origins: frozenset[int] = frozenset()

    def _describe(self) -> Spec:
        raise NotImplementedError

    def _clone(self: P, empty: bool = False) -> P:
        raise NotImplementedError

    def _clear(self) -> None:
        self._origins = frozenset()
        for part in self._parts.values():
            part._clear()

    def _is_empty(self) -> bool:
        return all(part._is_empty() for part in self._parts.values())

    def _nbytes(self) -> int:
        """The size of the counters, which is what a copy costs."""
        return sum(part._nbytes() for part in self._parts.values())

    def _export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        """Put this part's arrays in `arrays`. They may share its memory. Sparse ones are all flat."""
        for name, part in self._parts.items():
            part._export(arrays, join(path, name), sparse)

    def _absorb(self, arrays: Mapping[str, Array], path: str) -> None:
        """Merge what a like part exported. Arrays that do not fit raise MismatchError."""
        for name, part in self._parts.items():
            part._absorb(arrays, join(path, name))


class Field(Part):
    """A leaf, which holds data."""

    #: Whether it holds every rank's rows already.
    _is_global = False

    def _adopt(self: P, other: P) -> None:
        """Become `other`, in place."""
        self.__dict__ = other.__dict__

    def _templates(self) -> list[Part]:
        """Empty examples of the parts that it holds many of."""
        return []


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def walk(part: Part, path: str = "") -> Iterator[tuple[str, Part]]:
    yield path, part
    for name in sorted(part._parts):
        yield from walk(part._parts[name], join(path, name))


def fields(part: Part) -> list[Field]:
    """The leaves, in an order that is the same on every rank."""
    if isinstance(part, Field):
        return [part]
    found = []
    for _, child in sorted(part._parts.items()):
        if isinstance(child, Field):  # Most children are, and a call for each would double the cost.
            found.append(child)
        else:
            found += fields(child)
    return found


def holds(part: Part, kind: type[Field]) -> bool:
    return any(
        isinstance(field, kind) or any(holds(inner, kind) for inner in field._templates())
        for field in fields(part)
    )


def export(part: Part, sparse: bool = False) -> Arrays:
    arrays: Arrays = {}
    part._export(arrays, "", sparse)
    return arrays


def put(arrays: Arrays, name: str, array: Array) -> None:
    if name in arrays:
        raise InputError(f"Two arrays would be named {name!r}. Rename the entry whose name has a '/' or ':'.")
    arrays[name] = array


def take(arrays: Mapping[str, Array], name: str, kinds: str, shape: tuple[int, ...] | None = None) -> Array:
    """Give the named array, if it is of one of the dtype kinds, and flat or of the given shape."""
    if name not in arrays:
        raise MismatchError(f"The state has no array {name!r}. It has: {listed(arrays) or 'nothing'}.")
    array = arrays[name]
    if (array.size and array.dtype.kind not in kinds) or (
        array.ndim != 1 if shape is None else array.shape != shape
    ):
        raise MismatchError(
            f"The state's array {name!r} is {array.dtype} of shape {array.shape}, which does not fit"
            f"{'' if shape is None else f' shape {shape}'}. It comes from a metric with other options."
        )
    return array


def refuse_aliases(part: Part) -> None:
    """A field that stands in the tree twice would absorb twice."""
    seen: dict[int, str] = {}
    for path, node in walk(part):
        if seen.setdefault(id(node), path) != path:
            raise InputError(f"{seen[id(node)]!r} and {path!r} are one object. Give each name its own.")


@contextmanager
def all_or_nothing(part: Part) -> Iterator[None]:
    with LOCK:
        backups = [(field, field._clone()) for field in fields(part)]
        try:
            yield
        except BaseException:
            for field, backup in backups:
                field._adopt(backup)
            raise
