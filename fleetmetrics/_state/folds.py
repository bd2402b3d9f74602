"""The stores of a metric, with a slot for each fold of its units."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from .._errors import MismatchError
from .._types import Array, Arrays
from .change import NOW, Change
from .packing import Stack, join, put_stack, take_stack
from .slices import SliceStore
from .store import Branch, KeyUse, Store


class FoldStore(Store):
    """It has one slot of its own, since nothing may slice it."""

    def __init__(self, inner: Store, folds: int, is_prepared: bool = False) -> None:
        self.inner, self.folds = inner, folds
        #: Whether `inner` is only what some figures need.
        self.is_prepared = is_prepared

    def holding(self, inner: Store) -> FoldStore:
        return FoldStore(inner, self.folds, self.is_prepared)

    def copy(self, change: Change = NOW, slots: int | None = None) -> FoldStore:
        return self.holding(self.inner.copy(change))

    def empty(self, slots: int | None = None) -> FoldStore:
        return self.holding(self.inner.empty(self.folds))

    def add(self, other: FoldStore, into: Array | None, change: Change) -> None:
        self.inner.add(other.inner, None, change)

    def become(self, other: FoldStore, change: Change) -> None:
        super().become(other, change)
        self.inner.become(other.inner, change)

    def is_empty(self) -> bool:
        return self.inner.is_empty()

    def nbytes(self) -> int:
        return self.inner.nbytes()

    def split(self) -> Iterator[Store]:
        yield self.copy()

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        return self.inner.key_uses(path)

    def _without_slices(self) -> Store:
        return self.inner.mapped(lambda each: Branch() if isinstance(each, SliceStore) else None)

    def export(self, arrays: Arrays, path: str, sparse: bool) -> None:
        """The folds are a stack. Slices within have keys to save, and so a stack of their own."""
        put_stack(arrays, path, self._without_slices().to_stack(""), self.folds)
        for own_path, slices in _slice_stores(self.inner, path):
            slices.export(arrays, own_path, sparse)

    def imported(self, arrays: Mapping[str, Array], path: str) -> FoldStore:
        stack, count = take_stack(arrays, path, self.folds)
        if count != self.folds:
            raise MismatchError(f"The state has {count} folds, and this metric has {self.folds}.")
        return self.holding(_loaded(self.inner.empty(count), arrays, path, stack, ""))

    def mapped(self, function: Callable[[Store], Store | None]) -> Store:
        found = function(self)
        return self.holding(self.inner.mapped(function)) if found is None else found

    def inner_stores(self) -> list[Store]:
        return [self.inner]


def _loaded(store: Store, arrays: Mapping[str, Array], path: str, stack: Stack, within: str) -> Store:
    if isinstance(store, SliceStore):
        return store.imported(arrays, join(path, within))
    if isinstance(store, Branch):
        children = store.children.items()
        return store.like({n: _loaded(child, arrays, path, stack, join(within, n)) for n, child in children})
    return store.from_stack(stack, within, store.slots)


def _slice_stores(store: Store, path: str) -> Iterator[tuple[str, SliceStore]]:
    if isinstance(store, SliceStore):
        yield path, store
    for name, child in store.children.items() if isinstance(store, Branch) else ():
        yield from _slice_stores(child, join(path, name))
