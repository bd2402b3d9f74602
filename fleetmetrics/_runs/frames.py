"""Finds the whole frames in a file that may be growing, torn or damaged."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO
from zlib import crc32

from .format import FRAME, MARK, WORD

_SEARCH_BYTES = 2**20


def _read_frame(stream: BinaryIO, room: int) -> tuple[bytes, bytes] | None:
    head = stream.read(FRAME.size)
    if len(head) == FRAME.size:
        mark, crc, kind, size = FRAME.unpack(head)
        if mark == MARK and size <= room - FRAME.size and size % WORD == 0:
            payload = stream.read(size)
            if crc32(payload, crc32(head[8:])) == crc:
                return kind, payload
    return None


def _next_whole_frame(stream: BinaryIO, start: int, end: int) -> int | None:
    for base in range(start, end, _SEARCH_BYTES):
        stream.seek(base)
        block, at = stream.read(_SEARCH_BYTES), -1
        while (at := block.find(MARK, at + 1)) >= 0:
            stream.seek(base + at)
            if at % WORD == 0 and _read_frame(stream, end - base - at):
                return base + at
    return None


def whole_frames(stream: BinaryIO, offset: int, end: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the offset, kind and payload of each frame that passes its check."""
    stream.seek(offset)
    while offset < end:
        if found := _read_frame(stream, end - offset):
            yield offset, *found
            offset += FRAME.size + len(found[1])
        elif (later := _next_whole_frame(stream, offset + WORD, end)) is None:
            return
        else:
            offset = stream.seek(later)


def is_unfinished(stream: BinaryIO, offset: int, end: int) -> bool:
    """Whether the bytes from `offset` on are the start of a frame, as during a write or after a kill."""
    stream.seek(offset)
    head = stream.read(FRAME.size)
    if not MARK.startswith(head[: len(MARK)]):
        return False
    return len(head) < FRAME.size or offset + FRAME.size + FRAME.unpack(head)[3] > end
