"""The last few updates, each kept apart. Nothing is ever subtracted, so nothing drifts."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, zip_longest
from typing import Any

from .._errors import InputError
from .._types import Array, Arrays
from .change import NOW, Change
from .delta import Delta, Whole
from .key_table import KeyTable
from .packing import put_stack, stacked, take_stack, unstacked
from .slices import too_large
from .store import KeyUse, Store, export

#: About what Python needs to hold one more update.
_UPDATE_BYTES = 100
#: A sum is kept for later reads only if the window is this many times as large.
_SUM_IS_SMALLER_BY = 4


def _admit(tables: dict[str, KeyTable], uses: Iterable[KeyUse], change: Change) -> None:
    for path, keys, limit in uses:
        tables.setdefault(path, KeyTable()).find(keys, limit, change)


class WindowStore(Store):
    def __init__(self, template: Store, size: int, most_bytes: int) -> None:
        self.template, self.size, self.most_bytes = template, size, most_bytes
        self.version = [0]
        #: Oldest first. They never change, so copies share them.
        self.updates: deque[Delta] = deque(maxlen=size)
        self._nbytes = self._appended = 0
        #: The sum of a run of updates, with the last of them and their number. Copies share this list.
        self._middle: list[tuple[Delta, int, Whole]] = []
        #: The keys of the updates, and perhaps of earlier ones. None until an update with keys needs them.
        self._keys: dict[str, KeyTable] | None = None

    def holding(self, updates: Iterable[Delta]) -> WindowStore:
        twin = self.empty()
        twin.updates.extend(updates)
        twin.measure()
        return twin

    def measure(self) -> None:
        self._nbytes = sum(update.nbytes() + _UPDATE_BYTES for update in self.updates)

    def append(self, update: Delta, change: Change) -> None:
        change.reads(self.version)
        is_full = len(self.updates) == self.size
        nbytes = self._nbytes + update.nbytes() + (-self.updates[0].nbytes() if is_full else _UPDATE_BYTES)
        self._require_room(nbytes)
        if uses := list(update.key_uses("")):
            self._admit_keys(uses, int(is_full), change)
        change.do(self.updates.append, update)
        change.do(self.__dict__.update, {"_nbytes": nbytes, "_appended": self._appended + 1})
        change.writes(self.version)

    def _require_room(self, nbytes: int) -> None:
        if nbytes > self.most_bytes:
            raise too_large("The window", nbytes, self.most_bytes, "Use a smaller size")

    def _admit_keys(self, uses: list[KeyUse], leaving: int, change: Change) -> None:
        """Refuse keys that would not fit with those of the updates that stay."""
        held = self._keys
        if held is not None and sum(len(table.slots) for table in held.values()) * 200 <= max(
            self._nbytes, 2**22
        ):
            try:
                _admit(held, uses, change)
            except InputError:
                pass  # The keys in the way may all have left the window.
            else:
                return
        tables: dict[str, KeyTable] = {}
        for update in islice(list(self.updates), leaving, None):
            _admit(tables, update.key_uses(""), NOW)
        _admit(tables, uses, NOW)
        change.do(setattr, self, "_keys", tables)

    def total(self) -> Store:
        """Most of a long window stays for the next few updates, so its sum serves the reads until then."""
        updates, stride = list(self.updates), math.isqrt(self.size)
        if len(updates) >= 4 * stride and self._nbytes > _SUM_IS_SMALLER_BY * self.template.nbytes():
            start = (len(updates) - self._appended) % stride
            middle = slice(start, start + (len(updates) // stride - 1) * stride)
            updates[middle] = [self._sum_of_middle(updates[middle])]
        return self._sum(updates)

    def _sum(self, updates: list[Delta]) -> Store:
        total = self.template.empty()
        for update in updates:
            update.stage(total, None, NOW)
        return total

    def _sum_of_middle(self, updates: list[Delta]) -> Whole:
        for last, count, known in self._middle:
            if last is updates[-1] and count == len(updates):
                return known
        found = Whole(self._sum(updates))
        is_small = _SUM_IS_SMALLER_BY * found.nbytes() <= self._nbytes
        self._middle[:] = [(updates[-1], len(updates), found)] if is_small else []
        return found

    def copy(self, change: Change = NOW, slots: int | None = None) -> WindowStore:
        change.reads(self.version)
        twin = self.empty()
        twin.become(self, NOW)
        return twin

    def empty(self, slots: int | None = None) -> WindowStore:
        return WindowStore(self.template, self.size, self.most_bytes)

    def add(self, other: WindowStore, into: Array | None, change: Change) -> None:
        """Windows merge with their newest updates aligned."""
        change.reads(self.version)
        pairs = zip_longest(reversed(self.updates.copy()), reversed(other.updates))
        newest_first = [Whole.of(self.template, a, b) if a and b else a or b for a, b in pairs]
        merged, tables = self.holding(reversed(newest_first)), dict[str, KeyTable]()
        self._require_room(merged.nbytes())
        for update in merged.updates:
            _admit(tables, update.key_uses(""), NOW)
        self._take(merged, change)

    def followed_by(self, later: WindowStore) -> WindowStore:
        return self.holding([*self.updates, *later.updates])

    def become(self, other: WindowStore, change: Change) -> None:
        super().become(other, change)
        self._take(other, change)

    def _take(self, other: WindowStore, change: Change) -> None:
        shared = {name: getattr(other, name) for name in ("_nbytes", "_appended", "_middle")}
        change.do(self.__dict__.update, {**shared, "updates": other.updates.copy(), "_keys": None})
        change.writes(self.version)

    def is_empty(self) -> bool:
        return not self.updates

    def nbytes(self) -> int:
        return self._nbytes

    def split(self) -> Iterator[Store]:
        yield self.copy()

    def _as_stores(self) -> list[Whole]:
        return [each if isinstance(each, Whole) else Whole.of(self.template, each) for each in self.updates]

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        items = [export(update.store, sparse=True) for update in self._as_stores()]
        put_stack(arrays, path, stacked(items), len(items))

    def imported(self, arrays: Mapping[str, Array], path: str) -> WindowStore:
        compact = self.template.empty(1)
        items = unstacked(*take_stack(arrays, path, self.size))
        return self.holding(Whole(compact.imported(item, "")) for item in items)

    def __getstate__(self) -> dict[str, Any]:
        """A kernel's tally cannot be pickled."""
        return {**self.holding(self._as_stores()).__dict__, "provenance": self.provenance}
