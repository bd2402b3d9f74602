"""JSON Lines."""

from __future__ import annotations

import json
from contextlib import suppress

from .blocks import FileTable
from .choosing import choose
from .lines import line_table
from .nested import field
from .request import Request
from .source import Source

#: Numbers stay as they were written, so that a long id is not rounded.
_parse = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def _record(line: str) -> dict[str, object]:
    try:
        record = _parse(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def as_cell(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    if (
        isinstance(value, dict) and value.get("type") in ("1", 1) and "values" in value
    ):  # Spark's dense vector.
        value = value["values"]
    return json.dumps(value, default=str)


def table(source: Source, head: list[str], request: Request, file: str) -> FileTable:
    records = []
    for line in head:
        with suppress(ValueError):  # Reading proper reports it, with its line.
            records.append(_record(line))
    if not any(records):
        raise ValueError("it starts like JSON, but no line is a whole object. JSON Lines has one a line")
    nested = (name for name in request.nested() if any(field(each, name) is not None for each in records))
    names = list(dict.fromkeys([*(key for record in records for key in record), *nested]))
    columns = choose(names, request, file, lambda i: [as_cell(each.get(names[i])) or "" for each in records])
    keys = [columns.names[index] for index in columns.of()]

    def cells(line: str) -> list[str | None]:
        record = _record(line)
        return [as_cell(field(record, key)) for key in keys]

    return line_table(source, columns, cells)
