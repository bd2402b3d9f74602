"""How the shapes of a batch's columns must fit together. Each element of the rows' shape is one row."""

import math

import numpy as np

from .._base.errors import InputError
from .._base.types import Array

Shape = tuple[int, ...]


def trimmed(shape: Shape) -> Shape:
    """Drop trailing axes of length 1, so that (n, 1) is a column."""
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    return shape


def is_pairs(given: Shape, shape: Shape) -> bool:
    """Whether a column has two numbers for each row, along its last axis."""
    given = trimmed(given)
    return given[-1:] == (2,) and trimmed(given[:-1]) == shape


def mismatch(name: str, shape: Shape, other: str, other_shape: Shape) -> InputError:
    if len(trimmed(shape)) == len(trimmed(other_shape)) == 1:
        return InputError(f"{name} has {shape[0]} rows and {other} has {other_shape[0]}. They must be equal.")
    if other == "weight":
        return InputError(
            f"Leaving out any axis of classes, {name} has shape {shape} and weight has {other_shape}. Give one weight, "
            "one for each row, or one for each element of that shape."
        )
    if not other_shape and math.prod(shape) > 1:
        return InputError(f"{name} has shape {shape} and {other} is one value. Repeat it for each row.")
    return InputError(f"{name} has shape {shape} and {other} has shape {other_shape}, which do not fit.")


def leads(short: Shape, shape: Shape) -> bool:
    """Whether a column of shape `short` has one value for each row, or for each run of rows along later axes."""
    short, shape = short or (1,), shape or (1,)
    return shape[: len(short)] == short


def spread(flat: Array, shape: Shape) -> Array:
    """Repeat the values of a column that `leads` the shape, to give one for each row."""
    rows = math.prod(shape)
    return flat if len(flat) == rows else np.repeat(flat, rows // len(flat))


def any_within(marks: Array, short: Shape) -> Array:
    """Turn a mark for each row into one for each value of a column that `leads` their shape."""
    count = math.prod(short)
    return marks if len(marks) == count else np.asarray(marks.reshape(count, -1).any(axis=1))
