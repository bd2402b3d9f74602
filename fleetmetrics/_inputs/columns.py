"""The kinds of column that a metric declares. Each reads, shapes and checks what the user passes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import InputError, warn
from .._types import INT64_MIN, Array
from . import advice
from .arrays import whole_number
from .batch import Batch
from .shapes import Shape, is_pairs, leads, mismatch, spread, trimmed

if TYPE_CHECKING:
    from .rows import Rows

#: A probability may be this far below 0 or above 1, and then counts as 0 or 1.
ROUNDING = 1e-4
#: Two probabilities of one row may be this far from a sum of 1, as in bfloat16. _kernels/buckets.c has it too.
_SUM_ROUNDING = 0.02


class Column:
    """One real number a row. Two columns that are equal read a batch alike, and so share the work."""

    #: Whether `update` takes it only by name.
    is_keyword = False
    #: Whether it may hold a score for each class.
    has_classes = False
    #: Where the axis is that a column has more than the rows, if it has one.
    class_axis = -1

    def shape(self, batch: Batch, name: str) -> Shape:
        """The shape of the rows, if this is the column that decides it."""
        return trimmed(batch.numbers(name).shape)

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        """Give the values with one leading axis of rows. The column `lead` has given the rows their shape."""
        values = batch.numbers(name)
        if trimmed(values.shape) != shape:
            raise mismatch(name, values.shape, lead, shape)
        return values.reshape(-1)

    def for_kernel(self, batch: Batch, name: str) -> Any:
        """Give the column in its own shape, as a fused kernel can read it."""
        return batch.numbers(name)

    def gaps(self, batch: Batch, name: str, shape: Shape) -> tuple[Array | None, Array | None]:
        """Mark the rows that lack an integer, and those that are masked. The column has been read."""
        if (given := batch.gaps(name)) is None:
            return None, None

        def by_row(marks: Array) -> Array:
            has_classes = trimmed(marks.shape) != shape and marks.ndim > 1
            return (np.moveaxis(marks, self.class_axis, -1) if has_classes else marks).reshape(
                math.prod(shape), -1
            )

        nulls = None if given.nulls is None else np.asarray(by_row(given.nulls).any(axis=1))
        if given.masked is None:
            return nulls, None
        masked = by_row(given.masked)
        if (partly := masked.any(axis=1) != masked.all(axis=1)).any():
            raise InputError(
                f"{name} is masked in only a part of row {partly.argmax()}. Mask the whole row to leave it out, "
                f"or give each masked element a value, with {name}.filled(value). The lowest score rules a class out."
            )
        return nulls, masked[:, 0]

    def counted(self, values: Array) -> Array | None:
        """Mark the rows that are not padding, if this column can say so."""
        return None

    def missing(self, batch: Batch, name: str, values: Array) -> Array | None:
        """Mark the rows that hold a NaN, if any does."""
        if values.dtype.kind == "f" and values.size and math.isnan(values.min()):
            return np.asarray(np.isnan(values).reshape(len(values), -1).any(axis=1))
        return None

    def check(self, rows: Rows, name: str) -> None:
        """Refuse a bad value among the rows that count. This is skipped once a kernel has taken the batch."""

    def converted(self, rows: Rows, name: str) -> Array:
        return rows[name]

    def shown(self, batch: Batch, name: str, value: Any) -> str:
        return "nan" if np.ndim(value) else str(value)  # A row of class scores is refused for nothing else.

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


class Reading(NamedTuple):
    """One metric's use of a column. With no `column`, its values are needed as they were given."""

    batch: Batch
    name: str
    column: Column | None = None
    #: The column that gives the rows their shape.
    lead: str = ""


class Real(Column):
    """A real number, given to `terms` as float64. With `finite=False`, infinities are allowed."""

    def __init__(self, *, finite: bool = True) -> None:
        self.finite = finite

    def check(self, rows: Rows, name: str) -> None:
        if self.finite and rows[name].dtype.kind == "f":
            rows.require(name, np.isfinite(rows[name]), "finite")

    def converted(self, rows: Rows, name: str) -> Array:
        return rows[name].astype(np.float64, copy=False)


class Score(Column):
    """Any real number whose order matters, such as a logit. It is given as float32 or float64, unrounded."""

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        if is_pairs(given := batch.numbers(name).shape, shape):
            raise InputError(
                f"{name} has shape {given}, and this metric takes one column of scores. "
                f"For two logits a row, pass {advice.difference(name, given)}."
            )
        return super().read(batch, name, shape, lead)

    def check(self, rows: Rows, name: str) -> None:
        values = rows[name]
        if values.dtype.kind != "f" and values.itemsize == 8:
            exact = (values <= 2**53) & (values >= (-(2**53) if values.dtype.kind == "i" else 0))
            rows.require(name, exact, "within 2**53 of 0, or distinct scores would tie")

    def converted(self, rows: Rows, name: str) -> Array:
        values = rows[name]
        return (
            values
            if values.dtype.kind == "f"
            else values.astype(np.float32 if values.itemsize < 4 else np.float64)
        )


def refuse_improbable(rows: Rows, name: str, least: Array, greatest: Array, for_logits: str) -> None:
    """Refuse a row that is outside 0 to 1 by more than rounding. `for_logits` is a sentence of advice."""
    good = (least >= -ROUNDING) & (greatest <= 1 + ROUNDING)
    if not good.all():
        cure = advice.for_scores(least.min(), greatest.max(), for_logits)
        rows.require(name, good, f"a probability, from 0 to 1. {cure}")


