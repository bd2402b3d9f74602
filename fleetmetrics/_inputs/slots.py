"""Which slot each row of a batch goes to."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .shapes import Shape, spread


class Slots(NamedTuple):
    #: The shape of the column that the slots come from, which leads the shape of the rows.
    shape: Shape
    slot: Array
    #: The row of each slot, where a row may have none or several. Otherwise there is one for each row.
    row: Array | None = None

    def spread(self, shape: Shape) -> Slots:
        """Give the same for each element of a longer shape."""
        if shape == self.shape:
            return self
        if self.row is None:
            return Slots(shape, spread(self.slot, shape))
        each = math.prod(shape) // max(math.prod(self.shape), 1)
        return Slots(
            shape, np.repeat(self.slot, each), (self.row[:, None] * each + np.arange(each)).reshape(-1)
        )

    def of(self, shape: Shape, kept: Array | None) -> tuple[Array | None, Array]:
        """Pair the kept rows of a shape with slots. Gives places among the kept (None for each in turn), and slots."""
        _, slot, row = self.spread(shape)
        if row is None:
            return None, slot if kept is None else slot[kept]
        if kept is None:
            return row, slot
        if len(row) == len(kept) and (row == kept).all():
            return None, slot
        places = np.full(math.prod(shape), -1)
        places[kept] = np.arange(len(kept))
        places = places[row]
        return places[places >= 0], slot[places >= 0]

    def crossed(self, inner: Slots, count: int) -> Slots:
        """Give slot * count + the inner slot. One of the two must have exactly one slot for each row."""
        shape = max(self.shape, inner.shape, key=len)
        a, b = self.spread(shape), inner.spread(shape)
        if b.row is None:
            return Slots(shape, a.slot * count + (b.slot if a.row is None else b.slot[a.row]), a.row)
        assert a.row is None
        return Slots(shape, a.slot[b.row] * count + b.slot, b.row)
