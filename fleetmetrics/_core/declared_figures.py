"""The figures of a metric that declares its fields, for all slots at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import InputError
from .._base.types import Array
from .._figures.reasons import NO_ROWS
from .._figures.table import columns_of
from .declaration import Declaration, Declaring

Wants = Callable[[str], bool]


class Totals(Mapping[str, Any]):
    """What `figures` gets: the total of each field, and "count", each with a leading axis of slots."""

    def __init__(self, declared: Declaration, accumulators: Mapping[str, Any]) -> None:
        #: The fields whose cells or rows have been looked at.
        self.read: set[str] = set()
        self._declared, self._accumulators = declared, accumulators
        self._found: dict[str, Any] = {}
        for name in declared.whole_arrays:
            self._found[name] = accumulators[name].array

    def __getitem__(self, name: str) -> Any:
        if name not in self._found:
            held = map(self._accumulators.__getitem__, self._declared.names_of[name])
            self._found[name] = self._declared.all_fields[name].total(partial(self.read.add, name), *held)
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared.all_fields)

    def __len__(self) -> int:
        return len(self._declared.all_fields)


def overflow_error(metric: object) -> InputError:
    return InputError(
        f"The sums of {type(metric).__name__} pass the range of float64, so its figures would be wrong. "
        "Scale the values or the weights down."
    )


def refuse_overflow(metric: object, declared: Declaration, accumulators: Mapping[str, Any]) -> None:
    for name, field in declared.fields.items():
        if field.may_overflow and math.isinf(field.weight_held(accumulators[declared.names_of[name][0]])):
            raise overflow_error(metric)


def why_nan(metric: Declaring, totals: Totals, figure: str) -> Mapping[str, ArrayLike]:
    no_rows = {NO_ROWS: totals["count"] == 0} if "count" in list(totals) else {}
    return {**no_rows, **metric.why_nan(figure, totals)}


def columns(
    metric: Declaring, totals: Totals, counts: tuple[str, ...], slots: int, wants: Wants
) -> dict[str, list[Any]]:
    """Give each wanted figure's value in each slot."""
    figures = metric.figures(totals)
    if type(figures) is not dict and not isinstance(figures, Mapping):
        raise InputError(f"{type(metric).__name__}.figures gave {figures!r}. It must give a dict.")
    found: dict[str, list[Any]] = {}
    for name in dict.fromkeys((*figures, *counts)):
        figure = figures[name] if name in figures else totals[name]
        if callable(figure):
            if not wants(name):
                continue
            figure = figure()
            if (
                "{}" not in name and np.asarray(figure).ndim > 1
            ):  # Or only= would pass it over, by its bare name.
                raise InputError(
                    f"The figure {name!r} is a function that gives further axes, so its name must show where "
                    f"their index goes, as {name + '/{}'!r} does."
                )
        if type(figure) is not np.ndarray or figure.shape != (slots,) or figure.dtype.kind not in "fi":
            figure = _per_slot(name, figure, slots)
        if figure.ndim == 1:
            if wants(name):
                found[name] = figure.tolist()
        elif wants(name if "{}" in name else f"{name}/{{}}".lstrip("/")):
            found.update(columns_of(name, figure))
    return found


def _per_slot(name: str, figure: object, slots: int) -> Array:
    values = np.asarray(figure)
    is_numbers = values.dtype.kind in "biuf" or {type(each) for each in values.flat} <= {int, float}
    if not is_numbers or (len(values) if values.ndim else 1) != slots:
        raise InputError(
            f"The figure {name!r} is {values.dtype} of shape {values.shape}. It must be numbers, with the totals' "
            f"leading axis of slots, of which there are {slots}."
        )
    return np.atleast_1d(values.astype(np.int64) if values.dtype == bool else values)
