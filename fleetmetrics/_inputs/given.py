"""An array as a user gave it, with the gaps that its dtype cannot hold."""

from typing import NamedTuple

import numpy as np

from .._base.types import Array


class Given(NamedTuple):
    values: Array
    #: Marks the missing elements of integers or bools, which a NaN would turn into floats. The values hold 0 there.
    nulls: Array | None = None
    #: Marks the masked elements, which may hold anything.
    masked: Array | None = None

    @property
    def has_gaps(self) -> bool:
        return self.nulls is not None or self.masked is not None

    def with_nans(self) -> Array:
        return self.values if self.nulls is None else np.where(self.nulls, np.nan, self.values)


def if_any(marks: Array) -> Array | None:
    return marks if marks.any() else None


def as_rows(elements: Given, lengths: Array, is_null: Array) -> Given:
    """Give a column of lists as a table. `elements` and `lengths` are those of the rows that are not null."""
    width = int(lengths[0]) if len(lengths) else 1
    if (lengths != width).any():
        first, odd = np.flatnonzero(~is_null)[[0, (lengths != width).argmax()]]
        raise ValueError(
            f"row {first} is a list of {width}, and row {odd} of {lengths[lengths != width][0]}. "
            "Pad the lists to one length, and give the padding a weight of 0"
        )
    shape = (len(lengths), width, *elements.values.shape[1:])
    values, nulls = (None if each is None else each.reshape(shape) for each in elements[:2])
    assert values is not None
    if not is_null.any():
        return Given(values, nulls)
    table = np.full((len(is_null), *shape[1:]), np.nan, values.dtype if values.dtype.kind in "fO" else float)
    table[~is_null] = Given(values, nulls).with_nans()
    return Given(table)
