"""What every accumulator can do.

An accumulator holds the numbers of one field. Its leading axis is that of the slots: a plain metric has one slot, a
sliced one has one for each key, and error bars one for each fold. `add` serves merges in memory, ranks and files alike.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .._base.types import Array, Arrays
from .._inputs.keys import Keys
from .change import NOW, Change
from .packing import Stack, put, stack_of_one


class KeyUse(NamedTuple):
    """Keys that must fit with all the others that are used under the same name."""

    name: str
    keys: Keys
    limit: int


class Accumulator:
    slots: int

    def copy(self, change: Change = NOW, slots: int | None = None) -> Accumulator:
        """Give one that holds the same once `change` is committed, with empty slots added or dropped."""
        raise NotImplementedError

    def empty(self, slots: int | None = None) -> Accumulator:
        """Give an empty one of this kind: that of a plain metric, or one made for many `slots`."""
        raise NotImplementedError

    def add(self, other: Any, into: Array | None, change: Change) -> None:
        """Merge slot i of a like one into slot `into[i]`, or into slot i. A slot of -1 is left out."""
        raise NotImplementedError

    def become(self, other: Any, change: Change) -> None:
        """Take the contents of a like one, which must not be used again."""
        raise NotImplementedError

    def is_empty(self) -> bool:
        raise NotImplementedError

    def nbytes(self) -> int:
        raise NotImplementedError

    def split(self) -> Iterator[Accumulator]:
        """Yield each slot as the accumulator of a plain metric."""
        raise NotImplementedError

    def key_uses(self, name: str) -> Iterator[KeyUse]:
        return iter(())

    def to_stack(self, path: str) -> Stack:
        """Give the arrays of all slots, as a stat file holds them."""
        raise NotImplementedError

    def from_stack(self, stack: Stack, path: str, slots: int) -> Accumulator:
        """Give a new one of this kind. Arrays that do not fit raise MismatchError."""
        raise NotImplementedError

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        """Put the arrays of the one slot in `arrays`. They may share its memory. Sparse ones are flat."""
        for name, (data, lengths) in self.to_stack(path).items():
            if lengths[0] >= 0:
                put(arrays, name, data)

    def imported(self, arrays: Mapping[str, Array], path: str) -> Accumulator:
        """Give a new one of this kind, from what `export` gave."""
        return self.from_stack(stack_of_one(arrays, path), path, 1)

    def regrouped(self, into: Array | None, slots: int) -> Accumulator:
        """Give one in which slot j is the sum of the slots i whose `into[i]` is j."""
        total = self.empty(slots)
        total.add(self, into, NOW)
        return total
