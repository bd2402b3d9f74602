"""The kinds of field that a metric declares: how rows' terms are added up, and what `figures` then sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._grids import DENSE_UP_TO
from .._inputs.arrays import packed, whole_number
from .._inputs.rows import Rows
from .._state.cells import loose_cells, scatter
from .._state.change import Change
from .._state.counts import Dense, Sparse
from .._state.moments import MomentStore
from .._state.store import Store
from .._types import Array, Arrays, Spec
from .counter import check_declaration
from .totals import CountTotals, MomentTotals


class Field:
    """Only the constructors of fields are public."""

    def store(self) -> Store:
        raise NotImplementedError

    def spec(self) -> Spec:
        """The description of a field that is not kept as a counter."""
        raise NotImplementedError

    def checked(self, given: Any, rows: Rows) -> Arrays:
        """Give what `terms` gave for this field as arrays that have an element for each row, or one for all."""
        raise NotImplementedError

    def feed(
        self, store: Any, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change
    ) -> None:
        raise NotImplementedError

    def for_figures(
        self, store: Any, is_read: bool, group_terms: Callable[[Any], Mapping[str, Any]]
    ) -> Store:
        """Give what must be reduced. Unless `is_read`, no wanted figure looks at its cells or rows."""
        return store

    def total(self, store: Any, on_read: Callable[[], None]) -> Any:
        raise NotImplementedError

    def weight_held(self, store: Any) -> float:
        """A number that is infinite if the weights have passed float64's range."""
        return 0.0


def per_row(given: Any, count: int, shape: tuple[int, ...] = ()) -> Array:
    terms = np.asarray(given)
    if terms.dtype.kind not in "biuf":
        raise InputError(f"its terms have dtype {terms.dtype}. They must be numbers.")
    if terms.ndim and terms.shape != (count, *shape):
        raise InputError(
            f"its terms have shape {terms.shape}. They must have shape {(count, *shape)}, or be one number."
        )
    return terms


def _flat_places(slot: Array, size: int) -> Array:
    return slot if size == 1 else (slot[:, None] * size + np.arange(size)).reshape(-1)


class _Whole(Field):
    """An array of fixed shape, which `figures` sees with a leading axis of slots."""

    rule = "sum"

    def __init__(self, shape: int | tuple[int, ...] = (), dtype: Any = "float64") -> None:
        self.shape, self.dtype = check_declaration(shape, dtype, self.rule)

    def store(self) -> Store:
        return Dense.untouched((1, *self.shape), self.dtype, self.rule)

    def checked(self, given: Any, rows: Rows) -> Arrays:
        terms = per_row(given, len(rows), self.shape)
        if self.dtype.kind == "i" and terms.dtype.kind == "f":
            raise InputError("its terms are floats, and it holds integers.")
        return {"value": packed(terms, self.dtype) if terms.ndim else terms.astype(self.dtype)}

    def total(self, store: Dense, on_read: Callable[[], None]) -> Array:
        return store.array


class Sum(_Whole):
    """The sum of each row's term times its weight. A term is a number, or an array of `shape`.

    With `weighted=False` the weights are left out, and `dtype` may be "int64". A sum that passes float64's range
    is an error, unless it `may_be_infinite`.
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = (),
        *,
        dtype: Any = "float64",
        weighted: bool = True,
        may_be_infinite: bool = False,
    ) -> None:
        super().__init__(shape, dtype)
        self.weighted, self.may_be_infinite = weighted, may_be_infinite
        if weighted and self.dtype.kind == "i":
            raise InputError(
                "A Sum of integers cannot take weights. Pass weighted=False, or leave dtype out."
            )

    def feed(
        self,
        store: Dense,
        terms: Arrays,
        count: int,
        weight: Array | None,
        slot: Array | None,
        change: Change,
    ) -> None:
        value, weight = terms["value"], weight if self.weighted else None
        if not value.ndim and not value:
            return
        if slot is None:
            with np.errstate(all="ignore"):
                if not value.ndim:
                    summed = value * (count if weight is None else weight.sum())
                else:
                    summed = (value if weight is None else (value.T * weight).T).sum(axis=0)
            store.fold(np.asarray(summed), change)
        elif not self.shape and not value.ndim and value == 1:
            scatter(change, store.array, slot, None, weight)
        elif not self.shape and value.ndim and self.dtype.kind == "f":
            scatter(change, store.array, slot, value, weight)
        else:
            size = math.prod(self.shape)
            amounts: Array = np.broadcast_to(value, (count, *self.shape)).reshape(count, size)
            amounts = amounts.flatten() if weight is None else (amounts * weight[:, None]).reshape(-1)
            store.add_loose((_flat_places(slot, size), amounts), change)

    def weight_held(self, store: Dense) -> float:
        if self.may_be_infinite or self.dtype.kind == "i":
            return 0.0
        return (
            store.array.item() if store.array.size == 1 else math.inf if np.isinf(store.array).any() else 0.0
        )


class _Extreme(_Whole):
    def __init__(self, shape: int | tuple[int, ...] = ()) -> None:
        super().__init__(shape)

    def feed(
        self,
        store: Dense,
        terms: Arrays,
        count: int,
        weight: Array | None,
        slot: Array | None,
        change: Change,
    ) -> None:
        values = np.broadcast_to(terms["value"], (count, *self.shape))
        if slot is None:
            store.fold(np.asarray(getattr(values, self.rule)(axis=0)), change)
        else:
            store.add_loose((_flat_places(slot, math.prod(self.shape)), values.flatten()), change)


class Max(_Extreme):
    """The greatest of the rows' terms, which is -inf while there are none."""

    rule = "max"


