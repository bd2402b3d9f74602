"""The text that Paddle's `dump_fields` writes."""

from __future__ import annotations

import re

from .blocks import FileTable
from .choosing import choose
from .lines import line_table
from .numbers import NUMBER
from .request import Request
from .source import Source

_FIELD = re.compile(r"([^\s:\d][^\s:]*):(\d+)(?::([-+\d.,:einaf]*))?")
_PARAMETER = re.compile(r"\(\d+,")
_VALUES = re.compile(rf"{NUMBER}( {NUMBER})* ?")


def _first_row(head: list[str]) -> list[str]:
    return next((line.rstrip("\n").split("\t") for line in head if line.strip() and line[0] != "("), [])


def _has_fields(cells: list[str]) -> bool:
    return len(cells) > 1 and bool((field := _FIELD.fullmatch(cells[-1].strip())) and field[3])


def recognises(head: list[str]) -> bool:
    cells = _first_row(head)
    is_simple_mode = len(cells) > 1 and all(_VALUES.fullmatch(cell) for cell in cells if cell)
    has_lists = is_simple_mode and any(" " in cell.strip() for cell in cells)
    return _has_fields(cells) or has_lists or any(_PARAMETER.match(line) for line in head)


def table(source: Source, head: list[str], request: Request, file: str) -> FileTable | None:
    first = _first_row(head)
    if not first:
        return None
    named = _has_fields(first)
    fields = [_FIELD.fullmatch(cell.strip()) if named and index else None for index, cell in enumerate(first)]
    plain = ["id", "content"] if named else []
    names = [field[1] if field else (plain[i:] or [f"column {i + 1}"])[0] for i, field in enumerate(fields)]
    columns = choose(names, request, file)
    indices, scores = columns.of(), columns.of("score")

    def value(cell: str, index: int) -> str:
        if named and not fields[index]:
            return cell
        values = cell.split()
        if named:
            field = _FIELD.fullmatch(cell.strip())
            values = re.split("[,:]", field[3]) if field and field[3] else []
            if not field or field[1] != names[index] or len(values) != int(field[2]):
                raise ValueError(f"column {index + 1} is not the field {names[index]!r}, whole")
        return f"[{','.join(values)}]" if index in scores and len(values) > 1 else " ".join(values)

    def parse(line: str) -> list[str | None] | None:
        if line[0] == "(":
            return None
        cells = line.split("\t")
        if len(cells) != len(names):
            raise ValueError(f"it has {len(cells)} columns, and the first row has {len(names)}")
        for index in indices if not named else ():
            if len(cells[index].split()) != len(first[index].split()):
                raise ValueError(f"column {index + 1} has another number of values than in the first row")
        return [value(cells[index], index) for index in indices]

    return line_table(source, columns, parse)
