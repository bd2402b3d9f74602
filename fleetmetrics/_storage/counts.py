"""Arrays of one shape for each slot, kept whole (`Dense`) or as their touched cells (`Sparse`)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from .._base.errors import InputError
from .._base.types import INT64_MAX, INT64_MIN, Array, Arrays
from .accumulator import Accumulator
from .cells import (
    NO_CELLS,
    Cells,
    Loose,
    bounds,
    cells_from_stack,
    cells_to_stack,
    moved,
    scatter,
    with_loose,
)
from .change import NOW, Change, atomically
from .packing import Stack, put, stack_of_one, take

RULES: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
FLOAT64 = np.dtype(np.float64)
#: Loose cells are sorted in once they take this many bytes, or half as many as the sorted ones.
_LOOSE_BYTES = 2**22
#: What Python needs to hold one more piece of loose cells. native.h has it too.
_PIECE_BYTES = 300


def identity(rule: str, dtype: np.dtype[np.generic]) -> float:
    """The value that contributes nothing."""
    if rule == "sum":
        return 0
    least, greatest = (INT64_MIN, INT64_MAX) if dtype.kind == "i" else (-np.inf, np.inf)
    return least if rule == "max" else greatest


def _identities(shape: tuple[int, ...], dtype: np.dtype[np.generic], rule: str) -> Array:
    return np.zeros(shape, dtype) if rule == "sum" else np.full(shape, identity(rule, dtype), dtype)


class Dense(Accumulator):
    """The array is replaced only when the number of slots changes, so that of a plain metric never moves."""

    def __init__(self, array: Array, rule: str = "sum", is_sparse_in_slices: bool = False) -> None:
        self.array, self.rule, self.is_sparse_in_slices = array, rule, is_sparse_in_slices
        self.slots = len(array)

    @classmethod
    def untouched(
        cls, shape: tuple[int, ...], dtype: DTypeLike, rule: str, is_sparse_in_slices: bool = False
    ) -> Dense:
        """`shape` starts with the number of slots."""
        return cls(_identities(shape, np.dtype(dtype), rule), rule, is_sparse_in_slices)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    def holding(self, array: Array) -> Dense:
        return Dense(array, self.rule, self.is_sparse_in_slices)

    def _untouched(self, slots: int) -> Dense:
        return self.holding(_identities((slots, *self.shape), self.array.dtype, self.rule))

    def copy(self, change: Change = NOW, slots: int | None = None) -> Dense:
        if slots is None:
            twin = self.holding(np.empty_like(self.array))
            change.do(twin.array.__setitem__, ..., self.array)
        else:
            twin = self._untouched(slots)
            change.do(twin.array.__setitem__, slice(min(slots, self.slots)), self.array[:slots])
        return twin

    def empty(self, slots: int | None = None) -> Dense | Sparse:
        if slots is not None and self.is_sparse_in_slices:
            return Sparse(self.shape, slots, is_dense_when_plain=True)
        return self._untouched(1 if slots is None else slots)

    def cells(self) -> Cells:
        flat = self.array.reshape(-1)
        at = np.flatnonzero(flat != identity(self.rule, flat.dtype))
        return Cells(at, flat[at])

    def slot_totals(self) -> Array:
        return self.array.sum(axis=tuple(range(1, self.array.ndim)))

    def fold(self, values: Array, change: Change) -> None:
        """Merge in values of this store's dtype, which broadcast to its array."""
        if self.rule == "sum" and values.dtype.kind == "i":
            _refuse_overflow(self.array, values)
        change.calculates = True
        change.do(partial(RULES[self.rule], out=self.array), self.array, values)

    def add_loose(self, loose: Loose, change: Change) -> None:
        at, values = loose
        if self.rule != "sum":
            change.calculates = True
            change.do(RULES[self.rule].at, self.array.reshape(-1), at, values)
            return
        if values is not None and values.dtype.kind == "i":
            held = np.abs(self.array.reshape(-1)[at], dtype=float).max(initial=0)
            if held + np.abs(values, dtype=float).sum() >= 2.0**63:
                self._refuse_exact_overflow(at, values)
        scatter(change, self.array, at, values, None)

    def _refuse_exact_overflow(self, at: Array, values: Array) -> None:
        places, order = np.unique(at, return_inverse=True)
        totals = self.array.reshape(-1)[places].astype(object)
        np.add.at(totals, order, values.astype(object))
        if min(totals) < INT64_MIN or max(totals) > INT64_MAX:
            raise InputError(_OVERFLOW)

    def add(self, other: Dense | Sparse, into: Array | None, change: Change) -> None:
        if into is None and isinstance(other, Dense) and other.slots == self.slots:
            self.fold(other.array, change)
        else:
            self.add_loose(moved(other.cells(), math.prod(self.shape), into), change)

    def become(self, other: Dense, change: Change) -> None:
        if other.slots == self.slots:
            change.do(self.array.__setitem__, ..., other.array)
        else:
            change.do(self.__dict__.update, {"array": other.array, "slots": other.slots})

    def is_empty(self) -> bool:
        return bool((self.array == identity(self.rule, self.array.dtype)).all())

    def nbytes(self) -> int:
        return self.array.nbytes

    def split(self) -> Iterator[Dense | Sparse]:
        return (self.holding(self.array[slot : slot + 1].copy()) for slot in range(self.slots))

    def to_stack(self, path: str) -> Stack:
        return cells_to_stack(self.cells(), math.prod(self.shape), self.slots, path)

    def from_stack(self, stack: Stack, path: str, slots: int) -> Dense:
        at, values = cells_from_stack(stack, path, self.shape, self.array.dtype)
        loaded = self._untouched(slots)
        loaded.array.reshape(-1)[at] = values
        return loaded

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        if sparse:
            super().export(arrays, path, sparse)
        else:
            put(arrays, path, self.array[0, ...])

    def imported(self, arrays: Mapping[str, Array], path: str) -> Dense | Sparse:
        if f"{path}:at" in arrays:
            return self.from_stack(stack_of_one(arrays, path), path, 1)
        values = take(arrays, path, "i" if self.array.dtype.kind == "i" else "fi", self.shape)
        return self.holding(values.astype(self.array.dtype, order="C", copy=False)[None])


