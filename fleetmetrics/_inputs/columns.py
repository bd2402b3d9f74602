"""The kinds of column that a metric declares. Each reads, shapes and checks what the user passes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._base.errors import InputError
from .._base.types import INT64_MIN, Array
from . import advice
from .arrays import whole_number
from .batch import Batch
from .checking import RowsInCheck
from .shapes import Shape, is_pairs, leads, mismatch, spread, trimmed

if TYPE_CHECKING:
    from torch import Tensor

    from .class_scores import ReducedAhead

#: A probability may be this far below 0 or above 1, and then counts as 0 or 1.
ROUNDING = 1e-4
#: Two probabilities of one row may be this far from a sum of 1, as in bfloat16. _kernels/native.h has it too.
_PAIR_SUM_ROUNDING = 0.02
#: Those of more classes, rounded to bfloat16 or to two decimals, still sum to 1 within about this.
CLASS_SUM_ROUNDING = 0.05
#: Sums of values below this, and of their squares, stay far from the end of float64's range.
_HUGE_VALUE = 1e130


class Column:
    """One real number a row. Two columns that are equal read a batch alike, and so share the work."""

    #: Whether `update` takes it only by name.
    is_keyword = False
    #: Whether it may hold a score for each class.
    has_classes = False
    #: Whether one number a row can only be the id of one of more than two classes.
    holds_ids = False
    #: Where the axis is that a column has more than the rows, if it has one.
    class_axis = -1
    #: Whether it is a label of one number a row, in whose place a user may pass one-hot labels.
    may_be_one_hot = False

    def shape(self, batch: Batch, name: str) -> Shape:
        """The shape of the rows, if this is the column that decides it."""
        return trimmed(batch.numbers(name).shape)

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        """Give the values with one leading axis of rows. The column `lead` has given the rows their shape."""
        values = batch.numbers(name)
        if trimmed(values.shape) != shape:
            raise mismatch(name, values.shape, lead, shape)
        return values.reshape(-1)

    def for_kernel(self, batch: Batch, name: str) -> Array | Tensor | ReducedAhead:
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

    def check(self, rows: RowsInCheck, name: str) -> None:
        """Refuse a bad value among the rows that count. This is skipped once a kernel has taken the batch."""

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows[name]

    def sampled(self, rows: RowsInCheck, name: str) -> Array:
        """Give the numbers by which two ranks are seen to have the same rows."""
        return rows[name]

    def shown(self, batch: Batch, name: str, value: Array) -> str:
        if not np.ndim(value):
            return str(value)
        return "nan" if np.isnan(value).any() else np.array2string(value, separator=", ", threshold=6)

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
    """A column of real numbers, for a `RowMetric`. `terms` gets float64.

    Args:
        finite: Whether an infinity is an error.

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["value"] ** 2}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([3, 4])
        {'sum': 25.0, 'count': 2}
    """

    def __init__(self, *, finite: bool = True) -> None:
        self.finite = finite

    def check(self, rows: RowsInCheck, name: str) -> None:
        values = rows[name]
        if values.dtype.kind == "f" and values.size and not float(np.abs(values).max()) < _HUGE_VALUE:
            is_finite = np.isfinite(values)
            if self.finite:
                rows.require(name, is_finite, "finite")
            if float(np.abs(values[is_finite]).max(initial=0)) >= _HUGE_VALUE:
                rows.expect_huge_sums()

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows[name].astype(np.float64, copy=False)


class Score(Column):
    """A column of real numbers whose order matters, such as logits, for a `RowMetric`.

    `terms` gets float32 or float64, unrounded. Integers too large to stay distinct as floats are an error.

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"pred": fm.Score()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["pred"] > 0}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([-3.0, 0.5, 8.0])
        {'sum': 2.0, 'count': 3}
    """

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        if is_pairs(given := batch.numbers(name).shape, shape):
            raise InputError(
                f"{name} has shape {given}, and this metric takes one column of scores. "
                f"For two logits a row, pass {advice.difference(name, given)}."
            )
        return super().read(batch, name, shape, lead)

    def check(self, rows: RowsInCheck, name: str) -> None:
        values = rows[name]
        if values.dtype.kind != "f" and values.itemsize == 8:
            exact = (values <= 2**53) & (values >= (-(2**53) if values.dtype.kind == "i" else 0))
            rows.require(name, exact, "within 2**53 of 0, or distinct scores would tie")

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        values = rows[name]
        return (
            values
            if values.dtype.kind == "f"
            else values.astype(np.float32 if values.itemsize < 4 else np.float64)
        )


def refuse_improbable(rows: RowsInCheck, name: str, least: Array, greatest: Array, for_logits: str) -> None:
    """Refuse a row that is outside 0 to 1 by more than rounding. `for_logits` is a sentence of advice."""
    good = (least >= -ROUNDING) & (greatest <= 1 + ROUNDING)
    if not good.all():
        cure = advice.for_scores(least.min(), greatest.max(), for_logits)
        rows.require(name, good, f"a probability, from 0 to 1. {cure}")


def require_probabilities(rows: RowsInCheck, name: str, for_logits: str) -> None:
    """Refuse values that are no probabilities, and clip those that rounding has taken out of range."""
    values = rows[name]
    if values.size and (values.min() < 0 or values.max() > 1):
        refuse_improbable(rows, name, values, values, for_logits)
        rows.correct(name, np.clip(values, 0, 1))


class Probability(Column):
    """A column of numbers from 0 to 1, for a `RowMetric`. `terms` gets float32 or float64.

    One up to 1e-4 outside that range is rounding, and is clipped. Beside a column `label`, two probabilities a row are
    taken too. They must sum to 1, and the second counts.

    Args:
        for_logits: The advice of the error that refuses logits. It follows "For logits,".

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"pred": fm.Probability()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["pred"]}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([0.25, 1.00001])
        {'sum': 1.25, 'count': 2}
    """

    def __init__(self, *, for_logits: str = "apply a sigmoid first") -> None:
        self.for_logits = for_logits

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        values = batch.numbers(name)
        if is_pairs(values.shape, shape):
            return values.reshape(-1, 2)
        return super().read(batch, name, shape, lead)

    def check(self, rows: RowsInCheck, name: str) -> None:
        if rows[name].ndim == 1:
            require_probabilities(rows, name, f"For logits, {self.for_logits}")
            return
        difference = advice.difference(name, rows.as_given(name).shape)
        for_logits = f"For two logits a row, take {difference}, and {self.for_logits}"
        pairs = rows[name]
        rows.correct(name, pairs[:, 1])
        require_probabilities(rows, name, for_logits)
        require_sums_of_pairs(
            rows, name, pairs, f"For two tasks, give each column to a metric of its own. {for_logits}"
        )

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return as_floats(rows[name] if rows[name].ndim == 1 else rows[name][:, 1])


def as_floats(values: Array) -> Array:
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def require_sums_of_pairs(rows: RowsInCheck, name: str, pairs: Array, cure: str) -> None:
    pairs = as_floats(pairs)
    with np.errstate(all="ignore"):
        require_sums_of_one(rows, name, pairs[:, 0] + pairs[:, 1], cure, _PAIR_SUM_ROUNDING)


def require_sums_of_one(
    rows: RowsInCheck, name: str, sums: Array, cure: str, rounding: float = CLASS_SUM_ROUNDING
) -> None:
    """Refuse the probabilities of classes unless those of every row sum to 1."""
    if not (good := np.abs(sums - 1) <= sums.dtype.type(rounding)).all():
        row = int(good.argmin())
        raise InputError(
            f"{name} sums to {sums[row]:.4g} at row {rows.place(row)}, and the probabilities of classes must sum "
            f"to 1. {cure}."
        )


class Binary(Column):
    """A column of 0 and 1, of any dtype, for a `RowMetric`. `terms` gets bools.

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"label": fm.Binary()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": ~rows["label"]}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([0, 1, 0])
        {'sum': 2.0, 'count': 3}
    """

    may_be_one_hot = True

    def check(self, rows: RowsInCheck, name: str) -> None:
        labels = rows[name]
        if labels.dtype != bool and not (good := (labels == 1) | (labels == 0)).all():
            rows.require(name, good, "0 or 1" + advice.for_labels(name, labels, 2, rows.weight is not None))

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows[name] if rows[name].dtype == bool else rows[name] == 1


class ClassId(Column):
    """A column of whole numbers from 0, for a `RowMetric`. `terms` gets int64.

    Args:
        classes: If it is given, every id must be below it.
        ignore_index: The label that marks padding.

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"label": fm.ClassId(3, ignore_index=-1)}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["label"] == 2}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([2, 0, -1])
        {'sum': 1.0, 'count': 2}
    """

    def __init__(self, classes: int | None = None, *, ignore_index: int | None = None) -> None:
        self.classes = None if classes is None else whole_number(classes, "classes", 1)
        self.ignore_index = (
            None if ignore_index is None else whole_number(ignore_index, "ignore_index", INT64_MIN)
        )

    def counted(self, values: Array) -> Array | None:
        return None if self.ignore_index is None else values != self.ignore_index

    def check(self, rows: RowsInCheck, name: str) -> None:
        ids, classes = rows[name], self.classes
        good = (ids >= 0) & (ids.astype(np.float64) < (classes or 2.0**63))
        if ids.dtype.kind == "f":
            good &= ids == np.trunc(ids)
        if not good.all():
            cure = advice.for_labels(name, ids, classes, rows.weight is not None)
            rows.require(name, good, f"a class id, from 0 {f'to {classes - 1}' if classes else 'up'}{cure}")

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows[name].astype(np.int64, copy=False)


class ClassScores(Column):
    """A column with a score for each class, for a `RowMetric`. `terms` gets shape (rows, classes).

    Args:
        class_axis: The axis of the classes: -1 for (n, C) or (batch, seq, C), and 1 for (n, C, H, W).

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"pred": fm.ClassScores()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["pred"].max(axis=1)}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([[0.25, 0.75], [0.5, 0.5]])
        {'sum': 1.25, 'count': 2}
    """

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
    """A column of 64-bit integers or of strings, such as users, for a `RowMetric`.

    `update` takes it only by name. `terms` gets int64, or objects.

    Example:
        >>> import fleetmetrics as fm
        >>> class Total(fm.RowMetric):
        ...     def __init__(self):
        ...         super().__init__(columns={"value": fm.Real(), "user": fm.Key()}, fields={"sum": fm.Sum()})
        ...
        ...     def terms(self, rows):
        ...         return {"sum": rows["value"] * (rows["user"] == "ann")}
        ...
        ...     def figures(self, totals):
        ...         return {"sum": totals["sum"]}
        >>> Total()([3, 4], user=["ann", "bo"])
        {'sum': 3.0, 'count': 2}
    """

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

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows.keys(name).codes  # This checks them. `Rows` gives each row's key only if it is asked for.

    def shown(self, batch: Batch, name: str, value: Array) -> str:
        return batch.keys(name).shown(int(value))
