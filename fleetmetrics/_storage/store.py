"""A store: named accumulators that share their slots.

A plain metric has one store. A wrapper has one for all that it holds of all rows, and one more for each `Sliced`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import InputError, MismatchError
from .._base.paths import join
from .._base.types import Array, Arrays
from .._inputs.keys import Keys
from .accumulator import Accumulator, KeyUse
from .change import NOW, Change, atomically
from .key_table import KeyTable
from .origin import Origin
from .packing import Stack, put, put_stack, take_stack

#: The default limit on the memory of one `Sliced` or `Windowed`.
DEFAULT_BYTES = 8 * 2**30
#: About what a key costs in the table and its cache.
KEY_BYTES = 200


class Limits(NamedTuple):
    keys: int = 1_000_000
    nbytes: int = DEFAULT_BYTES


def too_large(what: str, nbytes: int, limit: int, cure: str) -> InputError:
    return InputError(
        f"{what} would hold {nbytes:,} bytes, and the limit is {limit:,}. {cure}, or raise it with max_bytes=."
    )


class Store:
    """Fold f of key k is slot k * width + f. The accumulators of a store with keys may have room for more keys."""

    def __init__(
        self,
        accumulators: dict[str, Any],
        width: int | None = None,
        keys: KeyTable | None = None,
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        self.accumulators, self.keys, self.limits = accumulators, keys, limits
        #: Whether it has one slot, in the form that a plain metric keeps: histograms are then whole.
        self.is_plain = width is None
        self.width = 1 if width is None else width
        self.version = [0]
        self._selections: dict[tuple[str, tuple[str, ...]], dict[str, Any]] = {}

    @cached_property
    def origin(self) -> Origin:
        return Origin()

    @property
    def slots(self) -> int:
        return self.width if self.keys is None else len(self.keys.slots) * self.width

    def holding(self, accumulators: dict[str, Any], keys: KeyTable | None = None) -> Store:
        return Store(accumulators, None if self.is_plain else self.width, keys or self.keys, self.limits)

    def select(self, prefix: str, names: tuple[str, ...]) -> dict[str, Any]:
        """Give one metric's accumulators, by the names of its fields."""
        if (found := self._selections.get((prefix, names))) is None:
            found = self._selections[prefix, names] = {n: self.accumulators[join(prefix, n)] for n in names}
        return found

    def empty(self, width: int | None = None) -> Store:
        """Give an empty store like this one, or with this many slots for each key."""
        width = width if width is not None or self.is_plain else self.width
        keys = None if self.keys is None else KeyTable()
        slots = width if keys is None else 0
        return Store(
            {n: each.empty(slots) for n, each in self.accumulators.items()}, width, keys, self.limits
        )

    def copy(self, change: Change = NOW) -> Store:
        """Give a store that holds the same once `change` is committed, with no spare room."""
        change.reads(self.version)
        keys = None if self.keys is None else self.keys.copy()
        slots = None if keys is None else len(keys.slots) * self.width
        return self.holding({n: each.copy(change, slots) for n, each in self.accumulators.items()}, keys)

    def total(self) -> Store:
        """A window gives the sum of its updates here."""
        return self

    def admit(self, keys: Keys, change: Change) -> Array:
        """Give the number of each row's key, and make room for the new ones."""
        assert self.keys is not None
        change.reads(self.version)
        number, count = self.keys.find(keys, self.limits.keys, change)
        room = next(iter(self.accumulators.values())).slots
        nbytes = self.nbytes() + (count - len(self.keys.slots)) * KEY_BYTES
        if count * self.width > room:
            each = max(self.bytes_a_slot, 1)
            nbytes += (count * self.width - room) * each
            if nbytes <= self.limits.nbytes:
                spare = min(room, (self.limits.nbytes - nbytes) // each // 2)
                # More room changes no contents, so it is made now. `change` is then out of date, and is staged again.
                atomically(partial(self._grow, count * self.width + spare))
        if nbytes > self.limits.nbytes:
            raise too_large(
                f"{count:,} slices", nbytes, self.limits.nbytes, "Use coarser keys or fewer buckets"
            )
        change.writes(self.version)
        return number

    @cached_property
    def bytes_a_slot(self) -> int:
        return sum(each.empty(1).nbytes() for each in self.accumulators.values())

    def _grow(self, slots: int, change: Change) -> None:
        change.reads(self.version)
        for each in self.accumulators.values():
            each.become(each.copy(NOW, max(slots, each.slots)), change)
        change.writes(self.version)

    def add(self, other: Store, change: Change, into: Array | None = None, prefix: str = "") -> None:
        """Merge in a like store, or under a prefix one metric's. Its slot i of each key goes to `into[i]`, or i."""
        if other.keys is not None:
            if not other.keys.slots:
                return
            own = np.arange(other.width) if into is None else into
            number = self.admit(other.keys.as_keys(), change)
            into = np.where(own < 0, -1, number[:, None] * self.width + own).reshape(-1)
        for name, each in other.accumulators.items():
            self.accumulators[join(prefix, name)].add(each, into, change)

    def follow(self, later: Store, change: Change) -> None:
        """Add later updates. Only a window tells that from a merge."""
        self.add(later, change)

    def become(self, other: Store, change: Change) -> None:
        """Take the contents of a like store, which must not be used again. Users' metrics hold on to this one."""
        for name, each in self.accumulators.items():
            each.become(other.accumulators[name], change)
        change.do(setattr, self, "keys", other.keys)
        change.writes(self.version)

    def regrouped(self, into: Array, keys: KeyTable) -> Store:
        """Give a store with other keys, in which key i of this one has the number `into[i]`, or none for -1."""
        slots = np.where(into[:, None] < 0, -1, into[:, None] * self.width + np.arange(self.width)).reshape(
            -1
        )
        count = len(keys.slots) * self.width
        if (into == np.arange(len(into))).all():
            return self.holding({n: each.copy(NOW, count) for n, each in self.accumulators.items()}, keys)
        return self.holding({n: each.regrouped(slots, count) for n, each in self.accumulators.items()}, keys)

    def split(self) -> Iterator[Store]:
        """Yield each slot as the store of a plain metric."""
        each = zip(repeat(None, self.slots), *(a.split() for a in self.accumulators.values()), strict=False)
        return (Store(dict(zip(self.accumulators, own, strict=True))) for _, *own in each)

    def is_empty(self) -> bool:
        if self.keys is not None:
            return not self.keys.slots
        return all(each.is_empty() for each in self.accumulators.values())

    def has_sums(self) -> bool:
        """Whether it holds anything that would be wrong if it counted twice, as a maximum would not."""
        only_extremes = {getattr(each, "rule", "sum") for each in self.accumulators.values()} in (
            {"max"},
            {"min"},
        )
        return not only_extremes and not self.is_empty()

    def nbytes(self) -> int:
        keys = 0 if self.keys is None else len(self.keys.slots) * KEY_BYTES
        return keys + sum([each.nbytes() for each in self.accumulators.values()])

    def key_uses(self) -> Iterator[KeyUse]:
        if self.keys is not None:
            yield KeyUse("", self.keys.as_keys(), self.limits.keys)
        for name, each in self.accumulators.items():
            yield from each.key_uses(name)

    def export(self, arrays: Arrays, path: str, sparse: bool = False) -> None:
        """Put the arrays in `arrays`, as a stat file holds them. They may share this store's memory."""
        if self.keys is None and self.width == 1:
            for name, each in self.accumulators.items():
                each.export(arrays, join(path, name), sparse)
            return
        store = self
        if self.keys is not None:
            self.keys.export(arrays, path)
            store = self.regrouped(np.argsort(np.array(self.keys.in_order()[1], np.int64)), self.keys)
        stack: Stack = {}
        for name, each in store.accumulators.items():
            for array_name, array in each.to_stack(name).items():
                put(stack, array_name, array)
        put_stack(arrays, path, stack, self.slots)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Store:
        """Give a new store like this one, from what `export` gave. Arrays that do not fit raise MismatchError."""
        if self.keys is None and self.width == 1:
            return self.holding({n: a.imported(arrays, join(path, n)) for n, a in self.accumulators.items()})
        stack, slots = take_stack(arrays, path, self.width * (1 if self.keys is None else self.limits.keys))
        loaded = self.holding({}, None if self.keys is None else KeyTable.imported(arrays, path))
        if slots != loaded.slots:
            raise MismatchError(
                f"The state has {slots} folds, and this metric has {self.width}."
                if loaded.keys is None
                else f"The state has {len(loaded.keys.slots)} keys for {slots // self.width} slices."
            )
        if not slots:
            return self.empty()
        if (nbytes := slots * self.bytes_a_slot) > self.limits.nbytes:
            raise MismatchError(
                f"The state's slices claim {nbytes:,} bytes, past the limit of {self.limits.nbytes:,}."
            )
        loaded.accumulators.update({n: a.from_stack(stack, n, slots) for n, a in self.accumulators.items()})
        return loaded


def side_by_side(stores: Sequence[tuple[str, Store]]) -> Store:
    """Give one empty store with the accumulators of several plain ones, each under its path."""
    accumulators: dict[str, Accumulator] = {}
    for path, store in stores:
        for name, each in store.accumulators.items():
            put(accumulators, join(path, name), each.empty())
    return Store(accumulators)
