"""Columns that hold a list of numbers a row, and the numbers that only some metrics take."""

from __future__ import annotations

import math

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .arrays import whole_number
from .batch import Batch
from .checking import RowsInCheck
from .columns import ROUNDING, Column, Probability, as_floats, require_probabilities
from .shapes import Shape, mismatch, trimmed


class Bounded(Column):
    """A number from `least` to `most`, given as float64. `what` ends the error's "It must be"."""

    def __init__(self, most: float, what: str, least: float = 0) -> None:
        self.least, self.most, self.what = least, most, what

    def check(self, rows: RowsInCheck, name: str) -> None:
        values = rows[name]
        if values.size and not self.least <= float(values.min()) <= float(values.max()) <= self.most:
            margin = ROUNDING if self.most == 1 else 0  # A share is a probability.
            wide = values.astype(np.float64)
            good = (wide >= self.least - margin) & (wide <= self.most + margin)
            rows.require(name, good, self.what)
            rows.correct(name, np.clip(values, self.least, self.most))

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return rows[name].astype(np.float64, copy=False)


class SoftLabel(Bounded):
    """The share of a row that is positive."""

    may_be_one_hot = True

    def __init__(self) -> None:
        super().__init__(1, "from 0 to 1")


class EachProbability(Probability):
    """The elements of a list, which all count even where there are two."""

    def check(self, rows: RowsInCheck, name: str) -> None:
        require_probabilities(rows, name, f"For logits, {self.for_logits}")

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return as_floats(rows[name])


class Tag(Column):
    """0 or 1, or `ignore_index` where it is not known. It is given as it came."""

    def __init__(self, ignore_index: int | None) -> None:
        self.ignore_index = ignore_index

    def check(self, rows: RowsInCheck, name: str) -> None:
        tags = rows[name]
        if tags.dtype == bool:
            return
        good = (tags == 0) | (tags == 1)
        good |= self.ignore_index is not None and tags == self.ignore_index
        if not good.all():
            bad, cure = np.unique(tags[~good]), ""
            if len(bad) == 1 and float(bad[0]).is_integer() and self.ignore_index is None:
                cure = f". If {int(bad[0])} marks an unknown label, build the metric with ignore_index={int(bad[0])}"
                cure += f". If it is a negative, pass {name} > 0" if bad[0] < 0 else ""
            rows.require(name, good, f"0 or 1{cure}")


class Listed(Column):
    """A list of what the column `each` takes, along `axis`. It is given with shape (rows, length).

    `option` names the argument that set the length, if one did.
    """

    def __init__(self, each: Column, length: int | None = None, option: str = "", axis: int = -1) -> None:
        self.each, self.length, self.option = each, length, option
        self.class_axis = whole_number(axis, "class_axis", -32, 32)

    def _lists(self, batch: Batch, name: str) -> Array:
        values = batch.numbers(name)
        if values.shape == (0,):
            return values.reshape(0, self.length or 1)
        if self.length == 1 and values.ndim < 2:
            return values.reshape(-1, 1)
        if not -values.ndim <= self.class_axis < values.ndim:
            raise InputError(f"{name} has shape {values.shape}, which has no axis {self.class_axis}.")
        if self.length not in (None, values.shape[self.class_axis]):
            axes = [axis for axis, length in enumerate(values.shape) if axis and length == self.length]
            cure = f" If axis {axes[0]} is the classes, pass class_axis={axes[0]}." if axes else ""
            raise InputError(
                f"{name} has shape {values.shape}, and {self.option} is {self.length}. Its axis {self.class_axis} "
                f"must have that length.{'' if self.option == 'outputs' else cure}"
            )
        return values if self.class_axis == -1 else np.moveaxis(values, self.class_axis, -1)

    def shape(self, batch: Batch, name: str) -> Shape:
        return trimmed(self._lists(batch, name).shape[:-1])

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        values = self._lists(batch, name)
        if (trimmed(values.shape[:-1]) or (1,)) != (shape or (1,)):
            raise mismatch(name, batch.numbers(name).shape, lead, batch.numbers(lead).shape)
        return values.reshape(math.prod(shape), values.shape[-1])

    def check(self, rows: RowsInCheck, name: str) -> None:
        self.each.check(rows, name)

    def converted(self, rows: RowsInCheck, name: str) -> Array:
        return self.each.converted(rows, name)

    def shown(self, batch: Batch, name: str, value: Array) -> str:
        """Show the element that the list was refused for."""
        wide = np.asarray(value, np.float64)
        wide = np.where(wide == getattr(self.each, "ignore_index", None), 0, wide)
        for suspect in (np.isnan(wide), wide < 0, (wide > 1) & (wide == wide.max()), wide != np.trunc(wide)):
            if suspect.any():
                return str(value[suspect.argmax()])
        return str(value)