def require_probabilities(rows: Rows, name: str, for_logits: str) -> None:
    """Refuse values that are no probabilities, and clip those that rounding has taken out of range."""
    values = rows[name]
    if values.size and (values.min() < 0 or values.max() > 1):
        refuse_improbable(rows, name, values, values, for_logits)
        rows.correct(name, np.clip(values, 0, 1))


class Probability(Column):
    """A number from 0 to 1, given as float32 or float64. Of two columns, the second counts."""

    def __init__(self, *, for_logits: str = "apply a sigmoid first") -> None:
        self.for_logits = for_logits

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        values = batch.numbers(name)
        if is_pairs(values.shape, shape):
            return values.reshape(-1, 2)[:, 1]
        return super().read(batch, name, shape, lead)

    def check(self, rows: Rows, name: str) -> None:
        given = rows.as_given(name)
        if rows[name].ndim > 1 or not is_pairs(given.shape, rows.shape):
            require_probabilities(rows, name, f"For logits, {self.for_logits}")
            return
        for_logits = (
            f"For two logits a row, take {advice.difference(name, given.shape)}, and {self.for_logits}"
        )
        require_probabilities(rows, name, for_logits)
        sums = rows.of_kept(given.reshape(-1, 2)[:, 0]) + rows[name].astype(np.float64)
        if not (np.abs(sums - 1) <= _SUM_ROUNDING).all():
            warn(
                f"The rows of {name} do not sum to 1, so its two columns are not the probabilities of two classes. "
                f"Only column 1 counts. For two tasks, give each column to a metric of its own. {for_logits}."
            )

    def converted(self, rows: Rows, name: str) -> Array:
        return rows[name] if rows[name].dtype.kind == "f" else rows[name].astype(np.float64)


class Binary(Column):
    """0 or 1, given as bool."""

    def check(self, rows: Rows, name: str) -> None:
        labels = rows[name]
        if labels.dtype != bool and not (good := (labels == 1) | (labels == 0)).all():
            rows.require(name, good, "0 or 1" + advice.for_labels(name, labels, 2, rows.weight is not None))

    def converted(self, rows: Rows, name: str) -> Array:
        return rows[name] if rows[name].dtype == bool else rows[name] == 1


class ClassId(Column):
    """A whole number from 0, and below `classes` if that is given. Rows that hold `ignore_index` are padding."""

    def __init__(self, classes: int | None = None, *, ignore_index: int | None = None) -> None:
        self.classes = None if classes is None else whole_number(classes, "classes", 1)
        self.ignore_index = (
            None if ignore_index is None else whole_number(ignore_index, "ignore_index", INT64_MIN)
        )

    def counted(self, values: Array) -> Array | None:
        return None if self.ignore_index is None else values != self.ignore_index

    def check(self, rows: Rows, name: str) -> None:
        ids, classes = rows[name], self.classes
        good = (ids >= 0) & (ids.astype(np.float64) < (classes or 2.0**63))
        if ids.dtype.kind == "f":
            good &= ids == np.trunc(ids)
        if not good.all():
            cure = advice.for_labels(name, ids, classes, rows.weight is not None)
            rows.require(name, good, f"a class id, from 0 {f'to {classes - 1}' if classes else 'up'}{cure}")

    def converted(self, rows: Rows, name: str) -> Array:
        return rows[name].astype(np.int64, copy=False)


class ClassScores(Column):
    """A score for each class, given with shape (rows, classes)."""

    def __init__(self, *, class_axis: int = -1) -> None:
        self.class_axis = whole_number(class_axis, "class_axis", -32, 32)

    def _classes_last(self, batch: Batch, name: str) -> Array:
        values = batch.numbers(name)
        if self.class_axis == -1:
            return values.reshape(trimmed(values.shape) or (1,))
        if not -values.ndim <= self.class_axis < values.ndim:
            raise InputError(f"{name} has shape {values.shape}, which has no class_axis {self.class_axis}.")
        return np.moveaxis(values, self.class_axis, -1)

    def shape(self, batch: Batch, name: str) -> Shape:
        return trimmed(self._classes_last(batch, name).shape[:-1])

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        values = self._classes_last(batch, name)
        if not values.size and not math.prod(shape):
            return values.reshape(0, values.shape[-1])
        if trimmed(values.shape[:-1]) != shape:
            if values.ndim == 2 and len(shape) == 1:
                raise mismatch(name, values.shape[:1], lead, shape)
            raise mismatch(name, batch.numbers(name).shape, lead, shape)
        return values.reshape(-1, values.shape[-1])


class Key(Column):
    """An integer or a string, such as a user. `update` takes it by name. It is given as int64, or as objects."""

    is_keyword = True

    def shape(self, batch: Batch, name: str) -> Shape:
        return batch.keys(name).shape

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        """The values are places in the column as it was given."""
        keys = batch.keys(name)
        if not leads(keys.shape, shape):
            raise mismatch(lead, shape, name, keys.shape)
        return spread(np.arange(len(keys.codes)), shape)

    def gaps(self, batch: Batch, name: str, shape: Shape) -> tuple[Array | None, Array | None]:
        masked = batch.keys(name).masked
        return None, None if masked is None else spread(masked, shape)

    def missing(self, batch: Batch, name: str, values: Array) -> Array | None:
        missing = batch.keys(name).missing
        return None if missing is None else missing[values]

    def converted(self, rows: Rows, name: str) -> Array:
        return rows.keys(name).codes  # This checks them. `Rows` gives each row's key only if it is asked for.

    def shown(self, batch: Batch, name: str, value: Any) -> str:
        return batch.keys(name).shown(value)
