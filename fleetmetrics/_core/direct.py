"""Compiles a feeder whose metrics all have kernels into a program that `_kernels/direct.c` runs in one call.

The program declines a batch that needs more, such as lists, new keys or padding in slices. The feeder then takes it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _kernels
from .._base.paths import join
from .._inputs.units import TALLY
from .._storage.accumulator import KeyUse
from .._storage.addition import SLICE_ROWS
from .._storage.change import LOCK, Change, next_version
from .._storage.counts import Dense
from .._storage.pending import PENDING
from .._storage.scratch import RUNNING
from .._storage.store import DEFAULT_BYTES, Store
from .._storage.window import Update, Window
from .declaration import Declaration
from .deltas import BY_ROW, Tallied
from .feeder import Feeder, Route
from .layout import Entry
from .steps import Branch, Folding, Slicing

if TYPE_CHECKING:
    from .._kernels.native import Tally

#: Takes the arguments of a call by position, or None for those of `observe`, and by name. Says if it has added them.
Direct = Callable[["tuple[object, ...] | None", dict[str, object]], bool]

#: direct.c has these too.
_MOST_COLUMNS, _MOST_ITEMS = 32, 256


class _Tallies(NamedTuple):
    """One update, as the program leaves it in a window."""

    metrics: tuple[tuple[str, Declaration], ...]
    tallies: tuple[Tally, ...]

    def stage(self, store: Store, change: Change) -> None:
        for (prefix, declared), tally in zip(*self, strict=True):
            Tallied(declared, tally, [], ()).stage(store, prefix, None, change)

    def key_uses(self, limit: int) -> Iterator[KeyUse]:
        return iter(())


def compiled(feeder: Feeder) -> Direct:
    if _kernels.tuned and feeder.entries and all(map(_has_kernel, feeder.entries)):
        program = _Program(feeder)
        if all(map(program.add, feeder.routes)) and (words := program.words()):
            return partial(_kernels.active.add_directly, words)
    return lambda args, kwargs: False


def _has_kernel(entry: Entry) -> bool:
    kernel = entry.declaration and entry.declaration.kernel
    is_known = {type(step) for step in entry.steps} <= {Branch, Slicing, Folding}
    if not kernel or entry.own_update or not is_known or (entry.slicing and len(entry.slicing.by) > 1):
        return False
    return kernel.name in BY_ROW or not (entry.slicing or entry.folding)


class _Program:
    """Columns, reads, foldings and slicings are known by their numbers, and -1 is none."""

    def __init__(self, feeder: Feeder) -> None:
        self._feeder, self._stores = feeder, feeder.layout.stores
        self._columns: dict[str, int] = {}
        by_row = {_likeness(entry) for entry in feeder.entries if entry.slicing or entry.folding}
        reads = {_likeness(entry): entry for entry in feeder.entries}
        self._read_of = [list(reads).index(_likeness(entry)) for entry in feeder.entries]
        #: The kernel, its options, and its columns.
        self._reads = [self._read(entry, key in by_row) for key, entry in reads.items()]
        #: A read of the same rows, the columns of units, labels and weights, and the arrays of the tally of units.
        self._foldings: dict[int, tuple[object, ...]] = {}
        #: A read of the same rows, the column of keys, and the store.
        self._slicings: list[tuple[int, int, Store]] = []
        #: The read, the folding and the slicing, the arrays or with slots the accumulators, and the number of folds.
        self._adds: list[tuple[int, int, int, tuple[object, ...], int]] = []
        #: The window, its metrics and their reads, its size, and the most bytes of an update and of all.
        self._windows: list[tuple[object, ...]] = []

    def _column(self, name: str) -> int:
        return self._columns.setdefault(name, len(self._columns))

    def _read(self, entry: Entry, is_by_row: bool) -> tuple[object, ...]:
        assert entry.declaration is not None and entry.declaration.kernel is not None
        name, options = entry.declaration.kernel
        columns = tuple(map(self._column, entry.declaration.signature.positional))
        return getattr(_kernels.active, BY_ROW[name] if is_by_row else name), options, columns

    def add(self, route: Route) -> bool:
        """Says whether the program can feed this route's store."""
        store, entries = self._stores[route.store], self._feeder.entries
        metrics = tuple((prefix, entries[index].declaration) for index, _, prefix in route.feeds)
        reads = tuple(self._read_of[index] for index, _, _ in route.feeds)
        if isinstance(store, Window):
            self._windows.append((store, metrics, reads, store.size, store.most_kept(), store.most_bytes))
            return not (route.folding or route.slicing or route.tallies)
        folding = self._folding(route.folding, reads[0]) if route.folding else -1
        if route.slicing:
            slicing = entries[route.feeds[0][0]].slicing
            assert slicing is not None
            self._slicings.append((reads[0], self._column((*slicing.by, "by")[0]), store))
            # The program does not count a store's bytes, so it may pass their limit by the size of a log.
            if SLICE_ROWS in store.accumulators or store.limits.nbytes < DEFAULT_BYTES // 8:
                return False
        for (prefix, declared), read in zip(metrics, reads, strict=True):
            assert declared is not None
            held = tuple(store.select(prefix, declared.names).values())
            if store.is_plain:
                if not all(isinstance(each, Dense) for each in held):
                    return False
                held = tuple(each.array for each in held)
            elif isinstance(held[0], Dense) or not (route.folding or route.slicing):
                return False
            self._adds.append(
                (read, folding, len(self._slicings) - 1 if route.slicing else -1, held, store.width)
            )
        return True

    def _folding(self, wrapper: int, read: int) -> int:
        if wrapper not in self._foldings:
            store, prefix, _ = self._feeder.tally_homes[wrapper]
            arrays = (getattr(store.accumulators.get(join(prefix, name)), "array", None) for name in TALLY)
            self._foldings[wrapper] = read, *map(self._column, ("unit", "label", "weight")), *arrays
        return list(self._foldings).index(wrapper)

    def words(self) -> tuple[object, ...] | None:
        parts = self._reads, self._foldings.values(), self._slicings, self._adds, self._windows
        if len(self._columns) >= _MOST_COLUMNS or max(map(len, parts)) > _MOST_ITEMS:
            return None
        new_arrays = partial(np.empty, dtype=np.uint32), np.empty
        tools = LOCK.acquire, LOCK.release, PENDING, RUNNING, next_version, *new_arrays, Update, _Tallies
        positions = (
            self._columns.get(n, len(self._columns)) for n in self._feeder.layout.signature.positional
        )
        samples = ((store.origin.sample, self._read_of[index]) for store, index in self._feeder.samples)
        return tools, self._columns, tuple(positions), *map(tuple, parts), tuple(samples)


def _likeness(entry: Entry) -> Hashable:
    assert entry.declaration is not None
    return entry.declaration.kernel, entry.declaration.columns_key
