"""Checks a batch's rows, and names the argument, the row and the value of a bad one."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

import numpy as np

from .._errors import InputError
from .._inputs.arrays import is_missing, to_array, to_numbers
from .._types import INT64_MAX, Array, Arrays


def as_arrays(pred: Any, label: Any, weight: Any) -> tuple[Array, Array, Array | None]:
    return (
        to_array(pred, "pred"),
        to_array(label, "label"),
        None if weight is None else to_array(weight, "weight"),
    )


def squeezed(array: Array) -> Array:
    while array.ndim > 1 and array.shape[-1] == 1:
        array = array[..., 0]
    return array


def as_column(array: Array, name: str) -> Array:
    column = squeezed(array)
    if column.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}. It must be a column, of shape (n,) or (n, 1).")
    return column


def column(value: Any, name: str) -> Array:
    return as_column(to_numbers(value, name), name)


def _missing(values: Array) -> Array | None:
    """Mark the rows that hold a NaN or a None, if any does."""
    if values.dtype.kind == "f" and values.size and np.isnan(values.min()):
        return np.asarray(np.isnan(values).reshape(len(values), -1).any(axis=1))
    if values.dtype.kind == "O" and not set(map(type, values)) <= {str, int}:
        return np.fromiter(map(is_missing, values), bool, len(values))
    return None


class Batch:
    """The rows that count: padding is dropped, and so are rows with a NaN if the policy is to omit them."""

    def __init__(self, columns: Arrays, weight: Any, nan_policy: str) -> None:
        self._columns = columns
        self._row_numbers: Array | None = None
        self.omitted = 0
        (first, lead), *others = columns.items()
        if weight is not None:
            weights = to_numbers(weight, "weight")
            weights = as_column(weights, "weight") if weights.ndim else np.broadcast_to(weights, len(lead))
            columns["weight"] = weights.astype(np.float64, copy=False)
            others.append(("weight", weights))
        for name, values in others:
            if len(values) != len(lead):
                raise InputError(
                    f"{first} has {len(lead)} rows and {name} has {len(values)}. They must be equal."
                )
        if weight is not None:
            self._keep(columns["weight"] != 0)
        self._apply(nan_policy)
        if self.weight is not None:
            self.require("weight", (self.weight > 0) & (self.weight < np.inf), "finite, and not negative")

    def _apply(self, nan_policy: str) -> None:
        for name in list(self._columns):
            missing = _missing(self[name])
            if missing is None or not missing.any():
                continue
            if nan_policy == "raise":
                self.refuse(name, int(missing.argmax()), "Pass nan_policy='omit' to skip rows with a NaN.")
            self.omitted += int(missing.sum())
            self._keep(~missing)

    def _keep(self, wanted: Array) -> None:
        if not wanted.all():
            rows = np.flatnonzero(wanted)
            self._row_numbers = rows if self._row_numbers is None else self._row_numbers[rows]
            self._columns = {name: values[rows] for name, values in self._columns.items()}

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    @property
    def row_numbers(self) -> Array:
        """Where the rows stood in the batch as it was given."""
        return np.arange(len(self)) if self._row_numbers is None else self._row_numbers

    @property
    def weight(self) -> Array | None:
        return self._columns.get("weight")

    def weighed(self, terms: Array | None = None) -> float:
        """The weighted sum of `terms`, or the total weight."""
        if self.weight is None:
            return float(len(self) if terms is None else terms.sum(dtype=np.float64))
        return float((self.weight if terms is None else self.weight * terms).sum())

    def refuse(self, name: str, row: int, cure: str) -> NoReturn:
        value = self[name][row]
        if np.ndim(value):
            value = np.nan  # A row of class scores is refused for nothing else.
        shown = str(value) if isinstance(value, np.number) else repr(value)
        raise InputError(f"{name} holds {shown} at row {self.row_numbers[row]}. {cure}")

    def require(self, name: str, good: Array, what: str) -> None:
        if not good.all():
            self.refuse(name, int(good.argmin()), f"It must be {what}.")

    def positives(self, name: str = "label") -> Array:
        positive: Array = self[name] == 1
        self.require(name, positive | (self[name] == 0), "0 or 1")
        return positive

    def probabilities(self, hint: str) -> Array:
        pred = self["pred"]
        self.require("pred", (pred >= 0) & (pred <= 1), f"a probability, from 0 to 1. For logits, {hint}")
        return pred

    def class_ids(self, name: str, classes: int | None) -> Array:
        ids = self[name]
        good = (ids >= 0) & (ids.astype(np.float64) < (classes or 2.0**63))
        if ids.dtype.kind == "f":
            good &= ids == np.trunc(ids)
        self.require(name, good, f"a class id, from 0 {f'to {classes - 1}' if classes else 'up'}")
        return ids.astype(np.int64, copy=False)

    def floats(self, name: str) -> Array:
        """The column as floats, with every value kept."""
        values = self[name]
        if values.dtype.kind == "f":
            return values
        if values.itemsize == 8:
            exact = (values <= 2**53) & (values >= (-(2**53) if values.dtype.kind == "i" else 0))
            self.require(name, exact, "within 2**53 of 0, or distinct scores would tie")
        return values.astype(np.float32 if values.itemsize < 4 else np.float64)

    def keys(self, name: str) -> Array:
        """The column as int64, as uint64, or as objects that are all `str` or all `int`."""
        keys = self[name]
        if keys.dtype.kind == "f":
            exact = (keys == np.trunc(keys)) & (np.abs(keys) < 2.0 ** (np.finfo(keys.dtype).nmant + 1))
            self.require(
                name, exact, "an integer or a string: a float this large or fractional is no safe key"
            )
        if keys.dtype.kind in "biuf":
            return keys if keys.dtype == np.uint64 else keys.astype(np.int64, copy=False)
        items = keys.tolist()
        kinds = set(map(type, items))
        if all(issubclass(kind, str) for kind in kinds):
            return keys.astype(object) if kinds <= {str} else np.array(list(map(str.__str__, items)), object)
        if all(issubclass(kind, bytes) for kind in kinds):
            return np.array([item.decode(errors="surrogateescape") for item in items], object)
        if isinstance(items[0], str):
            self.require(name, np.array([isinstance(item, str) for item in items]), "a string like the first")
        self.require(name, np.array(list(map(_is_id, items))), "a 64-bit integer, or all must be strings")
        ids = list(map(int, items))
        return np.array(ids, np.int64 if max(ids) <= INT64_MAX else object)


def _is_id(item: Any) -> bool:
    return isinstance(item, (numbers.Integral, np.bool_)) and -(2**63) <= int(item) < 2**64


def key_column(value: Any, name: str) -> Array:
    keys = as_column(to_array(value, name), name)
    if keys.dtype.kind in "mMc":
        raise InputError(f"{name} has dtype {keys.dtype}. It must hold integers or strings.")
    return to_numbers(keys, name) if keys.dtype.kind in "biuf" else keys
