"""A file's bytes, unzipped if need be, and its text in chunks that end where a row does."""

from __future__ import annotations

import codecs
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from .blocks import FileBlock, LineError

STDIN = Path("-")
CHUNK_BYTES = 2**19
MOST_ROW_BYTES = 16 * 2**20
#: How many lines are looked at to learn what a file is.
HEAD_LINES = 100
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
TOO_LONG = (
    f"a row is longer than the limit of {MOST_ROW_BYTES // 2**20} MiB. "
    "Leave its longest cells out of the file, or save it as Parquet."
)


def _compression(magic: bytes) -> str | None:
    return next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)


def can_be_cut(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            return _compression(file.read(4)) is None
    except OSError:  # The rank that reads it says why.
        return False


def count_lines(data: bytes) -> int:
    """Count the line ends, of any of the three kinds."""
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = int(np.count_nonzero(feeds))
    if b"\r" in data:
        returns = codes == ord("\r")
        count += int(np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:]))
    return count


def _open_quote(data: bytes, end: int, delimiter: str | None) -> int | None:
    """Give the place of the quote that opens a cell which is still open at `end`.

    An even run of quotes changes nothing. An odd run where a cell could start opens one or closes one. After any
    other odd run no cell is open, so the search goes no further back than that.
    """
    if delimiter is None:
        return None
    turns = []
    while (last := data.rfind(b'"', 0, end)) >= 0:
        end = last
        while end and data[end - 1] == ord('"'):
            end -= 1
        if (last - end) % 2 == 0:
            if end and chr(data[end - 1]) not in delimiter + "\r\n":
                break
            turns.append(end)
    return turns[0] if len(turns) % 2 else None


def end_of_rows(data: bytes, delimiter: str | None) -> int:
    """Give the end of the last whole row. With a delimiter, quoted cells may hold line ends."""
    end: int | None = len(data) - data.endswith(b"\r")  # An LF may follow.
    cut = 0
    while end is not None:
        feed = data.rfind(b"\n", 0, end)
        cut = max(feed, data.rfind(b"\r", feed + 1, end)) + 1
        end = _open_quote(data, cut, delimiter)
    return cut


class Text(NamedTuple):
    readings: Iterator[Callable[[], FileBlock]]
    rows_before: int | None
    lines_before: Callable[[], int]


