"""What a report shows, gathered from a global state."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from .._metrics.catalog import Stored
from .._metrics.sliced import Sliced
from .._scope import Scope
from .._state.part import Part, join
from .._state.tree import Tree, combine
from .._state.window import Window
from .._types import Figures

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

    def with_ranks(self) -> Figures:
        ranks = ({f"rank{rank}/{name}": v for name, v in own.items()} for rank, own in self.by_rank.items())
        return combine([self.figures, *ranks])

    def rows_by_rank(self) -> list[RankRows]:
        names = [name for name in self.overall if name.rpartition("/")[2] == "count"]
        if not names or not self.by_rank:
            return [RankRows(rank, None, "") for rank in self.by_rank]
        name = max(names, key=self.overall.__getitem__)
        rows = {rank: own[name] for rank, own in self.by_rank.items()}
        usual = statistics.median([count for count in rows.values() if count] or [1])
        return [RankRows(rank, count, _note(count, usual)) for rank, count in rows.items()]


def _note(rows: float, usual: float) -> str:
    if not rows:
        return "EMPTY"
    return "" if 1 / _SKEW < rows / usual < _SKEW else f"SKEWED: {rows / usual:.2g} x the median"


def metrics_in(part: Part, path: str = "") -> Iterator[tuple[str, Part]]:
    """Yield each metric with the prefix of its figures. Wrappers and their like add nothing to that."""
    if isinstance(part, Window):
        part = part.total()
    yield path, part
    for name, child in part._parts.items():
        yield from metrics_in(child, join(path, name) if isinstance(part, (Scope, Stored)) else path)


def _natural(text: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d{1,30})", text))]


def summarise(state: Tree, figures: Figures, by_rank: dict[int, Figures]) -> Summary:
    slices, overall = {}, dict(figures)
    for path, metric in metrics_in(state):
        if isinstance(metric, Sliced) and metric._slices.members:
            members = {str(key): member for key, member in metric._slices.members.items()}
            slices[path] = {key: members[key]._figures("") for key in sorted(members, key=_natural)}
            for key, own in slices[path].items():
                for name in own:
                    overall.pop(join(path, f"{key}/{name}"), None)
    return Summary(figures, overall, slices, by_rank)
