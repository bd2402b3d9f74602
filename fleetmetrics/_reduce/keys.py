"""Gives every rank the same slot for each key."""

from __future__ import annotations

import numpy as np

from .._base.errors import InputError, MismatchError
from .._base.marks import new_mark
from .._base.types import Array
from .._inputs.keys import Keys
from .._storage.change import NOW
from .._storage.key_table import KeyTable
from .._storage.store import Store
from .._transport import wire
from .._transport.link import Link


class AgreedKeys:
    """The keys that the ranks last agreed on. While no rank has another, they need not be exchanged again."""

    def __init__(self) -> None:
        #: A number that is the same on the ranks that agreed together, and a table for each store that has keys.
        self._known: tuple[int, list[KeyTable]] = 0, []

    def claim(self, stores: list[Store]) -> tuple[int, int]:
        """Give what this rank adds to the call's header: the agreement's number, and 1 if it has other keys."""
        number, tables = self._known
        own = [store.keys for store in stores if store.keys is not None]
        is_covered = len(own) == len(tables) and all(
            a.slots.keys() <= b.slots.keys() and a.columns in ((), b.columns)
            for a, b in zip(own, tables, strict=True)
        )
        return number, not is_covered

    def aligned(
        self, stores: list[Store], claims: tuple[float, float], link: Link
    ) -> tuple[list[Store], list[Array]]:
        """Also gives, for each store that has keys, a 1 for each key that this rank has. `claims` is their sum."""
        keyed = [(store, store.keys) for store in stores if store.keys is not None]
        if not keyed:
            return stores, []
        number, tables = self._known
        if claims[1] or claims[0] != number * link.size:
            self._known = number, tables = _exchange(keyed, link)
        aligned, present = {}, []
        for (store, keys), table in zip(keyed, tables, strict=True):
            into = table.find(keys.as_keys(), store.limits.keys, NOW)[0]
            aligned[store] = store.regrouped(into, table)
            present.append(np.bincount(into, minlength=len(table.slots)).astype(np.float64))
        return [aligned.get(store, store) for store in stores], present

    def without_absent(self, stores: list[Store], present: list[Array]) -> list[Store]:
        """Drop the keys that no rank has any more, as after a reset."""
        if all(each.all() for each in present):
            return stores
        found, counts = [], iter(present)
        for store in stores:
            if store.keys is not None:
                is_kept = next(counts) > 0
                kept = [key for key, keeps in zip(store.keys.slots, is_kept.tolist(), strict=True) if keeps]
                table = KeyTable(store.keys.columns, dict(zip(kept, range(len(kept)), strict=True)))
                store = store.regrouped(np.where(is_kept, is_kept.cumsum() - 1, -1), table)
            found.append(store)
        # Keys that come and go stay agreed, but stale ones must not pile up.
        if any(2 * np.count_nonzero(each) < len(each) for each in present):
            self._known = self._known[0] + 1, [store.keys for store in found if store.keys is not None]
        return found


def _exchange(keyed: list[tuple[Store, KeyTable]], link: Link) -> tuple[int, list[KeyTable]]:
    own = [new_mark() >> 33, [(list(keys.slots), keys.columns) for _, keys in keyed]]
    everyones = [wire.to_json(parcel) for parcel in link.all_gather(wire.from_json(own))]
    tables = [KeyTable() for _ in keyed]
    try:
        for _, of_rank in everyones:
            for table, (store, _), (keys, columns) in zip(tables, keyed, of_rank, strict=True):
                distinct = list(map(tuple, keys)) if keys and isinstance(keys[0], list) else keys
                table.find(Keys(np.empty(0, np.int64), distinct, tuple(columns)), store.limits.keys, NOW)
    except InputError as error:
        raise MismatchError(f"The ranks' keys cannot be joined: {error}") from None
    return everyones[0][0], tables
