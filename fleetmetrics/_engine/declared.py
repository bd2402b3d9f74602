"""The definition of a metric that declares its columns and fields, as every built-in one does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._errors import InputError
from .._figures.reasons import NO_ROWS
from .._figures.selection import Selection
from .._figures.table import Block, columns_of
from .._inputs.batch import Batch
from .._inputs.columns import Column, Reading
from .._inputs.flat import flat_columns
from .._inputs.rows import Rows, lead_of
from .._inputs.shapes import Shape, leads
from .._reduce.stores import reduce_for_figures
from .._state.delta import Delta
from .._state.store import Store
from .._transport.single import ALONE
from .._types import Array, Spec
from .definition import Definition, is_unwanted, unwanted
from .fields import Field
from .row_terms import Tallied, TalliedByRow, Terms, terms_of
from .signature import Signature


class Layout(NamedTuple):
    columns: dict[str, Column]
    fields: dict[str, Field]
    #: The counts of rows that the engine keeps beside the fields: "count", and perhaps "omitted".
    counts: tuple[str, ...]
    signature: Signature
    #: Text that is equal wherever the columns are, and is quick to compare.
    columns_key: str


class Kernel(NamedTuple):
    """A fused C function that gives the same as a metric's `terms`, summed, or None for a batch that it declines."""

    name: str
    #: It takes these, and then the columns and the weight.
    options: tuple[Any, ...]


#: The kernels that have a form which keeps each row's terms, for slots.
_BY_ROW = {"tally_buckets": "tally_bucket_rows"}
_MOST_TRIALS = 8


class Totals(Mapping[str, Any]):
    """What `figures` gets: the total of each field, and "count", each with a leading axis of slots."""

    def __init__(self, layout: Layout, store: Any) -> None:
        self._layout, self._children = layout, store.children
        self._found: dict[str, Any] = {}
        #: The fields whose cells or rows have been looked at.
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        if name in self._layout.counts:
            return self._children[name].array
        if name not in self._found:
            self._found[name] = self._layout.fields[name].total(
                self._children[name], partial(self.read.add, name)
            )
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter((*self._layout.fields, *self._layout.counts))

    def __len__(self) -> int:
        return len(self._layout.fields) + len(self._layout.counts)


class _Trial(NamedTuple):
    """What `figures` did on no rows."""

    #: Each figure's name, and whether it was wanted.
    answers: list[tuple[str, bool]]
    #: The fields whose cells or rows it then read, or None if it gave no wanted figure.
    read: set[str] | None


