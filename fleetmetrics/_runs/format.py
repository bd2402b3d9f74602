"""The bytes of a run's files, as docs/run-files.md describes them."""

from __future__ import annotations

import json
import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from .._base.errors import InputError
from .._figures.table import Table

VERSION = 1
OPENING = b"fleetmetrics run %6d\n" % VERSION
ANY_OPENING = re.compile(rb"fleetmetrics run +(\d+)\n")
SUFFIX = ".fmrun"
_FILE_NAME = re.compile(r"(\d+)-[0-9a-f]+" + re.escape(SUFFIX))

#: The mark, the CRC-32 of all that follows it, the kind, and the payload's size.
FRAME = struct.Struct("<4sI4sI")
MARK = b"\xf1\xeeFM"
HOLD, NAMES, ENTRY, CONFIG, END = b"hold", b"name", b"step", b"conf", b"stop"
#: The step, the time, and the numbers of spans and of ranks.
ENTRY_HEAD = struct.Struct("<qdII")
#: An entry's last word, which the first release did not write.
FLAGS = struct.Struct("<Q")
RESET = 1
#: Every frame and every number starts at a multiple of this.
WORD = 8

#: A metric's path, and the name of one of its figures. All slices share it.
Kind = tuple[str, str]


class FigureName(NamedTuple):
    """What a value is the value of."""

    #: The flat name, as `fleet.compute` gives it.
    name: str
    #: The metric's path in its scope, which is empty for a lone metric.
    metric: str
    #: None for a figure of all rows.
    slice: str | None
    figure: str

    @property
    def kind(self) -> Kind:
        return self.metric, self.figure


class RunEntry(NamedTuple):
    step: int
    time: float
    figures: Sequence[FigureName]
    values: Sequence[int | float]
    #: For each rank, its rows, and the seconds by which it came after the first. NaN where that is unknown.
    rows: Sequence[float] = ()
    lateness: Sequence[float] = ()
    #: Whether the call emptied the metrics, so that the next entry has other rows.
    reset: bool = False


def figures_of(table: Table) -> list[FigureName]:
    return [FigureName(*each[:4]) for each in table]


def frame(kind: bytes, payload: bytes) -> bytes:
    checked = kind + struct.pack("<I", len(payload)) + payload
    return MARK + struct.pack("<I", crc32(checked)) + checked


def json_frame(kind: bytes, value: object) -> bytes:
    text = json.dumps(value, separators=(",", ":")).encode()
    return frame(kind, text + b" " * (-len(text) % WORD))


def folder_path(run: object) -> str:
    if not isinstance(run, (str, os.PathLike)) or not isinstance(os.fspath(run), str) or run == "":
        raise InputError(f"run is {run!r}. It must be the path of a folder.")
    return os.fspath(run)


def numbered_files(folder: Path) -> list[tuple[int, Path]]:
    """A run's files, oldest first. Links are left out, so that a reader stays within the folder."""
    with os.scandir(folder) as entries:
        return sorted(
            (int(match[1]), Path(entry.path))
            for entry in entries
            if (match := _FILE_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False)
        )
