"""Finds a delimited table's separator, its header and its first row, from the file's first lines.

General sniffers skip leading rows that look unlike the rest. Knowing which columns are wanted is safer.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import InputError
from . import guessing, trec
from .choosing import MOST_COLUMNS, candidates, choose, too_wide
from .classes import is_missing
from .numbers import NUMBER
from .request import Columns, Request, Role, number_of, pieces
from .source import MOST_ROW_BYTES

_VALUE = re.compile(
    rf"{NUMBER}|[-+]?\d+,\d+(e[-+]?\d+)?|true|false|nan|\[.*\d.*\]", re.IGNORECASE | re.DOTALL
)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)


def _with_doubled_quotes(lines: list[str]) -> list[str]:
    """Spark writes a quote within a quoted cell as \\", where the standard has two."""

    def doubled(cell: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: escape[1].replace('"', '""'), cell[0])

    return io.StringIO(_QUOTED.sub(doubled, "".join(lines)), newline="").readlines()


class Row(NamedTuple):
    lines_before: int
    lines_through: int
    cells: list[str]


class Dialect(NamedTuple):
    delimiter: str
    #: Whether any run of spaces is one separator.
    is_aligned: bool = False

    def _misfits(self, lines: list[str], width: int | None) -> int:
        """Count the rows that break the standard, or whose number of cells is not the table's."""
        reader, widths = csv.reader(lines, delimiter=self.delimiter, strict=True), []
        while True:
            try:
                widths.append(len(next(reader)))
            except csv.Error:
                widths.append(-1)
            except StopIteration:
                width = width or next((each for each in widths if each > 1), 0)
                return sum(each != width for each in widths)

    def rows(self, lines: list[str], width: int | None = None) -> Iterator[Row]:
        """Yield the rows that are not blank."""
        csv.field_size_limit(2 * MOST_ROW_BYTES)
        if self.is_aligned:
            lines = [line.replace("\t", " ") for line in lines]
        elif any('\\"' in line for line in lines):
            lines = min(lines, _with_doubled_quotes(lines), key=lambda each: self._misfits(each, width))
        reader, before = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.is_aligned), 0
        for cells in reader:
            if "".join(cells).strip():
                yield Row(before, reader.line_num, cells[:-1] if self.is_aligned and not cells[-1] else cells)
            before = reader.line_num

    def is_remark(self, cells: list[str]) -> bool:
        """In a table with spaces, "# " starts a line that cannot be told from a row by its number of cells."""
        return self.delimiter == " " and cells[0] == "#"


class FileLayout(NamedTuple):
    dialect: Dialect
    #: The lines above the first row.
    skipped: int
    columns: Columns
    first_rows: list[list[str]]
    titles: int


class _FoundLayout(NamedTuple):
    #: The index of the table's top row, which may be its header.
    top: int
    names: list[str]
    has_header: bool = True
    #: Whether the header is one cell short, and it may be the last column that has no name.
    is_in_doubt: bool = False


#: The last is Hive's.
_DIALECTS = [Dialect(delimiter) for delimiter in "\t;|, \x01"] + [Dialect(" ", True)]


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def _stands_for_a_value(cell: str) -> bool:
    """No column is named NA, or as a spreadsheet's error is."""
    return bool(cell) and (is_missing(cell) or bool(re.fullmatch(r"None|-+|\.|#[A-Z/0]+[!?]", cell)))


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


def find_layout(head: list[str], request: Request, file: str) -> FileLayout:
    if (
        request.task == "ranking"
        and request.has("on")
        and not request.header
        and (names := trec.columns_of(head))
    ):
        aligned = Dialect(" ", True)
        return _layout(head, aligned, list(aligned.rows(head)), _FoundLayout(0, names, False), request, file)
    readings = _readings(head)
    needed = [role for role in request.roles if role not in request.optional]
    wanted = [piece for role in needed for piece in pieces(role, request) if piece not in request.partitions]
    numbered = all(number_of(piece) is not None for piece in wanted)
    for find in [_by_numbers] if numbered else [_by_names, _by_short_header]:
        for dialect, rows in readings.items():
            if rows and (found := find(dialect, rows, request, file)):
                return _layout(head, dialect, rows, found, request, file)
    if trec.columns_of(head) == trec.RUN:
        raise InputError(f"{file} is a TREC run. Give it as `fleetmetrics eval RUN --labels JUDGEMENTS`.")
    # Nothing fits. Say what is missing from the likeliest reading.
    rows = max(readings.values(), key=lambda rows: sum(len(row.cells) > 1 for row in rows))
    widest = max(rows, key=lambda row: len(row.cells), default=Row(0, 0, []))
    if wanted == [None] and len(widest.cells) == 1:  # A lone column needs no name.
        roles = tuple(Role(role.flag, "1") for role in needed)
        layout = find_layout(head, request._replace(roles=roles, optional=()), file)
        return layout._replace(columns=layout.columns._replace(chosen={needed[0]: [0]}))
    below = [row.cells for row in rows if row is not widest and len(row.cells) == len(widest.cells)]
    choose(widest.cells, request, file, lambda index: [cells[index] for cells in below])
    if not numbered:
        raise InputError(
            f"{file}: no row has as many cells as the header, {widest.cells[:20]}. "
            "Give each column a name, and quote cells that hold the separator."
        )
    raise InputError(
        f"{file}: no row has a number in the column that was asked for. Check its number against {head[0][:120]!r}."
    )


