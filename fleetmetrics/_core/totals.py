"""What a metric's `figures` sees of counts and moments. Every array has a leading axis of slots."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._storage.cells import bounds
from .._storage.counts import Dense, Sparse


class CountTotals:
    def __init__(self, store: Dense | Sparse, shape: tuple[int, ...], on_read: Callable[[], None]) -> None:
        self._store, self._shape, self._on_read = store, shape, on_read

    def _whole(self) -> Dense | Sparse:
        self._on_read()
        if self._store.shape != self._shape:
            raise InputError(
                "A figure reads counts only when there are rows. With only=, it must always read them."
            )
        return self._store

    @cached_property
    def total(self) -> Array:
        """The sum of all the cells of each slot. The cells need not cross between ranks for this."""
        return self._store.slot_totals()

    def cells(self) -> tuple[Array, Array, Array]:
        """Give the slot, the flat index and the count of each touched cell, sorted by slot and then by index."""
        at, counts = self._whole().cells()
        return *np.divmod(at, math.prod(self._shape)), counts

    def table(self) -> Array:
        """Give every cell, with shape (slots, *shape). For many slots or cells, use `cells` or `tables`."""
        store = self._whole()
        if isinstance(store, Dense):
            return store.array
        at, counts = store.cells()
        return (
            np.bincount(at, counts, store.slots * store.size).reshape(store.slots, *self._shape).astype(float)
        )

    def tables(self) -> Iterator[Array]:
        """Yield the table of each slot in turn."""
        store = self._whole()
        if isinstance(store, Dense):
            yield from store.array
            return
        cells = store.cells()
        for start, end in pairwise(bounds(cells, store.size, store.slots).tolist()):
            table = np.zeros(store.size)
            table[cells.at[start:end] % store.size] = cells.counts[start:end]
            yield table.reshape(self._shape)

    def stored(self) -> tuple[Array | None, Array]:
        """Give the counts as they are kept: sorted flat cells and their counts, or None and the whole table."""
        store = self._whole()
        return (None, store.array) if isinstance(store, Dense) else store.cells()


class MomentTotals:
    def __init__(self, records: Array, variables: int | None) -> None:
        k = variables or 1
        #: The weight of the rows, with the field's shape.
        self.weight: Array = records[..., 0]
        mean = np.where(records[..., :1] > 0, records[..., 1 : 1 + k], np.nan)
        #: These divide by the weight, and are NaN with no rows. With `variables`, they have axes for those.
        self.covariance: Array = (records[..., 1 + k :] / records[..., :1]).reshape(*mean.shape, k)
        variance = np.diagonal(self.covariance, axis1=-2, axis2=-1)
        self.mean: Array = mean if variables else mean[..., 0]
        self.variance: Array = variance if variables else variance[..., 0]