class Added(Dense):
    """An array that files of earlier releases lack. It then holds `if_absent`."""

    def __init__(self, array: Array, if_absent: float) -> None:
        super().__init__(array)
        self.if_absent = if_absent

    def holding(self, array: Array) -> Dense:
        return Added(array, self.if_absent)

    def _absent(self, slots: int) -> Dense:
        return self.holding(np.full((slots, *self.shape), self.if_absent, self.array.dtype))

    def from_stack(self, stack: Stack, path: str, slots: int) -> Dense:
        return super().from_stack(stack, path, slots) if path in stack else self._absent(slots)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Dense | Sparse:
        return super().imported(arrays, path) if path in arrays else self._absent(1)


class Sparse(Accumulator):
    """Float64 sums, as sorted cells and a log of loose ones. A whole table replaces both once it is smaller."""

    def __init__(
        self,
        shape: tuple[int, ...],
        slots: int = 1,
        is_dense_when_plain: bool = False,
        cells: Cells = NO_CELLS,
    ) -> None:
        self.shape, self.size, self.slots = shape, math.prod(shape), slots
        self.is_dense_when_plain = is_dense_when_plain
        self.version = [0]
        # No array of `_sorted` or `loose` ever changes, so copies share them.
        self._sorted = cells
        self.loose: list[Loose] = []
        self.loose_bytes = 0
        self.table: Array | None = None
        #: Until the log has this many bytes, a kernel may add to it with no look at the whole.
        self.room_in_log = 0

    def holding(self, cells: Cells, slots: int | None = None) -> Sparse:
        return Sparse(self.shape, self.slots if slots is None else slots, self.is_dense_when_plain, cells)

    def _replace(self, change: Change, cells: Cells, table: Array | None) -> None:
        no_log = {"loose": [], "loose_bytes": 0, "room_in_log": 0}
        change.do(self.__dict__.update, {"_sorted": cells, "table": table, **no_log})
        change.writes(self.version)

    def _sort_in(self, change: Change) -> None:
        change.reads(self.version)
        self._replace(change, with_loose(self._sorted, self.loose), self.table)

    def _make_table(self, change: Change) -> None:
        change.reads(self.version)
        table = np.zeros(self.slots * self.size) if self.table is None else self.table
        for at, counts in (self._sorted, *self.loose):
            scatter(NOW, table, at.astype(np.int64, copy=False), counts, None)
        self._replace(change, NO_CELLS, table)

    def cells(self) -> Cells:
        if self.table is not None:
            at = np.flatnonzero(self.table != 0)
            return Cells(at, self.table[at])
        if self.loose:
            atomically(self._sort_in)
        return self._sorted

    def slot_totals(self) -> Array:
        cells = self.cells()
        edges, totals = bounds(cells, self.size, self.slots), np.zeros(self.slots)
        used = np.flatnonzero(np.diff(edges))
        totals[used] = np.add.reduceat(cells.counts, edges[used])
        return totals

    def copy(self, change: Change = NOW, slots: int | None = None) -> Sparse:
        if self.loose:  # Here, and not in the copy, so that no later copy sorts the same cells again.
            atomically(self._sort_in)
        change.reads(self.version)
        return self.holding(self.cells(), slots)

    def empty(self, slots: int | None = None) -> Dense | Sparse:
        if slots is None and self.is_dense_when_plain:
            return Dense.untouched((1, *self.shape), FLOAT64, "sum", True)
        return self.holding(NO_CELLS, 1 if slots is None else slots)

    def add_loose(self, loose: Loose, change: Change) -> None:
        at, counts = loose
        if not len(at):
            return
        # Either leaves the contents as they are, so it may be done now, whatever becomes of `change`.
        table_bytes = 8 * self.slots * self.size
        # Once the log is full, a table no larger than two logs is cheaper than sorting again and again.
        is_modest = self.loose_bytes > _LOOSE_BYTES >= table_bytes / 2
        if self.table is None and (self.nbytes() > table_bytes or is_modest):
            atomically(self._make_table)
        elif self.loose_bytes > max(_LOOSE_BYTES, 8 * len(self._sorted.at)):
            atomically(self._sort_in)
        change.reads(self.version)
        if self.table is None:
            # Narrow cells take half the memory, and sort twice as fast.
            at = at.astype(np.uint32 if table_bytes <= 2**35 else np.int64)
            counts = counts if counts is None or counts.base is None else counts.copy()
            nbytes = _PIECE_BYTES + at.nbytes + (0 if counts is None else counts.nbytes)
            change.do(self.loose.append, (at, counts))
            room = min(_LOOSE_BYTES, table_bytes - 16 * len(self._sorted.at)) if at.itemsize == 4 else 0
            room = max(room, 8 * len(self._sorted.at)) if room == _LOOSE_BYTES < table_bytes / 2 else room
            change.do(self.__dict__.update, {"loose_bytes": self.loose_bytes + nbytes, "room_in_log": room})
        else:
            scatter(change, self.table, at, counts, None)
        change.writes(self.version)

    def add(self, other: Dense | Sparse, into: Array | None, change: Change) -> None:
        self.add_loose(moved(other.cells(), self.size, into), change)

    def become(self, other: Sparse, change: Change) -> None:
        self._replace(change, other.cells(), None)
        change.do(setattr, self, "slots", other.slots)

    def is_empty(self) -> bool:
        return not (self.loose or len(self.cells().at))

    def nbytes(self) -> int:
        return self.loose_bytes + 16 * len(self._sorted.at) if self.table is None else self.table.nbytes

    def split(self) -> Iterator[Dense | Sparse]:
        cells = self.cells()
        for slot, (start, end) in enumerate(pairwise(bounds(cells, self.size, self.slots).tolist())):
            one = self.empty()
            one.add(
                self.holding(Cells(cells.at[start:end] - slot * self.size, cells.counts[start:end]), 1),
                None,
                NOW,
            )
            yield one

    def to_stack(self, path: str) -> Stack:
        return cells_to_stack(self.cells(), self.size, self.slots, path)

    def from_stack(self, stack: Stack, path: str, slots: int) -> Sparse:
        return self.holding(cells_from_stack(stack, path, self.shape, FLOAT64), slots)


_OVERFLOW = "A counter's sum passes the range of int64. Declare it with dtype='float64'."


def _refuse_overflow(held: Array, added: Array) -> None:
    if held.size == 1:
        wraps = not INT64_MIN <= held.item() + added.item() <= INT64_MAX
    else:
        total = held + added
        wraps = bool((((held ^ total) & (added ^ total)) < 0).any())
    if wraps:
        raise InputError(_OVERFLOW)