class Min(_Extreme):
    """The least of the rows' terms, which is inf while there are none."""

    rule = "min"


class Counts(Field):
    """The weight in each cell of a table of `shape`, such as a histogram. Only touched cells cost memory.

    A row's term is the flat index of its cell, or a row of them, or a pair of those and the amount to add to each.
    With `dense=True`, a metric that is not sliced keeps the whole table, and has it as a counter.
    """

    def __init__(self, shape: int | tuple[int, ...], *, dense: bool | None = None) -> None:
        self.shape = check_declaration(shape, "float64", "sum")[0]
        self.size = whole_number(math.prod(self.shape), "The number of cells", 1, 2**42)
        self.dense = self.size <= DENSE_UP_TO if dense is None else dense

    def store(self) -> Store:
        return Sparse(self.shape, is_dense_when_plain=self.dense).empty()

    def spec(self) -> Spec:
        return {"kind": "Counts", "cells": list(self.shape)}

    def checked(self, given: Any, rows: Rows) -> Arrays:
        cell, amount = given if type(given) is tuple else (given, None)
        cell = np.asarray(cell)
        if cell.dtype.kind not in "biu" or cell.ndim not in (1, 2) or len(cell) != len(rows):
            raise InputError(
                f"its cells are {cell.dtype} of shape {cell.shape}. Give integers, for {len(rows)} rows."
            )
        terms = {"cell": packed(cell, np.int64)}
        if cell.size and terms["cell"].view(np.uint64).max() >= self.size:
            raise InputError(
                f"its cells run from {cell.min()} to {cell.max()}. They must be from 0 to {self.size - 1}."
            )
        if amount is not None:
            amount = per_row(amount, len(rows), cell.shape[1:])
            amount = amount if amount.ndim else np.full(cell.shape, amount)
            terms["amount"] = packed(amount, bool if amount.dtype == bool else np.float64)
        return terms

    def feed(
        self, store: Any, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change
    ) -> None:
        store.add_loose(loose_cells(self.size, terms["cell"], terms.get("amount"), weight, slot), change)

    def for_figures(
        self, store: Any, is_read: bool, group_terms: Callable[[Any], Mapping[str, Any]]
    ) -> Store:
        return store if is_read else Dense(store.slot_totals())

    def total(self, store: Any, on_read: Callable[[], None]) -> CountTotals:
        return CountTotals(store, self.shape, on_read)

    def weight_held(self, store: Any) -> float:
        return float((store.array if isinstance(store, Dense) else store.cells().counts).sum())


class Moments(Field):
    """The weighted mean and variance of the rows' terms, accurate however far those are from 0.

    A term is a number or an array of `shape`. With `variables=k` it has a last axis of k more, and their
    covariances are kept too.
    """

    def __init__(self, shape: int | tuple[int, ...] = (), *, variables: int | None = None) -> None:
        self.shape = check_declaration(shape, "float64", "sum")[0]
        self.variables = None if variables is None else whole_number(variables, "variables", 1, 1024)

    def store(self) -> Store:
        return MomentStore.untouched((1, *self.shape), self.variables or 1)

    def spec(self) -> Spec:
        return {"kind": "Moments", "shape": list(self.shape), "variables": self.variables}

    def checked(self, given: Any, rows: Rows) -> Arrays:
        shape = (*self.shape, self.variables) if self.variables else self.shape
        values = np.broadcast_to(
            per_row(given, len(rows), shape).astype(np.float64, copy=False), (len(rows), *shape)
        )
        return {"value": values if self.variables else values[..., None]}

    def feed(
        self, store: Any, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change
    ) -> None:
        with np.errstate(all="ignore"):
            store.add_rows(terms["value"], weight, slot, change)

    def total(self, store: Any, on_read: Callable[[], None]) -> MomentTotals:
        return MomentTotals(store.records, self.variables)

    def weight_held(self, store: Any) -> float:
        return float(store.records[..., 0].max(initial=0))
