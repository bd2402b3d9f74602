"""Reads a batch for a metric whose `update` is written by hand. That runs apart, once for each slot of the batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from zlib import crc32

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._inputs.arrays import to_array, to_numbers
from .._inputs.batch import Batch
from .._inputs.shapes import Shape, any_within, spread, trimmed
from .._inputs.slots import Slots
from .._kernels.twin_sample import MOST_COLUMNS, MOST_ROWS
from .._storage.addition import Delta
from .._storage.change import NOW, Change
from .._storage.store import Store
from .layout import Entry
from .signature import Signature


def _has_rows(value: object) -> bool:
    return value is not None and not isinstance(value, (str, bytes, dict))


def row_shape(signature: Signature, batch: Batch) -> Shape:
    args, kwargs = signature.unbind(batch.given)
    shapes = [to_array(value, "An argument").shape for value in (*args, *kwargs.values()) if _has_rows(value)]
    return min((trimmed(shape) for shape in shapes if shape), key=len, default=())


def _as_numbers(value: object, name: str) -> Array:
    array = to_array(value, name)
    if array.dtype.kind in "UO" and array.size and isinstance(array.flat[0], str):
        return np.reshape([crc32(ascii(each).encode()) for each in array.ravel().tolist()], array.shape)
    return to_numbers(array, name)


def _tables(given: Mapping[str, object]) -> Iterator[tuple[str, Array]]:
    """Yield a few numbers a row of each array, also from within a dict."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _tables(value)
        elif isinstance(value, (list, tuple)) or hasattr(type(value), "__array__"):
            with suppress(InputError, TypeError):  # A list may hold any objects.
                if (array := _as_numbers(value, name)).ndim and array.size:
                    table = array.reshape(len(array), -1)
                    # From all over a row, since every sequence may start with one prompt, and end in padding.
                    yield name, table[:, :: -(-table.shape[1] // MOST_COLUMNS)]


def sample_of(given: dict[str, object]) -> list[object]:
    """Give the arguments that have rows, then the other arrays, and then the weight."""
    found = list(_tables(given))
    tables = [table for name, table in found if name != "weight"]
    lengths = [len(table) for table in reversed(tables)]
    rows = max(lengths, key=lengths.count, default=0)
    # What looks like the rows may be a setting that all ranks share, so the others go into the mark too.
    tables.sort(key=lambda table: len(table) != rows)
    return [
        *(table[np.arange(min(rows, MOST_ROWS)) % len(table)] for table in tables),
        next((table[:MOST_ROWS].any(axis=1) for name, table in found if name == "weight"), None),
    ]


class OwnUpdate:
    def __init__(self, entry: Entry, batch: Batch) -> None:
        assert entry.signature is not None
        self._metric, self._stores, self._signature = entry.metric(), entry.stores, entry.signature
        self._given = {n: v for n, v in batch.given.items() if n in self._signature.names or n[0] == "*"}
        #: Which of the wrappers' rows count, and how many lack a key.
        self._shape: Shape = max((demand.shape for demand in batch.demands), key=len, default=())
        self._counted: Array | None = None
        self._omitted, self._is_masked = 0, False
        #: For all rows and for slices: the stores that the runs gave, and a pair of a row and a slot for each run.
        self._found: dict[bool, tuple[list[Store], Array | None]] = {}
        if batch.demands:
            self._meet_demands(batch)

    def _meet_demands(self, batch: Batch) -> None:
        lead = batch.demands[0].name
        self._given = {name: _rows_of(value, name, lead, self._shape) for name, value in self._given.items()}
        counted = np.ones(math.prod(self._shape), bool)
        if self._given.get("weight") is not None:
            weights = to_numbers(self._given["weight"], "weight")
            counted &= (weights != 0).any(axis=tuple(range(1, weights.ndim)))
        for demand in batch.demands:
            if demand.masked is not None:
                self._is_masked = True
                counted &= ~spread(demand.masked, self._shape)
        for demand in batch.demands:
            if (
                demand.missing is not None
                and (missing := spread(demand.missing, self._shape) & counted).any()
            ):
                if "omitted" not in self._stores[0].accumulators:
                    row = int(missing.argmax()) * len(demand.missing) // len(missing)
                    raise InputError(
                        f"{demand.name} holds {demand.shown(row)} at row {row}. Give each row a key."
                    )
                self._omitted += int(missing.sum())
                counted &= ~missing
        self._counted = None if counted.all() else counted

    def touched(self, shape: Shape) -> Array | None:
        return None if self._counted is None else any_within(self._counted, shape)

    def sample(self) -> list[object]:
        return sample_of(self._given)

    @cached_property
    def _hiding_rows(self) -> list[str]:
        """The arguments that every run would get whole, though the rows are within them."""
        given = {name: value for name, value in self._given.items() if name != "weight"}
        if any(getattr(value, "ndim", 0) for value in given.values()):
            return [name for name, value in given.items() if _is_dict_of_rows(value, self._shape[0])]
        return [
            name
            for name, value in given.items()
            if not (value is None or np.isscalar(value) or hasattr(value, "ndim"))
        ]

    def _run(self, rows: Array | None) -> list[Store]:
        given = self._given
        if rows is not None:
            if len(rows) < math.prod(self._shape) and self._hiding_rows:
                raise InputError(
                    f"{self._hiding_rows[0]} is a {type(given[self._hiding_rows[0]]).__name__}, whose rows cannot be "
                    f"shared out among slices or units. Give {type(self._metric).__name__}.update each column as an "
                    "argument of its own."
                )
            given = {name: v[rows] if type(v) is np.ndarray and v.ndim else v for name, v in given.items()}
        args, kwargs = self._signature.unbind(given)
        scratch = self._metric._run_apart(type(self._metric).update.__wrapped__, args, kwargs)[1]  # noqa: SLF001
        if len(scratch) != len(set(self._stores)):
            raise InputError(
                f"{type(self._metric).__name__}.update declared a counter. In a scope or a wrapper, declare every "
                "counter of a metric in its __init__."
            )
        return [scratch[store] for store in self._stores]

    def _run_on_all(self, kept: Array | None) -> list[Store]:
        stores = self._run(kept if self._omitted or self._is_masked else None)
        if self._omitted:
            stores[0].accumulators["omitted"].array += self._omitted
        return stores

    def _run_by_slot(self, rows: Array, slot: Array) -> tuple[list[Store], Array]:
        order = np.argsort(slot, kind="stable")
        rows, starts = rows[order], np.unique(slot[order], return_index=True)[1]
        totals = [store.empty(len(starts)) for store in self._stores]
        for index, (start, end) in enumerate(pairwise([*starts.tolist(), len(rows)])):
            for total, own in zip(totals, self._run(rows[start:end]), strict=True):
                total.add(own, NOW, np.array([index]))
        return totals, order[starts]

    def summed(self, slots: Slots | None, is_sliced: bool) -> tuple[list[Store], Array | None]:
        """Give what the batch adds to each of the metric's stores, and where each of their slots goes."""
        kept = None if self._counted is None else np.flatnonzero(self._counted)
        if slots is None:
            if is_sliced not in self._found:  # The update may have other effects, so it never runs again.
                self._found[is_sliced] = self._run_on_all(kept), None
            return self._found[is_sliced]
        places, slot = slots.of(self._shape, kept)
        if is_sliced not in self._found:
            rows = np.arange(math.prod(self._shape)) if kept is None else kept
            self._found[is_sliced] = self._run_by_slot(rows if places is None else rows[places], slot)
        stores, first_pairs = self._found[is_sliced]
        return stores, slot[first_pairs]


class OwnShare(Delta):
    """What an update that is written by hand adds to one of its metric's stores."""

    def __init__(self, update: OwnUpdate, index: int, is_sliced: bool) -> None:
        self._update, self._index, self._is_sliced = update, index, is_sliced

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        stores, into = self._update.summed(slots, self._is_sliced)
        if into is None and not prefix:
            store.follow(stores[self._index], change)
        else:
            store.add(stores[self._index], change, into, prefix)


def _is_dict_of_rows(value: object, rows: int) -> bool:
    return isinstance(value, dict) and any(
        _is_dict_of_rows(each, rows)
        or ((isinstance(each, list) or getattr(each, "ndim", 0)) and len(each) == rows)
        for each in value.values()
    )


def _rows_of(value: object, name: str, lead: str, shape: Shape) -> object:
    """Give an argument with one row for each key, or as it is if it is one value for the whole batch."""
    if not _has_rows(value):
        return value
    array, shape = to_array(value, name), shape or (1,)
    if array.ndim == 0 and name != "value":  # A lone value is one row, as it is for Mean.
        return value
    array = np.atleast_1d(array)
    if array.shape[: len(shape)] != shape:
        raise InputError(
            f"{name} has shape {array.shape} and {lead} has shape {shape}. Give a key for each row."
        )
    return array.reshape(math.prod(shape), *array.shape[len(shape) :])
