"""The half of a plan that gives figures. It is compiled once for each choice of them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from operator import itemgetter

import numpy as np

from .._base.paths import join
from .._figures.selection import Selection
from .._figures.table import Block, Table
from .._inputs.units import TALLY
from .._reduce.keys import AgreedKeys
from .._storage.addition import SLICE_ROWS
from .._storage.by_unit import BY_UNIT
from .._storage.snapshots import Copier, Snapshot, is_fixed
from .._storage.store import Store
from .._storage.window import Window
from .._transport.agreement import Call
from .fields import Field
from .layout import Home, Layout
from .output import Output, requests_of
from .own_figures import template_of


class Query:
    def __init__(self, layout: Layout, wanted: Selection) -> None:
        self.wanted = wanted = wanted.fresh()
        with np.errstate(all="ignore"):
            outputs = _wanted_outputs(layout, wanted)
        wanted.require_possible()
        groups = _like_stores(layout, outputs)
        self.copier = Copier([[layout.stores[index] for index in group] for group in groups])
        #: The number in the layout of each of the copier's live stores.
        self.order = [index for group in groups for index in group]
        paths = [path for path, own in layout.owners for _ in own]
        self.owner_paths = [paths[index] for index in self.order]
        group_of = {index: number for number, group in enumerate(groups) for index in group}

        def grouped(home: Home) -> Home:
            return Home(group_of[home.store], home.prefix)

        by_store = {output.homes[0].store: output for output in outputs}
        for first, *others in (group for group in groups if len(group) > 1 and group[0] in by_store):
            for output in map(by_store.__getitem__, others):
                by_store[first].paths += output.paths
                by_store[first].places += output.places
                outputs.remove(output)
        for output in outputs:
            output.homes = tuple(map(grouped, output.homes))
            output.tally_home = output.tally_home and grouped(output.tally_home)
        self._outputs = outputs
        self._has_joint_figures = any(entry.rewrite or entry.has_macro for entry in layout.entries)
        self._needs = _needs([template_of(layout.stores[group[0]]) for group in groups], outputs)
        self.requests = [
            request
            for entry in layout.entries
            for home in (*entry.homes[:1], *entry.slice_homes[:1])
            for request in requests_of(entry, grouped(home))
            if self._is_needed_whole(request.store, request.names[0])
        ]
        self._counts = [
            (group_of[entry.homes[0].store], join(entry.homes[0].prefix, "count"), entry.folding is not None)
            for entry in layout.entries
            if entry.declaration and entry.declaration.counts
        ]
        self.agreed_keys = AgreedKeys()
        #: What the ranks have agreed on, for each call that has used this query.
        self.calls: dict[Hashable, Call] = {}

    def _is_needed_whole(self, store: int, name: str) -> bool:
        needs = self._needs[store]
        return needs is None or (name in needs and needs[name] is None)

    def needed(self, snapshot: Snapshot) -> list[Store]:
        """Give as much of a snapshot as the wanted figures need. This is local, and precedes the reduction."""
        stores = snapshot.stores()
        with np.errstate(all="ignore"):
            for index, needs in enumerate(self._needs):
                if needs != {} and isinstance(stores[index], Window):
                    stores[index] = stores[index].total()
                if needs:
                    held = (store := stores[index]).accumulators
                    stores[index] = store.holding(
                        {n: f.shrunk(held[n]) if f else held[n] for n, f in needs.items()}
                    )
                elif needs is not None:
                    stores[index] = Store({})
        return stores

    def rows(self, needed: list[Store]) -> float:
        """The rows of the metric that has the most, or NaN if none that is needed counts its rows."""
        counts = [
            (held.array.sum if is_folded else held.array.max)()
            for store, name, is_folded in self._counts
            if (held := needed[store].accumulators.get(name))
        ]
        return float(max(counts, default=math.nan))

    def blocks(self, reduced: list[Store]) -> list[Block]:
        placed: list[tuple[tuple[int, int], Block]] = []
        with np.errstate(all="ignore"):  # 0 / 0 is the NaN of an empty metric.
            for output in self._outputs:
                placed += zip(output.places, output.blocks(reduced), strict=False)
        blocks = list(map(itemgetter(1), sorted(placed, key=itemgetter(0))))
        return _joined(blocks) if self._has_joint_figures else blocks

    def table(self, reduced: list[Store]) -> Table:
        table = Table(self.blocks(reduced), self.wanted)
        self.wanted.warn_of_unmatched(table)
        return table

    def in_layout_order(self, reduced: list[Store]) -> list[Store]:
        """Give a store for each of the layout's. Every figure must have been wanted."""
        each = [
            own
            for group, store in zip(self.copier.groups, reduced, strict=True)
            for own in (store.split() if len(group) > 1 else [store.copy()])
        ]
        return [store for _, store in sorted(zip(self.order, each, strict=True), key=itemgetter(0))]


