"""Refuses columns that are each valid, but together mean something other than what a metric would read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import takewhile

import numpy as np

from .._base.errors import InputError, listed
from .._base.types import Array
from .batch import Batch
from .columns import CLASS_SUM_ROUNDING, Column
from .frames import column_names
from .shapes import Shape, trimmed

#: Independent labels look one-hot for this many rows at most twice in a million batches.
_TELLING_ROWS = 16
_BINARY_WORDS = {
    **dict.fromkeys(("false", "no", "neg", "negative"), "0"),
    **dict.fromkeys(("true", "yes", "pos", "positive"), "1"),
}


def refuse_misreading(batch: Batch, columns: Mapping[str, Column], lead: str, shape: Shape) -> None:
    """The column `lead` has given the rows their `shape`."""
    if len(shape) > 1 and columns[lead].may_be_one_hot and "pred" in columns:
        _refuse_one_hot(batch, columns, shape)
    for name in columns:
        if name != lead and (names := column_names(batch.given[name])):
            if column_names(batch.given[lead]):
                refuse_other_names(batch, name, lead)
            elif not columns[name].is_keyword and batch.numbers(name).shape != trimmed(
                batch.numbers(lead).shape
            ):
                _refuse_other_classes(name, names)


def likely_cause(batch: Batch, columns: Mapping[str, Column]) -> str:
    """Give a sentence for the error of a refused batch, if a habit from elsewhere would explain it, or nothing.

    It goes before other advice, which would then only hide the mistake.
    """
    if not (batch.has_read("label") and batch.has_read("pred") and {"label", "pred"} <= columns.keys()):
        return ""
    pred, label = batch.numbers("pred"), batch.numbers("label")
    if not (pred.size and label.size and columns["label"].may_be_one_hot):
        return ""
    with np.errstate(all="ignore"):
        sums = label.sum(axis=-1) if len(trimmed(label.shape)) > 1 else np.zeros(1)
        is_spread = label.min() >= 0 and (np.abs(sums - 1) <= CLASS_SUM_ROUNDING).all()
        is_swapped = (label % 1 > 0).any() and (pred % 1 == 0).all()
    if is_swapped:
        return "Are the two swapped? Here pred comes first, and in scikit-learn the label does. "
    return "If the labels are one-hot or smoothed, pass label.argmax(-1). " * bool(is_spread)


def _stems(names: list[str]) -> list[str]:
    """Drop what all the names start and end with, so that p_cat and p_dog give cat and dog."""
    start = _length_in_common(names)
    end = _length_in_common([name[start:][::-1] for name in names])
    return [name[start : len(name) - end] for name in names]


def _length_in_common(names: list[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def refuse_other_names(batch: Batch, name: str, other: str, are_places: bool = False) -> None:
    """Refuse two tables whose columns' names contradict pairing them by position."""
    if not ((names := column_names(batch.given[name])) and (others := column_names(batch.given[other]))):
        return
    # A frame that was given no names counts from 0, and a list's places are often counted from 1.
    counted = [*map(str, range(len(names) + 1))]
    if are_places and sorted((_stems(names), _stems(others))) == [counted[:-1], counted[1:]]:
        return
    for own, theirs in ((names, others), (_stems(names), _stems(others))):
        known = set(theirs)
        if any(a != b and a in known for a, b in zip(own, theirs, strict=False)):
            cure = f", as {name}[{other}.columns] does" if set(names) == set(others) else ""
            raise InputError(
                f"{name} has the columns {listed(names)}, and {other} has {listed(others)}. Put them in one "
                f"order{cure}. To pair them by position, pass arrays."
            )


def _as_class(word: re.Match[str]) -> str:
    return _BINARY_WORDS.get(word[0], word[0])


