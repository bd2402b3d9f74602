"""The definition of a metric that has its own `update` or `calculate`, which see one slot at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._errors import InputError
from .._figures.reasons import NO_ROWS
from .._figures.selection import EVERYTHING, Selection
from .._figures.table import Block
from .._inputs.arrays import to_array, to_numbers
from .._inputs.batch import Batch
from .._inputs.columns import Reading
from .._inputs.shapes import Shape, any_within, spread, trimmed
from .._inputs.slots import Slots
from .._state.change import NOW, Change
from .._state.counts import Dense
from .._state.delta import Delta
from .._state.store import Branch, Store
from .._types import Array, Spec
from .declared import Declared
from .definition import Definition, is_unwanted, unwanted
from .holder import holding, parts_of, state_of
from .parts import Parts
from .signature import Signature, signature_of_update


class OwnCode(Definition):
    def __init__(
        self,
        metric: Any,
        spec: Callable[[], Spec],
        base: Declared | None,
        own_update: bool,
        own_calculate: bool,
    ) -> None:
        """`base` is the declared metric that this one extends, if any. It does what the user's code leaves to it."""
        self._metric, self._spec, self._base = metric, spec, base
        self.runs_own_update, self._own_calculate = own_update, own_calculate

    def spec(self) -> Spec:
        return self._spec()

    def signature(self) -> Signature:
        kind: type = type(self._metric)
        own = signature_of_update(kind)
        if self._base is None:
            return own
        base = self._base.signature()
        if not self.runs_own_update:
            return base
        return (
            own.adding(base.names, False)._replace(positional=own.positional or base.positional)
            if own.is_open
            else own
        )

    def row_shape(self, batch: Batch) -> Shape:
        if self._base and not self.runs_own_update:
            return self._base.row_shape(batch)
        args, kwargs = self.signature().unbind(batch.given)
        shapes = [
            to_array(value, "An argument").shape for value in (*args, *kwargs.values()) if _has_rows(value)
        ]
        return min((trimmed(shape) for shape in shapes if shape), key=len, default=())

    def readings(self, batch: Batch) -> Iterator[Reading]:
        return (
            self._base.readings(batch) if self._base and not self.runs_own_update else super().readings(batch)
        )

    def read(self, batch: Batch) -> Delta:
        if self._base and not self.runs_own_update:
            return self._base.read(batch)
        return _OwnUpdate(self._metric, self.signature(), batch)

    def for_figures(self, store: Any, wanted: Selection) -> Store:
        if self._base and not self._own_calculate:
            return self._base.for_figures(store, wanted)
        if not wanted.wants_any():
            return unwanted(store)
        needed = Parts(parts_of(self._metric)).for_figures(store, EVERYTHING)
        declared: Any = self._base.for_figures(store, EVERYTHING) if self._base else Branch()
        assert isinstance(needed, Branch)
        return store.like(
            {**declared.children, **needed.children, **({} if store.children else {"": Branch()})}
        )

    def figures(self, store: Store, wanted: Selection) -> list[Block]:
        if self._base and not self._own_calculate:
            return self._base.figures(store, wanted)
        if is_unwanted(store):
            return []
        columns: dict[str, list[Any]] = {}
        for slot, own in enumerate(store.split()):
            figures = holding(self._metric, own).calculate()
            if not isinstance(figures, Mapping):
                raise InputError(
                    f"{type(self._metric).__name__}.calculate() gave {figures!r}. It must give a dict."
                )
            for name, value in figures.items():
                if str(name) not in columns:
                    columns[str(name)] = [None] * store.slots
                columns[str(name)][slot] = _one_number(name, value)
        return [Block(columns, why=partial(self._why_nan, store))]

    def _why_nan(self, store: Any, figure: str) -> Mapping[str, Any]:
        if self._base:
            return self._base.why_nan(store, figure)
        totals = {name: child.array for name, child in store.children.items() if isinstance(child, Dense)}
        is_empty = [bool(parts_of(self._metric)) and own.is_empty() for own in store.split()]
        return {NO_ROWS: is_empty, **self._metric.why_nan(figure, totals)}


def _one_number(name: str, value: Any) -> int | float:
    if type(value) in (int, float):
        return value
    array = to_numbers(value, f"The figure {name!r}")
    if array.size != 1:
        raise InputError(f"The figure {name!r} has shape {array.shape}. Give one number for each name.")
    return float(array.item()) if array.dtype.kind == "f" else int(array.item())


def _has_rows(value: Any) -> bool:
    return value is not None and not isinstance(value, (str, bytes, dict))


class _OwnUpdate(Delta):
    """The arguments for a user's update. Inside a wrapper, it runs on an empty copy for each slot."""

    def __init__(self, metric: Any, signature: Signature, batch: Batch) -> None:
        self._metric, self._signature = metric, signature
        self._given = {
            name: v for name, v in batch.given.items() if name in signature.names or name[0] == "*"
        }
        #: Which of the wrappers' rows count, and how many lack a key.
        self._shape: Shape = max((demand.shape for demand in batch.demands), key=len, default=())
        self._counted: Array | None = None
        self._omitted, self._is_masked = 0, False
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
                if "omitted" not in parts_of(self._metric) or self._metric.nan_policy != "omit":
                    row = int(missing.argmax()) * len(demand.missing) // len(missing)
                    raise InputError(
                        f"{demand.name} holds {demand.shown(row)} at row {row}. Give each row a key."
                    )
                self._omitted += int(missing.sum())
                counted &= ~missing
        self._counted = None if counted.all() else counted

    def touched(self, shape: Shape) -> Array | None:
        return None if self._counted is None else any_within(self._counted, shape)

    def _run(self, metric: Any, rows: Array | None) -> None:
        given = self._given
        if rows is not None:
            given = {name: v[rows] if type(v) is np.ndarray and v.ndim else v for name, v in given.items()}
        args, kwargs = self._signature.unbind(given)
        metric.update(*args, **kwargs)

    def _alone(self, rows: Array | None) -> Any:
        metric = holding(self._metric, state_of(self._metric).empty())
        self._run(metric, rows)
        return metric

    def stage(self, store: Store, slots: Slots | None, change: Change) -> None:
        kept = None if self._counted is None else np.flatnonzero(self._counted)
        if slots is None and store is state_of(self._metric):
            change.own_updates.append((store, partial(self._run, self._metric, None)))
        elif slots is None:
            alone = self._alone(kept if self._omitted or self._is_masked else None)
            if self._omitted:
                alone.counter("omitted").update(self._omitted)
            store.add(state_of(alone), None, change)
        else:
            self._stage_slots(store, slots, kept, change)

    def _stage_slots(self, store: Store, slots: Slots, kept: Array | None, change: Change) -> None:
        places, slot = slots.of(self._shape, kept)
        rows = np.arange(math.prod(self._shape)) if kept is None else kept
        order = np.argsort(slot, kind="stable")
        rows = (rows if places is None else rows[places])[order]
        used, starts = np.unique(slot[order], return_index=True)
        total = store.empty(len(used))
        for index, (start, end) in enumerate(pairwise([*starts.tolist(), len(rows)])):
            total.add(state_of(self._alone(rows[start:end])), np.array([index]), NOW)
        store.add(total, used, change)


def _rows_of(value: Any, name: str, lead: str, shape: Shape) -> Any:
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
