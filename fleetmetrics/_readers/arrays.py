"""Between pyarrow's arrays and numpy's.

pyarrow's own ways import pandas if it is there, and pyarrow.compute is slow to import too. Either takes longer than
reading most files does, so a clean file meets neither.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from .._base.types import Array


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def _bits(buffer: pa.Buffer | None, array: pa.Array) -> Array:
    bits = np.unpackbits(
        np.frombuffer(buffer or b"", np.uint8), count=array.offset + len(array), bitorder="little"
    )
    return bits[array.offset :].view(bool)


def filled(array: pa.Array) -> Array:
    """Mark the cells that are not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array.buffers()[0], array)


def values(array: pa.Array) -> Array:
    """View an array of numbers or booleans. Where a cell is null, its value means nothing."""
    data = array.buffers()[1]
    if array.type == pa.bool_():
        return _bits(data, array)
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    size = array.type.bit_width // 8
    return np.frombuffer(data or b"", f"{kind}{size}", len(array), array.offset * size)


def flags(array: pa.Array) -> Array:
    return values(array) & filled(array) if array.null_count else values(array)


def from_numpy(numbers: Array, good: Array | None = None) -> pa.Array:
    """Give an array of numbers or booleans, which is null where `good` is false."""
    validity = None if good is None else pa.py_buffer(np.packbits(good, bitorder="little"))
    data = np.packbits(numbers, bitorder="little") if numbers.dtype == bool else np.ascontiguousarray(numbers)
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(numbers.dtype), len(numbers), [validity, pa.py_buffer(data)]
    )


def text_bytes(text: pa.Array) -> tuple[Array, Array]:
    """Give all the bytes of an array of strings, and where each string starts, with the end of the last."""
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return np.frombuffer(data or b"", np.uint8, starts[-1])[starts[0] :], starts - starts[0]


def constant(text: str | None, count: int) -> pa.DictionaryArray:
    """Give a column that holds the same in every row."""
    data = (text or "").encode(errors="backslashreplace")
    one = pa.StringArray.from_buffers(1, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data))
    return pa.DictionaryArray.from_arrays(from_numpy(np.zeros(count, np.int32)), one)


def spread(per_value: Array, encoded: pa.DictionaryArray, missing: float) -> Array:
    """Give each row of a dictionary array what `per_value` holds for its value."""
    if not encoded.null_count:
        return per_value.take(values(encoded.indices), axis=0)
    result = np.full((len(encoded), *per_value.shape[1:]), missing, per_value.dtype)
    present = filled(encoded.indices)
    result[present] = per_value[values(encoded.indices)[present]]
    return result


def matching(text: pa.Array, pattern: str) -> Array:
    import pyarrow.compute as pc

    return flags(pc.match_substring_regex(text, pattern))


def trimmed(cells: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.utf8_trim_whitespace(cells.cast(pa.string()))
