"""Gives a batch of any shape to a fused kernel, which takes one axis of rows and makes its own checks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .batch import Batch
from .columns import Column
from .rows import lead_of, weights_of
from .shapes import Shape, trimmed


def flat_columns(batch: Batch, columns: Mapping[str, Column]) -> list[Any] | None:
    """Give the columns and then the weight, which is 0 for padding, or None for a batch that needs `Rows`."""
    lead = lead_of(columns)
    shape = columns[lead].shape(batch, lead)
    values = [_flat(column.for_kernel(batch, name), column, shape) for name, column in columns.items()]
    if not math.prod(shape) or any(each is None for each in values):
        return None
    weight = weights_of(batch, next(iter(columns)), shape)
    for (name, column), own in zip(columns.items(), values, strict=True):
        nulls, masked = column.gaps(batch, name, shape)
        if nulls is not None:
            return None
        for counted in (None if masked is None else ~masked, column.counted(own)):
            if counted is not None:
                weight = counted if weight is None else np.where(counted, weight, 0)
    return [*values, weight]


def _flat(values: Any, column: Column, shape: Shape) -> Any:
    """Only numpy's arrays and torch's tensors reach a kernel. Class scores are never copied."""
    if not isinstance(values, np.ndarray) and not hasattr(values, "is_contiguous"):
        return None
    given = tuple(values.shape)
    if trimmed(given) == shape:
        return (
            None if column.has_classes and len(shape) > 1 else values.reshape(-1)
        )  # The labels may be one-hot.
    if len(given) < 2 or trimmed(given[:-1]) != shape or column.class_axis not in (-1, len(given) - 1):
        return None
    is_contiguous = values.flags.c_contiguous if isinstance(values, np.ndarray) else values.is_contiguous()
    return values.reshape(math.prod(shape), given[-1]) if is_contiguous or len(given) == 2 else None
