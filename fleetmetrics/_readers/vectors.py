"""Cells that hold a list of scores: list columns, Spark's vectors, and text such as [0.1, 0.9]."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._base.types import Array
from .arrays import filled, flags, from_numpy, matching, trimmed
from .numbers import floats, is_numeric, numbers


class Vectors(NamedTuple):
    #: Each row's length, which is 0 if it holds no list.
    lengths: Array
    #: The row and the place of each value that is given. A sparse vector leaves out its zeros.
    rows: Array
    places: Array
    values: Array

    def matrix(self, width: int) -> Array:
        """Give the rows side by side, with NaN for those of any other length."""
        fits = self.lengths == width
        if fits.all() and len(self.values) == len(fits) * width:
            return self.values.reshape(-1, width)
        matrix = np.zeros((len(fits), width), self.values.dtype)
        kept = fits[self.rows]
        matrix[self.rows[kept], self.places[kept]] = self.values[kept]
        matrix[~fits] = np.nan
        return matrix


def _of_lists(lists: pa.Array) -> Vectors:
    lengths = np.nan_to_num(numbers(lists.value_lengths())).astype(np.int64)
    rows = np.repeat(np.arange(len(lists)), lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    return Vectors(lengths, rows, places, floats(numbers(lists.flatten())))


def _of_spark(cells: pa.Array) -> Vectors:
    fields = dict(zip((field.name for field in cells.type), cells.flatten(), strict=True))
    found, is_sparse = _of_lists(fields["values"]), numbers(fields["type"]) == 0
    if not is_sparse.any():
        return found
    indices = _of_lists(fields["indices"])
    lengths = np.where(is_sparse, np.nan_to_num(numbers(fields["size"])), found.lengths).astype(np.int64)
    placed = is_sparse & (indices.lengths == found.lengths)
    found.places[placed[found.rows]] = np.nan_to_num(indices.values[placed[indices.rows]], nan=-1)
    lengths[is_sparse & ~placed] = 0
    lengths[found.rows[(found.places < 0) | (found.places >= lengths[found.rows])]] = 0
    return found._replace(lengths=lengths)


def _of_text(cells: pa.Array) -> Vectors | None:
    import pyarrow.compute as pc

    text = cells.cast(pa.string())
    if not flags(pc.match_substring(text, "[")).any():
        return None
    is_list = matching(text, r"(?s)^\s*\[.*\]\s*$")
    inside = pc.replace_substring_regex(text, r'np\.float\d+|[\[\]()"]', "")
    # numpy prints no commas. A gap between two commas stays a value, which cannot be read.
    lists = pc.split_pattern_regex(trimmed(inside), r"\s*,\s*|\s+")
    return _of_lists(pc.if_else(from_numpy(is_list & filled(text)), lists, pa.nulls(len(lists), lists.type)))


def vectors(cells: pa.Array) -> Vectors | None:
    """Give None if the column holds no lists."""
    kind = cells.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return _of_lists(cells)
    if pa.types.is_struct(kind) and {field.name for field in kind} == {"type", "size", "indices", "values"}:
        return _of_spark(cells)
    return None if is_numeric(cells) or pa.types.is_nested(kind) else _of_text(cells)
