"""Gives each key a slot, in the order in which the keys first come."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError, MismatchError
from .._base.types import Array, Arrays
from .._inputs.keys import Keys, numbered
from .change import Change
from .packing import pack_texts, put, take, unpack_texts

_NO_CACHE = np.full((1, 2), -1, np.int64)


class TooManyKeysError(InputError):
    def __init__(self, keys: int, limit: int) -> None:
        super().__init__(keys, limit)
        self.limit = limit

    def __str__(self) -> str:
        return (
            f"by would make {self.args[0]:,} slices, and the limit for this metric is {self.limit:,}. For the "
            "AUC of each user, use GroupedAUC. Otherwise use coarser keys, or raise the limit with "
            "Sliced(metric, max_keys=...)."
        )


def parts_of_key(key: object) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


class KeyTable:
    def __init__(self, columns: tuple[str, ...] = (), slots: dict[Any, int] | None = None) -> None:
        #: The names of the columns that the keys come from, once they are known.
        self.columns = columns
        self.slots = slots or {}
        self.cache = _NO_CACHE

    def copy(self) -> KeyTable:
        return KeyTable(self.columns, self.slots.copy())

    def as_keys(self) -> Keys:
        distinct = list(self.slots)
        return Keys(np.arange(len(distinct)), distinct, self.columns)

    def in_order(self) -> tuple[list[Any], list[int]]:
        """Give the keys in order, and their numbers."""
        keys = sorted(self.slots)
        return keys, list(map(self.slots.__getitem__, keys))

    def export(self, arrays: Arrays, path: str) -> None:
        """Put the keys in `arrays`, in order."""
        keys = sorted(self.slots)
        kinds = [type(part) is int for part in parts_of_key(keys[0])] if keys else [False]
        put(arrays, f"{path}:keys", pack_texts(str(part) for key in keys for part in parts_of_key(key)))
        put(arrays, f"{path}:integer_keys", np.array(kinds))
        if len(kinds) > 1:
            put(arrays, f"{path}:columns", pack_texts(self.columns))

    @classmethod
    def imported(cls, arrays: Mapping[str, Array], path: str) -> KeyTable:
        kinds = [int if is_integer else str for is_integer in take(arrays, f"{path}:integer_keys", "b")]
        texts = unpack_texts(take(arrays, f"{path}:keys", "u"))
        parts = [map(kind, texts[index :: len(kinds)]) for index, kind in enumerate(kinds)]
        keys: list[Any] = list(parts[0] if len(parts) == 1 else zip(*parts, strict=True))
        columns = tuple(unpack_texts(take(arrays, f"{path}:columns", "u"))) if len(kinds) > 1 else ()
        table = cls(columns, dict(zip(keys, range(len(keys)), strict=True)))
        if len(table.slots) != len(keys):
            raise MismatchError(f"The state has {len(table.slots)} keys for {len(keys)} slices.")
        return table

    def find(self, keys: Keys, limit: int, change: Change) -> tuple[Array, int]:
        """Give each row's slot, and the number of keys once `change` has added the new ones."""
        held = len(self.slots)
        if keys.distinct is not None:
            found, count = self._find_distinct(self._in_own_order(keys), limit, change)
            slot = found[keys.codes]
        else:
            slot, count = np.empty(len(keys.codes), np.int64), held
            if _kernels.active.recall_keys(self.cache, keys.codes, slot):
                rows = np.flatnonzero(slot < 0)
                codes, distinct = numbered(keys.codes[rows])
                found, count = self._find_distinct(distinct.tolist(), limit, change)
                slot[rows] = found[codes]
                self._remember(distinct[found < held], found[found < held])
        if keys.columns and not self.columns:
            change.do(setattr, self, "columns", keys.columns)
        return slot, count

    def _in_own_order(self, keys: Keys) -> list[Any]:
        distinct = keys.distinct or []
        if len(keys.columns) < 2 or not self.columns or keys.columns == self.columns:
            return distinct
        if sorted(keys.columns) != sorted(self.columns):
            raise InputError(f"by has the columns {keys.columns}, and these slices have {self.columns}.")
        order = [keys.columns.index(name) for name in self.columns]
        return [tuple(key[index] for index in order) for key in distinct]

    def _find_distinct(self, distinct: list[Any], limit: int, change: Change) -> tuple[Array, int]:
        held = len(self.slots)
        found = np.fromiter(map(self.slots.get, distinct, repeat(-1)), np.int64, len(distinct))
        places = np.flatnonzero(found < 0)
        if not len(places):
            return found, held
        new = [distinct[place] for place in places.tolist()]
        _require_alike(next(iter(self.slots), new[0]), new[0])
        if held + len(new) > limit:
            raise TooManyKeysError(held + len(new), limit)
        found[places] = np.arange(held, held + len(new))
        added = dict(zip(new, range(held, held + len(new)), strict=True))
        if _may_reallocate(self.slots, len(added)):
            change.do(setattr, self, "slots", self.slots | added)
        else:
            change.do(self.slots.update, added)
        return found, held + len(new)

    def _remember(self, keys: Array, slots: Array) -> None:
        if len(self.cache) < 4 * len(self.slots):  # Mostly empty, so that a look-up seldom takes two probes.
            self.cache = np.full((2 ** (4 * len(self.slots)).bit_length(), 2), -1, np.int64)
        if len(keys):
            _kernels.active.remember_keys(self.cache, keys, slots)


def _may_reallocate(held: dict[Any, int], added: int) -> bool:
    """A step must not need much memory, and a dict doubles when two thirds of a power of two are used."""
    return (3 * len(held) - 3).bit_length() != (3 * (len(held) + added) + 3).bit_length()


def _require_alike(held: object, new: object) -> None:
    if len(parts_of_key(held)) != len(parts_of_key(new)):
        raise InputError(
            f"by mixes keys such as {held!r} and {new!r}. Pass the same columns in every update."
        )
    for pair in zip(parts_of_key(held), parts_of_key(new), strict=True):
        if len(examples := {type(key): key for key in pair}) > 1:
            raise InputError(
                f"The keys mix integers such as {examples[int]} with strings such as {examples[str]!r}. "
                "Pass the same kind in every update and on every rank."
            )
