"""The columns of one call, as the user gave them. Each is converted at most once, however many metrics read it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from .._base.types import Array
from .arrays import read_numbers
from .given import Given
from .keys import KeyColumn, key_column
from .shapes import Shape

T = TypeVar("T")


class Demand(NamedTuple):
    """What a wrapper asks of the rows: that they fit a column of its own, and have a value in it."""

    name: str
    shape: Shape
    #: Marks the rows that lack a value, if any does.
    missing: Array | None
    shown: Callable[[int], str]
    #: Marks those of them that are masked, and so are padding.
    masked: Array | None = None


class Batch:
    def __init__(self, given: dict[str, object], demands: tuple[Demand, ...] = ()) -> None:
        self.given, self.demands = given, demands
        self._found: dict[Hashable, Any] = {}
        self._rows: dict[Hashable, Any] = {}
        #: It is not empty once some metric has found weights whose sum may pass float64's range.
        self.huge_weights: list[bool] = []

    def once(self, key: Hashable, find: Callable[..., T], *arguments: object) -> T:
        """Give what `find` gave the first time that this key was asked for."""
        if key not in self._found:
            self._found[key] = find(*arguments)
        found: T = self._found[key]
        return found

    def offer(self, key: Hashable, found: object) -> None:
        """Let what was found for another key serve this one too."""
        self._found.setdefault(key, found)

    def rows_once(self, key: Hashable, check: Callable[..., T], *arguments: object) -> T:
        """As `once`, for rows. They keep a twin of this batch, since a cycle would keep its columns alive."""
        if key not in self._rows:
            self._rows[key] = check(self._twin(self.demands, {}), *arguments)
        rows: T = self._rows[key]
        return rows

    def _twin(self, demands: tuple[Demand, ...], rows: dict[Hashable, Any]) -> Batch:
        twin = Batch(self.given, demands)
        twin._found, twin._rows, twin.huge_weights = self._found, rows, self.huge_weights
        return twin

    def numbers(self, name: str) -> Array:
        """Give a column's values. Its masked elements and missing integers are known only to `gaps`."""
        return self.with_gaps(name).values

    def with_gaps(self, name: str) -> Given:
        return self.once(name, read_numbers, self.given[name], name)

    def has_read(self, name: str) -> bool:
        return name in self._found

    def gaps(self, name: str) -> Given | None:
        """Give a column that has gaps. One that was read in place, with no conversion, has none."""
        given: Given | None = self._found.get(name)
        return given if given is not None and given.has_gaps else None

    def keys(self, name: str) -> KeyColumn:
        return self.once(("keys", name), key_column, self.given[name], name)

    def demanding(self, demands: list[Demand]) -> Batch:
        """Give the same columns, for metrics inside a wrapper."""
        return self._twin((*self.demands, *demands), self._rows)

    def replacing(self, columns: dict[str, object]) -> Batch:
        """Give a batch with other values in some columns. None takes a column away."""
        given = {name: value for name, value in {**self.given, **columns}.items() if value is not None}
        other = Batch(given, self.demands)
        other.huge_weights = self.huge_weights
        return other
