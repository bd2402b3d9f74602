"""Reduces sparse counts and moments. Each rank adds up one range of every store, and then all share the sums.

So a rank handles about as much as the result holds, however many ranks there are.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._state.cells import NO_CELLS, Cells, merged
from .._state.change import NOW
from .._state.counts import Sparse
from .._state.moments import MomentStore
from .._state.store import Store
from .._transport.link import Link
from .._types import Array, Arrays

#: Sorted places, which are cells or slots, and what is at each.
Entries = tuple[Array, Array]


def _entries(store: Sparse | MomentStore) -> Entries:
    if isinstance(store, Sparse):
        return store.cells()
    used = store.used_slots()
    return used, store.records[used]


def _added_up(store: Sparse | MomentStore, pieces: list[Entries]) -> Entries:
    if isinstance(store, MomentStore):
        total = store.empty(store.slots)
        total.add_records(
            np.concatenate([at for at, _ in pieces]), np.concatenate([v for _, v in pieces]), NOW
        )
        return _entries(total)
    while len(pieces) > 1:
        pairs = zip(pieces[::2], [*pieces[1::2], NO_CELLS], strict=False)
        pieces = [merged(Cells(*a), *b) for a, b in pairs]
    return pieces[0]


def _holding(store: Sparse | MomentStore, at: Array, values: Array) -> Store:
    if isinstance(store, Sparse):
        return store.holding(Cells(at, values))
    total = store.empty(store.slots)
    total.records[at] = values
    return total


def reduce_sparse(stores: list[Sparse | MomentStore], link: Link) -> dict[int, Store]:
    """Give the global store for the id of each."""
    parcels: list[Arrays] = [{} for _ in range(link.size)]
    for index, store in enumerate(stores):
        at, values = _entries(store)
        places = store.slots * (store.size if isinstance(store, Sparse) else 1)
        cuts = at.searchsorted([places * rank // link.size for rank in range(link.size + 1)])
        for parcel, (start, end) in zip(parcels, pairwise(cuts.tolist()), strict=True):
            parcel[f"{index}/at"], parcel[f"{index}/values"] = at[start:end], values[start:end]

    received, own = link.all_to_all(parcels), {}
    for index, store in enumerate(stores):
        pieces = [(parcel[f"{index}/at"], parcel[f"{index}/values"]) for parcel in received]
        own[f"{index}/at"], own[f"{index}/values"] = _added_up(store, pieces)
    del received

    ranges = link.all_gather(own)
    return {
        id(store): _holding(
            store, *(np.concatenate([r[f"{index}/{name}"] for r in ranges]) for name in ("at", "values"))
        )
        for index, store in enumerate(stores)
    }
