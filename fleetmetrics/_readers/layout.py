"""Finds a delimited table's separator, its header and its first row, from the file's first lines.

General sniffers skip leading rows that look unlike the rest. Knowing which columns are wanted is safer.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._errors import InputError
from .numbers import NUMBER
from .request import (
    MOST_COLUMNS,
    OBVIOUS,
    Columns,
    Request,
    Role,
    candidates,
    choose,
    number_of,
    pieces,
    plain,
    too_wide,
)
from .source import MOST_ROW_BYTES

_VALUE = re.compile(
    rf"{NUMBER}|[-+]?\d+,\d+(e[-+]?\d+)?|true|false|nan|\[.*\d.*\]", re.IGNORECASE | re.DOTALL
)


class Row(NamedTuple):
    lines_before: int
    lines_through: int
    cells: list[str]


class Dialect(NamedTuple):
    delimiter: str
    #: Whether any run of spaces is one separator.
    is_aligned: bool = False

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Yield the rows that are not blank."""
        csv.field_size_limit(2 * MOST_ROW_BYTES)
        reader, before = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.is_aligned), 0
        for cells in reader:
            if "".join(cells).strip():
                yield Row(before, reader.line_num, cells[:-1] if self.is_aligned and not cells[-1] else cells)
            before = reader.line_num

    def is_remark(self, cells: list[str]) -> bool:
        """In a table with spaces, "# " starts a line that cannot be told from a row by its number of cells."""
        return self.delimiter == " " and cells[0] == "#"


class Layout(NamedTuple):
    dialect: Dialect
    #: The lines above the first row.
    skipped: int
    columns: Columns
    first_rows: list[list[str]]
    warnings: list[str]


class _Found(NamedTuple):
    #: The index of the table's top row, which may be its header.
    top: int
    names: list[str]
    has_header: bool = True
    doubt: str | None = None


#: The last is Hive's.
_DIALECTS = [Dialect(delimiter) for delimiter in "\t;|, \x01"] + [Dialect(" ", True)]


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _readings(head: list[str]) -> dict[Dialect, list[Row]]:
    """Give the rows under each dialect, the likeliest first."""
    readings: dict[Dialect, list[Row]] = {}
    for dialect in _DIALECTS:
        rows = readings[dialect] = []
        try:
            for row in dialect.rows(head):
                rows.append(row)
        except csv.Error:  # The reader proper reports it.
            pass
    spaced, aligned = Dialect(" "), Dialect(" ", True)
    widths = {len(row.cells) for row in readings[aligned][1:] if not aligned.is_remark(row.cells)}
    if len(widths) <= 1 and any("  " in line or line.startswith(" ") for line in head[1:]):
        readings[spaced] = readings.pop(spaced)
    return dict(sorted(readings.items(), key=lambda item: all(len(row.cells) < 2 for row in item[1])))


def find_layout(head: list[str], request: Request, file: str) -> Layout:
    readings = _readings(head)
    needed = [role for role in request.roles if role not in request.optional]
    wanted = [piece for role in needed for piece in pieces(role, request) if piece not in request.partitions]
    numbered = all(number_of(piece) is not None for piece in wanted)
    for find in [_by_numbers] if numbered else [_by_names, _by_short_header]:
        for dialect, rows in readings.items():
            if rows and (found := find(dialect, rows, request, file)):
                return _layout(head, dialect, rows, found, request, file)
    # Nothing fits. Say what is missing from the likeliest reading.
    rows = max(readings.values(), key=lambda rows: sum(len(row.cells) > 1 for row in rows))
    widest = max(rows, key=lambda row: len(row.cells), default=Row(0, 0, []))
    if wanted == [None] and len(widest.cells) == 1:  # A lone column needs no name.
        roles = tuple(Role(role.flag, "1") for role in needed)
        layout = find_layout(head, request._replace(roles=roles, optional=()), file)
        return layout._replace(columns=layout.columns._replace(chosen={needed[0]: [0]}))
    choose(widest.cells, request, file)
    if not numbered:
        raise InputError(
            f"{file}: no row has as many cells as the header, {widest.cells[:20]}. "
            "Give each column a name, and quote cells that hold the separator."
        )
    raise InputError(
        f"{file}: no row has a number in the score's column. Check --score against {head[0][:120]!r}."
    )


def _layout(
    head: list[str], dialect: Dialect, rows: list[Row], found: _Found, request: Request, file: str
) -> Layout:
    top, warnings = rows[found.top], [f"{file}: {found.doubt}"] if found.doubt else []
    titles = [
        head[row.lines_before]
        for row in rows[: found.top]
        if not row.cells[0].startswith("#")
        or (len(row.cells) == len(found.names) and any(map(is_value, row.cells)))
    ]
    if titles:
        warnings.append(
            f"{file}: {len(titles)} line(s) above the table were taken as its title, from {titles[0][:60]!r}."
        )
    first_rows = [
        row.cells for row in rows[found.top + found.has_header :] if len(row.cells) == len(found.names)
    ]
    skipped = top.lines_through if found.has_header else top.lines_before
    return Layout(dialect, skipped, choose(found.names, request, file), first_rows, warnings)


