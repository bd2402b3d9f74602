"""The columns of metrics that have classes: scores, reduced to a few numbers a row, and their labels."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .._kernels.twin_sample import MOST_COLUMNS
from . import advice
from .arrays import to_numbers, whole_number
from .batch import Batch
from .checking import RowsInCheck
from .class_scores import ReducedAhead, in_order, in_place, is_on_device, reduce_scores
from .columns import ClassId, Column, require_sums_of_one
from .misreading import all_sum_to_one
from .shapes import Shape, mismatch, trimmed

if TYPE_CHECKING:
    from torch import Tensor


def is_reduced(pred: Array) -> bool:
    return pred.dtype.names is not None


def class_count(pred: Array) -> int:
    """How many classes the reduced scores had."""
    return int(pred["classes"][0])


def class_ids(rows: RowsInCheck, name: str, classes: int | None) -> Array:
    """Give a column as int64, once it is seen to hold class ids."""
    ids = rows[name]
    if ids.dtype.kind == "f" or not 0 <= int(ids.min()) <= int(ids.max()) < (classes or 2**63):
        good = (ids >= 0) & (ids.astype(np.float64) < (classes or 2.0**63))
        good &= ids == np.trunc(ids) if ids.dtype.kind == "f" else True
        span = f"to {classes - 1}" if classes else "up"
        cure = _cure(name, ids, ids[~good], classes)
        rows.require(name, good, f"a class id, from 0 {span}{cure}")
    return ids.astype(np.int64, copy=False)


def require_binary(rows: RowsInCheck) -> None:
    """Refuse the class ids in the column "label" unless they are 0 or 1."""
    labels = rows["label"]
    if labels.max() > 1:
        rows.require("label", labels < 2, f"0 or 1{_cure('label', labels, labels[labels > 1], 2)}")


def _cure(name: str, labels: Array, bad: Array, classes: int | None) -> str:
    cures = advice.for_numbering(name, labels, classes)
    if name == "pred" and classes == 2 and labels.max() > 1:
        cures.append("For more classes, build the metric with their number as num_classes")
    if name == "label" and len(np.unique(bad)) == 1 and float(bad[0]).is_integer():
        cures.append(f"If {int(bad[0])} marks padding, build the metric with ignore_index={int(bad[0])}")
    return "".join(f". {cure}" for cure in cures)


def require_class_probabilities(rows: RowsInCheck, sums: Array) -> None:
    cure = (
        "For logits, pass from_logits=True. For a score of each of several labels, use MultiLabel. If they were "
        "only rounded or cut short, divide each row by its sum"
    )
    require_sums_of_one(rows, "pred", sums, cure)


def refuse_probabilities(top: Array, mass: Array, cure: str) -> None:
    """Refuse logits that are all probabilities. `top` and `mass` are each row's, as class_scores.py defines them."""
    # One row such as (0, 1, 0) may well be logits, so it is no evidence.
    if mass[0] and all_sum_to_one(mass, least=1e-6) and (len(mass) >= 32 or (top < 1).any()):
        raise InputError(f"The rows of pred are probabilities, which sum to 1, and not logits. {cure}.")


def require_softmax(rows: RowsInCheck, top: Array) -> None:
    """Refuse rows of logits that give no probabilities. `top` is the highest of each."""
    rows.require("pred", np.isfinite(top), "below inf, with a finite logit for some class")


class Labels(ClassId):
    """Class ids, whose upper limit `terms` checks once it knows how many classes the scores have."""

    may_be_one_hot = True

    def check(self, rows: RowsInCheck, name: str) -> None:
        if len(rows):
            class_ids(rows, name, self.classes)


