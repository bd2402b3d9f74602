"""Files of one row a line, which Python parses."""

from __future__ import annotations

from collections.abc import Callable

from .blocks import BlockBuilder, FileBlock, FileTable, decoded
from .request import Columns
from .source import Source


def line_table(
    source: Source, columns: Columns, parse: Callable[[str], list[str | None] | None]
) -> FileTable:
    """`parse` gives the cells of `columns.of()`, gives None to pass a line over, or raises ValueError."""

    def split(data: bytes) -> FileBlock:
        builder, lines = BlockBuilder(columns.of()), data.splitlines()
        for number, line in enumerate(map(decoded, lines)):
            try:
                if line.strip() and (cells := parse(line)) is not None:
                    builder.add(number, cells)
            except ValueError as error:
                builder.add_malformed(number, line.rstrip(), str(error))
        return builder.block(len(lines))

    return FileTable(columns, *source.text(0, None, split))
