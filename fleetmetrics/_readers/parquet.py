"""Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import pyarrow as pa
from pyarrow import parquet

from .arrays import one_array
from .blocks import FileBlock, FileTable
from .choosing import choose
from .json_lines import as_cell
from .request import Request
from .source import HEAD_LINES, STDIN, Source

#: A row group of up to this many cells is read at once, by any thread. A larger one is streamed.
_MOST_CELLS = 2**23
_BATCH_ROWS = 2**17


def _fields(kind: pa.DataType | pa.Schema, within: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the path of each column, and of each field within a struct."""
    for field in kind:
        yield (path := (*within, field.name))
        if pa.types.is_struct(field.type):
            yield from _fields(field.type, path)


def _column(rows: pa.Table | pa.RecordBatch, path: tuple[str, ...]) -> pa.Array:
    column = one_array(rows.column(path[0]))
    for name in path[1:]:  # Only `flatten` makes a field null where its struct is.
        column = one_array(column.flatten()[column.type.get_field_index(name)])
    return column


def table(source: Source, request: Request, file: str) -> FileTable:
    # The index of a Parquet file is at its end, so a stream must be held whole.
    is_stream = source.path == STDIN or not source.file.seekable()
    content = pa.py_buffer(source.file.read()) if is_stream else None

    def opened(**options: object) -> parquet.ParquetFile:
        stream = pa.OSFile(bytes(source.path)) if content is None else pa.BufferReader(content)
        return parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20, **options)

    whole = opened()
    metadata, top = whole.metadata, whole.schema_arrow.names
    nested = [name for name in request.nested() if name not in top]
    paths: list[tuple[str, ...]] = [(name,) for name in top]
    paths += [path for path in _fields(whole.schema_arrow) if ".".join(path) in nested] if nested else []

    def sample(index: int) -> list[str]:
        first = islice(whole.iter_batches(HEAD_LINES, columns=[".".join(paths[index])], use_threads=False), 1)
        return [as_cell(cell) or "" for rows in first for cell in _column(rows, paths[index]).to_pylist()]

    columns = choose([*map(".".join, paths)], request, file, sample)
    names = {index: columns.names[index] for index in columns.of()}
    leaves = {column.path for column in map(whole.schema.column, range(metadata.num_columns))}
    few_values = [names[index] for index in columns.of("by", "label", "predicted") if names[index] in leaves]
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    first, end = (len(sizes) * piece // source.pieces for piece in (source.piece, source.piece + 1))

    def block(rows: pa.Table | pa.RecordBatch) -> FileBlock:
        return FileBlock(rows.num_rows, {index: _column(rows, paths[index]) for index in names})

    def read(reader: parquet.ParquetFile, group: int) -> FileBlock:
        return block(reader.read_row_group(group, list(names.values()), use_threads=False))

    def readings() -> Iterator[Callable[[], FileBlock]]:
        for group in range(first, end):
            reader = opened(metadata=metadata, read_dictionary=few_values)
            if sizes[group] * len(names) <= _MOST_CELLS:
                yield partial(read, reader, group)
            else:
                for batch in reader.iter_batches(
                    _BATCH_ROWS, [group], list(names.values()), use_threads=False
                ):
                    yield partial(block, batch)
            source.progress = (group + 1 - first) / (end - first)

    return FileTable(columns, readings(), sum(sizes[:first]))
