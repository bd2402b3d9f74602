"""CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._errors import InputError
from .._types import Array
from .cells import NUMBER
from .layout import Layout, find_layout
from .source import BLOCK_BYTES, HEAD_LINES, Block, Request, Source, malformed_line


class _Ragged:
    """Sees the lines that have too few or too many cells."""

    def __init__(self, source: Source, layout: Layout, skip_invalid: bool) -> None:
        self._source, self._layout, self._skip_invalid = source, layout, skip_invalid
        self.lines: list[int] = []
        self.malformed = 0
        self.error: InputError | None = None

    def __call__(self, row: Any) -> str:
        if row.text.strip(f' \t"{self._layout.delimiter}'):
            if not self._skip_invalid or "\n" in row.text:  # A stray quote may have swallowed any number.
                why = f"it has {row.actual_columns} cells, and the table has {row.expected_columns}"
                self.error = malformed_line(self._source.path, row.number, row.text, why)
                return "error"
            self.malformed += 1
        if not self._skip_invalid:  # Only error messages need these.
            self.lines.append(row.number)
        return "skip"

    def line_of(self, before: int, kept: Array | None, row: int) -> int:
        line = self._layout.skipped + before + (row if kept is None else int(kept[row])) + 1
        for skipped in self.lines:
            line += skipped <= line
        return line


def blocks(source: Source, head: list[str], request: Request) -> Iterator[Block]:
    layout = find_layout(head, request, source.path)
    if not any(line.strip() for line in head[layout.skipped :]) and len(head) < HEAD_LINES:
        return
    names = [str(index) for index in range(layout.width)]
    ragged = _Ragged(source, layout, request.skip_invalid)
    before = 0
    try:
        for batch in csv.open_csv(
            source.open(),
            csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=layout.skipped, column_names=names
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=ragged,
            ),
            # As bytes, so that no type is guessed, and the encoding of other columns does not matter.
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
        ):
            _refuse_swallowed_rows(batch, layout, source, partial(ragged.line_of, before, None))
            kept = _not_blank(batch, layout)
            rows = batch if kept is None else batch.take(kept)
            cells = {role: rows.column(index) for role, index in layout.columns.items()}
            yield Block(cells, partial(ragged.line_of, before, kept))
            before += len(batch)
    except pa.ArrowInvalid:
        if ragged.error:
            raise ragged.error from None
        raise
    yield Block({role: pa.array([], pa.string()) for role in layout.columns}, None, ragged.malformed)


def _not_blank(batch: Any, layout: Layout) -> Array | None:
    """Give the rows in which some cell holds something, or None if all do."""
    scores = batch.column(layout.columns["score"])
    if not len(scores) or _starts_visibly(scores):
        return None
    filled = [pc.match_substring_regex(column, r"[^ \t]") for column in batch.columns]
    return np.flatnonzero(np.any([each.to_numpy(zero_copy_only=False) for each in filled], axis=0))


def _bytes_and_ends(column: Any) -> tuple[Array, Array]:
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return np.frombuffer(data or b"", np.uint8, ends[-1]), ends


def _starts_visibly(column: Any) -> bool:
    data, ends = _bytes_and_ends(column)
    return bool((ends[1:] > ends[:-1]).all() and data.min() > ord(" "))


def _refuse_swallowed_rows(batch: Any, layout: Layout, source: Source, line_of: partial[int]) -> None:
    """A stray quote makes one cell of all the lines up to the next quote, and no parser can tell."""
    for column in batch.columns:
        data, ends = _bytes_and_ends(column)
        if not len(data) or data.min() > ord("\r"):
            continue
        for row in np.unique(np.searchsorted(ends, np.flatnonzero(data == ord("\n")), "right") - 1).tolist():
            for line in column[row].as_py().decode(errors="replace").splitlines():
                cells, score = line.split(layout.delimiter), layout.columns["score"]
                if len(cells) >= layout.width and re.fullmatch(NUMBER, cells[score].strip()):
                    raise InputError(
                        f"{source.path}, line {line_of(row)}: a quote opens a cell that swallows what looks like "
                        f"another row, {line[:120]!r}. Close that quote, or remove it."
                    )
