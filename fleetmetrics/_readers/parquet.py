"""Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from .arrays import one_array
from .blocks import Block, Table
from .request import Request, choose
from .source import STDIN, Source

#: A row group of up to this many cells is read at once, by any thread. A larger one is streamed.
_MOST_CELLS = 2**23
_BATCH_ROWS = 2**17


def table(source: Source, request: Request, file: str) -> Table:
    # The index of a Parquet file is at its end, so a stream must be held whole.
    is_stream = source.path == STDIN or not source.file.seekable()
    content = pa.py_buffer(source.file.read()) if is_stream else None

    def opened(**options: Any) -> Any:
        stream = pa.OSFile(bytes(source.path)) if content is None else pa.BufferReader(content)
        return parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20, **options)

    whole = opened()
    metadata, columns = whole.metadata, choose(whole.schema_arrow.names, request, file)
    names = {index: columns.names[index] for index in columns.of()}
    leaves = {column.path for column in map(whole.schema.column, range(metadata.num_columns))}
    few_values = [names[index] for index in columns.of("by", "label", "predicted") if names[index] in leaves]
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    first, end = (len(sizes) * piece // source.pieces for piece in (source.piece, source.piece + 1))

    def block(rows: Any) -> Block:
        return Block(rows.num_rows, {index: one_array(rows.column(name)) for index, name in names.items()})

    def read(reader: Any, group: int) -> Block:
        return block(reader.read_row_group(group, list(names.values()), use_threads=False))

    def readings() -> Iterator[Callable[[], Block]]:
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

    return Table(columns, readings(), sum(sizes[:first]))
