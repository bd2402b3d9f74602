"""Adds up the folds of a reduced store: all of them, or all but one. Fold f of slot s is slot s * folds + f.

Leaving out an empty fold gives the total to the last bit, which is how empty folds are told.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from .._types import Array
from .cells import Cells, bounds
from .counts import RULES, Dense, Sparse
from .slices import SliceStore
from .store import Branch, Store, regrouped
from .summaries import Summary

#: Gives the sum of all folds but the one named, or of all.
Without = Callable[[int | None], Store]


def leaving_out(store: Store, folds: int) -> Without:
    return _by_leaf(store, folds, _of_leaf)


def keeping_only(store: Store, folds: int) -> Callable[[int], Store]:
    """The same for each fold alone. Kept rows have no such summary, and give that of the other folds."""
    return _by_leaf(store, folds, lambda leaf, _: partial(_alone, leaf, folds))


def _by_leaf(store: Store, folds: int, of_leaf: Callable[[Store, int], Without]) -> Without:
    if isinstance(store, Summary):
        return partial(_of_summary, store, folds)
    if isinstance(store, Branch):
        children = {name: _by_leaf(child, folds, of_leaf) for name, child in store.children.items()}
        return partial(_of_branch, store, folds, children)
    if isinstance(store, SliceStore):
        inner = _by_leaf(store.exact(), folds, of_leaf)
        return lambda fold: SliceStore(store.table, inner(fold), store.limits)
    return of_leaf(store, folds)


def _of_leaf(store: Store, folds: int) -> Without:
    if isinstance(store, Dense):
        return _of_dense(store, folds)
    return _of_sparse(store, folds) if isinstance(store, Sparse) else partial(_added_up, store, folds)


def _alone(store: Store, folds: int, fold: int | None) -> Store:
    slot, own = np.divmod(np.arange(store.slots), folds)
    return regrouped(store, np.where(own == fold, slot, -1), store.slots // folds)


def _added_up(store: Store, folds: int, fold: int | None) -> Store:
    slot, own = np.divmod(np.arange(store.slots), folds)
    return regrouped(store, slot if fold is None else np.where(own == fold, -1, slot), store.slots // folds)


def _of_branch(store: Branch, folds: int, children: dict[str, Without], fold: int | None) -> Store:
    total = store.like({name: without(fold) for name, without in children.items()})
    total.slots = store.slots // folds
    return total


def _of_summary(store: Summary, folds: int, fold: int | None) -> Store:
    """Summaries cannot be added, so the reduction gave each fold's slot two: that of the others, and that of all."""
    place = (slice(fold, None, folds), int(fold is None))
    return Summary.of({n: child.array[place] for n, child in store.children.items()}, store.slots // folds)


def _of_dense(store: Dense, folds: int) -> Without:
    table, rule = store.array.reshape(store.slots // folds, folds, *store.shape), RULES[store.rule]
    total = rule.reduce(table, axis=1)

    def without(fold: int | None) -> Store:
        if fold is None:
            return store.holding(total.copy())
        if store.rule == "sum":
            return store.holding(total - table[:, fold])
        return store.holding(rule.reduce(np.delete(table, fold, axis=1), axis=1))

    return without


def _of_sparse(store: Sparse, folds: int) -> Without:
    """The cells are sorted once, for the total. Each fold is then taken from a copy of its counts."""
    summed = _added_up(store, folds, None)
    assert isinstance(summed, Sparse)
    total, cells = summed.cells(), store.cells()

    @cache
    def starts_and_lengths() -> tuple[Array, Array]:
        edges = bounds(cells, store.size, store.slots)
        return edges[:-1].reshape(-1, folds), np.diff(edges).reshape(-1, folds)

    def without(fold: int | None) -> Store:
        if fold is None:
            return summed
        starts, lengths = (each[:, fold] for each in starts_and_lengths())
        own = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        at = cells.at[own] - np.repeat((np.arange(summed.slots) * (folds - 1) + fold) * store.size, lengths)
        counts = total.counts.copy()
        counts[total.at.searchsorted(at)] -= cells.counts[own]
        left = counts != 0
        return summed.holding(Cells(total.at[left], counts[left]))

    return without
