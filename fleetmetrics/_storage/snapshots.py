"""Private copies of live stores, which are the one input of figures, ranks and files."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat, starmap
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .change import LOCK, NOW, Change, atomically
from .counts import Dense, identity
from .origin import Origin
from .pending import take_in
from .recycling import recycled
from .scratch import refuse_reset, target
from .store import Store
from .window import Window

_IS_GLOBAL = attrgetter("is_global")


def is_fixed(store: Store) -> bool:
    """Whether a store is only whole arrays, which never move."""
    return (
        store.is_plain
        and not isinstance(store, Window)
        and all(type(each) is Dense for each in store.accumulators.values())
    )


class _View(NamedTuple):
    """Where one field of a group of stores lies in the buffer."""

    name: str
    like: Dense
    shape: tuple[int, ...]
    offset: int


class Copier:
    """Copies the same stores again and again. Each group of like, fixed stores becomes the slots of one copy."""

    def __init__(self, groups: Sequence[Sequence[Store]]) -> None:
        self.groups = groups
        self.live = [store for group in groups for store in group]
        self._origins = [store.origin for store in self.live]
        self._windows = [store for store in self.live if isinstance(store, Window)]
        self._arrays: list[Array] = []
        self._identities: list[float] = []
        #: For each group, its fields' places in the buffer, or None if it is one store that copies itself.
        self.views: list[list[_View] | None] = []
        offset = 0
        for group in groups:
            views = []
            for name, like in group[0].accumulators.items() if is_fixed(group[0]) else ():
                views.append(_View(name, like, (len(group), *like.shape), offset))
                self._arrays += [store.accumulators[name].array for store in group]
                self._identities += [identity(like.rule, like.array.dtype)] * len(group)
                offset += len(group) * like.array.nbytes
            self.views.append(views if is_fixed(group[0]) else None)
        self._nbytes = offset
        self._bytes = [array.reshape(-1).view(np.uint8).data for array in self._arrays]
        self._places = list(starmap(slice, pairwise(accumulate(map(len, self._bytes), initial=0))))
        self._others = [group[0] for group, views in zip(groups, self.views, strict=True) if views is None]

    def take(self, snapshot: Snapshot, reset: bool = False) -> Snapshot:
        """Fill a snapshot as of one moment. With `reset` the rows move into it, to be kept or given back."""
        take_in(self.live)
        with LOCK:
            if reset:
                refuse_reset(self.live)
            while not self._stage(snapshot, reset).commit():
                pass
            if TAKEN and not reset:
                snapshot.earlier = list(TAKEN)
        return snapshot

    def _stage(self, snapshot: Snapshot, reset: bool) -> Change:
        change, origins = Change(), self._origins
        for window in self._windows:
            window.drop_old_marks()
        snapshot.others = [store.copy(change) for store in self._others]
        snapshot.marks = [
            origin.marks | {mark} if (mark := origin.sample.item(0)) else origin.marks for origin in origins
        ]
        snapshot.is_global = list(map(_IS_GLOBAL, origins))
        snapshot.buffer = recycled(self._nbytes)
        change.do(deque, map(snapshot.buffer.data.__setitem__, self._places, self._bytes), 0)
        if reset:
            change.do(deque, map(np.ndarray.fill, self._arrays, self._identities), 0)
            change.do(deque, map(np.ndarray.fill, [origin.sample for origin in origins], repeat(0)), 0)
            change.do(deque, map(setattr, origins, repeat("marks"), repeat(frozenset())), 0)
            for store in self._others:
                store.become(store.empty(), change)
            change.do(setattr, snapshot, "is_out", True)
            if snapshot.stays_in_view:
                change.do(TAKEN.__setitem__, snapshot, None)
        return change


class Snapshot:
    #: Whether a reset has moved the rows here, and they may yet go back.
    is_out = False
    #: The bytes of the fixed stores.
    buffer: Array

    def __init__(self, copier: Copier, stays_in_view: bool = False) -> None:
        """While rows that `stays_in_view` are out, other snapshots still show them: a dump must not lose them."""
        self.copier, self.stays_in_view = copier, stays_in_view
        self.others: list[Store] = []
        #: For each live store, in the copier's order.
        self.marks: list[frozenset[int]] = []
        self.is_global: list[bool] = []
        self.earlier: list[Snapshot] = []

    def stores(self) -> list[Store]:
        """Give a store for each group. They share this snapshot's memory, and so must not be changed."""
        buffer, others, found = self.buffer, iter(self.others), []
        for group, views in zip(self.copier.groups, self.copier.views, strict=True):
            if views is None:
                found.append(next(others))
                continue
            accumulators = {
                name: Dense(
                    np.ndarray(shape, like.array.dtype, buffer, offset), like.rule, like.is_sparse_in_slices
                )
                for name, like, shape, offset in views
            }
            found.append(Store(accumulators, len(group) if len(group) > 1 else None))
        for taken in reversed(self.earlier):
            found = self._after(taken, found)
        return found

    def _after(self, taken: Snapshot, found: list[Store]) -> list[Store]:
        """Put the rows that another call has taken out before those of the same stores."""
        rows, both = taken.by_store(), []
        for group, store in zip(self.copier.groups, found, strict=True):
            if not rows.keys().isdisjoint(group):
                store, later = store.empty(), store
                for slot, live in enumerate(group):
                    if live in rows:
                        store.add(rows[live], NOW, np.array([slot]) if len(group) > 1 else None)
                store.follow(later, NOW)
                store = store.copy()
            both.append(store)
        return both

    def by_store(self) -> dict[Store, Store]:
        """Give a copy of each live store, with its origin."""
        copies = [
            own
            for group, store in zip(self.copier.groups, self.stores(), strict=True)
            for own in (store.split() if len(group) > 1 else [store])
        ]
        for copy, marks, is_global in zip(copies, self.marks, self.is_global, strict=True):
            copy.origin = Origin(marks, is_global)
        found = dict(zip(self.copier.live, copies, strict=True))
        for taken in self.earlier:
            for live, marks in zip(taken.copier.live, taken.marks, strict=True):
                if live in found:
                    found[live].origin.marks |= marks
        return found

    def _close(self, change: Change) -> None:
        change.do(TAKEN.pop, self, None)
        change.do(setattr, self, "is_out", False)

    def keep(self) -> None:
        """The call has worked, so the rows are gone for good."""
        atomically(self._close)

    def give_back(self) -> None:
        """Put the rows back, unless they were never taken or have been kept."""

        def stage(change: Change) -> None:
            for live, rows in self.by_store().items() if self.is_out else ():
                change.reads(live.version)
                both = rows.copy()
                both.follow(atomically(live.copy), NOW)
                live.become(both, change)
                live.origin.add(rows.origin, change)
            self._close(change)

        atomically(stage)


#: The rows that blocking calls with reset=True have taken out, oldest first.
TAKEN: dict[Snapshot, None] = {}


def replace(stores: Sequence[Store], contents: Sequence[Store]) -> None:
    """Make live stores hold the contents of private ones."""

    def stage(change: Change) -> None:
        refuse_reset(stores)
        for store, own in zip(stores, contents, strict=True):
            store.become(own, change)
            store.origin.become(own.origin, change)

    take_in(stores)
    atomically(stage)


def merge(stores: Sequence[Store], others: Sequence[Store]) -> None:
    """Add private stores to live ones."""

    def stage(change: Change) -> None:
        for store, other in zip(stores, others, strict=True):
            target(store).add(other, change)
            store.origin.add(other.origin, change)

    atomically(stage)
