"""Reads the units of a batch, and sends each row to its unit's fold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from .._errors import InputError
from .._inputs.batch import Batch, Demand
from .._inputs.folds import Folds, folds_of, folds_of_numbers
from .._inputs.shapes import Shape, trimmed
from .._inputs.slots import Slots
from .._state.change import Change
from .._state.delta import Delta
from .._state.packing import join
from .._state.store import KeyUse
from .._types import Array
from .definition import Definition

#: A window gives the number of each update under this name, since its stores do not see the earlier ones.
UPDATE_NUMBER = ":update"
#: The columns that may hold the units, in the order of preference. An update that takes **kwargs has the last.
_COLUMNS = ("unit", "group", "**group")


def read_in_folds(inner: Definition, batch: Batch, folds: int) -> Delta:
    name = next((name for name in _COLUMNS if batch.given.get(name) is not None), None)
    if name is None:
        return _read_unnamed(inner, batch, folds)
    column = batch.keys(name)
    delta = inner.read(
        batch.demanding(Demand(name, column.shape, column.missing, column.shown, column.masked))
    )
    touched = delta.touched(column.shape)
    if column.missing is not None:  # A row with no unit is omitted, and is counted as such in the first fold.
        touched = ~column.missing if touched is None else touched & ~column.missing
    rows = None if touched is None else np.flatnonzero(touched)
    return _InFolds(delta, column.shape, rows, folds_of(column.checked(rows), folds))


def _read_unnamed(inner: Definition, batch: Batch, folds: int) -> Delta:
    shape = inner.row_shape(batch)
    delta = inner.read(batch.demanding(Demand("unit", shape, None, str)))
    touched = delta.touched(shape)
    rows = None if touched is None else np.flatnonzero(touched)
    update = batch.given.get(UPDATE_NUMBER)
    return _ByPlace(delta, shape, rows, _labels(batch, shape, rows), None if update is None else update << 32)


def _labels(batch: Batch, shape: Shape, rows: Array | None) -> Array:
    """Give a finite number for each row that counts, by which two orders of the same rows can be told apart."""
    with suppress(InputError):  # A user's own update may take labels that are no numbers.
        if batch.given.get("label") is not None and trimmed(batch.numbers("label").shape) == shape:
            flat = batch.numbers("label").reshape(-1)
            with np.errstate(over="ignore"):
                return np.nan_to_num((flat if rows is None else flat[rows]).astype(np.float32), copy=False)
    return np.zeros(math.prod(shape) if rows is None else len(rows), np.float32)


class _Folded(Delta):
    """`rows` lists the rows that count, unless all do."""

    def __init__(self, delta: Delta, shape: Shape, rows: Array | None) -> None:
        self._delta, self._shape, self._rows = delta, shape, rows

    def _stage_in(self, folds: Folds, store: Any, change: Change) -> None:
        slot, rows = folds.of_rows, store.children["rows"].array
        if self._rows is not None:
            slot = np.zeros(math.prod(self._shape), np.int64)
            slot[self._rows] = folds.of_rows
        self._delta.stage(store.children["folds"].inner, Slots(self._shape, slot), change)
        change.do(np.add, rows, folds.sizes, rows)

    def kept(self, for_slots: bool) -> Delta | None:
        if (delta := self._delta.kept(for_slots=True)) is None:
            return None
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _delta=delta)
        return twin

    def nbytes(self) -> int:
        return self._delta.nbytes() + (8 if self._rows is None else 16) * math.prod(self._shape)

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return self._delta.key_uses(join(path, "folds"))


class _InFolds(_Folded):
    def __init__(self, delta: Delta, shape: Shape, rows: Array | None, folds: Folds) -> None:
        super().__init__(delta, shape, rows)
        self._folds = folds

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        self._stage_in(self._folds, store, change)


class _ByPlace(_Folded):
    """Each row is a unit, named by how many such rows came before it."""

    def __init__(
        self, delta: Delta, shape: Shape, rows: Array | None, labels: Array, first: int | None
    ) -> None:
        super().__init__(delta, shape, rows)
        self._labels, self._first = labels, first

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        unnamed, count = store.children["unnamed"], store.children["folds"].folds
        first = int(unnamed.array.sum()) if self._first is None else self._first
        folds = folds_of_numbers(np.arange(first, first + len(self._labels)), count)
        self._stage_in(folds, store, change)
        unnamed.fold(folds.sizes, change)
        store.children["labels"].fold(np.bincount(folds.of_rows, self._labels, count).astype(float), change)
