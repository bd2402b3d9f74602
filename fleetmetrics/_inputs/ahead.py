"""Reduces class scores before a batch is copied, if no metric needs more of them than a few numbers a row."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .batch import Batch
from .class_columns import ReducedScores
from .class_scores import ReducedAhead, in_order, in_place, is_on_device, reduce_scores
from .columns import Reading
from .frames import column_names
from .shapes import trimmed

if TYPE_CHECKING:
    from torch import Tensor


def with_scores_reduced(
    given: dict[str, object], readings: Callable[[Batch], Iterable[Reading]]
) -> dict[str, object]:
    """Give the same columns, with `ReducedAhead` in the place of such scores. Nothing waits for a device."""
    tables = {id(value): value for value in _values(given) if getattr(value, "ndim", 0) > 1}
    if not tables:
        return given
    uses = defaultdict(list)
    for reading in readings(Batch(given)):
        uses[id(reading.batch.given.get(reading.name))].append(reading)
    reduced = {key: ahead for key in tables if uses[key] and (ahead := _reduced(tables[key], uses[key]))}
    return _replaced(given, reduced)


def _values(value: object) -> list[object]:
    return [each for inner in value.values() for each in _values(inner)] if type(value) is dict else [value]


def _replaced(given: dict[str, object], reduced: dict[int, ReducedAhead]) -> dict[str, object]:
    return {
        name: _replaced(each, reduced) if type(each) is dict else reduced.get(id(each), each)
        for name, each in given.items()
    }


def _floats(value: object, use: Reading) -> Array | Tensor | None:
    """Give the scores as `reduce_scores` takes them, or None if they are of a kind that only `read` handles."""
    if (scores := in_place(value)) is not None or is_on_device(value):
        return scores
    scores = use.batch.numbers(use.name)
    return scores if scores.dtype.kind == "f" and not use.batch.gaps(use.name) else None


def _reduced(value: object, uses: list[Reading]) -> ReducedAhead | None:
    if not all(isinstance(use.column, ReducedScores) for use in uses) or column_names(value):
        return None
    if (scores := _floats(value, uses[0])) is None:
        return None
    shape = tuple(scores.shape)
    #: For each axis of classes and each column of labels: the labels, and the numbers that are wanted.
    plans: dict[tuple[int, int], tuple[Array | Tensor, set[str]]] = {}
    for batch, name, column, lead in uses:
        assert isinstance(column, ReducedScores)
        if (labels := batch.given.get(lead)) is None:
            continue
        if is_on_device(labels) and not is_on_device(scores):
            return None
        key = id(labels)
        labels = labels if is_on_device(labels) else batch.numbers(lead)
        try:
            axis = column.axis_to_reduce(name, shape, trimmed(tuple(labels.shape)), lead)
        except InputError:  # The metric will say so itself, from the shape alone.
            continue
        if axis is None:
            return None
        plans.setdefault((axis, key), (labels, set()))[1].update(column.wanted)
    if len({axis for axis, _ in plans}) < len(plans):  # The same scores are held against several labels.
        return None
    found = {}
    for (axis, _), (labels, wanted) in plans.items():
        names = in_order(tuple(wanted))
        found[axis] = names, _numbers(scores, axis, labels, names)
    return ReducedAhead(shape, found)


def _numbers(
    scores: Array | Tensor, axis: int, labels: Array | Tensor, wanted: tuple[str, ...]
) -> Array | Tensor:
    if is_on_device(scores):
        return reduce_scores(scores.movedim(axis, -1)[None], labels, wanted)
    # As on a device, a label that is no class reads class 0 or the last, so that its row's NaN is seen.
    labels = np.nan_to_num(labels.astype(np.float64)).clip(0, scores.shape[axis] - 1).astype(np.int64)
    return reduce_scores(np.moveaxis(scores, axis, -1)[None], labels, wanted)
