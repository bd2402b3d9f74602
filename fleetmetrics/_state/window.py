"""The last few updates, each kept apart. Nothing is ever subtracted, so nothing drifts."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Generic

from .._types import Array, Arrays
from .counter import Counter
from .packing import stack, unstack
from .part import Field, P, Part, export, fields


class Window(Field, Generic[P]):
    #: Set on a private copy: the updates as one state, which the ranks then reduce.
    collapsed: P | None = None
    _checker: P | None = None
    _checks = 0

    def __init__(self, template: P, size: int) -> None:
        self.template, self.size = template, size
        #: Oldest first. Each is exported arrays, or a function that repeats the update on a part.
        self.updates: deque[Arrays | Callable[[P], None]] = deque(maxlen=size)

    def checker(self) -> P:
        """A part that is never read. An update that it takes is safe to repeat later."""
        if self._checker is None:
            self._checker = self.template._clone(empty=True)
        self._checks = (self._checks + 1) % self.size
        if not self._checks:  # Rows and keys must not pile up. Counters may, and are costly to clear.
            for field in fields(self._checker):
                if not isinstance(field, Counter):
                    field._clear()
        return self._checker

    def total(self) -> P:
        return self._sum(*self.updates) if self.collapsed is None else self.collapsed

    def _sum(self, *updates: Arrays | Callable[[P], None] | None) -> P:
        total = self.template._clone(empty=True)
        for update in updates:
            if callable(update):
                update(total)
            elif update is not None:
                total._absorb(update, "")
        return total

    def _templates(self) -> list[Part]:
        return [self.template]

    def _clone(self, empty: bool = False) -> Window[P]:
        twin = Window(self.template, self.size)
        if not empty:
            twin.updates.extend(self.updates)
            twin._is_global = self._is_global
        return twin

    def _clear(self) -> None:
        self.updates.clear()
        self._is_global, self._checker = False, None

    def _is_empty(self) -> bool:
        return not self.updates

    def _export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        stack(arrays, path, [export(self._sum(update), sparse=True) for update in self.updates])

    def _absorb(self, arrays: Mapping[str, Array], path: str) -> None:
        newest_first = zip_longest(reversed(self.updates), reversed(unstack(arrays, path, self.size)))
        merged = [export(self._sum(*pair), sparse=True) for pair in newest_first]
        self.updates = deque(reversed(merged), maxlen=self.size)
