"""What a batch adds to a declared metric: each row's terms, or the tally of a fused kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InputError, listed
from .._inputs.rows import Rows
from .._inputs.shapes import Shape, any_within
from .._inputs.slots import Slots
from .._state.cells import scatter
from .._state.change import Change
from .._state.delta import Delta
from .._state.packing import join
from .._state.rows import kind_of_keys
from .._state.store import KeyUse
from .._types import Array, Arrays
from .fields import Field

if TYPE_CHECKING:
    from .._kernels.native import Tally

#: About what Python needs to hold one array.
_ARRAY_BYTES = 200


class Terms(Delta):
    def __init__(self, fields: Mapping[str, Field], terms: dict[str, Arrays], rows: Any) -> None:
        """`rows` is the checked rows, or other terms of the same rows."""
        self._fields, self._terms = fields, terms
        self.shape: Shape = rows.shape
        self.weight: Array | None = rows.weight
        self.kept_rows: Array | None = rows.kept_rows
        self.omitted_rows: Array | None = rows.omitted_rows
        self._count = len(rows)

    def __len__(self) -> int:
        return self._count

    def __bool__(self) -> bool:
        return True

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        children, terms, weight, count, slot = store.children, self._terms, self.weight, self._count, None
        if slots is not None:
            places, slot = slots.of(self.shape, self.kept_rows)
            if places is not None:
                terms = _mapped(terms, lambda values: values[places])
                weight, count = None if weight is None else weight[places], len(places)
        if count:
            for name, own in terms.items():
                self._fields[name].feed(children[name], own, count, weight, slot, change)
            _count_rows(children["count"], count, slot, change)
        if self.omitted_rows is not None:
            slot = None if slots is None else slots.of(self.shape, self.omitted_rows)[1]
            _count_rows(children["omitted"], len(self.omitted_rows), slot, change)

    def touched(self, shape: Shape) -> Array | None:
        if self.kept_rows is None:
            return None
        marks = np.zeros(int(np.prod(self.shape)), bool)
        marks[self.kept_rows] = True
        if self.omitted_rows is not None:
            marks[self.omitted_rows] = True
        return any_within(marks, shape)

    def kept(self, for_slots: bool) -> Delta:
        twin = Terms(self._fields, _mapped(self._terms, lambda values: values.copy()), self)
        twin.weight = None if self.weight is None else self.weight.copy()
        return twin

    def nbytes(self) -> int:
        arrays = [
            self.weight,
            self.kept_rows,
            *(values for own in self._terms.values() for values in own.values()),
        ]
        return sum(_ARRAY_BYTES + values.nbytes for values in arrays if values is not None)

    def key_uses(self, path: str) -> Iterator[KeyUse]:
        for name, own in self._terms.items():
            yield from kind_of_keys(own, join(path, f"{name}/all"))


def _mapped(terms: dict[str, Arrays], function: Callable[[Array], Array]) -> dict[str, Arrays]:
    return {
        name: {key: function(v) if v.ndim else v for key, v in own.items()} for name, own in terms.items()
    }


def _count_rows(store: Any, count: int, slot: Array | None, change: Change) -> None:
    if slot is None:
        change.do(np.add, store.array, count, store.array)
    else:
        scatter(change, store.array, slot, None, None)


def terms_of(
    name: str, fields: Mapping[str, Field], find: Callable[[Rows], Mapping[str, Any]], rows: Rows
) -> Terms:
    """Ask the metric called `name` for the terms of the rows, and check them."""
    if not len(rows):
        return Terms(fields, {}, rows)
    given = find(rows)
    if not isinstance(given, Mapping) or given.keys() != fields.keys():
        seen = listed(given) if isinstance(given, Mapping) else repr(given)
        raise InputError(f"{name}.terms gave {seen or 'nothing'}. It must give a dict of {listed(fields)}.")
    terms = {}
    for field_name, field in fields.items():
        try:
            terms[field_name] = field.checked(given[field_name], rows)
        except InputError as error:
            raise InputError(f"The field {field_name!r} of {name} cannot be fed: {error}") from None
    return Terms(fields, terms, rows)


class Tallied(Delta):
    """A batch that a fused kernel has checked and summed. Slots need each row's terms, which are found late."""

    def __init__(self, tally: Tally, find_terms: Callable[[], Terms] | None = None) -> None:
        self._tally, self._find_terms = tally, find_terms

    @cached_property
    def _terms(self) -> Terms:
        assert self._find_terms is not None
        return self._find_terms()

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        if slots is not None:
            self._terms.stage(store, slots, change)
        elif self._tally.sparse_cells is None:
            change.do(self._tally.add_to, store.field_arrays())
        else:
            at, counts = np.frombuffer(self._tally.sparse_cells).reshape(2, -1)
            next(iter(store.children.values())).add_loose((at.view(np.int64), counts), change)
            change.do(self._tally.add_to, store.field_arrays()[1:])

    def touched(self, shape: Shape) -> Array | None:
        return self._terms.touched(shape)

    def kept(self, for_slots: bool) -> Delta:
        return self._terms.kept(for_slots) if for_slots else Tallied(self._tally)

    def nbytes(self) -> int:
        return self._tally.nbytes


class TalliedByRow(Delta):
    """The same from a kernel that keeps each row's cell and terms, and so can fill slots too."""

    def __init__(self, tally: Tally, shape: Shape) -> None:
        self._tally, self._shape = tally, shape

    def _weights(self) -> Array | None:
        weights = self._tally.weights()
        return None if weights is None else np.frombuffer(weights)

    def stage(self, store: Any, slots: Slots | None, change: Change) -> None:
        if slots is None:
            change.do(self._tally.add_to, store.field_arrays())
            return
        row, slot = slots.of(self._shape, None)
        at, counts = (
            np.empty(len(slot), np.int64),
            None if self._tally.weights() is None else np.empty(len(slot)),
        )
        positives, first_negative = self._tally.cells(slot, row, store.slots, at, counts)
        for histogram, own in zip(
            store.children.values(), (slice(positives), slice(first_negative, None)), strict=False
        ):
            histogram.add_loose((at[own], None if counts is None else counts[own]), change)
        change.do(self._tally.add_to_slots, store.field_arrays(), slot, row)

    def touched(self, shape: Shape) -> Array | None:
        weights = self._weights()
        return None if weights is None or weights.all() else any_within(weights != 0, shape)

    def kept(self, for_slots: bool) -> Delta:
        return self

    def nbytes(self) -> int:
        return self._tally.nbytes
