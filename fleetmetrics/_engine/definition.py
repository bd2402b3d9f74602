"""What a metric is, apart from what it holds, and the two things that the engine does with that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._figures.selection import EVERYTHING, Selection
from .._figures.table import Block, Table
from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._inputs.shapes import Shape
from .._reduce.stores import reduce_for_figures
from .._state.change import LOCK, NOW, Change, atomically
from .._state.delta import Delta
from .._state.pending import take_in
from .._state.store import Branch, Store
from .._state.undo import all_or_nothing
from .._transport.single import ALONE
from .._types import Spec
from .signature import Signature


class Definition:
    """It never changes a store, and works on stores of any number of slots."""

    #: Whether reading a batch runs a user's own `update`, which must then run only once.
    runs_own_update = False
    #: Set once `observe` has seen that no store stands under two names.
    has_distinct_stores = False

    def spec(self) -> Spec:
        """Plain JSON, which is equal wherever two states can be merged."""
        raise NotImplementedError

    def signature(self) -> Signature:
        raise NotImplementedError

    def row_shape(self, batch: Batch) -> Shape:
        """The shape of the batch's rows, without any axis of classes."""
        raise NotImplementedError

    def read(self, batch: Batch) -> Delta:
        """Check a batch, and work out what it adds."""
        raise NotImplementedError

    def readings(self, batch: Batch) -> Iterator[Reading]:
        """Say how `read` would use each column, without looking at any."""
        return (
            Reading(batch, name) for name in batch.given if name in self.signature().names or name[0] == "*"
        )

    def for_figures(self, store: Store, wanted: Selection) -> Store:
        """Give as much of a private store as the wanted figures need. This is local, and precedes the reduction."""
        raise NotImplementedError

    def figures(self, store: Store, wanted: Selection) -> list[Block]:
        """Give the figures of every slot, from what `for_figures` gave, once that is reduced."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Definition:
        return self


def unwanted(store: Store) -> Branch:
    """What `for_figures` gives for a metric that has no wanted figure."""
    nothing = Branch()
    nothing.slots = store.slots
    return nothing


def is_unwanted(store: Store) -> bool:
    return type(store) is Branch and not store.children


def feed(definition: Definition, store: Store, batch: Batch, delta: Delta | None = None) -> None:
    """Add a batch to a live store, all of it or none."""
    take_in(store)
    delta = delta or definition.read(batch)
    if batch.huge_weights:  # The figures refuse totals that are past float64's range.
        trial = atomically(store.copy)
        with np.errstate(all="ignore"):
            delta.stage(trial, None, NOW)
        local_table(definition, trial)
    with LOCK:
        while True:
            change = Change()
            delta.stage(store, None, change)
            if _commit_with_own_updates(change) if change.own_updates else change.commit():
                return


def _commit_with_own_updates(change: Change) -> bool:
    stores = [store for store, _ in change.own_updates]
    return all_or_nothing(stores, lambda: [update() for _, update in change.own_updates], change)[1]


def prepared(definition: Definition, store: Store, wanted: Selection) -> Store:
    """The local half of computing figures from a private store."""
    with np.errstate(all="ignore"):
        needed = definition.for_figures(store, wanted)
    wanted.require_possible()
    return needed


def table_of(definition: Definition, reduced: Store, wanted: Selection) -> Table:
    with np.errstate(all="ignore"):  # 0 / 0 is the NaN of an empty metric.
        table = Table(definition.figures(reduced, wanted), wanted)
    wanted.warn_of_unmatched(figure.name for figure in table)
    return table


def local_table(definition: Definition, store: Store, wanted: Selection = EVERYTHING) -> Table:
    return table_of(definition, reduce_for_figures(prepared(definition, store, wanted), ALONE), wanted)