class Source:
    """Piece `piece` of `pieces` of a file. It is read once, from the start, so a pipe serves too."""

    def __init__(self, path: Path, piece: int, pieces: int, encoding: str | None) -> None:
        self.path, self.piece, self.pieces, self._encoding = path, piece, pieces, encoding
        self.file = open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN)  # noqa: SIM115
        self.magic = self.file.peek(4)[:4]
        #: The share of the piece that has been read, if its size is known.
        self.progress = 0.0
        self._stream: IO[bytes] | pa.NativeFile = self.file
        self._size = path.stat().st_size if path != STDIN else 0
        self._start, self._mark, self._head = b"", 0, [b""]

    def close(self) -> None:
        self.file.close()

    def digest(self) -> str:
        """Hash the whole content, unzipped."""
        digest, stream = hashlib.sha256(), self._stream
        if compression := _compression(self.magic):
            stream = pa.CompressedInputStream(pa.PythonFile(self.file, "r"), compression)
        while data := stream.read(CHUNK_BYTES):
            digest.update(data)
        return digest.hexdigest()

    def head(self) -> list[str]:
        """Give the first lines. Call this once, before `text`."""
        if compression := _compression(self.magic):
            self._stream = pa.CompressedInputStream(pa.PythonFile(self.file, "r"), compression)
        if self._encoding:
            stream = self._stream if compression else pa.PythonFile(self.file, "r")
            self._stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
        data, more = b"", b"?"
        while more and count_lines(data) < 4 and len(data) <= 2 * MOST_ROW_BYTES:
            data += (more := self._stream.read(max(CHUNK_BYTES, len(data))))
        self._start = data.removeprefix(codecs.BOM_UTF8)
        self._mark = len(data) - len(self._start)
        self._head = [line[0] for line in islice(_LINE.finditer(self._start), HEAD_LINES) if line[0]]
        for number, line in enumerate(self._head):
            if len(line) > MOST_ROW_BYTES and b"\0" not in line[:100]:
                raise LineError(number, TOO_LONG)
        if len(data) >= CHUNK_BYTES and more and sum(map(len, self._head)) == len(self._start):
            self._head.pop()  # It may be only the start of a line.
        return [re.sub(r"\r\n?", "\n", line.decode(errors="replace")) for line in self._head]

    def text(self, skipped: int, delimiter: str | None, parse: Callable[[bytes], FileBlock]) -> Text:
        """Cut what follows the first `skipped` lines into chunks for `parse`."""
        above = sum(map(len, self._head[:skipped]))
        if self.pieces == 1:
            chunks = self._chunks(self._start[above:], None, delimiter, parse)
            return Text(chunks, 0, lambda: skipped)
        first = self._mark + above
        start, end = (self._edge(first, piece, delimiter) for piece in (self.piece, self.piece + 1))
        if end < start:
            raise ValueError("its quotes do not show where rows end, so run this without mpirun")
        self.file.seek(start)
        chunks = self._chunks(b"", end - start, delimiter, parse)
        return Text(chunks, 0 if start == first else None, partial(self._lines_above, start))

    def _edge(self, first: int, piece: int, delimiter: str | None) -> int:
        """Both ranks at an edge find the same one. If it lay in a quoted cell, the first would refuse its end."""
        if piece == self.pieces:
            return self._size
        near = first + (self._size - first) * piece // self.pieces
        start = self.file.seek(max(first, near - MOST_ROW_BYTES))
        if not (cut := end_of_rows(self.file.read(near - start), delimiter)) and start > first:
            raise ValueError("a quote is never closed, or " + TOO_LONG.rstrip("."))
        return start + cut

    def _lines_above(self, place: int) -> int:
        with open(self.path, encoding="latin-1", newline="") as file:
            for count, line in enumerate(file):
                if (place := place - len(line)) < 0:
                    return count
        return 0

    def _chunks(
        self, data: bytes, length: int | None, delimiter: str | None, parse: Callable[[bytes], FileBlock]
    ) -> Iterator[Callable[[], FileBlock]]:
        for more in self._reads(length):
            if _starts_too_long(data, delimiter):
                break
            if cut := end_of_rows(data, delimiter):
                yield partial(parse, data[:cut])
            data = data[cut:] + more
        if _starts_too_long(data, delimiter):
            yield partial(_refuse, data[:MOST_ROW_BYTES], delimiter)
        elif _open_quote(data, len(data), delimiter) is not None:
            yield partial(_refuse, data, delimiter)
        elif data:
            yield partial(parse, data)

    def _reads(self, length: int | None) -> Iterator[bytes]:
        # Each chunk has a fixed cost, and takes memory by its rows, so longer lines get larger chunks.
        line_bytes = sum(map(len, self._head)) // max(len(self._head), 1)
        size, left = CHUNK_BYTES * min(max(line_bytes // 6, 1), 4), length
        while more := self._stream.read(size if left is None else min(size, left)):
            if left is not None and length:
                left -= len(more)
                self.progress = 1 - left / length
            elif self._size:
                self.progress = self.file.tell() / self._size
            yield more


def _starts_too_long(data: bytes, delimiter: str | None) -> bool:
    return len(data) > MOST_ROW_BYTES and not end_of_rows(data[:MOST_ROW_BYTES], delimiter)


def _refuse(data: bytes, delimiter: str | None) -> FileBlock:
    if (quote := _open_quote(data, len(data), delimiter)) is None:
        raise LineError(0, TOO_LONG)
    cell = data[quote : quote + 60].decode(errors="replace")
    problem = f"a quote opens a cell, {cell!r}, and is never closed. Close that quote, or remove it."
    if len(data) == MOST_ROW_BYTES:
        problem = f"a quote opens a cell, {cell!r}, and is never closed, or {TOO_LONG}"
    raise LineError(count_lines(data[:quote]), problem)