def _wanted_outputs(layout: Layout, wanted: Selection) -> list[Output]:
    """The slices of a `Sliced` come after all its figures of all rows."""
    last = {entry.slice_homes[0].store: index for index, entry in enumerate(layout.entries) if entry.slicing}
    outputs = []
    for index, entry in enumerate(layout.entries):
        for is_sliced in (False, True)[: entry.has_figures * (2 if entry.slicing else 1)]:
            output = Output(entry, is_sliced, wanted)
            output.places.append((last[entry.slice_homes[0].store], 1 + index) if is_sliced else (index, 0))
            outputs += [] if output.read is None else [output]
        if entry.has_figures and entry.has_macro:
            output = Output(entry, True, wanted, is_macro=True)
            output.places.append((index, 0))
            outputs += [] if output.read is None else [output]
    return outputs


def _like_stores(layout: Layout, outputs: list[Output]) -> list[list[int]]:
    """Group the stores, in an order that is the same on every rank."""
    likeness: dict[int, Hashable] = {
        output.homes[0].store: (output.entry.likeness, output.answers)
        for output in outputs
        if output.entry.likeness is not None and is_fixed(layout.stores[output.homes[0].store])
    }
    groups: dict[Hashable, list[int]] = {}
    for index in range(len(layout.stores)):
        groups.setdefault(likeness.get(index, index), []).append(index)
    return list(groups.values())


def _needs(stores: Sequence[Store], outputs: list[Output]) -> list[dict[str, Field | None] | None]:
    """For each store: None if all of it is needed. Or else the names that are, with any field that shrinks each."""
    needs: list[dict[str, Field | None]] = [{} for _ in stores]
    for output in outputs:
        for store, name, field in output.needs():
            needs[store][name] = field if needs[store].get(name, field) else None
        if output.is_sliced:
            store = output.homes[0].store
            needs[store][SLICE_ROWS if SLICE_ROWS in stores[store].accumulators else "count"] = None
        if output.tally_home:
            store, prefix = output.homes[0]
            if join(prefix, BY_UNIT) in stores[store].accumulators:
                needs[store][join(prefix, BY_UNIT)] = None
            store, prefix = output.tally_home
            needs[store].update(dict.fromkeys(join(prefix, name) for name in TALLY))
    used = {home.store for output in outputs for home in output.homes}
    return [
        None if index in used and own == dict.fromkeys(store.accumulators) else own
        for index, (store, own) in enumerate(zip(stores, needs, strict=True))
    ]


def _joined(blocks: list[Block]) -> list[Block]:
    """Join the blocks of entries that stand for one metric. Of two figures of one name, the later wins."""
    found: list[Block] = []
    for block in blocks:
        if found and (found[-1].path, found[-1].keys, found[-1].inner) == (
            block.path,
            block.keys,
            block.inner,
        ):
            first = found.pop()
            jackknives = {**(first.jackknives or {}), **(block.jackknives or {})}
            block = block._replace(
                columns={**first.columns, **block.columns},
                why=partial(_why_of_either, first, block),
                jackknives=None if block.jackknives is None else jackknives,
            )
        found.append(block)
    return found


def _why_of_either(first: Block, second: Block, figure: str) -> Mapping[str, object]:
    return (second if figure in second.columns else first).why(figure)
