"""The table, JSON and CSV."""

from __future__ import annotations

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterator

from .._base.types import Figures
from .overview import Overview, bounds_of, without_bounds

_BAR = 20
#: Where a spreadsheet would start a formula. In many countries it cuts a line at semicolons, whatever the quotes.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"\u200b-\u200f\u2060\ufeff]*[=+\-@])""")
#: What moves a cursor, ends a line, turns the rest of a line round, or cannot be encoded.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters are shown as escapes, so that no name can steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def number(value: float | None) -> str:
    if value is None:
        return ""
    is_whole = isinstance(value, int) or (value.is_integer() and abs(value) < 2**53)
    return str(int(value)) if is_whole else f"{value:.6g}"


def as_json(figures: Figures) -> str:
    return json.dumps({name: v if math.isfinite(v) else None for name, v in figures.items()}, indent=2) + "\n"


def csv_text(text: str) -> str:
    return _FORMULA.sub("'", printable(text))


def as_csv(figures: Figures) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["figure", "value"])
    for name, value in figures.items():
        writer.writerow([csv_text(name), "" if math.isnan(value) else value])
    return text.getvalue()


def _width(text: str) -> int:
    seen = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in seen)


def _padded(cells: list[str], left: bool = False) -> list[str]:
    cells = list(map(printable, cells))
    width = max(map(_width, cells))
    return [c + " " * (width - _width(c)) if left else " " * (width - _width(c)) + c for c in cells]


def _lines(table: list[list[str]]) -> str:
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*table, strict=True))


def columns(table: list[list[str]], left: int) -> str:
    """Each list is a column. The first `left` of them are text, and the others numbers."""
    return _lines([_padded(cells, place < left) for place, cells in enumerate(table)])


def matrix(title: str, rows: dict[str, Figures], names: list[str], room: int) -> Iterator[str]:
    """Yield the table in as many pieces as the terminal's width needs."""
    labels = _padded([title, *rows], left=True)
    piece = [labels]
    for name in names:
        column = _padded([name, *(number(own.get(name)) for own in rows.values())])
        if len(piece) > 1 and sum(_width(each[0]) + 2 for each in [*piece, column]) > room:
            yield _lines(piece)
            piece = [labels]
        piece.append(column)
    yield _lines(piece)


def _rank_rows(overview: Overview) -> Iterator[str]:
    ranks = [rank for rank in overview.rows_by_rank() if rank.rows is not None]
    if ranks:
        most = max(rank.rows or 1 for rank in ranks)
        yield _lines(
            [
                _padded(["rank", *(str(rank.rank) for rank in ranks)], left=True),
                _padded(["rows", *(number(rank.rows) for rank in ranks)]),
                _padded(
                    ["", *("#" * math.ceil(_BAR * (rank.rows or 0) / most) for rank in ranks)], left=True
                ),
                ["", *(rank.note for rank in ranks)],
            ]
        )


def _overall(overview: Overview) -> str:
    names = without_bounds(figures := overview.named_for_readers())
    table = [["figure", *names], ["value", *(number(figures[name]) for name in names)]]
    if len(names) < len(figures):
        bounds = [bounds_of(figures, name) for name in names]
        spans = ("" if low is None else f"{number(low)} to {number(high)}" for low, high in bounds)
        errors = (
            None if low is None else figures.get(f"{n}_stderr")
            for n, (low, _) in zip(names, bounds, strict=True)
        )
        table += [[overview.interval_name(), *spans], ["stderr", *map(number, errors)]]
    return columns(table, left=1)


def as_table(overview: Overview, per_rank: bool, room: int) -> str:
    overall = overview.overall
    pieces = [_overall(overview)]
    for path, rows in overview.slices.items():
        first = next(iter(rows.values()))
        implied = {name for name in first.keys() - without_bounds(first) if name.endswith("_stderr")}
        names = sorted((name for name in first if name not in implied), key=lambda name: name != "count")
        pieces += matrix(path or "slice", rows, names, room)
    if notes := overview.table.notes():
        pieces.append("".join(f"{printable(note)}.\n" for note in notes))
    if per_rank:
        rows = {str(rank): own for rank, own in overview.by_rank.items()}
        names = [name for name in overall if name != "missing_ranks"]
        pieces += [*_rank_rows(overview), *matrix("rank", rows, names, room)]
    return "\n".join(pieces)