class ReducedScores(Column):
    """Class scores, given to `terms` as records of the `wanted` numbers of class_scores.py, and of "classes".

    With `or_column`, one number a row is taken too, and given as it is. With `keeps_pairs`, so are two a row.
    """

    has_classes = True

    def __init__(
        self,
        wanted: tuple[str, ...],
        *,
        class_axis: int = -1,
        ignore_index: int | None = None,
        or_column: bool = False,
        keeps_pairs: bool = False,
        holds_ids: bool = False,
    ) -> None:
        self.wanted, self.class_axis = in_order(wanted), whole_number(class_axis, "class_axis", -32, 32)
        self.ignore_index, self.or_column, self.keeps_pairs = ignore_index, or_column, keeps_pairs
        self.holds_ids = holds_ids

    def _in_place(self, batch: Batch, name: str) -> Array | Tensor | ReducedAhead | None:
        return batch.once(("in place", name), in_place, batch.given[name])

    def for_kernel(self, batch: Batch, name: str) -> Array | Tensor | ReducedAhead:
        unconverted = self._in_place(batch, name)
        return batch.numbers(name) if unconverted is None else unconverted

    def read(self, batch: Batch, name: str, shape: Shape, lead: str) -> Array:
        unconverted = self._in_place(batch, name)
        scores = batch.numbers(name) if unconverted is None else unconverted
        given = tuple(scores.shape)
        if self.or_column and trimmed(given) == shape:
            return batch.numbers(name).reshape(-1)
        if not math.prod(given) and not math.prod(shape):
            return np.empty(0)
        if self.or_column and len(trimmed(given)) <= 1 and math.prod(given) == math.prod(shape) == 1:
            return batch.numbers(name).reshape(-1)
        axis = self._axis(name, given, shape, lead)
        if self.keeps_pairs and given[axis] == 2:
            return np.moveaxis(batch.numbers(name), axis, -1).reshape(-1, 2)
        if not given[axis]:
            raise InputError(f"{name} has shape {given}, which has no classes.")
        if unconverted is None and batch.numbers(name).dtype.kind != "f":
            scores = _as_floats(batch.numbers(name))
        return self._reduced(batch, name, lead, scores, axis)

    def axis_to_reduce(self, name: str, given: Shape, shape: Shape, lead: str) -> int | None:
        """Give the axis along which `read` would reduce such scores, unless they are better kept as they are."""
        if (self.or_column and trimmed(given) == shape) or math.prod(given) <= 1:
            return None
        axis = self._axis(name, given, shape, lead)
        return axis if given[axis] > 2 else None

    def _axis(self, name: str, given: Shape, shape: Shape, lead: str) -> int:
        """Give the axis of the classes, once the other axes are seen to be those of the rows."""

        def fits(axis: int) -> bool:
            others = given[:axis] + given[axis + 1 :]
            return (trimmed(others) or (1,)) == (shape or (1,))

        if not -len(given) <= self.class_axis < len(given):
            raise InputError(f"{name} has shape {given}, which has no class_axis {self.class_axis}.")
        axis = (len(trimmed(given)) - 1) if self.class_axis == -1 else self.class_axis % len(given)
        if fits(axis):
            return axis
        if len(trimmed(given)) == 1 and not self.or_column:
            raise InputError(f"{name} has shape {given}. It must have a score for each class of each row.")
        if len(trimmed(given)) == len(shape) == 1 or (
            len(given) == 2 and len(shape) == 1 and not fits(1 - axis)
        ):
            raise mismatch(name, given[:1], lead, shape)
        error = mismatch(name, given, lead, shape)
        cures = [
            f" If axis {each} is the classes, pass class_axis={each}."
            for each in range(len(given))
            if fits(each)
        ]
        raise InputError(f"{error}{''.join(cures[:1])}")

    def _reduced(
        self, batch: Batch, name: str, lead: str, scores: Array | Tensor | ReducedAhead, axis: int
    ) -> Array:
        classes = scores.shape[axis]
        if isinstance(scores, ReducedAhead):
            names, found = scores.found[axis]
            numbers = to_numbers(found, name)[:, [names.index(each) for each in self.wanted]]
        elif is_on_device(scores):
            labels = batch.given[lead] if is_on_device(batch.given[lead]) else batch.numbers(lead)
            numbers = to_numbers(reduce_scores(scores.movedim(axis, -1)[None], labels, self.wanted), name)
        else:
            scores = scores if axis == scores.ndim - 1 else np.moveaxis(scores, axis, -1)
            numbers = reduce_scores(
                scores[None], self._labels_to_read(batch.numbers(lead), classes), self.wanted
            )
        records = np.empty((len(numbers), len(self.wanted) + 1))
        records[:, :-1], records[:, -1] = numbers, classes
        return records.view([(each, np.float64) for each in (*self.wanted, "classes")])[:, 0]

    def _labels_to_read(self, labels: Array, classes: int) -> Array:
        """Padding gets -1, so that its scores are never read. Any other row's NaN must still be seen."""
        if labels.dtype.kind == "f" or not 0 <= int(labels.min()) <= int(labels.max()) < classes:
            safe = np.where((labels >= 0) & (labels.astype(np.float64) < classes), labels, 0).astype(np.int64)
        else:
            safe = labels.astype(np.int64, copy=False)
        return safe if self.ignore_index is None else np.where(labels == self.ignore_index, -1, safe)

    def sampled(self, rows: RowsInCheck, name: str) -> Array:
        """A kernel samples the scores themselves, so that is done here too wherever they are at hand."""
        if not is_reduced(values := rows[name]):
            return values
        if not rows.is_converted(name):
            return values.view((np.float64, len(self.wanted) + 1))[:, :-1]
        scores = rows.as_given(name)
        first = np.moveaxis(scores, self._axis(name, scores.shape, rows.shape, "label"), -1)[
            ..., :MOST_COLUMNS
        ]
        return rows.of_kept(first.reshape(-1, first.shape[-1]))

    def missing(self, batch: Batch, name: str, values: Array) -> Array | None:
        if not is_reduced(values):
            return super().missing(batch, name, values)
        # An infinite score may make a later number NaN, but never the first.
        return super().missing(batch, name, values[self.wanted[0]])

    def shown(self, batch: Batch, name: str, value: Array) -> str:
        if not isinstance(value, np.void):
            return super().shown(batch, name, value)
        if "least" in self.wanted and value["least"] < 0:
            return str(value["least"])
        return str(value["top"]) if "top" in self.wanted else "nan"


def _as_floats(scores: Array) -> Array:
    """Integers too large for float64 are replaced by their ranks, so that distinct ones do not tie."""
    if scores.itemsize == 8 and max(int(scores.max()), -int(scores.min())) > 2**53:
        scores = np.unique(scores, return_inverse=True)[1].reshape(scores.shape)
    return scores.astype(np.float64 if scores.itemsize > 2 else np.float32)
