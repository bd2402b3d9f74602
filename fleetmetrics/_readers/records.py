"""Parquet and JSON Lines, whose columns always have names."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .source import Block, Request, Source, choose, line_blocks

_BLOCK_ROWS = 2**16
#: Numbers stay as they were written, so that a long id is not rounded.
_parse = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def parquet_blocks(source: Source, request: Request) -> Iterator[Block]:
    from pyarrow import parquet

    file = parquet.ParquetFile(source.open(), buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names
    columns = {role: names[index] for role, index in choose(names, request, source.path).items()}
    for batch in file.iter_batches(_BLOCK_ROWS, columns=list(set(columns.values())), use_threads=False):
        yield Block({role: batch.column(name) for role, name in columns.items()})


def _record(line: str) -> dict[str, Any]:
    record = _parse(line)
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def json_blocks(source: Source, head: list[str], request: Request) -> Iterator[Block]:
    seen: dict[str, Any] = {}
    for line in head:
        with suppress(ValueError):  # Reading proper reports it, with its line.
            seen.update(_record(line))
    names = list(seen)
    if not names:
        raise ValueError("it starts like JSON, but no line is a whole object. JSON Lines has one a line")
    keys = [names[index] for index in choose(names, request, source.path).values()]

    def parse(line: str) -> list[str | None]:
        cells = map(_record(line).get, keys)
        return [cell if cell is None or type(cell) is str else json.dumps(cell) for cell in cells]

    yield from line_blocks(source, request, parse)
