"""Gives checked rows from a file of any supported kind. A bad cell is an error that says where it is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from .._errors import InputError, warn
from .._types import Array, Arrays
from . import cells, delimited, paddle_dump, records
from .source import HEAD_LINES, Block, Request, Source

_KEYS = ("group", "by", "unit")


def _blocks(source: Source, request: Request) -> Iterator[Block]:
    if source.magic == b"PAR1":
        return records.parquet_blocks(source, request)
    with source.text(errors="replace") as stream:
        head = list(islice(stream, HEAD_LINES))
    start = "".join(head[:20]).lstrip()
    if "\0" in start:
        raise InputError(
            f"{source.path} is not UTF-8 text, or Parquet. If it is UTF-16 or a workbook, save it as CSV UTF-8."
        )
    if not start and len(head) < HEAD_LINES:
        warn(f"{source.path} is empty.")
        return iter(())
    if re.match(r"\{|\[\s*\{", start):
        return records.json_blocks(source, head, request)
    return (paddle_dump if paddle_dump.recognises(head) else delimited).blocks(source, head, request)


def _demands(rows: Arrays, request: Request) -> Iterator[tuple[str, Array, str]]:
    """Yield each column, which of its rows are good, and what it must hold."""
    score, label = rows["score"], rows["label"]
    if not request.is_binary:
        yield "score", np.isfinite(score), "a finite number"
        yield "label", np.isfinite(label), "a finite number"
    else:
        if request.from_logits:
            yield "score", score == score, "a number"
        else:
            yield (
                "score",
                (score >= 0) & (score <= 1),
                "a probability, from 0 to 1 (for logits, pass --from-logits)",
            )
        what = (
            "filled" if request.positive else "0, 1, true or false (for other labels, pass --positive VALUE)"
        )
        yield "label", (label == 0) | (label == 1), what
    if "weight" in rows:
        yield "weight", (rows["weight"] >= 0) & (rows["weight"] < np.inf), "a finite number, 0 or more"


def _bad_cell(path: Path, block: Block, before: int, row: int, role: str, what: str) -> InputError:
    value = block.cells[role][row].as_py()
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    where = f"row {before + row + 1}" + (f" (line {block.line_of(row)})" if block.line_of else "")
    if re.match(cells.THOUSANDS.format(",."), str(value)) and not (role == "score" and "." in str(value)):
        what += (
            ". Its mark could stand for decimals or for thousands, so write it with no separator or as 0.5"
        )
    shown = "empty" if value in (None, "") else repr(value)[:120]
    return InputError(
        f"{path}, {where}: the {role} cell is {shown}. It must be {what}. Mend it, or pass --skip-invalid."
    )


def _checked(block: Block, numbers: cells.Numbers, request: Request, path: Path, before: int) -> Arrays:
    """An invalid row that is to be skipped gets a NaN score, so that the metric counts it as omitted."""
    texts = (*_KEYS, "label") if request.positive is not None else _KEYS
    rows = numbers.read({role: column for role, column in block.cells.items() if role not in texts})
    if request.positive is not None:
        rows["label"] = cells.equal_to(block.cells["label"], request.positive)
    demands = list(_demands(rows, request))
    for role in (role for role in _KEYS if role in block.cells):
        rows[role], filled = cells.keys(block.cells[role])
        demands.append((role, filled, "filled"))
    bad = ~np.logical_and.reduce([good for _, good, _ in demands])
    if "weight" in rows:
        bad &= rows["weight"] != 0
    if bad.any():
        row = int(bad.argmax())
        if not request.skip_invalid:
            role, what = next((role, what) for role, good, what in demands if not good[row])
            raise _bad_cell(path, block, before, row, role, what)
        rows["score"] = np.where(bad, np.nan, rows["score"]).astype(rows["score"].dtype)
        if "weight" in rows:
            rows["weight"] = np.where(bad, 1, rows["weight"])
    return rows


def _invalid_rows(count: int, request: Request) -> Arrays:
    rows = {role: np.full(count, None) if role in _KEYS else np.ones(count) for role in request.columns}
    return {**rows, "score": np.full(count, np.nan)}


def read(path: Path, request: Request) -> Iterator[tuple[Arrays, int]]:
    """Yield blocks of rows, each with the number of the file's bytes that have been read."""
    numbers, before = cells.Numbers(), 0
    try:
        source = Source(path)
        for block in _blocks(source, request):
            if count := len(block.cells["score"]):
                yield _checked(block, numbers, request, path, before), source.bytes_read()
                before += count
            if block.malformed:
                yield _invalid_rows(block.malformed, request), source.bytes_read()
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read past row {before}: {error}.") from error
