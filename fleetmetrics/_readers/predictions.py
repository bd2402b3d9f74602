"""Gives checked rows from files of any supported kind. A bad cell is an error that says where it is."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

import pyarrow as pa

from .. import InputError
from . import copies, trec
from .blocks import FileBlock, FileTable, LineError
from .checking import Checked, FileRows, check
from .doubts import TotalRow, note_columns
from .findings import Findings
from .keys import UnusableKeysError
from .parts import FilePart, bytes_of
from .request import Request
from .source import HEAD_LINES, Source

T = TypeVar("T")
#: With more, they would wait for the one thread that updates the metrics.
_MOST_THREADS = 4


def _table(source: Source, request: Request, file: str) -> FileTable | None:
    """Give None for an empty file."""
    if source.magic == b"PAR1":
        from . import parquet

        return parquet.table(source, request, file)
    from . import delimited, json_lines, paddle_dump

    head = source.head()
    start = "".join(head[:20]).lstrip()
    if "\0" in start:
        raise InputError(
            f"{file} is not UTF-8 text, or Parquet. If it is UTF-16, pass --encoding utf-16. "
            "If it is a workbook, save it as CSV UTF-8."
        )
    if not start and len(head) < HEAD_LINES:
        return None
    if re.match(r"\{|\[\s*\{", start):
        return json_lines.table(source, head, request, file)
    reader = paddle_dump.table if paddle_dump.recognises(head) else delimited.table
    return reader(source, head, request, file)


def trec_columns(part: FilePart, encoding: str | None) -> list[str] | None:
    """Give the names of the columns if the file is a TREC run, or its judgements."""
    if part.size is not None:
        with suppress(OSError, ValueError, LineError), closing(Source(part.path, 0, 1, encoding)) as source:
            return trec.columns_of(source.head())  # Reading proper reports what is wrong.
    return None


def _side_by_side(works: Iterator[Callable[[], T]]) -> Iterator[T]:
    """Yield the results in order, while threads work on the next few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    if threads == 1:
        yield from (work() for work in works)
        return
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for work in works:
            try:
                pending.append(pool.submit(work))
            except RuntimeError as error:  # There was no room for a thread's stack.
                raise MemoryError from error
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _Position:
    """How far into a file the reading is."""

    def __init__(self, file: str) -> None:
        self.file, self.rows, self.lines = file, 0, 0
        self.table: FileTable | None = None

    def of_line(self, line: int) -> int:
        return (self.table.lines_before() if self.table else 0) + self.lines + line + 1

    def of_row(self, block: FileBlock, row: int) -> str:
        before = self.table.rows_before if self.table else None
        if block.lines is None:
            return f"{self.file}, row {(before or 0) + self.rows + row + 1}"
        line = f"line {self.of_line(block.lines[row])}"
        if before is None or row in block.malformed:
            return f"{self.file}, {line}"
        return f"{self.file}, row {before + self.rows + row + 1} ({line})"


def _rows_of(source: Source, request: Request, place: _Position, findings: Findings) -> Iterator[FileRows]:
    table = place.table = _table(source, request, place.file)
    if table is None:
        findings.warnings.append(f"{place.file} is empty.")
        return
    findings.counts["titles"] += table.titles * (not source.piece)
    note_columns(table.columns, findings)

    def checked(reading: Callable[[], FileBlock]) -> Checked:
        return check(reading(), table, request)

    total_row = TotalRow()
    for rows, block, noticed, fault in _side_by_side(partial(checked, each) for each in table.readings):
        if fault and "reason" not in findings.first:
            findings.first["reason"] = reason = f"{place.of_row(block, fault.row)}: {fault.problem}"
            if not request.skip_invalid:
                raise InputError(f"{reason}.{' Mend it, or pass --skip-invalid.' * fault.may_skip}")
        findings.add(noticed)
        findings.counts["comments"] += block.comments
        place.rows, place.lines = place.rows + rows.size, place.lines + block.line_count
        if rows.size:
            if request.task in ("regression", "ranking", "mean") and not request.has("on"):
                total_row.add(rows.columns)
            yield rows
    if total_row.is_found():
        findings.first.setdefault("total", place.file)


def read(
    parts: list[FilePart],
    request: Request,
    findings: Findings,
    progress: Callable[[float], None] = lambda _: None,
) -> Iterator[FileRows]:
    done, total = 0.0, sum(map(bytes_of, parts)) or 1
    for part in parts:
        place = _Position(part.name)
        try:
            with closing(Source(part.path, part.piece, part.pieces, request.encoding)) as source:
                for rows in _rows_of(source, request._replace(partitions=part.partitions), place, findings):
                    copies.note(part, rows, findings)
                    yield rows
                    progress((done + source.progress * bytes_of(part)) / total)
        except (InputError, MemoryError):
            raise
        except LineError as error:
            raise InputError(f"{part.name}, line {place.of_line(error.line)}: {error.problem}") from None
        except UnusableKeysError as error:
            raise InputError(f"{part.name}: {error}") from None
        except (OSError, ValueError, pa.ArrowException) as error:
            raise InputError(f"{part.name} cannot be read past row {place.rows}: {error}.") from error
        done += bytes_of(part)
    pa.default_memory_pool().release_unused()  # Computing the figures may need the room.
