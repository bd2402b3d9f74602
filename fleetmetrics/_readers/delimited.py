"""CSV and its like. pyarrow splits each chunk whose lines are all rows, and Python's csv module any other."""

from __future__ import annotations

import csv
import io
import re

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from .arrays import one_array
from .blocks import BlockBuilder, FileBlock, FileTable, LineError, decoded, readable
from .layout import FileLayout, Row, find_layout, is_value
from .numbers import NUMBER, shows_decimal_comma
from .request import KEY_FLAGS, Request
from .source import Source, count_lines

_FEW_VALUES = pa.dictionary(pa.int32(), pa.string())


def table(source: Source, head: list[str], request: Request, file: str) -> FileTable:
    layout = find_layout(head, request, file)
    numeric = layout.columns.of("score", "label", "weight")
    decimal_comma = any(shows_decimal_comma(cells[index]) for cells in layout.first_rows for index in numeric)
    text = source.text(layout.skipped, layout.dialect.delimiter, _Splitter(layout, request, decimal_comma))
    return FileTable(layout.columns, *text, decimal_comma, layout.titles)


def _without_padding(data: bytes) -> bytes:
    """Leave one space between cells, and none at the ends of a line."""
    codes = np.frombuffer(b"\n" + data.replace(b"\t", b" ") + b"\n", np.uint8)
    is_space = codes == ord(" ")
    codes = codes[1:][~(is_space[1:] & (is_space[:-1] | (codes[:-1] == ord("\n"))))]
    is_last = (codes[:-1] == ord(" ")) & ((codes[1:] == ord("\n")) | (codes[1:] == ord("\r")))
    return codes[:-1][~is_last].tobytes()


class _Splitter:
    def __init__(self, layout: FileLayout, request: Request, decimal_comma: bool) -> None:
        columns = layout.columns
        self._dialect, self._width, self._indices = layout.dialect, columns.width, columns.of()
        self._scores, self._labels = columns.of("score")[:1], columns.of("label")
        self._known_labels = {cells[index].strip() for cells in layout.first_rows for index in self._labels}
        self._names = [str(index) for index in range(columns.width)]
        has_classes = request.positive is not None or request.task == "multiclass"
        texts = columns.of(*KEY_FLAGS, "predicted", *["label"] * has_classes)
        few = columns.of("by", "predicted", *["label"] * (request.task != "regression"))
        as_text = {index: _FEW_VALUES if index in few else pa.string() for index in self._indices}
        as_numbers = {
            index: pa.float64()
            for index in self._indices
            if index not in texts
            and any(re.fullmatch(NUMBER, row[index].strip()) for row in layout.first_rows)
        }
        #: The columns' types, to be tried in turn. As text, no cell is refused.
        self._types = [{**as_text, **as_numbers}, as_text] if as_numbers and not decimal_comma else [as_text]

    def __call__(self, data: bytes) -> FileBlock:
        line_count = count_lines(data) + (not data.endswith((b"\n", b"\r")))
        has_remarks = b"#" in data and re.search(rb"(?:^|[\r\n]) *# ", data)
        has_odd_quotes = b'"' in data and (self._dialect.is_aligned or b'\\"' in data)
        if not has_remarks and not has_odd_quotes:
            cells = self._by_arrow(_without_padding(data) if self._dialect.is_aligned else data, line_count)
            if cells is not None:
                return FileBlock(line_count, cells, range(line_count), line_count)
        return self._row_by_row(data, line_count)

    def _by_arrow(self, data: bytes, line_count: int) -> dict[int, pa.Array] | None:
        for types in self._types:
            try:
                read = arrow_csv.read_csv(
                    pa.BufferReader(data),
                    arrow_csv.ReadOptions(
                        use_threads=False, block_size=len(data) + 1, column_names=self._names
                    ),
                    arrow_csv.ParseOptions(delimiter=self._dialect.delimiter),
                    arrow_csv.ConvertOptions(
                        column_types={str(index): kind for index, kind in types.items()},
                        include_columns=[str(index) for index in types],
                        null_values=[],
                    ),
                )
            except pa.ArrowInvalid:
                continue
            cells = {index: one_array(read.column(str(index))) for index in types}
            return cells if read.num_rows == line_count and not _may_have_blank_rows(cells) else None
        return None

    def _row_by_row(self, data: bytes, line_count: int) -> FileBlock:
        builder, comments, line = BlockBuilder(self._indices), 0, 0
        lines = io.StringIO(decoded(data), newline="").readlines()
        try:
            for row in self._dialect.rows(lines, self._width):
                line, cells = row.lines_before, row.cells
                if len(cells) != self._width and self._dialect.delimiter == " ":
                    cells = [cell for cell in cells if cell]  # Padding that the first lines did not show.
                if row.lines_through > line + 1:
                    self._refuse_swallowed_rows(row)
                if cells[0].startswith("#") and self._is_comment(cells):
                    comments += 1
                elif len(cells) == self._width:
                    builder.add(line, [cells[index] for index in self._indices])
                else:
                    why = f"it has {len(cells)} cells, and the table has {self._width}"
                    builder.add_malformed(line, lines[line].rstrip("\r\n"), why)
        except csv.Error as error:
            raise LineError(line, f"this row or the next cannot be split into cells: {error}.") from None
        return builder.block(line_count, comments)

    def _is_comment(self, cells: list[str]) -> bool:
        """What may be a row is no comment: a spreadsheet's #N/A, or an id such as #17."""
        if self._dialect.is_remark(cells):
            is_in_a_free_column = len(cells) == self._width and 0 not in self._scores + self._labels
            return not (is_in_a_free_column and self._looks_like_a_row(cells))
        if len(cells) == 1 < self._width:
            return True
        return cells[0].startswith("# ") and not (
            len(cells) == self._width and any(is_value(cells[i]) for i in self._scores + self._labels)
        )

    def _refuse_swallowed_rows(self, row: Row) -> None:
        """A stray quote makes one cell of all the lines up to the next quote, and no parser can tell."""
        separator = None if self._dialect.is_aligned else self._dialect.delimiter
        for cell in row.cells:
            for line in cell.splitlines() if "\n" in cell or "\r" in cell else ():
                if len(row.cells) != self._width or self._looks_like_a_row(line.split(separator)):
                    raise LineError(
                        row.lines_before,
                        f"a quote opens a cell that swallows what looks like another row, "
                        f"{readable(line[:120])!r}. Close that quote, or remove it.",
                    )

    def _looks_like_a_row(self, cells: list[str]) -> bool:
        if len(cells) < self._width:
            return False
        if self._scores:
            return bool(re.match(rf"({NUMBER}|\d+,\d+)$|\[\d", cells[self._scores[0]].strip()))
        return any(cells[index].strip() in self._known_labels for index in self._labels)


def _may_have_blank_rows(cells: dict[int, pa.Array]) -> bool:
    """A line of nothing but separators and spaces is no row. One column that is never blank rules them out."""
    if any(column.type == pa.float64() for column in cells.values()):
        return False
    import pyarrow.compute as pc

    texts = (column.dictionary if column.type == _FEW_VALUES else column for column in cells.values())
    return all(pc.min(pc.binary_length(pc.utf8_trim_whitespace(text))).as_py() == 0 for text in texts)
