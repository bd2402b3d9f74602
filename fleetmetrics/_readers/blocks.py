"""What the reader of each kind of file gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from .request import Columns


class FileBlock(NamedTuple):
    rows: int
    #: A pyarrow array for each column that is wanted, by its index.
    cells: dict[int, pa.Array]
    #: Each row's line, counted from 0 at the block's start. None if the file has no lines.
    lines: Sequence[int] | None = None
    line_count: int = 0
    #: What is wrong with each row that could not be split into cells. Its cells are null.
    malformed: Mapping[int, str] = {}
    comments: int = 0


class FileTable(NamedTuple):
    columns: Columns
    #: Each gives the next block. They may run side by side.
    readings: Iterator[Callable[[], FileBlock]]
    #: The rows above the first block, if that is known.
    rows_before: int | None = 0
    #: The lines above it. They may have to be counted, so only a message asks.
    lines_before: Callable[[], int] = lambda: 0
    decimal_comma: bool = False
    #: The lines above the header that were passed over.
    titles: int = 0


class LineError(Exception):
    """A fault that leaves the rest of the file in doubt, so --skip-invalid does not cover it."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class BlockBuilder:
    """Gathers a block row by row, for text that pyarrow cannot split."""

    def __init__(self, indices: list[int]) -> None:
        self._indices = indices
        self._rows: list[Sequence[str | None]] = []
        self._lines: list[int] = []
        self._malformed: dict[int, str] = {}

    def add(self, line: int, cells: Sequence[str | None]) -> None:
        self._rows.append(cells)
        self._lines.append(line)

    def add_malformed(self, line: int, text: str, why: str) -> None:
        self._malformed[len(self._rows)] = f"{readable(text[:120])!r} is no row: {why}"
        self.add(line, [None] * len(self._indices))

    def block(self, line_count: int, comments: int = 0) -> FileBlock:
        try:
            cells = {
                index: pa.array([row[place] for row in self._rows], pa.string())
                for place, index in enumerate(self._indices)
            }
        except UnicodeError:
            self._drop_what_is_not_utf8()
            return self.block(line_count, comments)
        return FileBlock(len(self._rows), cells, self._lines, line_count, self._malformed, comments)

    def _drop_what_is_not_utf8(self) -> None:
        for row, cells in enumerate(self._rows):
            for cell in cells:
                if cell and (shown := readable(cell)) != cell:
                    self._malformed[row] = (
                        f"{shown[:120]!r} is not UTF-8 (name the file's encoding, as in --encoding latin-1)"
                    )
                    self._rows[row] = [None] * len(cells)


def decoded(data: bytes) -> str:
    """Bytes that are not UTF-8 matter only in a column that is read."""
    return data.decode(errors="surrogateescape")


def readable(text: str) -> str:
    return text.encode(errors="replace").decode()
