"""What one batch adds to one store. It depends on no state, so a window can keep it for later."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .._base.paths import join
from .._base.types import Array, Arrays
from .._inputs.keys import Keys
from .._inputs.shapes import Shape
from .._inputs.slots import Slots
from .._inputs.units import UnitNumbers
from .accumulator import KeyUse
from .by_unit import BY_UNIT, are_too_many
from .cells import scatter
from .change import Change
from .store import Store

#: In a store with keys, the rows of each slice, where its metric has no count of them.
SLICE_ROWS = ":rows"


class Delta:
    """One metric's share of a batch, checked."""

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        """List the steps that add each row to its slot, or with no slots, all rows to the one slot."""
        raise NotImplementedError

    def lines(self, slots: Slots, units: Slots) -> Arrays | None:
        """Give what it adds to its metric's sums by unit, or None if it cannot say."""
        return None

    def touched(self, shape: Shape) -> Array | None:
        """Mark the rows that are not padding, flat, for a column of keys of this shape. None means all."""
        return None

    def sample(self) -> list[object]:
        """Give the columns that go into the metric's mark, as the kernel `sample_rows` takes them."""
        raise NotImplementedError

    def kept(self) -> Delta | None:
        """Give the same with no view of the user's arrays, or None if only a store can hold it."""
        return None

    def nbytes(self) -> int:
        raise NotImplementedError

    def key_uses(self) -> Iterator[KeyUse]:
        return iter(())


class RowKeys(NamedTuple):
    #: The shape of the column of keys, which leads that of the rows.
    shape: Shape
    keys: Keys
    #: The row of each key, unless there is one for every row.
    rows: Array | None


class Addition(NamedTuple):
    #: Each metric's prefix in the store, and its delta.
    deltas: list[tuple[str, Delta]]
    folds: Slots | None
    keys: RowKeys | None
    #: Without them, any sums by unit are given up.
    units: UnitNumbers | None = None

    def stage(self, store: Store, change: Change) -> None:
        deltas, slots, keys, units = self
        if keys is not None:
            if not len(keys.keys.codes):
                return
            by_key = Slots(keys.shape, store.admit(keys.keys, change), keys.rows)
            slots = by_key if slots is None else by_key.crossed(slots, store.width)
            if SLICE_ROWS in store.accumulators:
                scatter(change, store.accumulators[SLICE_ROWS].array, slots.slot, None, None)
        for prefix, delta in deltas:
            delta.stage(store, prefix, slots, change)
            if slots and (held := store.accumulators.get(join(prefix, BY_UNIT))) and held.chunks is not None:
                are_few = units is not None and not are_too_many(units.numbers)
                held.append(delta.lines(slots, units.of_rows()) if units and are_few else None, change)

    def kept(self) -> Addition | None:
        deltas = [(prefix, own) for prefix, delta in self.deltas if (own := delta.kept()) is not None]
        keys = self.keys and self.keys._replace(
            keys=self.keys.keys._replace(codes=self.keys.keys.codes.copy())
        )
        units = self.units and self.units._replace(numbers=self.units.numbers.copy())
        return Addition(deltas, self.folds, keys, units) if len(deltas) == len(self.deltas) else None

    def nbytes(self) -> int:
        nbytes = sum([delta.nbytes() for _, delta in self.deltas])
        if self.keys is not None:
            nbytes += 2 * self.keys.keys.codes.nbytes + 64 * len(self.keys.keys.distinct or ())
        nbytes += 0 if self.units is None else self.units.numbers.nbytes
        return nbytes if self.folds is None else nbytes + self.folds.slot.nbytes

    def key_uses(self, limit: int) -> Iterator[KeyUse]:
        if self.keys is not None:
            yield KeyUse("", self.keys.keys, limit)
        for prefix, delta in self.deltas:
            yield from (use._replace(name=join(prefix, use.name)) for use in delta.key_uses())
