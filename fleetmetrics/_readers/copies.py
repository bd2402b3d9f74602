"""Notices a file whose rows another file holds too, as `x.csv.gz` does those of `x.csv`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from .checking import FileRows
from .findings import Findings
from .keys import as_strings
from .parts import FilePart
from .request import KEY_FLAGS
from .source import Source

_FIRST_ROWS = 64
#: First rows with this many different numbers are not equal by chance.
_VARIED = 32


def note(part: FilePart, rows: FileRows, findings: Findings) -> None:
    findings.counts[f"rows of/{part.name}"] += rows.size
    if part.piece or f"start of/{part.name}" in findings.first:
        return
    digest, numbers = hashlib.sha256(), set()
    for role, column in rows.part(0, _FIRST_ROWS).columns.items():
        if role.flag in KEY_FLAGS:
            digest.update(ascii([as_strings(keys).to_pylist() for keys in column]).encode())
        else:
            with np.errstate(over="ignore"):
                digest.update(column.astype(np.float32).tobytes())
            numbers.update(column[np.isfinite(column) & (column != np.trunc(column))].tolist())
    findings.first[f"start of/{part.name}"] = [digest.hexdigest(), len(numbers) >= _VARIED]


def _content(part: FilePart) -> str:
    if part.size is None:  # A stream cannot be read again.
        return part.name
    with closing(Source(part.path, 0, 1, None)) as source:
        return source.digest()


def doubts(files: list[FilePart], findings: Findings) -> Iterator[str]:
    alike: dict[tuple[str, bool, int], list[FilePart]] = {}
    for file in files:
        if start := findings.first.get(f"start of/{file.name}"):
            alike.setdefault((start[0], start[1], findings.counts[f"rows of/{file.name}"]), []).append(file)
    for (_, is_varied, _), suspects in alike.items():
        seen: dict[str, FilePart] = {}
        for file in suspects if len(suspects) > 1 else ():
            if (first := seen.setdefault("" if is_varied else _content(file), file)) is not file:
                yield (
                    f"{first.name} and {file.name} hold the same rows, which would count twice. Give only one. "
                    "If they are equal by chance, pass --as-is files."
                )
                return
