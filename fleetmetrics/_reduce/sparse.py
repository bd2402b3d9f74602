"""Reduces sparse counts and moments. Each rank adds up one range of every accumulator, and then all share the sums.

So a rank handles about as much as the result holds, however many ranks there are.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._base.types import Array, Arrays
from .._storage.accumulator import Accumulator
from .._storage.cells import NO_CELLS, Cells, merged
from .._storage.change import NOW
from .._storage.counts import Sparse
from .._storage.moments import MomentRecords
from .._transport.link import Link

#: Sorted places, which are cells or slots, and what is at each.
Entries = tuple[Array, Array]


def _entries(held: Sparse | MomentRecords) -> Entries:
    if isinstance(held, Sparse):
        return held.cells()
    used = held.used_slots()
    return used, held.records[used]


def _added_up(held: Sparse | MomentRecords, pieces: list[Entries]) -> Entries:
    if isinstance(held, MomentRecords):
        total = held.empty(held.slots)
        total.add_records(
            np.concatenate([at for at, _ in pieces]), np.concatenate([v for _, v in pieces]), NOW
        )
        return _entries(total)
    while len(pieces) > 1:
        pairs = zip(pieces[::2], [*pieces[1::2], NO_CELLS], strict=False)
        pieces = [merged(Cells(*a), *b) for a, b in pairs]
    return pieces[0]


def _holding(held: Sparse | MomentRecords, at: Array, values: Array) -> Accumulator:
    if isinstance(held, Sparse):
        return held.holding(Cells(at, values))
    total = held.empty(held.slots)
    total.records[at] = values
    return total


def own_ranges(held: list[Sparse | MomentRecords], link: Link) -> Arrays:
    """Give this rank's range of each, added up over the ranks."""
    parcels: list[Arrays] = [{} for _ in range(link.size)]
    for index, each in enumerate(held):
        at, values = _entries(each)
        places = each.slots * (each.size if isinstance(each, Sparse) else 1)
        cuts = at.searchsorted([places * rank // link.size for rank in range(link.size + 1)])
        for parcel, (start, end) in zip(parcels, pairwise(cuts.tolist()), strict=True):
            parcel[f"{index}/at"], parcel[f"{index}/values"] = at[start:end], values[start:end]
    received, own = link.all_to_all(parcels), {}
    for index, each in enumerate(held):
        pieces = [(parcel[f"{index}/at"], parcel[f"{index}/values"]) for parcel in received]
        own[f"{index}/at"], own[f"{index}/values"] = _added_up(each, pieces)
    return own


def from_ranges(held: list[Sparse | MomentRecords], ranges: list[Arrays]) -> list[Accumulator]:
    """Give the global form of each, from every rank's range."""
    return [
        _holding(
            each, *(np.concatenate([own[f"{index}/{name}"] for own in ranges]) for name in ("at", "values"))
        )
        for index, each in enumerate(held)
    ]
