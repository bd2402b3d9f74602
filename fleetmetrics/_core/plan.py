"""A metric or a scope, compiled. Updates, figures, merges and files all run from this."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from .._base.errors import InputError, MismatchError, listed
from .._base.types import Arrays, Figures
from .._figures.selection import EVERYTHING, Selection
from .._figures.table import Table
from .._inputs.arrays import to_numbers
from .._inputs.batch import Batch
from .._reduce.stores import summarised
from .._storage.addition import Addition
from .._storage.change import LOCK, NOW, Change, atomically
from .._storage.origin import Origin
from .._storage.pending import PENDING, take_in
from .._storage.scratch import RUNNING, refuse_read, target
from .._storage.snapshots import Copier, Snapshot, replace
from .._storage.store import Store
from .._storage.window import Window
from .._transport.single import ALONE
from .direct import Direct, compiled
from .feeder import Feeder, Read
from .layout import Layout
from .meshes import DTENSORS, own_part
from .query import Query

#: In a state_dict, these follow the path of a metric: its marks, and that it holds the rows of every rank.
_MARKS, _MERGED = ":marks", ":merged"
_MOST_QUERIES = 8


class Plan:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.stores, self.signature = layout, layout.stores, layout.signature
        #: The plan holds for as long as these two are equal.
        self.versions, self.seen = layout.versions, [version.copy() for version in layout.versions]
        self.has_own_code = not all(entry.is_built_in for entry in layout.entries)
        self._queries: dict[Hashable, Query] = {}

    @cached_property
    def feeder(self) -> Feeder:
        self.refuse_aliases()
        return Feeder(self.layout)

    @cached_property
    def direct(self) -> Direct:
        return compiled(self.feeder)

    def refuse_aliases(self) -> None:
        """A store that stands in the layout twice would take every row twice."""
        seen: dict[Store, int] = {}
        for index, store in enumerate(self.stores):
            if seen.setdefault(store, index) != index:
                first, second = self.layout.paths[seen[store]], self.layout.paths[index]
                raise InputError(f"{first!r} and {second!r} are one object. Give each name its own.")

    def observe(self, columns: dict[str, object]) -> None:
        if not self.direct(None, columns):
            self.add(self.signature.observed(columns))

    def add(self, given: dict[str, object], is_due: Callable[[Change], bool] | None = None) -> None:
        """Add a batch to every metric, or to none. `is_due` may add steps to the same commit, or call it off."""
        if PENDING and is_due is None:
            take_in(self.stores, to_read=False)
        if (own := self.own_columns(given) if DTENSORS in sys.modules else given) is not None:
            batch = Batch(own)
            self._commit(batch, *self.feeder.read(batch), is_due)

    def own_columns(self, given: dict[str, object]) -> dict[str, object] | None:
        """Give this rank's part of any DTensors, or None if it has nothing to add. A window moves on with no rows."""
        if (part := own_part(given, self.feeder.readings)) is None:
            return given
        return part.columns if part.counts or Window in map(type, self.stores) else None

    def add_and_compute(self, given: dict[str, object]) -> Figures:
        """Add a batch, and give the figures of that batch alone. If either fails, nothing is added."""
        take_in(self.stores, to_read=False)
        if (own := self.own_columns(given) if DTENSORS in sys.modules else given) is None:
            return self.table_of([store.empty() for store in self.stores]).flat()
        batch = Batch(own)
        additions, read = self.feeder.read(batch)
        figures = self._figures_with(additions, [store.empty() for store in self.stores])
        self._commit(batch, additions, read, None)
        return figures

    def _commit(
        self,
        batch: Batch,
        additions: list[Addition],
        read: list[Read],
        is_due: Callable[[Change], bool] | None,
    ) -> None:
        if batch.huge_weights:  # The figures refuse totals that are past float64's range.
            self._figures_with(
                additions, atomically(lambda change: [each.copy(change) for each in self.stores])
            )
        with LOCK:
            stores = list(map(target, self.stores)) if RUNNING else self.stores
            while True:
                change = Change()
                if is_due is not None and not is_due(change):
                    return
                if self._stage(additions, stores, change) and change.commit():
                    return self.feeder.sample(read)

    def _stage(self, additions: list[Addition], stores: list[Store], change: Change) -> bool:
        try:
            self.feeder.stage(additions, stores, change)
        except (IndexError, TypeError):
            if change.is_out_of_date():  # A signal handler has reset the slices, so their slots are gone.
                return False
            raise
        return True

    def _figures_with(self, additions: list[Addition], stores: list[Store]) -> Figures:
        with np.errstate(all="ignore"):
            self.feeder.stage(additions, stores, NOW)
        return self.table_of(stores).flat()

    def query(self, wanted: Selection) -> Query:
        if (query := self._queries.get(wanted.key)) is None:
            query = Query(self.layout, wanted)
            if not (self.has_own_code and wanted.patterns):  # What a user's figures read may change.
                self._queries = {**dict(list(self._queries.items())[1 - _MOST_QUERIES :]), wanted.key: query}
        return query

    def local_table(self, wanted: Selection = EVERYTHING) -> Table:
        with LOCK:
            refuse_read(self.stores)
        query = self.query(wanted)
        return _table(query, query.copier)

    def table_of(self, stores: list[Store], wanted: Selection = EVERYTHING) -> Table:
        """Give the figures of private stores that are like this plan's."""
        query, order = self.query(wanted), iter(self.query(wanted).order)
        return _table(query, Copier([[stores[next(order)] for _ in group] for group in query.copier.groups]))

    @cached_property
    def _copier(self) -> Copier:
        return Copier([[store] for store in self.stores])

    def copies(self) -> list[Store]:
        """Give a private copy of each store, as of one moment."""
        found = self._copier.take(Snapshot(self._copier)).by_store()
        return [found[store] for store in self.stores]

    def saved(self) -> list[Store]:
        """The same, for rows that may turn up elsewhere. Each owner of some is first given a random mark.

        Marks are given only now, so that copies of an empty metric, as ranks often start from, share none.
        """
        with LOCK:
            copies = self.copies()
            for _, own in self.layout.owners:
                if any(copies[index].has_sums() for index in own):
                    origin = copies[own.start].origin
                    origin.give_random_mark()
                    self.stores[own.start].origin.marks |= origin.marks
        return copies

    def alike(self, other: Plan, stores: list[Store]) -> list[Store]:
        """Give another plan's stores in the form of this one's. Those of a metric with no code lie differently."""
        is_same = self.layout.paths == other.layout.paths and all(
            a.accumulators.keys() == b.accumulators.keys() for a, b in zip(self.stores, stores, strict=True)
        )
        if is_same:
            return stores
        found, marks = self.imported(other.export(stores)), other.marks_of(stores)
        for path, own in self.layout.owners:
            found[own.start].origin = Origin(marks.get(path, frozenset()), other.is_global())
        return found

    def marks_of(self, stores: list[Store]) -> dict[str, frozenset[int]]:
        """Give the marks of each owner that has any, by its path."""
        found = {
            path: frozenset[int]().union(*(stores[index].origin.all_marks() for index in own))
            for path, own in self.layout.owners
        }
        return {path: marks for path, marks in found.items() if marks}

    def is_global(self) -> bool:
        return any(map(attrgetter("origin.is_global"), self.stores))

    def export(self, stores: list[Store]) -> Arrays:
        arrays: Arrays = {}
        for store, path in zip(stores, self.layout.paths, strict=True):
            store.export(arrays, path)
        return arrays

    def imported(self, arrays: Mapping[str, Any]) -> list[Store]:
        return [
            store.imported(arrays, path) for store, path in zip(self.stores, self.layout.paths, strict=True)
        ]

    def state_dict(self) -> Arrays:
        stores = self.saved()
        arrays = {name: array.copy() for name, array in self.export(stores).items()}
        for path, marks in self.marks_of(stores).items():
            arrays[path + _MARKS] = np.array(sorted(marks), np.uint64).view(np.int64)
        for path, own in self.layout.owners:
            if any(stores[index].origin.is_global for index in own):
                arrays[path + _MERGED] = np.ones(1, bool)
        return arrays

    def load(self, state: Mapping[str, object], kind: str, stays_global: bool = False) -> None:
        """Replace the contents with those of a state_dict."""
        arrays = {name: to_numbers(value, f"The state's {name!r}").copy() for name, value in state.items()}
        stores = self.imported(arrays)
        known = {path + ending for path, _ in self.layout.owners for ending in (_MARKS, _MERGED)}
        if unused := sorted(arrays.keys() - self.export(stores).keys() - known):
            raise MismatchError(f"The state has arrays that this {kind} lacks: {listed(unused)}.")
        for path, own in self.layout.owners:
            is_merged = path + _MERGED in arrays
            for index in own:
                stores[index].origin = Origin(is_global=stays_global and is_merged)
            if path + _MARKS in arrays:
                stores[own.start].origin.marks = frozenset(arrays[path + _MARKS].view(np.uint64).tolist())
            elif any(stores[index].has_sums() for index in own):
                stores[own.start].origin.marks = mark_of_contents([stores[index] for index in own], is_merged)
        replace(self.stores, stores)


def mark_of_contents(stores: list[Store], is_merged: bool) -> frozenset[int]:
    """Give a state that has no marks one from its arrays, unless two ranks might hold them by chance."""
    from hashlib import blake2b

    arrays: Arrays = {}
    for index, store in enumerate(stores):
        store.export(arrays, str(index), sparse=True)
    sums = [array for array in arrays.values() if array.dtype.kind == "f"]
    if not is_merged and sum(each.size for each in sums) <= 16:
        return frozenset()
    digest = blake2b(b"".join(arrays[name].tobytes() for name in sorted(arrays)), digest_size=8)
    return frozenset([int.from_bytes(digest.digest(), "little") & ~1])


def _table(query: Query, copier: Copier) -> Table:
    needed = query.needed(copier.take(Snapshot(copier)))
    return query.table(summarised(needed, query.requests, ALONE))
