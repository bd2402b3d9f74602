"""What every reader takes and gives, and how a column is found."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from .._errors import InputError, listed

#: A name in the first list wins over any in the second.
OBVIOUS = {
    "score": (
        ("score", "pred"),
        ("prediction", "probability", "prob", "pctr", "y_pred", "y_score", "y_prob"),
    ),
    "label": (("label",), ("target", "click", "truth", "actual", "y", "y_true")),
}
BLOCK_BYTES = 2**20
#: How many lines are looked at to learn what a file is.
HEAD_LINES = 100


class Request(NamedTuple):
    #: For each role that is wanted ("score", "label", "weight", "group", "by"): a name, a number or None.
    columns: dict[str, str | None]
    is_binary: bool = True
    from_logits: bool = False
    positive: str | None = None
    header: bool | None = None
    skip_invalid: bool = False


class Block(NamedTuple):
    #: A pyarrow array for each role.
    cells: dict[str, Any]
    #: The line that a row stands on, if the file has lines.
    line_of: Callable[[int], int] | None = None
    #: Lines that are no rows at all, and were skipped as asked.
    malformed: int = 0


class Source:
    """A file's bytes, unzipped if need be."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = pa.OSFile(str(path))
        self.magic = self._file.read(4)
        self._file.close()

    def open(self) -> Any:
        self._file = pa.OSFile(str(self.path))
        return pa.CompressedInputStream(self._file, "gzip") if self.magic[:2] == b"\x1f\x8b" else self._file

    def bytes_read(self) -> int:
        return 0 if self._file.closed else int(self._file.tell())

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding="utf-8-sig", errors=errors)


def number_of(wanted: str | None) -> int | None:
    """Give the index that a column's number stands for."""
    return int(wanted) - 1 if wanted and wanted.isascii() and wanted.isdecimal() else None


def matches(names: Sequence[str], role: str, wanted: str | None) -> list[int]:
    if (index := number_of(wanted)) is not None:
        return [index] if 0 <= index < len(names) else []
    if wanted in names:
        return [index for index, name in enumerate(names) if name == wanted]
    for choices in OBVIOUS[role] if wanted is None else [(wanted.strip().casefold(),)]:
        if found := [index for index, name in enumerate(names) if name.strip().casefold() in choices]:
            return found
    return []


def choose(names: Sequence[str], request: Request, path: Path) -> dict[str, int]:
    chosen = {}
    for role, wanted in request.columns.items():
        found = matches(names, role, wanted)
        if len(found) != 1:
            problem = (
                f"more than one column could be the {role}: {listed(repr(names[index]) for index in found)}"
                if found
                else f"no column {'is obviously the ' + role if wanted is None else repr(wanted)} "
                f"among {listed((repr(name[:40]) for name in names), 20)}"
            )
            raise InputError(f"{path}: {problem}. Give --{role} a column's name, or its number from 1.")
        chosen[role] = found[0]
    if chosen["score"] == chosen["label"]:
        raise InputError(f"{path}: the score and the label are both column {chosen['score'] + 1}.")
    return chosen


def line_blocks(
    source: Source, request: Request, parse: Callable[[str], list[str | None] | None]
) -> Iterator[Block]:
    """Read a file of one row a line. `parse` gives a cell for each role, None to pass over, or ValueError."""
    number = 0
    with source.text() as stream:
        while lines := stream.readlines(BLOCK_BYTES):
            rows, numbers, malformed = [], [], 0
            for line in lines:
                number += 1
                try:
                    row = None if line.isspace() else parse(line.rstrip("\n"))
                except InputError:
                    raise
                except ValueError as error:
                    if not request.skip_invalid:
                        raise malformed_line(source.path, number, line.rstrip(), str(error)) from None
                    row, malformed = None, malformed + 1
                if row is not None:
                    rows.append(row)
                    numbers.append(number)
            cells = {
                role: pa.array([row[i] for row in rows], pa.string())
                for i, role in enumerate(request.columns)
            }
            yield Block(cells, numbers.__getitem__, malformed)


def malformed_line(path: Path, number: int, text: str, why: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {text[:120]!r} is no row: {why}. Mend it, or pass --skip-invalid."
    )
