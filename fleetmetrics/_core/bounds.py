"""Works out the figures of an entry in folds, with each fold left out. The statistics are in `_figures`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from .._base.errors import InputError
from .._base.paths import join
from .._base.types import Arrays
from .._figures.estimates import BlockFolds, Estimates
from .._figures.jackknife import Tally
from .._figures.macro import Macro
from .._figures.meanings import MACRO, Meaning
from .._figures.quantile_bounds import Histograms
from .._figures.table import Block
from .._kernels.grids import value_bucket_count
from .._storage.by_unit import ByUnit
from .._storage.counts import Sparse
from .._storage.leaving_out import keeping_only, leaving_out
from .._storage.store import Store
from .._storage.summary import RowSummary
from .layout import Entry
from .unit_shifts import UnitShifts

_BITS = {value_bucket_count(bits): bits for bits in range(24)}


class Bounds:
    def __init__(
        self,
        block_of: Callable[[list[Store]], Block],
        of_every_slot: Callable[[list[Store]], Block],
        parts: list[Store],
        by_unit: ByUnit | None,
        shown: list[int] | None,
        entry: Entry,
    ) -> None:
        """`block_of` gives the figures of the slices `shown` from stores like `parts`, with their folds added up."""
        assert entry.folding is not None
        self._block_of, self._parts, self._shown, self._entry = block_of, parts, shown, entry
        self._folds, self._confidence = entry.folding.folds, entry.folding.confidence
        self._summaries = [
            a for part in parts for a in part.accumulators.values() if isinstance(a, RowSummary)
        ]
        self._sums = [leaving_out(part, self._folds) for part in parts]
        self._whole = block_of(totals := self._without(None))
        self._units = None
        if (
            by_unit
            and by_unit.covers(parts[0].accumulators["count"].array.sum())
            and not self._has_split_groups()
        ):
            self._units = UnitShifts(
                by_unit, parts[0], totals[0], [0] if shown is None else shown, of_every_slot
            )

    def block(self, tallies: Store, is_shown: Callable[[str], bool]) -> Block:
        folds, units = self._hashed(tallies), self._units
        if units and units.fit():
            folds = folds._replace(
                shifts=units.shifts,
                alone=lambda: None,
                units=units.units,
                hashed=folds,
                weights=units.weights,
            )
        return Estimates(self._whole, folds, self._entry_meanings()).block(is_shown)

    def macro_block(self, tallies: Store, is_shown: Callable[[str], bool]) -> Block:
        """Give the means over the slices."""
        macro, units = Macro(self._whole, self._entry.path, self._entry_meanings()), self._units
        folds = self._hashed(tallies)._replace(
            shifts=lambda: macro.shifts(self._shifts()),
            alone=lambda: None,
            histograms=lambda: None,
            rarer_rows=None,
            unseen=macro.greatest_step,
        )
        if units and units.has_any():
            shifts = partial(units.weighted_shifts, macro.weights)
            folds = folds._replace(shifts=shifts, units=units.units_of_all, hashed=folds)
        found = Estimates(macro.block, folds, macro.meanings()).block(lambda name: is_shown(MACRO + name))
        return macro.named(found)

    def _entry_meanings(self) -> Mapping[str, Meaning] | None:
        return getattr(self._entry.metric(), "figure_meanings", None)

    def _hashed(self, tallies: Store) -> BlockFolds:
        home = self._entry.tally_home
        assert home is not None
        tally = Tally(*(tallies.accumulators[join(home.prefix, name)].array[0] for name in Tally._fields))
        shown = [0] if self._shown is None else self._shown
        rarer = next(
            (each.rarer_rows[shown] for each in self._summaries if each.rarer_rows is not None), None
        )
        return BlockFolds(self._shifts, self._alone, self._histograms, tally, self._confidence, rarer)

    def _has_split_groups(self) -> bool:
        return any(each.split_groups for each in self._summaries)

    def _without(self, fold: int | None) -> list[Store]:
        return [each(fold) for each in self._sums]

    def _moved(self, stores_of: Callable[[int], list[Store]]) -> Arrays:
        """For each figure, how far each slot is from its own value in the stores of each fold."""
        values = {name: np.array(each, float) for name, each in self._whole.columns.items()}
        moved = {name: np.full((self._folds, len(each)), np.nan) for name, each in values.items()}
        for fold in range(self._folds):
            try:
                columns = self._block_of(stores_of(fold)).columns
            except ZeroDivisionError:  # In a user's code, where no rows are left.
                continue
            for name in values.keys() & columns.keys():
                moved[name][fold] = np.array(columns[name], float) - values[name]
        return moved

    def _shifts(self) -> Arrays:
        if self._has_split_groups():
            raise InputError(
                "Some groups have rows of several units, so the intervals would be too narrow. A group must lie "
                "within one unit: leave unit out, so that each group is one, or pass a coarser unit."
            )
        return self._moved(self._without)

    def _alone(self) -> Arrays | None:
        if self._summaries:  # Kept rows have been summed up only without each fold.
            return None
        return self._moved(lambda fold: [keeping_only(part, self._folds, fold) for part in self._parts])

    def _histograms(self) -> Histograms | None:
        held = self._parts[0].accumulators.get("buckets")
        if not isinstance(held, Sparse) or held.size not in _BITS:
            return None
        shown = [0] if self._shown is None else self._shown
        slots = np.full(held.slots // self._folds, -1)
        slots[shown] = np.arange(len(shown))
        place, bucket = np.divmod(held.cells().at, held.size)
        slot, fold = slots[place // self._folds], place % self._folds
        cells = (each[slot >= 0] for each in (slot, fold, bucket, held.cells().counts))
        return Histograms(*cells, bits=_BITS[held.size])  # type: ignore[misc]
