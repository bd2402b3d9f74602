"""Reads a batch for a metric that declares its columns and fields: by its kernel, or else by its `terms`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _kernels
from .._base.errors import InputError, listed
from .._base.types import Array, Arrays
from .._inputs.batch import Batch
from .._inputs.flat import flat_columns
from .._inputs.rows import Rows
from .._inputs.shapes import Shape, any_within, leads
from .._inputs.slots import Slots
from .._storage.accumulator import KeyUse
from .._storage.addition import Delta
from .._storage.cells import scatter
from .._storage.change import Change
from .._storage.counts import Dense
from .._storage.rows import kind_of_keys, picked
from .._storage.store import Store
from .declaration import Declaration
from .unit_lines import lines_of

if TYPE_CHECKING:
    from .._kernels.native import Tally

#: The kernels that have a form which keeps each row's terms, for slots.
BY_ROW = {"tally_buckets": "tally_bucket_rows"}
#: About what Python needs to hold one array.
_ARRAY_BYTES = 200


def read(metric: object, declared: Declaration, batch: Batch) -> Terms | Tallied:
    """Metrics that have the same columns, such as one and its window, share the work."""
    kernel, demands = declared.kernel, batch.demands
    if kernel and not demands:
        if found := batch.once((kernel, declared.columns_key), _tally, declared, kernel.name, batch):
            return Tallied(declared, *found, ())
    elif kernel and kernel.name in BY_ROW and all(demand.missing is None for demand in demands):
        shape = declared.shape_of(batch)
        if all(leads(demand.shape, shape) for demand in demands):
            key = (kernel, declared.columns_key, "by row")
            if found := batch.once(key, _tally, declared, BY_ROW[kernel.name], batch):
                batch.offer((kernel, declared.columns_key), found)
                return Tallied(declared, *found, shape)
    return read_terms(metric, declared, batch)


def read_terms(metric: object, declared: Declaration, batch: Batch) -> Terms:
    policy = "omit" if "omitted" in declared.counts else "raise"
    alike = (declared.columns_key, policy, *(demand.name for demand in batch.demands))
    rows = batch.rows_once(alike, Rows, declared.columns, policy)
    terms = (
        _terms_of(type(metric).__name__, declared, getattr(metric, declared.terms), rows) if len(rows) else {}
    )
    return Terms(declared, terms, rows)


def _tally(declared: Declaration, name: str, batch: Batch) -> tuple[Tally, list[Any]] | None:
    assert declared.kernel is not None
    kernel, options = getattr(_kernels.active, name), declared.kernel.options
    columns = list(map(batch.given.get, declared.signature.positional))
    if tally := kernel(*options, *columns):
        return tally, columns
    if (flat := flat_columns(batch, declared.columns)) and (tally := kernel(*options, *flat)):
        return tally, flat
    return None


def _terms_of(
    name: str, declared: Declaration, find: Callable[[Rows], Mapping[str, Any]], rows: Rows
) -> dict[str, Arrays]:
    given, fields = find(rows), declared.fields
    if not isinstance(given, Mapping) or given.keys() != fields.keys():
        seen = listed(given) if isinstance(given, Mapping) else repr(given)
        raise InputError(f"{name}.terms gave {seen or 'nothing'}. It must give a dict of {listed(fields)}.")
    terms = {}
    for field_name, field in fields.items():
        try:
            terms[field_name] = field.checked(given[field_name], rows)
        except InputError as error:
            raise InputError(f"The field {field_name!r} of {name} cannot be fed: {error}") from None
    return terms


class Terms(Delta):
    """What each row adds to each field."""

    def __init__(self, declared: Declaration, terms: dict[str, Arrays], rows: Rows | Terms) -> None:
        self._declared, self._terms, self._count = declared, terms, len(rows)
        self._rows = rows if isinstance(rows, Rows) else None
        self.shape: Shape = rows.shape
        self.weight: Array | None = rows.weight
        self.kept_rows: Array | None = rows.kept_rows
        self.omitted_rows: Array | None = rows.omitted_rows

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, field: str) -> Arrays:
        return self._terms[field]

    def sample(self) -> list[Any]:
        assert self._rows is not None
        return self._rows.sample()

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        declared, terms, weight, count, slot = self._declared, self._terms, self.weight, self._count, None
        own = store.select(prefix, declared.names)
        if slots is not None:
            places, slot = slots.of(self.shape, self.kept_rows)
            if places is not None:
                terms = _mapped(terms, lambda values: values[places])
                weight, count = None if weight is None else weight[places], len(places)
        if count:
            for name, each in terms.items():
                accumulators = map(own.__getitem__, declared.names_of[name])
                declared.fields[name].feed(each, count, weight, slot, change, *accumulators)
            _count_rows(own["count"], count, slot, change)
        if self.omitted_rows is not None:
            slot = None if slots is None else slots.of(self.shape, self.omitted_rows)[1]
            _count_rows(own["omitted"], len(self.omitted_rows), slot, change)

    def lines(self, slots: Slots, units: Slots) -> Arrays:
        places, slot = slots.of(self.shape, self.kept_rows)
        lines = lines_of(self._declared, self._terms, self.weight, self._count)
        lines["unit"] = units.of(self.shape, self.kept_rows)[1]
        return {**(lines if places is None else picked(lines, places)), "slot": slot}

    def touched(self, shape: Shape) -> Array | None:
        if self.kept_rows is None:
            return None
        marks = np.zeros(math.prod(self.shape), bool)
        marks[self.kept_rows] = True
        if self.omitted_rows is not None:
            marks[self.omitted_rows] = True
        return any_within(marks, shape)

    def kept(self) -> Delta:
        twin = Terms(self._declared, _mapped(self._terms, lambda values: values.copy()), self)
        twin.weight = None if self.weight is None else self.weight.copy()
        return twin

    def nbytes(self) -> int:
        arrays = [self.weight, self.kept_rows, *(v for own in self._terms.values() for v in own.values())]
        return sum(_ARRAY_BYTES + values.nbytes for values in arrays if values is not None)

    def key_uses(self) -> Iterator[KeyUse]:
        for name, own in self._terms.items():
            yield from kind_of_keys(own, self._declared.names_of[name][0])


def _mapped(terms: dict[str, Arrays], function: Callable[[Array], Array]) -> dict[str, Arrays]:
    return {
        name: {key: function(v) if v.ndim else v for key, v in own.items()} for name, own in terms.items()
    }


def _count_rows(counts: Dense, count: int, slot: Array | None, change: Change) -> None:
    if slot is None:
        change.do(np.add, counts.array, count, counts.array)
    else:
        scatter(change, counts.array, slot, None, None)


class Tallied(Delta):
    """A batch that a kernel has checked and summed. With the `shape` of its rows, it can fill slots too."""

    def __init__(self, declared: Declaration, tally: Tally, columns: list[Any], shape: Shape) -> None:
        self._declared, self._tally, self._columns, self._shape = declared, tally, columns, shape

    def sample(self) -> list[object]:
        return self._columns

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        tally, own = self._tally, store.select(prefix, self._declared.names).values()
        arrays = tuple([getattr(each, "array", None) for each in own])
        if slots is not None:
            row, slot = slots.of(self._shape, None)
            pos, neg, *_ = own
            at, counts = (
                np.empty(len(slot), np.int64),
                None if tally.weights() is None else np.empty(len(slot)),
            )
            positives, first_negative = tally.cells(slot, row, pos.slots, at, counts)
            pos.add_loose((at[:positives], None if counts is None else counts[:positives]), change)
            neg.add_loose((at[first_negative:], None if counts is None else counts[first_negative:]), change)
            change.do(tally.add_to_slots, arrays, slot, row)
        elif tally.sparse_cells is None:
            change.do(tally.add_to, arrays)
        else:
            cells, amounts = np.frombuffer(tally.sparse_cells).reshape(2, -1)
            next(iter(own)).add_loose((cells.view(np.int64), amounts), change)
            change.do(tally.add_to, arrays[1:])

    def touched(self, shape: Shape) -> Array | None:
        if (weights := self._tally.weights()) is None or (counted := np.frombuffer(weights) != 0).all():
            return None
        return any_within(counted, shape)

    def kept(self) -> Delta:
        return Tallied(self._declared, self._tally, [], self._shape)

    def nbytes(self) -> int:
        return self._tally.nbytes


class Amounts(Delta):
    """Arrays to add to a plain store's, by name."""

    def __init__(self, amounts: Arrays) -> None:
        self._amounts = amounts

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        for each, amount in zip(
            store.select(prefix, tuple(self._amounts)).values(), self._amounts.values(), strict=True
        ):
            change.do(np.add, each.array, amount, each.array)

    def kept(self) -> Delta:
        return self

    def nbytes(self) -> int:
        return sum(_ARRAY_BYTES + each.nbytes for each in self._amounts.values())
