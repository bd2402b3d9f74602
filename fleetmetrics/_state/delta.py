"""A checked batch, ready to be added to a store. It depends on no state, so it can also be kept for later."""

from __future__ import annotations

from collections.abc import Iterator

from .._inputs.slots import Slots
from .._types import Array
from .change import NOW, Change
from .packing import join
from .store import Branch, KeyUse, Store


class Delta:
    def stage(self, store: Store, slots: Slots | None, change: Change) -> None:
        """List the steps that add each row to its slot, or all rows to a plain metric's store."""
        raise NotImplementedError

    def touched(self, shape: tuple[int, ...]) -> Array | None:
        """Mark the rows that are not padding, flat, for a column of keys of this shape. None means all."""
        return None

    def kept(self, for_slots: bool) -> Delta | None:
        """Give the same with no view of the user's arrays, or None if only a store can hold it."""
        return None

    def nbytes(self) -> int:
        """What a kept delta holds."""
        raise NotImplementedError

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return iter(())


class Whole(Delta):
    """The contents of a private store of one slot."""

    def __init__(self, store: Store) -> None:
        self.store, self._nbytes = store, store.nbytes()

    @classmethod
    def of(cls, template: Store, *deltas: Delta) -> Whole:
        """Add the deltas up, and keep only the cells that they touch."""
        total, compact = template.empty(), template.empty(1)
        for delta in deltas:
            delta.stage(total, None, NOW)
        compact.add(total, None, NOW)
        return cls(compact)

    def stage(self, store: Store, slots: Slots | None, change: Change) -> None:
        store.add(self.store, None, change)

    def kept(self, for_slots: bool) -> Delta:
        return self

    def nbytes(self) -> int:
        return self._nbytes

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return self.store.key_uses(path)


class Several(Delta):
    """A delta for each of some children of a branch."""

    def __init__(self, deltas: dict[str, Delta]) -> None:
        self.deltas = deltas

    def stage(self, store: Store, slots: Slots | None, change: Change) -> None:
        assert isinstance(store, Branch)
        for name, delta in self.deltas.items():
            delta.stage(store.children[name], slots, change)

    def touched(self, shape: tuple[int, ...]) -> Array | None:
        anywhere = None
        for delta in self.deltas.values():
            if (own := delta.touched(shape)) is None:
                return None
            anywhere = own if anywhere is None else anywhere | own
        return anywhere

    def kept(self, for_slots: bool) -> Delta | None:
        kept = {name: own for name, delta in self.deltas.items() if (own := delta.kept(for_slots))}
        return Several(kept) if len(kept) == len(self.deltas) else None

    def nbytes(self) -> int:
        return sum(delta.nbytes() for delta in self.deltas.values())

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        for name, delta in self.deltas.items():
            yield from delta.key_uses(join(path, name))
