"""Adds up the folds of a reduced store: all of them, or all but one. Fold f of slot s is slot s * folds + f.

Leaving out an empty fold gives the total to the last bit, which is how empty folds are told.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from .._base.types import Array
from .accumulator import Accumulator
from .by_unit import ByUnit
from .cells import Cells, bounds
from .counts import RULES, Dense, Sparse
from .store import Store
from .summary import RowSummary

#: Gives the sum of all folds but the one named, or of all.
Without = Callable[[int | None], Accumulator]


def leaving_out(store: Store, folds: int) -> Callable[[int | None], Store]:
    each = {
        n: _without(held, folds) for n, held in store.accumulators.items() if not isinstance(held, ByUnit)
    }
    return lambda fold: _unfolded(store, folds, {name: without(fold) for name, without in each.items()})


def keeping_only(store: Store, folds: int, fold: int) -> Store:
    """The same for one fold alone."""
    return _unfolded(
        store, folds, {name: _alone(held, folds, fold) for name, held in store.accumulators.items()}
    )


def _unfolded(store: Store, folds: int, accumulators: dict[str, Accumulator]) -> Store:
    return Store(accumulators, store.width // folds, store.keys, store.limits)


def _without(held: Accumulator, folds: int) -> Without:
    if isinstance(held, RowSummary):
        return partial(_of_summary, held, folds)
    if isinstance(held, Dense):
        return _of_dense(held, folds)
    return _of_sparse(held, folds) if isinstance(held, Sparse) else partial(_added_up, held, folds)


def _alone(held: Accumulator, folds: int, fold: int) -> Accumulator:
    slot, own = np.divmod(np.arange(held.slots), folds)
    return held.regrouped(np.where(own == fold, slot, -1), held.slots // folds)


def _added_up(held: Accumulator, folds: int, fold: int | None) -> Accumulator:
    slot, own = np.divmod(np.arange(held.slots), folds)
    return held.regrouped(slot if fold is None else np.where(own == fold, -1, slot), held.slots // folds)


def _of_summary(held: RowSummary, folds: int, fold: int | None) -> RowSummary:
    if held.without is not None:
        numbers = {
            name: values[fold::folds]
            for name, values in (held.numbers if fold is None else held.without).items()
        }
    else:
        tables = {name: values.reshape(-1, folds) for name, values in held.numbers.items()}
        numbers = {
            name: table.sum(axis=1) - (0 if fold is None else table[:, fold])
            for name, table in tables.items()
        }
    return RowSummary(numbers, held.slots // folds)


def _of_dense(held: Dense, folds: int) -> Without:
    table, rule = held.array.reshape(held.slots // folds, folds, *held.shape), RULES[held.rule]
    total = rule.reduce(table, axis=1)

    def without(fold: int | None) -> Accumulator:
        if fold is None:
            return held.holding(total.copy())
        if held.rule == "sum":
            return held.holding(total - table[:, fold])
        return held.holding(rule.reduce(np.delete(table, fold, axis=1), axis=1))

    return without


def _of_sparse(held: Sparse, folds: int) -> Without:
    """The cells are sorted once, for the total. Each fold is then taken from a copy of its counts."""
    summed = _added_up(held, folds, None)
    assert isinstance(summed, Sparse)
    total, cells = summed.cells(), held.cells()

    @cache
    def starts_and_lengths() -> tuple[Array, Array]:
        edges = bounds(cells, held.size, held.slots)
        return edges[:-1].reshape(-1, folds), np.diff(edges).reshape(-1, folds)

    def without(fold: int | None) -> Accumulator:
        if fold is None:
            return summed
        starts, lengths = (each[:, fold] for each in starts_and_lengths())
        own = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        at = cells.at[own] - np.repeat((np.arange(summed.slots) * (folds - 1) + fold) * held.size, lengths)
        counts = total.counts.copy()
        counts[total.at.searchsorted(at)] -= cells.counts[own]
        left = counts != 0
        return summed.holding(Cells(total.at[left], counts[left]))

    return without