def _has_names(names: list[str], request: Request) -> bool:
    if len(names) > MOST_COLUMNS:
        return False
    needed = (role for role in request.roles if role not in request.optional)
    return all(found for role in needed for _, found in candidates(names, role, request))


def _by_names(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _Found | None:
    for index, row in enumerate(rows):
        if not _has_names(row.cells, request):
            continue
        # A title in prose may hold the same words, but the rows below would not line up with it.
        below = {len(other.cells) for other in rows[index + 1 :] if not dialect.is_remark(other.cells)}
        for names in [row.cells, row.cells[1:]] if dialect.is_remark(row.cells) else [row.cells]:
            if not below or len(names) in below:
                numbers = choose(names, request, file).of("score")[:1]
                for above in rows[:index]:
                    is_row = len(above.cells) == len(names) and not dialect.is_remark(above.cells)
                    if is_row and any(is_value(above.cells[column]) for column in numbers):
                        raise InputError(
                            f"{file}, line {above.lines_through}: a row stands above the header, which is on "
                            f"line {row.lines_through}. Move the header to the top."
                        )
                return _Found(index, names)
    return None


def _short_header(rows: list[Row], index: int) -> _Found | None:
    """R's write.table starts each row with its name, and gives that column none."""
    header = rows[index].cells
    below = [row.cells for row in rows[index + 1 :] if len(row.cells) == len(header) + 1]
    if below and not any(cells[-1].strip() for cells in below):
        return _Found(index, [*header, ""])  # Each row merely ends in a separator.
    row_names = [cells[0].strip() for cells in below]
    if not below or len(set(row_names)) < len(below):
        return None
    if row_names == [str(number + 1) for number in range(len(below))] and len(below) > 1:
        return _Found(index, ["", *header])
    doubt = (
        "the header is one cell short, so each row's first cell was taken as its name, as R writes it. "
        "If it is the last column that has no name, give it one."
    )
    return _Found(index, ["", *header], doubt=doubt)


def _by_short_header(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _Found | None:
    index = next((i for i, row in enumerate(rows) if _has_names(row.cells, request)), None)
    return None if index is None or dialect.is_remark(rows[index].cells) else _short_header(rows, index)


def _numbers(request: Request, flag: str) -> list[int]:
    found = (number_of(pieces(role, request)[0]) for role in request.roles if role.flag == flag)
    return [index for index in found if index is not None][:1]


def _by_numbers(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _Found | None:
    scores, labels = _numbers(request, "score"), _numbers(request, "label") + _numbers(request, "predicted")

    def cells_of(row: Row, indices: list[int]) -> list[str]:
        usable = [] if dialect.is_remark(row.cells) else row.cells
        return [usable[index].strip() if 0 <= index < len(usable) else "" for index in indices]

    whole = [
        row
        for row in rows
        if len(row.cells) > max(scores + labels, default=0)
        and not dialect.is_remark(row.cells)
        and all(map(is_value, cells_of(row, scores)))
    ]
    if not whole:
        return None
    width = len(whole[0].cells)
    if width > MOST_COLUMNS:
        raise too_wide(file, width)
    # With no scores to go by, the top row cannot vouch for itself.
    seen = {cell for row in (whole if scores else whole[1:]) for cell in cells_of(row, labels)} - {""}
    # A first row with one bad cell is still a row, and must be refused as one.
    is_row = (
        any(map(is_value, cells_of(row, scores + labels))) or not seen.isdisjoint(cells_of(row, labels))
        for row in rows
    )
    first = next((index for index, found in enumerate(is_row) if found), 0)
    top = next(
        i for i, row in enumerate(rows) if len(row.cells) == width and not dialect.is_remark(row.cells)
    )
    numbers = [f"column {index + 1}" for index in range(width)]
    as_pandas = rows[top].cells in ([*map(str, range(width))], ["", *map(str, range(width - 1))])
    if request.header is False:
        return _Found(top, numbers, has_header=False)
    if 0 < top == first and not as_pandas:  # Any header has another number of cells than the rows.
        if len(rows[top - 1].cells) == width - 1 and (found := _short_header(rows, top - 1)):
            return found._replace(doubt=None if request.header else found.doubt)
        if request.header:
            return _Found(top - 1, numbers)
    if request.header:
        return _Found(top, rows[top].cells)
    if not first and as_pandas and (width > 1 or scores):
        raise InputError(
            f"{file}: the first row, {rows[0].cells}, may be data, or the header that pandas writes for "
            "unnamed columns. Pass --header or --no-header."
        )
    if len(rows[first].cells) != width:
        raise InputError(
            f"{file}, line {rows[first].lines_through}: {rows[first].cells} may be a title or a broken row, "
            f"where rows have {width} cells. Mend it or remove it."
        )
    if top >= first or len(rows[first - 1].cells) != width:
        return _Found(first, numbers, has_header=False)
    header = cells_of(rows[first - 1], labels)
    is_named = any(plain(cell) in names for cell in header for names in OBVIOUS["label"])
    if not (scores or is_named or all(map(is_value, seen))):
        raise InputError(
            f"{file}: the first row, {rows[first - 1].cells[:20]}, may be data or a header. "
            "Pass --header or --no-header."
        )
    return _Found(first - 1, rows[first - 1].cells)
