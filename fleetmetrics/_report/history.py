"""Figures by step as a table, JSON or CSV. The last two are written row by row."""

from __future__ import annotations

import csv
import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from .._base.types import Figures
from .text import csv_text, matrix


def as_json(rows: Iterable[Figures]) -> Iterator[str]:
    """A list with one row on each line. NaN and infinity are null."""
    opening = "[\n"
    for row in rows:
        yield opening + json.dumps({name: v if math.isfinite(v) else None for name, v in row.items()})
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def write_csv(rows: Iterable[Figures], names: Sequence[str], stream: TextIO) -> None:
    writer, columns = csv.writer(stream, lineterminator="\n"), ["step", "time", *names]
    writer.writerow(map(csv_text, columns))
    for row in rows:
        values = (row.get(name, math.nan) for name in columns)
        writer.writerow("" if math.isnan(value) else value for value in values)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def as_table(rows: Sequence[Figures], names: list[str], room: int) -> str:
    width = max([len("step"), *(len(str(row["step"])) for row in rows)])
    labelled = {f"{row['step']:>{width}}  {local_time(row['time'])}": row for row in rows}
    return "\n".join(matrix(f"{'step':>{width}}  time", labelled, names, room))
