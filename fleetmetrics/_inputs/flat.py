"""Gives a batch of any shape to a fused kernel, which takes one axis of rows and makes its own checks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from .._base.types import Array
from .batch import Batch
from .class_scores import ReducedAhead
from .columns import Column
from .frames import column_names
from .misreading import may_start_one_hot, refuse_misreading
from .rows import lead_of, weights_of
from .shapes import Shape, trimmed

if TYPE_CHECKING:
    from torch import Tensor


def flat_columns(batch: Batch, columns: Mapping[str, Column]) -> list[Array | Tensor | None] | None:
    """Give the columns and then the weight, which is 0 for padding, or None for a batch that needs `Rows`."""
    if "label" in columns and (plain := _plain_columns(batch, columns)):
        return plain
    lead = lead_of(columns)
    shape = columns[lead].shape(batch, lead)
    values = []
    for name, column in columns.items():
        if (own := _flat(column.for_kernel(batch, name), column, shape)) is None or 0 in shape:
            return None
        values.append(own)
    refuse_misreading(batch, columns, lead, shape)
    weight = weights_of(batch, next(iter(columns)), shape)
    for (name, column), own in zip(columns.items(), values, strict=True):
        nulls, masked = column.gaps(batch, name, shape)
        if nulls is not None:
            return None
        for counted in (None if masked is None else ~masked, column.counted(own)):
            if counted is not None:
                weight = counted if weight is None else np.where(counted, weight, 0)
    return [*values, weight]


def _plain_columns(batch: Batch, columns: Mapping[str, Column]) -> list[Array | Tensor | None] | None:
    """A short cut for scores and labels of one shape (batch, seq), with nothing to look into."""
    given = batch.given
    shape: Shape = getattr(given.get("pred"), "shape", ())
    if (
        len(shape) != 2
        or shape[1] <= 2
        or getattr(given.get("label"), "shape", ()) != shape
        or column_names(given["pred"])
    ):
        return None
    scores, labels = batch.with_gaps("pred"), batch.with_gaps("label")
    pred, label = scores.values, labels.values
    if scores.has_gaps or labels.has_gaps or columns["label"].counted(label) is not None:
        return None
    if not pred.size or columns["pred"].class_axis != -1 or may_start_one_hot(pred, label):
        return None
    return [pred.ravel(), label.ravel(), weights_of(batch, "pred", pred.shape)]


def _flat(values: Array | Tensor | ReducedAhead, column: Column, shape: Shape) -> Array | Tensor | None:
    """Only numpy's arrays and torch's tensors reach a kernel. Class scores are never copied."""
    if isinstance(values, ReducedAhead):
        return None
    given = tuple(values.shape)
    if given == shape or trimmed(given) == shape:
        return values.reshape(-1)
    if len(given) < 2 or trimmed(given[:-1]) != shape or column.class_axis not in (-1, len(given) - 1):
        return None
    is_contiguous = values.flags.c_contiguous if isinstance(values, np.ndarray) else values.is_contiguous()
    return values.reshape(math.prod(shape), given[-1]) if is_contiguous or len(given) == 2 else None
