"""Reads the columns of Arrow, pandas and polars, where `np.asarray` would lose their nulls, digits or shape."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .given import Given, as_rows, if_any

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa


def library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def column_names(value: Any) -> list[str]:
    """Give the names of a table of several columns, or none for anything else."""
    if type(value) is np.ndarray or library_of(value) not in READERS or not hasattr(type(value), "columns"):
        return []
    names = value.column_names if library_of(value) == "pyarrow" else value.columns
    return list(map(str, names)) if len(names) > 1 else []


def unwrapped(value: object) -> pd.api.extensions.ExtensionArray | pa.ChunkedArray:
    """Give a pandas column as the array behind it, and one that Arrow backs as Arrow's."""
    pandas = sys.modules["pandas"]
    array = value.array if isinstance(value, (pandas.Series, pandas.Index)) and value.ndim == 1 else value
    return array.__arrow_array__() if isinstance(array, pandas.arrays.ArrowExtensionArray) else array


def is_arrow_column(value: object) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, (arrow.Array, arrow.ChunkedArray))


def _from_pandas(value: pd.DataFrame | pd.Series | pd.Index) -> Given:
    if isinstance(value, sys.modules["pandas"].DataFrame):
        return _from_pandas(value.iloc[:, 0]) if value.shape[1] == 1 else Given(np.asarray(value))
    if not hasattr(value, "dtype") or isinstance(value.dtype, np.dtype):
        return Given(np.asarray(value))
    array = unwrapped(value)
    if is_arrow_column(array):
        return _from_arrow(array)
    if isinstance(array, sys.modules["pandas"].Categorical):
        categories = _from_pandas(array.categories).values
        if categories.dtype.kind in "biu" and len(categories):
            return Given(np.where(array.codes < 0, 0, categories[array.codes]), if_any(array.codes < 0))
    elif array.dtype.kind in "biu" and hasattr(array.dtype, "numpy_dtype"):
        dtype = array.dtype.numpy_dtype
        return Given(array.to_numpy(dtype, na_value=dtype.type(0)), if_any(array.isna()))
    return Given(np.asarray(value))


def _from_arrow(value: pa.Table | pa.Array | pa.ChunkedArray | pa.Scalar) -> Given:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, (arrow.Table, arrow.RecordBatch)):
        return Given(np.column_stack([_from_arrow(column).with_nans() for column in value.columns]))
    if not is_arrow_column(value):
        return Given(np.asarray(value.as_py() if isinstance(value, arrow.Scalar) else value))
    kind, types = value.type, arrow.types
    if types.is_dictionary(kind):
        return _from_arrow(value.cast(kind.value_type))
    if isinstance(kind, arrow.FixedShapeTensorType):
        return Given(_one_chunk(value).to_numpy_ndarray())
    if type(kind).__name__.endswith(("ListType", "ListViewType")):
        value = _one_chunk(value)
        lengths = np.asarray(value.value_lengths().drop_null())
        return as_rows(_from_arrow(value.flatten()), lengths, np.asarray(value.is_null()))
    if value.null_count and (types.is_integer(kind) or types.is_boolean(kind)):
        zero = False if types.is_boolean(kind) else 0
        return Given(np.asarray(value.fill_null(zero)), np.asarray(value.is_null()))
    return Given(np.asarray(value))


def _one_chunk(value: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not hasattr(value, "chunks"):
        return value
    return value.chunk(0) if value.num_chunks == 1 else value.combine_chunks()


def _from_polars(value: pl.DataFrame | pl.Series) -> Given:
    polars = sys.modules["polars"]
    if isinstance(value, polars.DataFrame) and value.width == 1:
        value = value.to_series()
    if not isinstance(value, polars.Series):
        return Given(np.asarray(value))
    if value.dtype in (polars.List, polars.Array):
        present = value.drop_nulls()
        lists = present.list if value.dtype == polars.List else present.arr
        lengths = lists.len().to_numpy()
        elements = _from_polars(lists.explode().head(int(lengths.sum())))
        return as_rows(elements, lengths, value.is_null().to_numpy())
    if value.null_count() and (value.dtype.is_integer() or value.dtype == polars.Boolean):
        return Given(value.fill_null(strategy="zero").to_numpy(), value.is_null().to_numpy())
    return Given(value.to_numpy())


READERS: dict[str, Callable[[object], Given]] = {
    "pandas": _from_pandas,
    "pyarrow": _from_arrow,
    "polars": _from_polars,
}
