"""Finds a delimited table's separator, its header and its first row, from the file's first lines.

General sniffers skip leading rows that look unlike the rest. Knowing which columns are wanted is safer.
"""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import NamedTuple

from .._errors import InputError, warn
from .cells import NUMBER
from .source import Request, choose, matches, number_of

_DELIMITERS = "\t;|, "
_VALUE = re.compile(rf"{NUMBER}|[-+]?\d+,\d+(e[-+]?\d+)?|true|false|nan", re.IGNORECASE)


class Layout(NamedTuple):
    delimiter: str
    width: int
    #: The lines above the first row.
    skipped: int
    columns: dict[str, int]


class _Row(NamedTuple):
    lines_before: int
    lines_through: int
    cells: list[str]


def _rows(head: list[str], delimiter: str) -> list[_Row]:
    reader, rows, before = csv.reader(head, delimiter=delimiter), [], 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(_Row(before, reader.line_num, cells))
            before = reader.line_num
    except csv.Error:  # A stray quote. The reader proper reports it.
        pass
    return rows


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def find_layout(head: list[str], request: Request, path: Path) -> Layout:
    readings = {delimiter: _rows(head, delimiter) for delimiter in _DELIMITERS}
    numbered = all(number_of(wanted) is not None for wanted in request.columns.values())
    find = _by_numbers if numbered else _by_names
    for delimiter, rows in readings.items():
        if (found := find(rows, request, path)) is not None:
            first, has_header = found
            if first:
                warn(
                    f"{path}: {first} line(s) above the table were taken as its title, from {head[rows[0][0]][:60]!r}."
                )
            row = rows[first]
            skipped = row.lines_through if has_header else row.lines_before
            return Layout(delimiter, len(row.cells), skipped, choose(row.cells, request, path))
    # Nothing fits. Say what is missing from the likeliest reading.
    rows = max(readings.values(), key=lambda rows: sum(len(row.cells) > 1 for row in rows))
    widest = max(rows, key=lambda row: len(row.cells), default=_Row(0, 0, []))
    choose(widest.cells, request, path)
    raise InputError(
        f"{path}: no row has a number in the score's column. Check --score against {head[0][:120]!r}."
    )


def _by_names(rows: list[_Row], request: Request, path: Path) -> tuple[int, bool] | None:
    for index, row in enumerate(rows):
        found = {role: matches(row.cells, role, wanted) for role, wanted in request.columns.items()}
        # A title in prose may hold the same words, but the rows below would not line up with it.
        below = rows[index + 1 :]
        if all(found.values()) and (not below or any(len(other.cells) == len(row.cells) for other in below)):
            for above in rows[:index]:
                if len(above.cells) == len(row.cells) and _is_value(above.cells[found["score"][0]]):
                    raise InputError(
                        f"{path}, line {above.lines_through}: a row stands above the header, which is on line "
                        f"{row.lines_through}. Move the header to the top."
                    )
            return index, True
    return None


def _by_numbers(rows: list[_Row], request: Request, path: Path) -> tuple[int, bool] | None:
    score, label = (number_of(request.columns[role]) or 0 for role in ("score", "label"))

    def cell(row: _Row, index: int) -> str:
        return row.cells[index].strip() if 0 <= index < len(row.cells) else ""

    whole = [row for row in rows if len(row.cells) > max(score, label) and _is_value(cell(row, score))]
    if not whole:
        return None
    labels = {cell(row, label) for row in whole} - {""}
    # A first row with one bad cell is still a row, and must be refused as one.
    first = next(
        index
        for index, row in enumerate(rows)
        if _is_value(cell(row, score)) or _is_value(cell(row, label)) or cell(row, label) in labels
    )
    width = len(whole[0].cells)
    if request.header is not None:
        return next(index for index, row in enumerate(rows) if len(row.cells) == width), request.header
    if not first and rows[0].cells in ([*map(str, range(width))], ["", *map(str, range(width - 1))]):
        raise InputError(
            f"{path}: the first row, {rows[0].cells}, may be data, or the header that pandas writes for "
            "unnamed columns. Pass --header or --no-header."
        )
    if len(rows[first].cells) != width:
        raise InputError(
            f"{path}, line {rows[first].lines_through}: {rows[first].cells} may be a title or a broken row, "
            f"where rows have {width} cells. Mend it or remove it."
        )
    return (first - 1, True) if first and len(rows[first - 1].cells) == width else (first, False)
