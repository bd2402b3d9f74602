"""How far each unit moves the figures of a metric that is made of sums.

A small part of a unit's sums is taken out of the totals, and the figure's move is scaled up to the whole unit. That is
the delta method with no derivative written down, so a mean gets the textbook's clustered standard error.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._base.types import Array, Arrays
from .._figures.jackknife import ENOUGH_FOLDS, ROUNDING
from .._figures.table import Block
from .._storage.accumulator import Accumulator
from .._storage.by_unit import ByUnit, pooled
from .._storage.counts import Dense
from .._storage.moments import MomentRecords, without_records
from .._storage.rows import picked
from .._storage.store import Store
from .._storage.summary import RowSummary

#: No total moves by more than this share. Less would lose digits, and more would show the figure's curvature.
_STEP = 1e-3
#: The most numbers in a table of the slices by the units of the largest.
_MOST_PLACES = 2**22


class UnitShifts:
    def __init__(
        self,
        held: ByUnit,
        parts: Store,
        total: Store,
        shown: list[int],
        block_of: Callable[[list[Store]], Block],
    ) -> None:
        """`parts` is in folds, and `total` its sum. `block_of` gives the figures of every slot of such a store."""
        self._total, self._block_of, self._moments = total, block_of, held.moments
        self._shown, self._folds = np.array(shown, np.int64), parts.width // total.width
        lines = dict(held.table() or {})
        lines.pop("group", None)
        for name, each in parts.accumulators.items():
            if isinstance(each, RowSummary):
                lines.update({f"{name}/{own}": values for own, values in each.by_line.items()})
        slots = np.full(total.width, -1)
        slots[shown] = np.arange(len(shown))
        lines["slot"] = slots[lines["slot"] // self._folds]
        self._lines = pooled(picked(lines, lines["slot"] >= 0), ("slot", "unit"), held.moments)
        self._slot = self._lines["slot"]
        self._place = np.arange(len(self._slot)) - self._slot.searchsorted(self._slot)

    def has_any(self) -> bool:
        return bool(len(self._slot))

    def fit(self) -> bool:
        """Whether `shifts` can be given."""
        return self.has_any() and (int(self._place.max()) + 1) * len(self._shown) <= _MOST_PLACES

    def _rows_for(self, units: int) -> int:
        """A jackknife with few rows is content with few units, which is right only where few folds were asked for."""
        return max(units, min(self._folds, 2 * ENOUGH_FOLDS))

    def _by_slot(self, values: Array) -> Array:
        table = np.zeros((self._rows_for(self._place.max() + 1), len(self._shown)), values.dtype)
        table[self._place, self._slot] = values
        return table

    def units(self) -> Array:
        """Give the number of the unit at each place of `shifts`."""
        return self._by_slot(self._lines["unit"])

    def weights(self) -> Array | None:
        """Give the weight of the unit at each place of `shifts`."""
        return self._by_slot(self._lines["total"]) if "total" in self._lines else None

    def shifts(self) -> Arrays:
        """Give, for each figure, a column for each slot, with a row for each of its units in order."""
        moves, sizes, units = self._moves
        # Times n / (n - 1), it is what leaving out one of n equal units does to a mean.
        scaled = {name: each * units / np.maximum(units - 1, 1) for name, each in moves.items()}
        return {name: self._by_slot(each) for name, each in {**scaled, **sizes}.items()}

    def units_of_all(self) -> Array:
        """The same as `units`, for `weighted_shifts`."""
        units = np.unique(self._lines["unit"])
        return np.pad(units, (0, self._rows_for(len(units)) - len(units)))[:, None]

    def weighted_shifts(self, weights: Arrays) -> Arrays:
        """Give the one column of a weighted sum of the slots' figures. A unit may have a part in several."""
        moves, sizes, units = self._moves
        distinct, place = np.unique(self._lines["unit"], return_inverse=True)
        # Each slot's variance needs its own n / (n - 1), and the jackknife will take away that of all units.
        factor = np.sqrt(units / (units - 1) * len(distinct) / max(len(distinct) - 1, 1))
        found = {}
        for name, weight in weights.items():
            own, weight = sizes[name] if name in sizes else moves[name] * factor, weight[self._slot]
            sums = np.bincount(place, np.where(weight > 0, own * weight, 0), self._rows_for(len(distinct)))
            found[name] = sums[:, None]
        return found

    @cached_property
    def _moves(self) -> tuple[Arrays, Arrays, Array]:
        """For each line: its first-order effect on each figure, that on the counts, and the units of its slot."""
        at, part = self._shown[self._slot], np.fmin(_STEP / self._greatest_share(), 1)
        before = self._block_of([self._total]).columns
        after = self._block_of([self._store(at, lambda total, own: total - (own.T * part).T, part)]).columns
        sizes, moves = {"count": -self._lines["count"]}, {}
        if "groups" in before:
            alone = self._block_of([self._store(at, lambda total, own: own, part)]).columns
            sizes["groups"] = -np.array(alone["groups"], float)
        units = np.bincount(self._slot, sizes.get("groups", sizes["count"]) < 0)[self._slot]
        # A mean's divisor has lost the part too, which would make each move a little too large.
        scale = 1 / part - 1 / np.maximum(units, 1)
        for name in before.keys() & after.keys():
            value = np.array(before[name], float)[at]
            move = np.array(after[name], float) - value
            varies = np.bincount(self._slot, ~(np.abs(move) <= ROUNDING * np.abs(value))) > 0
            moves[name] = np.where(varies[self._slot], move * scale, 0)
        return moves, sizes, units

    def _greatest_share(self) -> Array:
        """Give each line's greatest share in any sum of its slot."""
        share = np.zeros(len(self._slot))
        for name, values in self._lines.items():
            if name in self._moments:
                total = self._total.accumulators[name].records[self._shown[self._slot]]
                k = self._moments[name]
                gaps = values[..., :1] * (values[..., 1 : 1 + k] - total[..., 1 : 1 + k]) ** 2
                values = gaps + values[..., 1 + k :: k + 1]
            for each in () if name in ("slot", "unit") else np.abs(values).reshape(len(share), -1).T:
                share = np.fmax(share, each / np.bincount(self._slot, each)[self._slot])
        return share

    def _store(self, at: Array, combine: Callable[[Array, Array], Array], part: Array) -> Store:
        """Give a slot for each line, with what `combine` makes of its slot's sums and its own."""
        found: dict[str, Accumulator] = {}
        for name, held in self._total.accumulators.items():
            if isinstance(held, RowSummary):
                numbers = {n: combine(v[at], self._lines[f"{name}/{n}"]) for n, v in held.numbers.items()}
                found[name] = RowSummary(numbers, len(at))
            elif isinstance(held, MomentRecords):
                records = without_records(held.records[at], self._lines[name], held.variables, part)
                found[name] = MomentRecords(records, held.variables)
            else:  # Extremes have no lines, and no interval.
                total = held.array[at]
                found[name] = Dense(combine(total, self._lines[name]) if name in self._lines else total)
        return Store(found, len(at))
