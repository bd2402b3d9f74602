"""What a report shows, gathered from a global state."""

from __future__ import annotations

import statistics
from typing import NamedTuple

from .._base.paths import join
from .._base.types import Figures
from .._figures.comparison import readers_names
from .._figures.jackknife import ENDINGS
from .._figures.table import Table, combine, natural_order
from .layout import interval_name

#: A rank is called skewed if its rows are this many times more, or fewer, than the median rank's.
_SKEW = 1.5


class RankRows(NamedTuple):
    rank: int
    rows: float | None
    note: str


class Overview(NamedTuple):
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

    def by_metric(self) -> dict[str, Figures]:
        """Give the figures of all rows, by the path of each metric."""
        found: dict[str, Figures] = {}
        for figure in Table([each for each in self.table.blocks if each.keys is None], self.table.selection):
            found.setdefault(figure.metric, {})[figure.figure] = figure.value
        return found

    def readers_names(self) -> dict[str, str]:
        values = {path: [*own.items()] for path, own in self.by_metric().items()}
        return readers_names(values, self.slices)

    def named_for_readers(self) -> Figures:
        """Give `overall`, with the figures that several slicings of one metric share named once, as overall."""
        metrics = self.by_metric()
        names = {
            join(path, figure): join(name, figure)
            for path, name in self.readers_names().items()
            for figure in metrics[path]
        }
        return {names.get(name, name): value for name, value in self.overall.items()}

    def for_gates(self) -> Figures:
        """Give the flat figures, also under the names that a reader sees."""
        return {**self.named_for_readers(), **self.figures}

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


def overview_of(table: Table, figures: Figures, by_rank: dict[int, Figures]) -> Overview:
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
    return Overview(figures, overall, in_order, by_rank, table)
