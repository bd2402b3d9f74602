"""One state for each key."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Generic

import numpy as np

from .._errors import InputError, MismatchError
from .._types import Array, Arrays
from .packing import pack_texts, stack, unpack_texts, unstack
from .part import Field, P, Part, export, put, take

Key = int | str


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


class Keyed(Field, Generic[P]):
    def __init__(self, template: P, most: int) -> None:
        self.template, self.most = template, most
        self.members: dict[Key, P] = {}

    def new_keys(self, keys: Collection[Key]) -> list[Key]:
        """Give the keys that have no member yet, or raise if they cannot all have one."""
        new = [key for key in keys if key not in self.members]
        if not new:
            return new
        examples = {type(key): key for key in (*new, next(iter(self.members), new[0]))}
        if len(examples) > 1:
            raise InputError(
                f"by mixes integers such as {examples[int]} with strings such as {examples[str]!r}. "
                "Pass the same kind in every update and on every rank."
            )
        if len(self.members) + len(new) > self.most:
            raise TooManyKeysError(len(self.members) + len(new), self.most)
        return new

    def add(self, keys: Collection[Key]) -> None:
        self.members.update({key: self.template._clone(empty=True) for key in self.new_keys(keys)})

    def in_order(self) -> list[tuple[Key, P]]:
        return [(key, self.members[key]) for key in sorted(self.members)]

    def _templates(self) -> list[Part]:
        return [self.template]

    def _clone(self, empty: bool = False) -> Keyed[P]:
        twin = Keyed(self.template, self.most)
        if not empty:
            twin.members = {key: member._clone() for key, member in self.members.items()}
            twin._is_global = self._is_global
        return twin

    def _clear(self) -> None:
        self.members, self._is_global = {}, False

    def _is_empty(self) -> bool:
        return not self.members

    def _nbytes(self) -> int:
        return len(self.members) * self.template._nbytes()

    def _export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        members = self.in_order()
        put(arrays, f"{path}:keys", pack_texts(str(key) for key, _ in members))
        put(arrays, f"{path}:integer_keys", np.array([any(type(key) is int for key, _ in members)]))
        stack(arrays, path, [export(member, sparse=True) for _, member in members])

    def _absorb(self, arrays: Mapping[str, Array], path: str) -> None:
        kind = int if take(arrays, f"{path}:integer_keys", "b", (1,))[0] else str
        keys: list[Key] = [kind(text) for text in unpack_texts(take(arrays, f"{path}:keys", "u"))]
        items = unstack(arrays, path, self.most)
        if len(keys) != len(items):
            raise MismatchError(f"The state has {len(keys)} keys for {len(items)} slices.")
        self.add(keys)
        for key, item in zip(keys, items, strict=True):
            self.members[key]._absorb(item, "")
