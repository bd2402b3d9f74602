"""One model's slices, the worst first."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.types import Figures
from .directions import Better, badness
from .document import Cell, Grid, bars, short
from .overview import bounds_of, without_bounds
from .text import number

#: A slice with fewer rows than this, and than half the median slice's, is too noisy to be called the worst.
_FEW_ROWS = 30
#: The table of every figure has no more cells than this. The table of the main figures has every slice.
_MOST_CELLS = 100_000


def interval_of(figures: Figures, name: str) -> str:
    low, high = bounds_of(figures, name)
    return "" if low is None or math.isnan(low) else f"{short(low)} to {short(high)}"


class RankedSlices(NamedTuple):
    metric: str
    #: Each slice's figures, in the order in which they are shown.
    slices: dict[str, Figures]
    #: The figures to show, of which the first gives the order.
    main: Sequence[str]
    better: Better
    overall: float | None
    #: The slices that have a figure and rows enough to lead, and the number of rows that this takes.
    leading: list[str]
    enough_rows: float

    def _described(self, key: str) -> str:
        own, lead = self.slices[key], self.main[0]
        interval = f" ({interval_of(own, lead)})" if interval_of(own, lead) else ""
        rows = f" on {short(own['count'])} rows" if "count" in own else ""
        return f"{self.metric or 'the slice'} {key}, with {lead} {short(own[lead])}{interval}{rows}"

    def finding(self) -> str:
        if len({self.slices[key][self.main[0]] for key in self.leading}) < 2:
            return ""
        first, last = map(self._described, (self.leading[0], self.leading[-1]))
        if self.better is None:
            return f"It is lowest in {first}, and highest in {last}."
        low, high = bounds_of(self.slices[self.leading[0]], self.main[0])
        is_chance = (
            low is not None and high is not None and self.overall is not None and low <= self.overall <= high
        )
        return f"It is worst in {first}{', which may be chance' * is_chance}."

    def _caption(self, interval: str) -> str:
        lead = self.main[0]
        caption = (
            f"All {len(self.slices):,}, the {'lowest' if self.better is None else 'worst'} {lead} first."
        )
        if len(self.leading) < len(self.slices):
            caption += f" Those with under {math.ceil(self.enough_rows)} rows, or with no {lead}, come last."
        if self.overall is not None:
            caption += f" The line marks the {lead} of all rows."
        if any(interval_of(own, lead) for own in self.slices.values()):
            return f"{caption} Each has its {interval}."
        return f"{caption} Small slices differ by chance, and error bars would show by how much."

    def grids(self, interval: str, flags: dict[str, str]) -> list[Grid]:
        if not self.main:
            return [
                Grid(["slice", "rows"], [[key, short(own.get("count"))] for key, own in self.slices.items()])
            ]
        lead, *others = self.main
        drawn = bars([(own.get(lead), *bounds_of(own, lead)) for own in self.slices.values()], self.overall)
        rows: list[list[str | Cell]] = [
            [
                Cell(key, flags.get(key, ""), tone="worse" * (key in flags)),
                short(own.get("count")),
                Cell(short(own.get(lead)), interval_of(own, lead)),
                Cell(bar=bar, tone="worse" * (key in flags)),
                *(Cell(short(own.get(name)), interval_of(own, name)) for name in others),
            ]
            for (key, own), bar in zip(self.slices.items(), drawn, strict=True)
        ]
        main = Grid(["slice", "rows", lead, "", *others], rows, self._caption(interval))
        names = without_bounds(next(iter(self.slices.values())))
        if set(names) <= {"count", *self.main}:
            return [main]
        keys = list(self.slices)[: max(1, _MOST_CELLS // len(names))]
        cells = [[key, *(number(self.slices[key].get(name)) for name in names)] for key in keys]
        which = "the slices" if len(keys) == len(self.slices) else f"the first {len(keys):,} slices"
        return [main, Grid(["slice", *names], cells, closed=f"Every figure of {which}")]


def ranked(
    metric: str, slices: dict[str, Figures], main: Sequence[str], better: Better, overall: float | None
) -> RankedSlices:
    rows = np.array([own.get("count", math.inf) for own in slices.values()], float)
    values = np.array([own.get(main[0], math.nan) if main else math.nan for own in slices.values()], float)
    enough = min(_FEW_ROWS, statistics.median(rows) / 2)
    tier = np.where(np.isnan(values), 2, rows < enough)
    order = np.lexsort((-rows, -badness(values, "higher" if better is None else better), tier))
    keys = np.array(list(slices), object)[order].tolist()
    leading = keys[: np.count_nonzero(tier == 0)]
    return RankedSlices(metric, {key: slices[key] for key in keys}, main, better, overall, leading, enough)
