"""Checks of the arguments that several metrics take."""

from __future__ import annotations

import numbers
from collections.abc import Iterable

from .._base.errors import InputError
from .._base.types import INT64_MIN, Spec
from .._inputs.arrays import whole_number


def flag(value: object, name: str) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} is {value!r}. It must be True or False.")
    return bool(value)


def share(value: float | None, name: str, *, zero: bool = True) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is None or not (is_number and 0 <= value <= 1 and (zero or value > 0)):
        raise InputError(
            f"{name} is {value!r}. It must be a number {'from 0' if zero else 'above 0, up'} to 1."
        )
    return float(value) + 0.0


def one_or_more(value: float | Iterable[float], name: str) -> list[float]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not 1 <= len(values) <= 1024:
        raise InputError(f"{name} has {len(values)} values. It must have from 1 to 1,024.")
    return values


def class_options(class_axis: int, ignore_index: int | None) -> Spec:
    """Give those of the two that are not the default, so that files from before them still merge."""
    axis = whole_number(class_axis, "class_axis", -32, 32)
    options = {} if axis == -1 else {"class_axis": axis}
    if ignore_index is not None:
        options["ignore_index"] = whole_number(ignore_index, "ignore_index", INT64_MIN)
    return options
