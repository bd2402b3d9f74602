"""What a report shows, gathered from a global state."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from .._engine.error_bars import ErrorBars
from .._engine.holder import Holder, parts_of
from .._engine.scope import Scope
from .._engine.stored import Stored
from .._engine.windowed import Windowed
from .._figures.jackknife import ENDINGS
from .._figures.table import Table, combine, natural_order
from .._state.packing import join
from .._types import Figures
from .layout import interval_name

#: A rank is called skewed if its rows are this many times more, or fewer, than the median rank's.
_SKEW = 1.5


class RankRows(NamedTuple):
    rank: int
    rows: float | None
    note: str


class Summary(NamedTuple):
    #: Every figure, under the names that the Python calls give.
    figures: Figures
    #: Those that belong to no slice.
    overall: Figures
    #: For each sliced metric, the figures of each key.
    slices: dict[str, dict[str, Figures]]
    by_rank: dict[int, Figures]
    table: Table

    def interval_name(self) -> str:
        return interval_name(
            find().confidence
            for block in self.table.blocks
            for name, find in (block.jackknives or {}).items()
            if f"{name}_low" in block.columns
        )

    def with_ranks(self) -> Figures:
        ranks = ({f"rank{rank}/{name}": v for name, v in own.items()} for rank, own in self.by_rank.items())
        return combine(self.figures, *ranks)

    def rows_by_rank(self) -> list[RankRows]:
        names = [name for name in self.overall if name.rpartition("/")[2] == "count"]
        if not names or not self.by_rank:
            return [RankRows(rank, None, "") for rank in self.by_rank]
        name = max(names, key=self.overall.__getitem__)
        rows = {rank: own[name] for rank, own in self.by_rank.items()}
        usual = statistics.median([count for count in rows.values() if count] or [1])
        return [RankRows(rank, count, _note(count, usual)) for rank, count in rows.items()]


def bounds_of(figures: Figures, name: str) -> tuple[float | None, float | None]:
    low, high = figures.get(f"{name}_low"), figures.get(f"{name}_high")
    return (None, None) if low is None or high is None else (low, high)


def without_bounds(figures: Figures) -> list[str]:
    """Give the names of the figures, but for those that are shown as another's interval."""
    bounded = (name for name in figures if bounds_of(figures, name)[0] is not None)
    bounds = {name + ending for name in bounded for ending in ENDINGS}
    return [name for name in figures if name not in bounds]


def _note(rows: float, usual: float) -> str:
    if not rows:
        return "EMPTY"
    return "" if 1 / _SKEW < rows / usual < _SKEW else f"SKEWED: {rows / usual:.2g} x the median"


def metrics_in(part: Holder, path: str = "") -> Iterator[tuple[str, Holder]]:
    """Yield each metric with the prefix of its figures. Wrappers and their like add nothing to that."""
    if isinstance(part, Windowed):
        part = part.recent()
    if isinstance(part, ErrorBars):
        part = part.overall()
    yield path, part
    for name, child in parts_of(part).items():
        yield from metrics_in(child, join(path, name) if isinstance(part, (Scope, Stored)) else path)


def summarise(table: Table, figures: Figures, by_rank: dict[int, Figures]) -> Summary:
    slices: dict[str, dict[str, Figures]] = {}
    overall = dict(figures)
    for figure in table:
        if figure.slice is not None:
            slices.setdefault(figure.metric, {}).setdefault(figure.slice, {})[figure.figure] = overall.pop(
                figure.name
            )
    in_order = {
        path: {key: rows[key] for key in sorted(rows, key=natural_order)} for path, rows in slices.items()
    }
    return Summary(figures, overall, in_order, by_rank, table)