def _layout(
    head: list[str], dialect: Dialect, rows: list[Row], found: _FoundLayout, request: Request, file: str
) -> FileLayout:
    top = rows[found.top]
    is_as_r_quotes = all(head[row.lines_before].startswith('"') for row in rows[found.top :])
    if found.is_in_doubt and not (request.header or is_as_r_quotes):
        raise InputError(
            f"{file}: the header is one cell short. If each row starts with its name, as R writes it, pass --header. "
            "If it is the last column that has no name, give it one."
        )
    first_rows = [
        row.cells for row in rows[found.top + found.has_header :] if len(row.cells) == len(found.names)
    ]
    skipped = top.lines_through if found.has_header else top.lines_before
    columns = choose(found.names, request, file, lambda index: [cells[index] for cells in first_rows])
    return FileLayout(dialect, skipped, columns, first_rows, found.top)


def _has_names(names: list[str], request: Request) -> bool:
    if len(names) > MOST_COLUMNS:
        return False
    needed = (role for role in request.roles if role not in request.optional)
    return all(found for role in needed for _, found in candidates(names, role, request))


def _by_names(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _FoundLayout | None:
    for index, row in enumerate(rows):
        if not _has_names(row.cells, request):
            continue
        # A title in prose may hold the same words, but the rows below would not line up with it.
        below = {len(other.cells) for other in rows[index + 1 :] if not dialect.is_remark(other.cells)}
        for names in [row.cells, row.cells[1:]] if dialect.is_remark(row.cells) else [row.cells]:
            if not below or len(names) in below:
                roles = (role for role in request.roles if role.flag in ("score", "label"))
                numbers = [
                    i for role in roles for _, found in candidates(names, role, request) for i in found
                ]
                for above in rows[:index]:
                    is_row = len(above.cells) == len(names) and not dialect.is_remark(above.cells)
                    if is_row and any(is_value(above.cells[i]) for i in numbers if i < len(names)):
                        raise InputError(
                            f"{file}, line {above.lines_through}: a row stands above the header, which is on "
                            f"line {row.lines_through}. Move the header to the top."
                        )
                return _FoundLayout(index, names)
    return None


def _short_header(rows: list[Row], index: int) -> _FoundLayout | None:
    """R's write.table starts each row with its name, and gives that column none."""
    header = rows[index].cells
    below = [row.cells for row in rows[index + 1 :] if len(row.cells) == len(header) + 1]
    if below and not any(cells[-1].strip() for cells in below):
        return _FoundLayout(index, [*header, ""])  # Each row merely ends in a separator.
    row_names = [cells[0].strip() for cells in below]
    if not below or len(set(row_names)) < len(below):
        return None
    if row_names == [str(number + 1) for number in range(len(below))] and len(below) > 1:
        return _FoundLayout(index, ["", *header])
    return _FoundLayout(index, ["", *header], is_in_doubt=True)


def _by_short_header(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _FoundLayout | None:
    index = next((i for i, row in enumerate(rows) if _has_names(row.cells, request)), None)
    return None if index is None or dialect.is_remark(rows[index].cells) else _short_header(rows, index)


def _numbers(request: Request, flag: str) -> list[int]:
    found = (number_of(pieces(role, request)[0]) for role in request.roles if role.flag == flag)
    return [index for index in found if index is not None][:1]


def _by_numbers(dialect: Dialect, rows: list[Row], request: Request, file: str) -> _FoundLayout | None:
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
        any(is_value(cell) or _stands_for_a_value(cell) for cell in cells_of(row, scores + labels))
        or not seen.isdisjoint(cells_of(row, labels))
        for row in rows
    )
    first = next((index for index, found in enumerate(is_row) if found), 0)
    top = next(
        i for i, row in enumerate(rows) if len(row.cells) == width and not dialect.is_remark(row.cells)
    )
    numbers = [f"column {index + 1}" for index in range(width)]
    as_pandas = rows[top].cells in ([*map(str, range(width))], ["", *map(str, range(width - 1))])
    if request.header is False:
        return _FoundLayout(top, numbers, has_header=False)
    if 0 < top == first and not as_pandas:  # Any header has another number of cells than the rows.
        if len(rows[top - 1].cells) == width - 1 and (found := _short_header(rows, top - 1)):
            return found
        if request.header:
            return _FoundLayout(top - 1, numbers)
    if request.header:
        return _FoundLayout(top, rows[top].cells)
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
        return _FoundLayout(first, numbers, has_header=False)
    header = cells_of(rows[first - 1], labels)
    is_named = any(guessing.flag_of(cell) == "label" for cell in header)
    if not (scores or is_named or all(map(is_value, seen))):
        raise InputError(
            f"{file}: the first row, {rows[first - 1].cells[:20]}, may be data or a header. "
            "Pass --header or --no-header."
        )
    return _FoundLayout(first - 1, rows[first - 1].cells)
