"""The last few updates of one store, each kept apart. Nothing is ever subtracted, so nothing drifts."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from .._base.errors import InputError
from .._base.types import Array, Arrays
from .accumulator import KeyUse
from .addition import Addition
from .change import NOW, Change
from .key_table import KeyTable
from .packing import put_stack, stacked, take, take_stack, unstacked
from .store import KEY_BYTES, Store, too_large

#: About what Python needs to hold one more update. native.h has it too.
_UPDATE_BYTES = 100
#: An update is kept as its rows' terms up to this size, and up to that of a store. A larger one is summed.
_SMALL_BYTES, _SLICED_BYTES = 4096, 2**20
#: A sum is kept for later reads only if the window is this many times as large.
_SUM_IS_SMALLER_BY = 4
#: Each update would hold sums by unit of its own, so a window of more rows than this makes do with the folds.
_MOST_UNIT_ROWS = 100_000


class Update(NamedTuple):
    rows: Addition | Store
    nbytes: int


class Window(Store):
    """It has no accumulators of its own. `total` gives them."""

    def __init__(self, template: Store, inner_path: str, size: int, most_bytes: int) -> None:
        """`inner_path` is where the template's arrays stand within each update of a stat file."""
        super().__init__({})
        self.template, self.inner_path, self.size, self.most_bytes = template, inner_path, size, most_bytes
        #: Oldest first. They never change, so copies share them.
        self.updates: deque[Update] = deque(maxlen=size)
        #: How many updates there have been. Error bars need it to number rows that have no unit.
        self.appended = 0
        self.held_bytes = 0
        #: The sum of a run of updates, with the last of them and their number. Copies share this list.
        self._middle: list[tuple[Update, int, Update]] = []
        #: The keys of the updates, and perhaps of earlier ones. None until an update with keys needs them.
        self._keys: dict[str, KeyTable] | None = None
        self._summed_from: int | None = None
        #: When `appended` reaches this, every row that the origin's marks stand for has left.
        self._marked_until = size

    def _with(self, updates: Iterable[Update], appended: int) -> Window:
        twin = self.empty()
        twin.updates.extend(updates)
        twin.appended, twin.held_bytes = appended, sum(each.nbytes for each in twin.updates)
        twin._marked_until = appended + self.size
        return twin

    def drop_old_marks(self) -> None:
        """Call it before marks are read or given."""
        if not self.origin.marks or self.appended >= self._marked_until:
            self.origin.marks, self._marked_until = frozenset(), self.appended + self.size

    def with_each_update(self, changed: Callable[[Store], Store]) -> Window:
        return self._with(
            (self._compact(changed(self._sum([each.rows]))) for each in self.updates), self.appended
        )

    def _sum(self, updates: Iterable[Addition | Store]) -> Store:
        total = self.template.empty()
        for rows in updates:
            if isinstance(rows, Store):
                total.add(rows, NOW)
            else:
                rows.stage(total, NOW)
        return total

    def _compact(self, *updates: Addition | Store) -> Update:
        """Add updates up, and keep only the cells that they touch."""
        compact = self.template.empty(self.template.width)
        compact.add(self._sum(updates), NOW)
        return Update(compact, compact.nbytes() + _UPDATE_BYTES)

    def most_kept(self) -> int:
        """The most bytes of an update that is kept as its rows."""
        if self._summed_from is None:
            small = _SMALL_BYTES if self.template.keys is None else _SLICED_BYTES
            self._summed_from = max(self.template.nbytes(), small)
        return self._summed_from

    def _to_keep(self, addition: Addition) -> Update:
        if addition.units and len(addition.units.numbers) * self.size > _MOST_UNIT_ROWS:
            addition = addition._replace(units=None)
        if (kept := addition.kept()) is None:
            return self._compact(addition)
        update = Update(kept, kept.nbytes() + _UPDATE_BYTES)
        if update.nbytes <= self.most_kept():
            return update
        return min(update, self._compact(kept), key=lambda each: each.nbytes)

    def append(self, addition: Addition, change: Change) -> int:
        """Gives the bytes that the window will then hold."""
        update = self._to_keep(addition)
        change.reads(self.version)
        is_full = len(self.updates) == self.size
        nbytes = self.held_bytes + update.nbytes - (self.updates[0].nbytes if is_full else 0)
        if uses := list(self._key_uses(update)):
            self._admit_keys(uses, int(is_full), change)
        change.do(self.updates.append, update)
        change.do(self.__dict__.update, {"held_bytes": nbytes, "appended": self.appended + 1})
        change.writes(self.version)
        return nbytes

    def require_room(self, nbytes: int) -> None:
        if nbytes > self.most_bytes:
            raise too_large("The window", nbytes, self.most_bytes, "Use a smaller size")

    def _key_uses(self, update: Update) -> Iterator[KeyUse]:
        rows = update.rows
        return rows.key_uses() if isinstance(rows, Store) else rows.key_uses(self.template.limits.keys)

    def _admit_keys(self, uses: list[KeyUse], leaving: int, change: Change) -> None:
        """Refuse keys that would not fit with those of the updates that stay."""
        held = self._keys
        if held is not None and sum(len(each.slots) for each in held.values()) * KEY_BYTES <= max(
            self.held_bytes, 2**22
        ):
            try:
                return _admit(held, uses, change)
            except InputError:
                pass  # The keys in the way may all have left the window.
        tables = self._keys_of(islice(list(self.updates), leaving, None))
        _admit(tables, uses, NOW)
        change.do(setattr, self, "_keys", tables)

    def _keys_of(self, updates: Iterable[Update]) -> dict[str, KeyTable]:
        tables: dict[str, KeyTable] = {}
        for update in updates:
            _admit(tables, self._key_uses(update), NOW)
        return tables

    def total(self) -> Store:
        """Most of a long window stays for the next few updates, so its sum serves the reads until then."""
        updates, stride = list(self.updates), math.isqrt(self.size)
        if len(updates) >= 4 * stride and self.held_bytes > _SUM_IS_SMALLER_BY * self.template.nbytes():
            start = (len(updates) - self.appended) % stride
            middle = slice(start, start + (len(updates) // stride - 1) * stride)
            updates[middle] = [self._sum_of_middle(updates[middle])]
        total = self._sum([update.rows for update in updates])
        return total if total.keys is None else total.copy()

    def _sum_of_middle(self, updates: list[Update]) -> Update:
        for last, count, known in self._middle:
            if last is updates[-1] and count == len(updates):
                return known
        total = self._sum([update.rows for update in updates])
        found = Update(total, total.nbytes())
        is_small = _SUM_IS_SMALLER_BY * found.nbytes <= self.held_bytes
        self._middle[:] = [(updates[-1], len(updates), found)] if is_small else []
        return found

    def empty(self, width: int | None = None) -> Window:
        return Window(self.template, self.inner_path, self.size, self.most_bytes)

    def copy(self, change: Change = NOW) -> Window:
        change.reads(self.version)
        twin = self.empty()
        twin.become(self, NOW)
        return twin

    def add(self, other: Store, change: Change, into: Array | None = None, prefix: str = "") -> None:
        """Windows merge with their newest updates aligned."""
        assert isinstance(other, Window)
        change.reads(self.version)
        pairs = zip_longest(reversed(self.updates.copy()), reversed(other.updates))
        with np.errstate(over="ignore"):  # The figures refuse such sums, with the cause.
            newest_first = [self._compact(a.rows, b.rows) if a and b else a or b for a, b in pairs]
        self._become_checked(self._with(reversed(newest_first), max(self.appended, other.appended)), change)

    def follow(self, later: Store, change: Change) -> None:
        assert isinstance(later, Window)
        change.reads(self.version)
        self._become_checked(
            self._with([*self.updates, *later.updates], self.appended + later.appended), change
        )

    def _become_checked(self, other: Window, change: Change) -> None:
        self.require_room(other.nbytes())
        self._keys_of(other.updates)
        self.become(other, change)

    def become(self, other: Store, change: Change) -> None:
        assert isinstance(other, Window)
        shared = {name: getattr(other, name) for name in ("held_bytes", "appended", "_middle")}
        shared["_marked_until"] = other.appended + self.size
        change.do(self.__dict__.update, {**shared, "updates": other.updates.copy(), "_keys": None})
        change.writes(self.version)

    def is_empty(self) -> bool:
        return not self.updates

    def nbytes(self) -> int:
        return self.held_bytes

    def export(self, arrays: Arrays, path: str, sparse: bool = False) -> None:
        """The windows of one `Windowed` have one path, and each adds its arrays to the same stack."""
        items: list[Arrays] = [{} for _ in self.updates]
        for item, (rows, _) in zip(items, self.updates, strict=True):
            (rows if isinstance(rows, Store) else self._sum([rows])).export(
                item, self.inner_path, sparse=True
            )
        arrays.pop(f"{path}:items", None)
        put_stack(arrays, path, stacked(items), len(items))
        if self.template.width > 1:
            arrays[f"{path}:updates"] = np.array([self.appended], np.int64)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Window:
        compact = self.template.empty(self.template.width)
        stores = [
            compact.imported(item, self.inner_path)
            for item in unstacked(*take_stack(arrays, path, self.size))
        ]
        is_counted = f"{path}:updates" in arrays
        appended = int(take(arrays, f"{path}:updates", "i", (1,))[0]) if is_counted else len(stores)
        return self._with((Update(each, each.nbytes() + _UPDATE_BYTES) for each in stores), appended)


def _admit(tables: dict[str, KeyTable], uses: Iterable[KeyUse], change: Change) -> None:
    for name, keys, limit in uses:
        tables.setdefault(name, KeyTable()).find(keys, limit, change)
