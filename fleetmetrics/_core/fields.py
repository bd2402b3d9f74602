"""The kinds of field that a metric declares: how rows' terms are added up, and what `figures` then sees."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._base.errors import InputError
from .._base.types import Array, Arrays, Spec
from .._inputs.arrays import packed, whole_number
from .._inputs.rows import Rows
from .._kernels.grids import DENSE_UP_TO
from .._storage.accumulator import Accumulator
from .._storage.cells import loose_cells, scatter
from .._storage.change import Change
from .._storage.counts import RULES, Dense, Sparse
from .._storage.moments import MomentRecords
from .totals import CountTotals, MomentTotals

#: A float64 counter of more elements than this keeps only the touched ones for each slice.
SPARSE_IN_SLICES_FROM = 256


class Field:
    """Only the constructors of fields are public. `held` is always the field's accumulators, one for each part."""

    parts: tuple[str, ...] = ("",)
    #: Whether `weight_held` can be infinite.
    may_overflow = True

    def accumulator(self) -> Accumulator:
        raise NotImplementedError

    def spec(self) -> Spec:
        raise NotImplementedError

    def checked(self, given: object, rows: Rows) -> Arrays:
        """Give what `terms` gave for this field as arrays that have an element for each row, or one for all."""
        raise NotImplementedError

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        raise NotImplementedError

    def shrunk(self, held: Any) -> Accumulator:
        """Give what must be reduced if no wanted figure looks at the cells or the rows."""
        return held

    def total(self, on_read: Callable[[], None], *held: Any) -> Any:
        """Give what `figures` sees. Call `on_read` if that looks at what `shrunk` drops."""
        raise NotImplementedError

    def weight_held(self, held: Any) -> float:
        """A number that is infinite if the weights have passed float64's range."""
        raise NotImplementedError


def counter_spec(shape: tuple[int, ...], dtype: np.dtype[np.generic], rule: str) -> Spec:
    return {"kind": "Counter", "shape": list(shape), "dtype": dtype.name, "reduce": rule}


def check_declaration(shape: Any, dtype: Any, reduce: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Give the shape as a tuple, and the 64-bit dtype that holds `dtype`."""
    if not isinstance(reduce, str) or reduce not in RULES:
        raise InputError(f"reduce is {reduce!r}. It must be 'sum', 'max' or 'min'.")
    try:
        kind = np.dtype(dtype).kind
    except TypeError:
        kind = "?"
    if kind not in "iuf":
        raise InputError(f"dtype is {dtype!r}. It must be 'float64' or 'int64'.")
    lengths = shape if isinstance(shape, (tuple, list)) else (shape,)
    return (
        tuple(whole_number(length, "A length in shape", 0) for length in lengths),
        np.dtype(np.float64 if kind == "f" else np.int64),
    )


def per_row(given: object, count: int, shape: tuple[int, ...] = ()) -> Array:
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


class WholeField(Field):
    """An array of fixed shape, which `figures` sees with a leading axis of slots."""

    rule = "sum"
    may_overflow = False

    def __init__(self, shape: int | tuple[int, ...] = (), dtype: DTypeLike = "float64") -> None:
        self.shape, self.dtype = check_declaration(shape, dtype, self.rule)

    def accumulator(self) -> Accumulator:
        return Dense.untouched((1, *self.shape), self.dtype, self.rule)

    def checked(self, given: object, rows: Rows) -> Arrays:
        terms = per_row(given, len(rows), self.shape)
        if self.dtype.kind == "i" and terms.dtype.kind == "f":
            raise InputError("its terms are floats, and it holds integers.")
        return {"value": packed(terms, self.dtype) if terms.ndim else terms.astype(self.dtype)}

    def spec(self) -> Spec:
        return counter_spec(self.shape, self.dtype, self.rule)

    def total(self, on_read: Callable[[], None], *held: Any) -> Array:
        return held[0].array


class Sum(WholeField):
    """A field that holds the sum of each row's term times its weight.

    A term is a value for each row, or one for all. `figures` sees an array of shape (slots, *shape).

    Args:
        shape: The shape of one row's term. By default it is one number.
        dtype: "float64", or with `weighted=False`, "int64".
        weighted: Whether the weights apply.
        may_be_infinite: Whether the sum may pass float64's range, which is otherwise an error.

    Example:
        >>> class Energy(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real()}, fields={"squares": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"squares": rows["value"] ** 2}
        ...
        ...     def figures(self, totals):
        ...         return {"energy": totals["squares"]}
        >>> Energy()([3, 4], weight=[1, 2])["energy"]
        41.0
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = (),
        *,
        dtype: DTypeLike = "float64",
        weighted: bool = True,
        may_be_infinite: bool = False,
    ) -> None:
        super().__init__(shape, dtype)
        self.weighted, self.may_overflow = weighted, not may_be_infinite and self.dtype.kind == "f"
        if weighted and self.dtype.kind == "i":
            raise InputError(
                "A Sum of integers cannot take weights. Pass weighted=False, or leave dtype out."
            )

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        (store,) = held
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

    def weight_held(self, held: Dense) -> float:
        return float(np.fmax.reduce(np.abs(held.array), None, initial=0))


class _Extreme(WholeField):
    def __init__(self, shape: int | tuple[int, ...] = ()) -> None:
        super().__init__(shape)

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        (store,) = held
        values = np.broadcast_to(terms["value"], (count, *self.shape))
        if slot is None:
            store.fold(np.asarray(getattr(values, self.rule)(axis=0)), change)
        else:
            store.add_loose((_flat_places(slot, math.prod(self.shape)), values.flatten()), change)