def _refuse_other_classes(name: str, names: list[str]) -> None:
    """Column i of class scores is class i, so names that number the classes must say the same."""
    words = [each if re.search(r"\d", each) else re.sub("[a-z]+", _as_class, each.lower()) for each in names]
    numbered = [re.fullmatch(r"(\D*)(\d+)(?:\.0)?(\D*)", word) for word in words]
    found = [each for each in numbered if each]
    if len(found) < len(names) or len({each.group(1, 3) for each in found}) > 1:
        return
    if [int(each[2]) for each in found] != list(range(len(names))):
        raise InputError(
            f"{name} has the columns {listed(names)}, which would be read as the classes 0 to {len(names) - 1}. "
            "Order and number the columns as the labels are, from 0. If their positions are the classes, pass an array."
        )


def all_sum_to_one(sums: Array, least: float = 1e-9) -> bool:
    """Whether every sum is too near 1 for chance. The more rows there are, the more rounding that allows.

    `least` is what one row is allowed.
    """
    return len(sums) > 0 and float(np.abs(sums - 1).max()) <= min(
        least ** (1 / len(sums)), CLASS_SUM_ROUNDING
    )


def _refuse_one_hot(batch: Batch, columns: Mapping[str, Column], shape: Shape) -> None:
    """Scores and labels of one shape count each element as a row, which would count a one-hot row once a class."""
    pred = columns["pred"]
    given, labels = pred.for_kernel(batch, "pred").shape, batch.numbers("label")
    if (given != shape and trimmed(tuple(given)) != shape) or not labels.size:
        return
    axis = pred.class_axis if -len(shape) <= pred.class_axis < len(shape) else -1
    # A few rows of two columns cannot show which is meant, so the shape alone decides, whatever the batch.
    if shape[axis] != 2 or pred.holds_ids:
        scores = batch.numbers("pred")
        if not scores.shape == labels.shape == shape:
            scores, labels = scores.reshape(shape), labels.reshape(shape)
        if not _is_one_hot(scores, labels, axis, columns):
            axis = 1  # Images have their classes there, which a metric with no class_axis cannot be told.
            if len(shape) == 2 or pred.has_classes or not _is_one_hot(scores, labels, axis, columns):
                return
    if batch.given.get("weight") is not None and trimmed(batch.numbers("weight").shape) == shape:
        return  # Each element has a weight of its own, and so is a row.
    if pred.has_classes or shape[axis] == 2:
        cure = f"pass label.argmax({axis})"
    else:
        cure = f"give label.argmax({axis}) to MulticlassAUC"
    are_ids = pred.has_classes and labels.max() > 1
    raise InputError(
        f"pred and label both have shape {shape}, which may mean two things. For one-hot labels, {cure}. "
        f"If each element is a row, flatten both{', or give Accuracy its num_classes' * bool(are_ids)}."
    )


def _is_one_hot(scores: Array, labels: Array, axis: int, columns: Mapping[str, Column]) -> bool:
    if axis != -1:
        scores, labels = scores.swapaxes(axis, -1), labels.swapaxes(axis, -1)
    first = (0,) * (labels.ndim - 2)
    if not may_start_one_hot(scores[first], labels[first]):
        return False
    if np.count_nonzero(labels, axis=-1).max() > 1 or not ((labels == 0) | (labels == 1)).all():
        return False
    is_hot = labels.any(axis=-1)  # A row of padding has no 1.
    # A group's list often has one positive, so there only the scores can tell.
    if (
        is_hot.size >= _TELLING_ROWS
        and is_hot.all()
        and not any(each.is_keyword for each in columns.values())
    ):
        return True
    scores = scores[is_hot]
    if scores.dtype.kind != "f" or not 0 <= scores.min() <= scores.max() <= 1:
        return False
    # Whole numbers often sum to 1 by chance.
    is_telling = (scores % 1).any() or (len(scores) > 2 and is_hot.all())
    return bool(is_telling) and all_sum_to_one(scores.sum(axis=-1))


def may_start_one_hot(scores: Array, labels: Array) -> bool:
    """A quick look at the first rows, which clears nearly every other batch."""
    labels = labels[:_TELLING_ROWS]
    ones, (rows, classes) = np.count_nonzero(labels), labels.shape
    if not 0 < ones <= rows or classes == 1:
        return False
    return (
        ones == rows or abs(sum(scores[int(labels.argmax()) // classes].tolist()) - 1) <= CLASS_SUM_ROUNDING
    )
