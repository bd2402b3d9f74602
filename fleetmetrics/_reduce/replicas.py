"""Leaves out what a replica would add to a sum, since the first rank that holds the same rows adds it."""

from __future__ import annotations

import numpy as np

from .._base.errors import MismatchError
from .._base.types import Array
from .._storage.accumulator import Accumulator
from .._storage.counts import Dense
from .._storage.store import Store
from .._storage.window import Window
from .._transport.link import Link


def _is_extreme(held: Accumulator) -> bool:
    return isinstance(held, Dense) and held.rule != "sum"


def _only_extreme(held: Accumulator) -> Accumulator:
    if isinstance(held, Dense):  # Its own empty form may be sparse, and all ranks must reduce it alike.
        return held if _is_extreme(held) else held.holding(np.zeros_like(held.array))
    return held.empty(held.slots)


def only_extremes(store: Store) -> Store:
    """Give a private store's maxima and minima, which cover every rank. It has no marks."""
    if isinstance(store, Window):
        return store.with_each_update(only_extremes)
    if store.keys is not None and not any(map(_is_extreme, store.accumulators.values())):
        return store.empty()
    return store.holding({name: _only_extreme(each) for name, each in store.accumulators.items()})


def rows_held(store: Store) -> int:
    """A store that does not count its rows has 1 if it holds any sum."""
    held = store.total().accumulators
    counts = [each.array.sum() for name, each in held.items() if name.rpartition("/")[2] == "count"]
    if counts and any(each.dtype.kind == "i" for each in counts):
        return int(sum(each for each in counts if each.dtype.kind == "i"))
    return int(any(not (_is_extreme(each) or each.is_empty()) for each in held.values()))


def lost_rows(rank: int | None, first: int | None) -> str:
    return (
        f"Rank {rank} has rows that rank {first} lacks, and only those of rank {first} count, since "
        "fleet.init(replicas=...) says that the two hold the same rows. Name only ranks that do, as under tensor "
        "parallelism. Those that share out a sequence, and the stages of a pipeline, are no replicas."
    )


def refuse_lost_rows(stores: list[Store], link: Link) -> None:
    """A replica may have fewer rows than the first, as when only that one has loaded a state, but never more."""
    rows: Array = np.zeros((link.size, len(stores)))
    rows[link.rank] = list(map(rows_held, stores))
    link.all_reduce(rows.reshape(-1), "sum")
    if (has_more := (rows > rows[list(link.firsts)]).any(axis=1)).any():
        rank = int(has_more.argmax())
        raise MismatchError(lost_rows(rank, link.firsts[rank]))
