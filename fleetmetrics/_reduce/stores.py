"""Gives the global form of private stores, in a number of collectives that does not depend on their size or number.

The stores are left as they are, and the results may share their arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import MismatchError
from .._base.types import Array, Arrays
from .._storage.accumulator import Accumulator
from .._storage.by_unit import ByUnit
from .._storage.change import NOW
from .._storage.counts import Dense, Sparse
from .._storage.moments import MomentRecords
from .._storage.rows import KeptRows, from_parcel, to_parcel
from .._storage.store import Store
from .._storage.window import Window
from .._transport import wire
from .._transport.link import Link
from .dense import reduce_dense
from .units import gathered_units, sizes_of


class SummaryRequest(NamedTuple):
    """Asks for the summary of a field that keeps rows: the sums of its groups' terms, or else its exact AUC."""

    store: int
    names: tuple[str, ...]
    #: Gives the metric that has the `group_terms`.
    metric: Callable[[], Any] | None
    order: str | None
    #: The name of the metric's sums by unit, if the store has those.
    units: str


def reduce_sums(stores: list[Store], riders: Array, link: Link) -> tuple[list[Store], Array]:
    """Add up all but kept rows and windows. Every rank has the same keys. `riders` are summed on the way."""
    held = [store.accumulators[name] for store in stores for name in sorted(store.accumulators)]
    if by_unit := [each for each in held if isinstance(each, ByUnit)]:
        riders = np.concatenate([sizes_of(by_unit), riders])
    dense = [each for each in held if isinstance(each, Dense)]
    if sparse := [each for each in held if isinstance(each, (Sparse, MomentRecords))]:
        from .sparse import from_ranges, own_ranges

        own, sizes = own_ranges(sparse, link), np.zeros(link.size)
        sizes[link.rank] = wire.packed_size(own)
        found, riders = reduce_dense(dense, np.concatenate([sizes, riders]), link)
        sizes, riders = np.split(riders, [link.size])
        found.update(
            zip(
                sparse,
                from_ranges(sparse, link.all_gather(own, sizes.astype(np.int64).tolist())),
                strict=True,
            )
        )
    else:
        found, riders = reduce_dense(dense, riders, link)
    if by_unit:
        found.update(gathered_units(by_unit, riders[: 2 * len(by_unit)], link))
    return _replaced(stores, found), riders[2 * len(by_unit) :]


def _replaced(stores: list[Store], found: Mapping[Any, Accumulator]) -> list[Store]:
    replaced = []
    for store in stores:
        if own := store.accumulators:
            own = dict(zip(own, map(found.get, own.values(), own.values()), strict=True))
            store = Store(own, None if store.is_plain else store.width, store.keys, store.limits)
        replaced.append(store)
    return replaced


def summarised(stores: list[Store], requests: list[SummaryRequest], link: Link) -> list[Store]:
    """Kept rows stay shared out among the ranks. Only their summaries become global."""
    # A user's `calculate` may ask a metric that it holds for its figures, and then finds summaries already.
    requests = [
        each for each in requests if isinstance(stores[each.store].accumulators[each.names[0]], KeptRows)
    ]
    if not requests:
        return stores
    from .exact_auc import exact_auc_in_folds, exact_aucs
    from .groups import GroupsRequest, group_sums

    found: dict[Accumulator, Accumulator] = {}
    grouped, ranked = [], []
    for store, names, metric, order, units in sorted(set(requests), key=lambda request: request[:2]):
        held, folds = tuple(map(stores[store].accumulators.__getitem__, names)), stores[store].width
        if metric is not None:
            lines = by_unit.table() if (by_unit := stores[store].accumulators.get(units)) else None
            grouped.append(GroupsRequest(held[0], metric().group_terms, order, folds, lines))
        elif folds == 1:
            ranked.append(held)
        else:
            found.update(dict.fromkeys(held, exact_auc_in_folds(held, folds, link)))
    for sides, summary in zip(ranked, exact_aucs(ranked, link) if ranked else (), strict=True):
        found.update(dict.fromkeys(sides, summary))
    if grouped:
        found.update(zip((each.rows for each in grouped), group_sums(grouped, link), strict=True))
    return _replaced(stores, found)


def gathered(stores: list[Store], link: Link) -> list[Store]:
    """Give every rank all the kept rows, and all the windows' updates."""
    held = [store.accumulators[name] for store in stores for name in sorted(store.accumulators)]
    rows = {each: each.empty(each.slots) for each in held if isinstance(each, KeptRows)}
    windows = {each: each.empty() for each in stores if isinstance(each, Window)}
    if not rows and not windows:
        return stores
    own: Arrays = {}
    for index, each in enumerate(rows):
        own.update(to_parcel(each.table(), f"rows{index}") if each.chunks else {})
    for index, window in enumerate(windows):
        window.export(own, f"window{index}")
    for parcel in link.all_gather(own):
        for index, total in enumerate(rows.values()):
            total.append(
                [chunk] if (chunk := from_parcel(parcel, f"rows{index}")) else [], NOW, MismatchError
            )
        for index, window in enumerate(windows.values()):
            window.add(window.imported(parcel, f"window{index}"), NOW)
    return [windows[each] if isinstance(each, Window) else each for each in _replaced(stores, rows)]
