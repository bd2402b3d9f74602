"""The stores of a metric, with a slot for each key."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError, MismatchError
from .._inputs.keys import Keys
from .._types import Array, Arrays
from .change import NOW, Change
from .key_table import KeyTable, parts_of_key
from .packing import pack_texts, put, put_stack, take, take_stack, unpack_texts
from .store import KeyUse, Store, regrouped

#: The default limit on the memory of one `Sliced` or `Windowed`.
DEFAULT_BYTES = 8 * 2**30
#: About what a key costs in the table and its cache.
_KEY_BYTES = 200


class Limits(NamedTuple):
    keys: int
    nbytes: int


def too_large(what: str, nbytes: int, limit: int, cure: str) -> InputError:
    return InputError(
        f"{what} would hold {nbytes:,} bytes, and the limit is {limit:,}. {cure}, or raise it with max_bytes=."
    )


class SliceStore(Store):
    """Key k of this store's own slot s is slot k * slots + s of `inner`, which may have room for more keys."""

    def __init__(self, table: KeyTable, inner: Store, limits: Limits, slots: int = 1) -> None:
        self.table, self.inner, self.limits, self.slots = table, inner, limits, slots
        self.version = [0]

    def holding(self, table: KeyTable, inner: Store) -> SliceStore:
        return SliceStore(table, inner, self.limits, self.slots)

    def admit(self, keys: Keys, change: Change) -> tuple[Array, Store]:
        """Give the number of each row's key, and the inner store that has room for them all."""
        change.reads(self.version)
        number, count = self.table.find(keys, self.limits.keys, change)
        inner, nbytes = self.inner, self.inner.nbytes() + count * _KEY_BYTES
        needed = count * self.slots
        if needed > inner.slots:
            each = max(inner.empty(1).nbytes(), 1)
            nbytes += (needed - inner.slots) * each
        if nbytes > self.limits.nbytes:
            raise too_large(
                f"{count:,} slices", nbytes, self.limits.nbytes, "Use coarser keys or fewer buckets"
            )
        if needed > inner.slots:
            inner = inner.copy(NOW, needed + min(inner.slots, (self.limits.nbytes - nbytes) // each // 2))
            change.do(setattr, self, "inner", inner)
        change.writes(self.version)
        return number, inner

    def copy(self, change: Change = NOW, slots: int | None = None) -> SliceStore:
        change.reads(self.version)
        table = self.table.copy()
        return self.holding(table, self.inner.copy(change, len(table.slots) * self.slots))

    def empty(self, slots: int | None = None) -> SliceStore:
        return SliceStore(KeyTable(), self.inner.empty(0), self.limits, 1 if slots is None else slots)

    def add(self, other: SliceStore, into: Array | None, change: Change) -> None:
        if not other.table.slots:
            return
        number, inner = self.admit(other.table.as_keys(), change)
        own = np.arange(other.slots) if into is None else into
        slot = np.where(own < 0, -1, number[:, None] * self.slots + own)
        inner.add(other.inner, slot.reshape(-1), change)

    def become(self, other: SliceStore, change: Change) -> None:
        super().become(other, change)
        change.do(self.__dict__.update, {"table": other.table, "inner": other.inner})
        change.writes(self.version)

    def is_empty(self) -> bool:
        return not self.table.slots

    def nbytes(self) -> int:
        return self.inner.nbytes() + len(self.table.slots) * _KEY_BYTES

    def exact(self) -> Store:
        """Give the inner store with no spare slots."""
        needed = len(self.table.slots) * self.slots
        return self.inner if self.inner.slots == needed else self.inner.copy(NOW, needed)

    def sorted_keys(self) -> tuple[list[Any], list[int]]:
        """Give the keys in order, and their numbers."""
        keys = sorted(self.table.slots)
        return keys, list(map(self.table.slots.__getitem__, keys))

    def split(self) -> Iterator[Store]:
        for slot in range(self.slots):
            one = self.empty()
            one.add(self, np.where(np.arange(self.slots) == slot, 0, -1), NOW)
            yield one

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        yield KeyUse(path, self.table.as_keys(), self.limits.keys)

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        keys, numbers = self.sorted_keys()
        places = np.argsort(np.array(numbers, np.int64))[:, None] * self.slots + np.arange(self.slots)
        inner = regrouped(self.inner, places.reshape(-1), places.size)
        kinds = [type(part) is int for part in parts_of_key(keys[0])] if keys else [False]
        put(arrays, f"{path}:keys", pack_texts(str(part) for key in keys for part in parts_of_key(key)))
        put(arrays, f"{path}:integer_keys", np.array(kinds))
        if len(kinds) > 1:
            put(arrays, f"{path}:columns", pack_texts(self.table.columns))
        put_stack(arrays, path, inner.to_stack(""), places.size)

    def imported(self, arrays: Mapping[str, Array], path: str) -> SliceStore:
        stack, slots = take_stack(arrays, path, self.limits.keys * self.slots)
        kinds = [int if is_integer else str for is_integer in take(arrays, f"{path}:integer_keys", "b")]
        texts = unpack_texts(take(arrays, f"{path}:keys", "u"))
        parts = [map(kind, texts[index :: len(kinds)]) for index, kind in enumerate(kinds)]
        keys: list[Any] = list(parts[0] if len(parts) == 1 else zip(*parts, strict=True))
        count = slots // self.slots
        if len(set(keys)) != len(keys) or len(keys) * self.slots != slots:
            raise MismatchError(f"The state has {len(set(keys))} keys for {count} slices.")
        if not count:
            return self.empty(self.slots)
        if (nbytes := slots * self.inner.empty(1).nbytes()) > self.limits.nbytes:
            raise MismatchError(
                f"The state's slices claim {nbytes:,} bytes, past the limit of {self.limits.nbytes:,}."
            )
        columns = tuple(unpack_texts(take(arrays, f"{path}:columns", "u"))) if len(kinds) > 1 else ()
        table = KeyTable(columns, dict(zip(keys, range(count), strict=True)))
        return self.holding(table, self.inner.from_stack(stack, "", slots))

    def mapped(self, function: Callable[[Store], Store | None]) -> Store:
        found = function(self)
        return self.holding(self.table, self.inner.mapped(function)) if found is None else found

    def inner_stores(self) -> list[Store]:
        return [self.inner]
