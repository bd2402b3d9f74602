"""Finds the files that the arguments stand for, and shares them out among the ranks."""

from __future__ import annotations

import heapq
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from .. import InputError
from .source import STDIN, can_be_cut

#: A smaller piece of a file would not repay the cost of finding its ends.
LEAST_PIECE_BYTES = 2**20
#: Tables that keep the files of their older versions beside the current ones.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class FilePart(NamedTuple):
    path: Path
    #: None for a stream, which can be read only once.
    size: int | None
    piece: int = 0
    pieces: int = 1

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    @property
    def partitions(self) -> dict[str, str | None]:
        pairs = (folder.split("=", 1) for folder in self.path.parent.parts if "=" in folder)
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, value in pairs
        }


def _is_hidden(name: str) -> bool:
    """Hadoop's rule, and our own reports and stat files. A partition's name may start with anything."""
    ends = (".crc", "_$folder$", ".html", ".htm", ".npz")
    return (name.startswith(("_", ".")) and "=" not in name) or name.lower().endswith(ends)


def _files_in(path: Path) -> Iterator[Path]:
    if path == STDIN or not path.is_dir():
        yield path
        return
    names = sorted(os.listdir(path))
    for name in _VERSIONED.keys() & names:
        raise InputError(
            f"{path} is a {_VERSIONED[name]} table, whose folder also holds rows that were replaced or deleted. "
            "Export the table as plain Parquet."
        )
    for name in names:
        if not _is_hidden(name):
            yield from _files_in(path / name)


def find(paths: list[Path], outputs: Sequence[Path] = ()) -> list[FilePart]:
    """`outputs` are what this command writes, which an earlier run may have left in a folder."""
    ours = set(map(os.path.realpath, outputs))
    seen: dict[object, Path] = {}
    parts: list[FilePart] = []
    try:
        for given in paths:
            before = len(parts)
            for path in _files_in(given):
                if ours and os.path.realpath(path) in ours:
                    continue
                status = None if path == STDIN else path.stat()
                identity = (status.st_dev, status.st_ino) if status else None
                if identity in seen:
                    raise InputError(
                        f"{seen[identity]} and {path} are one file, whose rows would count twice. Give it once."
                    )
                seen[identity] = path
                parts.append(
                    FilePart(path, status.st_size if status and stat.S_ISREG(status.st_mode) else None)
                )
            if len(parts) == before:
                raise InputError(
                    f"{given} holds no files, but for reports, stat files and those that start with _ or a dot."
                )
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
    return parts


def own_share(files: list[FilePart], rank: int, ranks: int, may_cut: bool) -> list[FilePart]:
    """The largest part first, each to the rank that has the fewest bytes so far. Only rank 0 has the streams."""
    total = sum(file.size or 0 for file in files)
    parts = []
    for file in files:
        size = file.size or 0
        pieces = min(ranks, size // LEAST_PIECE_BYTES) if may_cut and size * 4 * ranks > total else 1
        pieces = pieces if pieces > 1 and can_be_cut(file.path) else 1
        parts += [file._replace(piece=piece, pieces=pieces) for piece in range(pieces)]
    loads, own = [(0.0, each) for each in range(ranks)], set()
    for part in sorted(parts, key=bytes_of, reverse=True):
        load, taker = heapq.heappop(loads)
        heapq.heappush(loads, (load + bytes_of(part), taker))
        if rank == (0 if part.size is None else taker):
            own.add(part)
    return [part for part in parts if part in own]


def bytes_of(part: FilePart) -> float:
    return (part.size or 0) / part.pieces