class Max(_Extreme):
    """A field that holds the greatest of the rows' terms.

    `figures` sees an array of shape (slots, *shape), which is -inf where there are no rows.

    Args:
        shape: The shape of one row's term. By default it is one number.

    Example:
        >>> class Peak(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real()}, fields={"size": fm.Max()})
        ...
        ...     def terms(self, rows):
        ...         return {"size": abs(rows["value"])}
        ...
        ...     def figures(self, totals):
        ...         return {"peak": totals["size"]}
        >>> Peak()([3, -4])["peak"]
        4.0
    """

    rule = "max"


class Min(_Extreme):
    """A field that holds the least of the rows' terms.

    `figures` sees an array of shape (slots, *shape), which is inf where there are no rows.

    Args:
        shape: The shape of one row's term. By default it is one number.

    Example:
        >>> class Floor(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real()}, fields={"size": fm.Min()})
        ...
        ...     def terms(self, rows):
        ...         return {"size": abs(rows["value"])}
        ...
        ...     def figures(self, totals):
        ...         return {"floor": totals["size"]}
        >>> Floor()([3, -4])["floor"]
        3.0
    """

    rule = "min"


class Counts(Field):
    """A field that holds the weight in each cell of a table, such as a histogram.

    A row's term is the flat index of its cell, or a row of them, or a pair of those and the amount to add to each.
    `figures` sees an object whose `total` is each slot's sum. Its `table()` gives every cell of every slot,
    `tables()` yields one slot's at a time, and `cells()` gives the slot, the index and the count of the touched
    ones.

    Args:
        shape: The table's shape.
        dense: Whether a metric that is not sliced keeps the whole table, and has it as a counter. By default it
            does up to 65,536 cells. Otherwise only the cells that rows touch cost memory.

    Example:
        >>> class Mode(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"label": fm.ClassId(5)}, fields={"seen": fm.Counts(5)})
        ...
        ...     def terms(self, rows):
        ...         return {"seen": rows["label"]}
        ...
        ...     def figures(self, totals):
        ...         return {"mode": totals["seen"].table().argmax(axis=1)}
        >>> Mode()([4, 2, 2])["mode"]
        2
    """

    def __init__(self, shape: int | tuple[int, ...], *, dense: bool | None = None) -> None:
        self.shape = check_declaration(shape, "float64", "sum")[0]
        self.size = whole_number(math.prod(self.shape), "The number of cells", 1, 2**42)
        self.dense = self.size <= DENSE_UP_TO if dense is None else dense

    def accumulator(self) -> Accumulator:
        return Sparse(self.shape, is_dense_when_plain=self.dense).empty()

    def spec(self) -> Spec:
        if self.dense:
            return counter_spec(self.shape, np.dtype(np.float64), "sum")
        return {"kind": "Counts", "cells": list(self.shape)}

    def checked(self, given: object, rows: Rows) -> Arrays:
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
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        held[0].add_loose(loose_cells(self.size, terms["cell"], terms.get("amount"), weight, slot), change)

    def shrunk(self, held: Dense | Sparse) -> Dense:
        return Dense(held.slot_totals())

    def total(self, on_read: Callable[[], None], *held: Any) -> CountTotals:
        return CountTotals(held[0], self.shape, on_read)

    def weight_held(self, held: Dense | Sparse) -> float:
        return float(np.add.reduce(held.array if isinstance(held, Dense) else held.cells().counts, None))


class Moments(Field):
    """A field that holds the weighted mean and variance of the rows' terms, accurate however far those are from 0.

    `figures` sees an object with `weight`, `mean`, `variance` and `covariance`. The variance is sum(w (x - mean)^2)
    / sum(w).

    Args:
        shape: The shape of one row's term. By default it is one number.
        variables: The length of a further, last axis of the term, whose covariances are kept too.

    Example:
        >>> class Spread(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real()}, fields={"x": fm.Moments()})
        ...
        ...     def terms(self, rows):
        ...         return {"x": rows["value"]}
        ...
        ...     def figures(self, totals):
        ...         return {"std": totals["x"].variance ** 0.5}
        >>> Spread()([1e9 + 1, 1e9 + 5])["std"]
        2.0
    """

    def __init__(self, shape: int | tuple[int, ...] = (), *, variables: int | None = None) -> None:
        self.shape = check_declaration(shape, "float64", "sum")[0]
        self.variables = None if variables is None else whole_number(variables, "variables", 1, 1024)

    def accumulator(self) -> Accumulator:
        return MomentRecords.untouched((1, *self.shape), self.variables or 1)

    def spec(self) -> Spec:
        return {"kind": "Moments", "shape": list(self.shape), "variables": self.variables}

    def checked(self, given: object, rows: Rows) -> Arrays:
        shape = (*self.shape, self.variables) if self.variables else self.shape
        values = np.broadcast_to(
            per_row(given, len(rows), shape).astype(np.float64, copy=False), (len(rows), *shape)
        )
        return {"value": values if self.variables else values[..., None]}

    def feed(
        self, terms: Arrays, count: int, weight: Array | None, slot: Array | None, change: Change, *held: Any
    ) -> None:
        with np.errstate(all="ignore"):
            held[0].add_rows(terms["value"], weight, slot, change)

    def total(self, on_read: Callable[[], None], *held: Any) -> MomentTotals:
        return MomentTotals(held[0].records, self.variables)

    def weight_held(self, held: MomentRecords) -> float:
        return float(held.records[..., 0].max(initial=0))
