"""A metric that also keeps its sums for every segment, in folds of its units."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._base.errors import InputError
from .._base.paths import join
from .._core.error_bars import tally_store
from .._core.layout import Entry, Home
from .._core.metric import built_in
from .._core.part import plan_of
from .._core.sliced import DEFAULT_KEYS, column_names
from .._core.steps import Folding, Slicing
from .._core.wrapper import T, Wrapper, holds, is_window
from .._inputs.arrays import whole_number
from .._storage.counts import Dense
from .._storage.key_table import KeyTable
from .._storage.store import Store
from .crossing import SUMS, Crossing
from .kept_sums import SERVED, KeptSums, kept_sums

DEFAULT_SEGMENTS = 100_000
MOST_DEPTH = 4
_FOLDS = 32


class Served(NamedTuple):
    """One metric within a `Segments`."""

    path: str
    kept: KeptSums
    #: The number of its store of segments.
    store: int


@built_in
class Segments(Wrapper[T]):
    """Keeps what `fleet.explain` needs to judge every key of some columns, and every cross of them.

    Its figures are the metric's own, over all rows. `update` and `observe` also take the columns of keys, by their
    names or in a dict `by=`. Keys are integers or strings, and None or NaN is a key of its own. Pass `unit=` too if
    rows are dependent, as those of one user are.

    Args:
        metric: A `CTR`, `Accuracy`, `PrecisionRecall`, `Classification`, `MulticlassAUC`, `Regression`, `Mean` or
            `Perplexity`, or a scope or wrapper that holds one. An empty copy of it is kept.
        by: The names of the columns.
        depth: The most columns in one segment, from 1 to 4.
        max_segments: The most segments of `depth` columns that one rank's rows may touch, up to 1,000,000. Each
            takes about 2 KB.

    Example:
        >>> metric = fm.Segments(fm.Regression(), by=("city", "floor"))
        >>> city, floor = np.array(["Oslo", "Rome", "Lima"]).repeat(1000), np.arange(3000) % 4
        >>> metric.update(1 + 6 * (city == "Rome"), np.zeros(3000), city=city, floor=floor)
        >>> metric.compute_local()["mae"]
        3.0
        >>> [(each["segment"], round(each["effect"], 6)) for each in fleet.explain(metric, figure="mae")]
        [({'city': 'Rome'}, 2.0)]
    """

    _is_final = True

    def __init__(
        self, metric: T, *, by: str | Sequence[str], depth: int = 2, max_segments: int = DEFAULT_SEGMENTS
    ) -> None:
        if not (names := column_names(by)):
            raise InputError("by is None. It names the columns of keys, as in by=('country', 'device').")
        depth = min(whole_number(depth, "depth", 1, MOST_DEPTH), len(names))
        self._max_segments = whole_number(max_segments, "max_segments", 1, DEFAULT_KEYS)
        self._options.update(by=list(names), depth=depth)
        inner = self._inner_layout(metric)
        if holds(inner, is_window):
            raise InputError("Segments cannot wrap Windowed: write Windowed(Segments(metric, by=...), size).")
        if any(entry.from_terms for entry in inner.entries):
            raise InputError("Segments cannot wrap Segments. Give one all the columns.")
        spec, inner = {"kind": "Segments", "options": self._options, "metric": inner.spec}, inner.regrouped()
        found = [(entry, kept) for entry in inner.entries if (kept := kept_sums(entry))]
        if not found:
            raise InputError(
                f"No figure of {self._template!r} can be explained. Those that can are: {SERVED}."
            )
        found.sort(key=lambda pair: pair[0].path)  # A scope's entries may come in any order.
        crossing = Crossing(names, depth, self._max_segments)
        steps = crossing, (folding := Folding(_FOLDS, 0.95, ("unit", "group"), takes_lists=False))
        tally = len(inner.stores)
        self._served = [Served(entry.path, kept, tally + 1 + n) for n, (entry, kept) in enumerate(found)]

        def in_segments(entry: Entry, served: Served) -> Entry:
            assert entry.signature is not None
            return entry._replace(
                homes=(Home(served.store, ""),),
                signature=entry.signature.adding(names, required=False),
                has_figures=False,
                steps=(*steps, *(step for step in entry.steps if not isinstance(step, (Slicing, Folding)))),
                slicing=None,
                slice_homes=(),
                folding=folding,
                tally_home=Home(tally, ""),
                from_terms=partial(crossing.delta, served.kept),
            )

        layout = inner._replace(
            stores=[*inner.stores, tally_store(_FOLDS), *(_store_of_segments(kept) for _, kept in found)],
            paths=[
                *(join("overall", path) for path in inner.paths),
                "units",
                *(join(join("segments", each.path), each.kept.name) for each in self._served),
            ],
            entries=[
                *(entry._replace(steps=(*steps, *entry.steps)) for entry in inner.entries),
                *map(in_segments, (entry for entry, _ in found), self._served),
            ],
        )
        self._wrap(
            layout.as_one(spec, inner.signature.adding([*names, "by", "unit", "group"], required=False))
        )

    def overall(self) -> T:
        """Give a copy of the metric of all rows."""
        first, *others = plan_of(self).copies()
        return self._unwrapped(first, others, first.origin.marks)

    def _constructor_options(self) -> dict[str, object]:
        return {**super()._constructor_options(), "max_segments": self._max_segments}


def served_by(segments: Segments[T]) -> list[Served]:
    """The store before the first of theirs is the tally of the units."""
    return segments._served  # noqa: SLF001


def _store_of_segments(kept: KeptSums) -> Store:
    return Store({SUMS: Dense(np.zeros((0, len(kept.sums))))}, _FOLDS, KeyTable())
