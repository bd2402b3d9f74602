"""Gives the global form of a private store, in a number of collectives that does not depend on its size.

The store is left as it is, and the result may share its arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._errors import InputError, MismatchError
from .._inputs.keys import Keys
from .._state.change import NOW
from .._state.counts import Dense, Sparse
from .._state.key_table import KeyTable
from .._state.moments import MomentStore
from .._state.provenance import as_global
from .._state.rows import RowStore, from_parcel, to_parcel
from .._state.slices import SliceStore
from .._state.store import Store, regrouped, walk
from .._state.summaries import GroupedRequest, RankedRequest, Request
from .._state.window import WindowStore
from .._transport import wire
from .._transport.link import Link
from .._types import Arrays
from .dense import reduce_dense


def reduce_for_figures(store: Store, link: Link) -> Store:
    """Kept rows stay shared out among the ranks. Only the summary that each request asks for becomes global."""
    store, stores = _with_shared_keys(store, link)
    found = _sums(stores, link)
    if folded := [each for each in stores if isinstance(each, Request) and each.folds]:
        from .folds import summaries_of_folds

        found.update(summaries_of_folds(folded, link))
        stores = [each for each in stores if id(each) not in found]
    if ranked := [each for each in stores if type(each) is RankedRequest]:
        from .exact_auc import exact_aucs

        found.update(zip(map(id, ranked), exact_aucs(ranked, link), strict=True))
    if grouped := [each for each in stores if type(each) is GroupedRequest]:
        from .groups import group_sums

        found.update(zip(map(id, grouped), group_sums(grouped, link), strict=True))
    return _replaced(store, found)


def reduce_whole(store: Store, link: Link) -> Store:
    """Every rank gets all the rows and all the windows' updates too."""
    store, stores = _with_shared_keys(store, link)
    found = _sums(stores, link)
    gathered = [each for each in stores if isinstance(each, (RowStore, WindowStore))]
    if gathered and link.size > 1:
        found.update(_gather(gathered, link))
    return as_global(_replaced(store, found))


def _replaced(store: Store, found: dict[int, Store]) -> Store:
    return store.mapped(lambda each: found.get(id(each))) if found else store


def _with_shared_keys(store: Store, link: Link) -> tuple[Store, list[Store]]:
    """Give every rank the same slot for each key. Also gives every store within the result."""
    stores = walk(store)
    sliced = [each for each in stores if type(each) is SliceStore]
    if link.size == 1 or not sliced:
        return store, stores
    own = [(list(each.table.slots), each.table.columns) for each in sliced]
    everyones = [wire.to_json(parcel) for parcel in link.all_gather(wire.from_json(own))]
    try:
        found = {id(each): _aligned(each, [keys[i] for keys in everyones]) for i, each in enumerate(sliced)}
    except InputError as error:
        raise MismatchError(f"The ranks' keys cannot be joined: {error}") from None
    store = _replaced(store, found)
    return store, walk(store)


def _aligned(store: SliceStore, everyones: list[Any]) -> Store:
    table = KeyTable()
    for keys, columns in everyones:
        distinct = list(map(tuple, keys)) if keys and isinstance(keys[0], list) else keys
        table.find(Keys(np.empty(0, np.int64), distinct, tuple(columns)), store.limits.keys, NOW)
    number, count = table.find(store.table.as_keys(), store.limits.keys, NOW)
    if (number == np.arange(len(number))).all():
        return store.holding(table, store.inner.copy(NOW, count * store.slots))
    into = (number[:, None] * store.slots + np.arange(store.slots)).reshape(-1)
    return store.holding(table, regrouped(store.inner, into, count * store.slots))


def _sums(stores: list[Store], link: Link) -> dict[int, Store]:
    if link.size == 1:
        return {}
    found = reduce_dense([each for each in stores if isinstance(each, Dense)], link)
    if sparse := [each for each in stores if isinstance(each, (Sparse, MomentStore))]:
        from .sparse import reduce_sparse

        found.update(reduce_sparse(sparse, link))
    return found


def _gather(stores: list[RowStore | WindowStore], link: Link) -> dict[int, Store]:
    own: Arrays = {}
    for index, store in enumerate(stores):
        if isinstance(store, WindowStore):
            store.export(own, str(index), sparse=True)
        elif store.chunks:
            own.update(to_parcel(store.table(), str(index)))
    totals = [store.empty(store.slots) for store in stores]
    for parcel in link.all_gather(own):
        for index, total in enumerate(totals):
            if isinstance(total, WindowStore):
                total.add(total.imported(parcel, str(index)), None, NOW)
            elif chunk := from_parcel(parcel, str(index)):
                total.append([chunk], NOW, MismatchError)
    return dict(zip(map(id, stores), totals, strict=True))
