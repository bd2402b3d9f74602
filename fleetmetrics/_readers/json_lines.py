"""JSON Lines."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from .blocks import Table
from .lines import line_table
from .request import Request, choose
from .source import Source

#: Numbers stay as they were written, so that a long id is not rounded.
_parse = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def _record(line: str) -> dict[str, Any]:
    try:
        record = _parse(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    return record


def _cell(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    if isinstance(value, dict) and value.get("type") == "1" and "values" in value:  # Spark's dense vector.
        value = value["values"]
    return json.dumps(value)


def table(source: Source, head: list[str], request: Request, file: str) -> Table:
    seen: dict[str, Any] = {}
    for line in head:
        with suppress(ValueError):  # Reading proper reports it, with its line.
            seen.update(_record(line))
    if not seen:
        raise ValueError("it starts like JSON, but no line is a whole object. JSON Lines has one a line")
    columns = choose(list(seen), request, file)
    keys = [columns.names[index] for index in columns.of()]
    return line_table(source, columns, lambda line: [*map(_cell, map(_record(line).get, keys))])
