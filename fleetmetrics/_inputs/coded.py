"""Numbers the strings and categories of Arrow, pandas and polars, with no Python object for each row."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _kernels
from .._base.types import Array
from .frames import is_arrow_column, library_of, unwrapped

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class CodedColumn(NamedTuple):
    #: Each row's place in `keys`.
    codes: Array
    #: The keys that rows have, in the order in which they first occur. None stands for a null.
    keys: list[object]


def first_occurrences(values: Array) -> tuple[Array, Array]:
    """Give a code for each element of a flat array, and the row in which each code first occurs."""
    codes, first_rows = np.empty((2, len(values)), np.int64)
    count = _kernels.active.number_values(np.ascontiguousarray(values), codes, first_rows)
    return codes, first_rows[:count]


def coded_column(value: object) -> CodedColumn | None:
    """Gives None for any other column, such as one of integers."""
    library = library_of(value)
    if library == "polars":
        return _from_polars(value)
    if library == "pandas" and not isinstance(getattr(value, "dtype", np.dtype(object)), np.dtype):
        value = unwrapped(value)
        if isinstance(value, sys.modules["pandas"].Categorical):
            return _from_categorical(value)
    return _from_arrow(value) if is_arrow_column(value) else None


def _from_categorical(value: pd.Categorical) -> CodedColumn | None:
    if value.categories.dtype.kind in "biufmM":
        return None
    codes, first_rows = first_occurrences(value.codes.astype(np.int64))
    used = value.codes[first_rows]
    keys: list[object] = np.asarray(value.categories.take(used[used >= 0]), object).tolist()
    for place in np.flatnonzero(used < 0):
        keys.insert(place, None)
    return CodedColumn(codes, keys)


def _from_arrow(value: pa.Array | pa.ChunkedArray) -> CodedColumn | None:
    arrow = sys.modules["pyarrow"]
    is_encoded = arrow.types.is_dictionary(value.type)
    if not is_encoded and not any(word in str(value.type).partition("<")[0] for word in ("string", "binary")):
        return None
    if not len(value):
        return CodedColumn(np.zeros(0, np.int64), [])
    encoded = value if is_encoded else value.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    indices = encoded.indices
    if not is_encoded and not indices.null_count:  # Arrow has just numbered them as we would.
        return CodedColumn(np.from_dlpack(indices).astype(np.int64), encoded.dictionary.to_pylist())
    # Neither to_numpy nor arrow.array is called, since they would import pandas.
    filled = indices.cast("int64").fill_null(-1) if indices.null_count else indices
    codes, first_rows = first_occurrences(np.from_dlpack(filled).astype(np.int64))
    rows = arrow.Array.from_buffers(arrow.int64(), len(first_rows), [None, arrow.py_buffer(first_rows)])
    return CodedColumn(codes, encoded.dictionary.take(indices.take(rows)).to_pylist())


def _from_polars(value: object) -> CodedColumn | None:
    polars = sys.modules["polars"]
    if not isinstance(value, polars.Series):
        return None
    if value.dtype in (polars.Categorical, polars.Enum):
        codes, first_rows = first_occurrences(value.to_physical().cast(polars.Int64).fill_null(-1).to_numpy())
        return CodedColumn(codes, value.gather(first_rows).to_list())
    if value.dtype not in (polars.String, polars.Binary):
        return None
    codes, first_rows = first_occurrences(value.hash().to_numpy())
    keys = value.gather(first_rows)
    # Two keys may share a hash. Such a column is left to Python.
    return CodedColumn(codes, keys.to_list()) if keys.gather(codes).equals(value) else None