class Declared(Definition):
    _trials: tuple[_Trial, ...] = ()

    def __init__(
        self,
        metric: Any,
        layout: Layout,
        kernel: Kernel | None,
        spec: Callable[[], Spec],
        terms: Callable[[Rows], Mapping[str, Any]],
    ) -> None:
        self._metric, self._layout, self._kernel, self._spec, self._terms = (
            metric,
            layout,
            kernel,
            spec,
            terms,
        )

    def spec(self) -> Spec:
        return self._spec()

    def signature(self) -> Signature:
        return self._layout.signature

    def row_shape(self, batch: Batch) -> Shape:
        lead = lead_of(self._layout.columns)
        return self._layout.columns[lead].shape(batch, lead)

    def readings(self, batch: Batch) -> Iterator[Reading]:
        columns = self._layout.columns
        return (Reading(batch, name, columns.get(name), lead_of(columns)) for name in (*columns, "weight"))

    def read(self, batch: Batch) -> Delta:
        kernel = self._kernel
        if kernel is None or (batch.demands and any(demand.missing is not None for demand in batch.demands)):
            return self._read_terms(batch, False)
        if batch.demands and kernel.name in _BY_ROW:
            shape = self.row_shape(batch)
            fits = all(leads(demand.shape, shape) for demand in batch.demands)
            if fits and (tally := self._tally(batch, _BY_ROW[kernel.name], kernel.options)):
                return TalliedByRow(tally, shape)
        elif tally := self._tally(batch, *kernel):
            return Tallied(tally, partial(self._read_terms, batch, True))
        return self._read_terms(batch, False)

    def _tally(self, batch: Batch, name: str, options: tuple[Any, ...]) -> Any:
        """Metrics that have the same kernel and columns, such as one and its window, share the tally."""
        return batch.once((name, options, self._layout.columns_key), self._run, name, options, batch)

    def _run(self, name: str, options: tuple[Any, ...], batch: Batch) -> Any:
        kernel = getattr(_kernels.active, name)
        if tally := kernel(*options, *map(batch.given.get, self._layout.signature.positional)):
            return tally
        flat = flat_columns(batch, self._layout.columns)
        return flat and kernel(*options, *flat)

    def _read_terms(self, batch: Batch, is_known_good: bool) -> Terms:
        columns, policy = self._layout.columns, "omit" if "omitted" in self._layout.counts else "raise"
        key = (self._layout.columns_key, policy, *(demand.name for demand in batch.demands))
        rows = batch.rows_once(key, Rows, columns, policy, is_known_good)
        return terms_of(type(self._metric).__name__, self._layout.fields, self._terms, rows)

    def _needed(self, store: Any, read: Any) -> Store:
        children, group_terms = store.children, self._metric.group_terms
        fields = {
            n: field.for_figures(children[n], n in read, group_terms)
            for n, field in self._layout.fields.items()
        }
        return store.like({**fields, **{name: children[name] for name in self._layout.counts}})

    def _trial(self, store: Store, wanted: Selection) -> _Trial:
        for trial in self._trials:
            if all(wanted.wants(name) == answer for name, answer in trial.answers):
                return trial
        answers: list[tuple[str, bool]] = []

        def wants(name: str) -> bool:
            answers.append((name, wanted.wants(name)))
            return answers[-1][1]

        empty = reduce_for_figures(self._needed(store.empty(1), self._layout.fields), ALONE)
        totals = Totals(self._layout, empty)
        trial = _Trial(answers, totals.read if self._columns(totals, 1, wants) else None)
        if self._metric.figures.__module__.startswith(
            "fleetmetrics."
        ):  # A user's may change from call to call.
            self._trials = (trial, *self._trials[: _MOST_TRIALS - 1])
        return trial

    def for_figures(self, store: Store, wanted: Selection) -> Store:
        read = self._trial(store, wanted).read if wanted.patterns else self._layout.fields
        return unwanted(store) if read is None else self._needed(store, read)

    def figures(self, store: Any, wanted: Selection) -> list[Block]:
        if is_unwanted(store):
            return []
        if any(math.isinf(field.weight_held(store.children[n])) for n, field in self._layout.fields.items()):
            raise InputError(
                f"The sums of {type(self._metric).__name__} pass the range of float64, so its figures would be "
                "wrong. Scale the weights down."
            )
        columns = self._columns(Totals(self._layout, store), store.slots, wanted.wants)
        return [Block(columns, why=partial(self.why_nan, store))]

    def why_nan(self, store: Store, figure: str) -> Mapping[str, Any]:
        totals = Totals(self._layout, store)
        return {NO_ROWS: totals["count"] == 0, **self._metric.why_nan(figure, totals)}

    def _columns(self, totals: Totals, slots: int, wants: Callable[[str], bool]) -> dict[str, list[Any]]:
        figures = self._metric.figures(totals)
        if not isinstance(figures, Mapping):
            raise InputError(f"{type(self._metric).__name__}.figures gave {figures!r}. It must give a dict.")
        columns: dict[str, list[Any]] = {}
        counts = {name: totals[name] for name in self._layout.counts if name not in figures}
        for name, figure in (*figures.items(), *counts.items()):
            if callable(figure):
                if not wants(name):
                    continue
                figure = figure()
                if "{}" not in name and np.ndim(figure) > 1:  # Or only= would pass it over, by its bare name.
                    raise InputError(
                        f"The figure {name!r} is a function that gives further axes, so its name must show where "
                        f"their index goes, as {name + '/{}'!r} does."
                    )
            if type(figure) is np.ndarray and figure.shape == (slots,) and figure.dtype.kind in "fi":
                if wants(name):
                    columns[name] = figure.tolist()
                continue
            values = _per_slot(name, figure, slots)
            if wants(name if values.ndim == 1 or "{}" in name else f"{name}/{{}}"):
                columns.update(columns_of(name, values))
        return columns


def _per_slot(name: str, figure: Any, slots: int) -> Array:
    values = np.asarray(figure)
    if values.dtype.kind not in "biuf" or (len(values) if values.ndim else 1) != slots:
        raise InputError(
            f"The figure {name!r} is {values.dtype} of shape {values.shape}. It must be numbers, with the totals' "
            f"leading axis of slots, of which there are {slots}."
        )
    values = values.astype(np.int64) if values.dtype == bool else values
    return np.atleast_1d(values)
