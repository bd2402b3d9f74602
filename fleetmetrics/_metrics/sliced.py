"""A metric for each key, beside the metric of all rows."""

from __future__ import annotations

import inspect
import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._errors import InputError
from .._inputs.arrays import to_array, to_numbers, whole_number
from .._ranking.sorting import group_keys
from .._state.keyed import Key, Keyed
from .._state.part import LOCK, export, holds
from .._state.tree import combine
from .._state.window import Window
from .._types import Array, Figures, Spec
from .base import Metric
from .batch import Batch, key_column, squeezed

#: The default limit on keys is the lower of these two.
MOST_KEYS, DEFAULT_BYTES = 100_000, 3 * 2**30
#: What `max_keys` may raise it to. A stat file that claims more is refused.
MOST_BYTES = 64 * 2**30


def empty_copy(metric: Any, wrapper: str) -> Metric:
    if not isinstance(metric, Metric):
        raise InputError(
            f"{wrapper} wraps a metric, such as {wrapper}(fm.AUC(), ...), and was given {metric!r}."
        )
    return metric._clone(empty=True)


class Sliced(Metric):
    """The figures of `metric` for each key given as `by=`, and over all rows."""

    _final = True

    def __init__(self, metric: Metric, *, max_keys: int | None = None) -> None:
        template = empty_copy(metric, "Sliced")
        if holds(template, Keyed):
            raise InputError("Sliced cannot wrap Sliced. Join the two keys into one, such as 'US|mobile'.")
        if holds(template, Window):
            raise InputError("Sliced cannot wrap Windowed: write Windowed(Sliced(metric), size).")
        self._argument_names = list(inspect.signature(template.update).parameters)
        if "by" in self._argument_names:
            raise InputError(f"Sliced cannot wrap {type(metric).__name__}, whose update has its own 'by'.")
        each = max(template._nbytes(), 1024)
        if max_keys is None:
            max_keys = max(min(MOST_KEYS, DEFAULT_BYTES // each), 1)
        self._options["max_keys"] = most = whole_number(max_keys, "max_keys", 1, MOST_BYTES // each)
        self._nan_policy = template._nan_policy
        self._overall = self._parts["overall"] = template._clone(empty=True)
        self._slices = self._parts["slices"] = Keyed(template, most)

    def update(self, *args: Any, by: Any, **kwargs: Any) -> None:
        """Add rows as the metric takes them, with an integer or a string for each row's key."""
        keys = squeezed(np.atleast_1d(to_array(by, "by")))
        names = [*self._argument_names, *["An argument"] * len(args)][: len(args)] + list(kwargs)
        values = [*args, *kwargs.values()]
        columns = [_rows_of(value, name, keys.shape) for name, value in zip(names, values, strict=True)]
        # A row with no key can be omitted only by a metric that counts such rows.
        policy = "raise" if self._overall._omitted_counter() is None else "omit"
        counted = _counted(columns[names.index("weight")]) if "weight" in names else None
        batch = Batch({"by": key_column(keys.reshape(-1), "by")}, counted, policy)
        order, starts, found = group_keys(batch.keys("by"))
        in_order = _pick(columns, batch.row_numbers[order])

        def update(metric: Metric, rows: list[Any]) -> None:
            metric.update(*rows[: len(args)], **dict(zip(kwargs, rows[len(args) :], strict=True)))

        with LOCK:
            self._slices.new_keys(found)
            # A built-in metric cannot refuse a share of a batch that it took whole. A user's might.
            target = self if self._overall._built_in else self._clone(empty=True)
            update(target._overall, _pick(columns, batch.row_numbers) if batch.omitted else columns)
            if batch.omitted and (omitted := target._overall._omitted_counter()) is not None:
                omitted.update(batch.omitted)
            target._slices.add(found)
            for key, (start, end) in zip(found, pairwise([*starts.tolist(), len(order)]), strict=True):
                update(target._slices.members[key], _pick(in_order, slice(start, end)))
            if target is not self:
                self._absorb(export(target), "")

    def overall(self) -> Metric:
        """Give a copy of the metric of all rows."""
        return self._overall._snapshot()

    def slices(self) -> dict[Key, Metric]:
        """Give a copy of the metric of each key."""
        with LOCK:
            return {key: member._clone() for key, member in self._slices.in_order()}

    def calculate(self) -> Figures:
        slices = (
            {f"{key}/{name}": value for name, value in member._figures("").items()}
            for key, member in self._slices.in_order()
        )
        return combine([self._overall._figures(""), *slices])

    def _describe(self) -> Spec:
        return {**super()._describe(), "metric": self._overall._describe()}


def _pick(columns: list[Any], rows: Array | slice) -> list[Any]:
    return [value[rows] if type(value) is np.ndarray and value.ndim else value for value in columns]


def _counted(weight: Any) -> Array | None:
    """Mark the rows that are not padding. The metric checks the weights themselves."""
    if weight is None:
        return None
    weights = to_numbers(weight, "weight")
    return np.asarray((weights != 0).any(axis=tuple(range(1, weights.ndim))))


def _rows_of(value: Any, name: str, shape: tuple[int, ...]) -> Any:
    """Give an argument with one row for each key, or as it is if it is one value for the whole batch."""
    if value is None or isinstance(value, (str, bytes, dict)):
        return value
    array = to_array(value, name)
    if array.ndim == 0 and name != "value":  # Mean takes a lone value as one row.
        return value
    array = np.atleast_1d(array)
    if array.shape[: len(shape)] != shape:
        raise InputError(f"{name} has shape {array.shape} and by has shape {shape}. Give a key for each row.")
    return array.reshape(math.prod(shape), *array.shape[len(shape) :])
