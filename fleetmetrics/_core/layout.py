"""A metric or a scope as two flat lists: its stores, and the entries that feed and read them.

Every metric gives one entry. A scope joins the lists of what it holds, and a wrapper sets options on the entries.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .._base.paths import join
from .._base.types import Spec
from .._figures.table import Block
from .._inputs.batch import Batch
from .._storage.addition import Delta
from .._storage.change import Version
from .._storage.store import Store, side_by_side
from .declaration import Declaration
from .deltas import Terms
from .signature import Signature
from .steps import Branch, Folding, Slicing, Step


class Home(NamedTuple):
    """Where one of a metric's own stores lies: in which of the layout's stores, and under which prefix."""

    store: int
    prefix: str


class Entry(NamedTuple):
    #: A weak reference, since a metric keeps its own plan, and a cycle would keep its rows in memory.
    metric: Callable[[], Any]
    #: The metric's own stores: that of its fields, and then those of its parts. A wrapper's are empty.
    stores: tuple[Store, ...]
    homes: tuple[Home, ...]
    #: Its columns and fields, unless it is written by hand.
    declaration: Declaration | None = None
    #: The columns that it takes. A counter takes none, nor does a part that only its metric's own update feeds.
    signature: Signature | None = None
    has_figures: bool = True
    is_built_in: bool = True
    own_update: bool = False
    own_calculate: bool = False
    #: Entries that are equal in this are computed together, as the slots of one store.
    likeness: Hashable = None
    #: What its figures' names start with.
    path: str = ""
    #: Changes its figures' names or values, where several entries stand for one metric.
    rewrite: Callable[[Block], Block] | None = None
    #: What a batch passes on its way here, outermost first.
    steps: tuple[Step, ...] = ()
    #: Set by Sliced. A slice's figures are named by `slices_path`, its key, and `inner_path`.
    slicing: Slicing | None = None
    slice_homes: tuple[Home, ...] = ()
    slices_path: str = ""
    inner_path: str = ""
    has_macro: bool = False
    #: Set by ErrorBars, with the home of its tally of the units.
    folding: Folding | None = None
    tally_home: Home | None = None
    #: Set by Segments. It makes what is added to the entry's store from the metric's terms.
    from_terms: Callable[[Terms, Batch], Delta] | None = None

    def moved(self, places: Sequence[Home]) -> Entry:
        """Give this entry for a layout in which store i now lies at `places[i]`."""

        def move(home: Home) -> Home:
            return Home(places[home.store].store, join(places[home.store].prefix, home.prefix))

        return self._replace(
            homes=tuple(map(move, self.homes)),
            slice_homes=tuple(map(move, self.slice_homes)),
            tally_home=self.tally_home and move(self.tally_home),
        )


class Layout(NamedTuple):
    #: In an order that is the same on every rank.
    stores: list[Store]
    #: Where each store's arrays stand in a stat file.
    paths: list[str]
    entries: list[Entry]
    signature: Signature
    #: Plain JSON, which is equal wherever two states can be merged.
    spec: Spec
    #: The path of each metric or counter that users reset by itself, and the numbers of its stores.
    owners: list[tuple[str, range]]
    #: Each changes when a metric or a scope within gains or loses a part.
    versions: list[Version]
    #: Keeps the entries' metrics alive, should they leave their scope while a call is in flight.
    parts: tuple[object, ...] = ()

    def regrouped(self) -> Layout:
        """Give the same with all plain stores side by side in the first. Every store is new and empty."""
        plain = [index for index, store in enumerate(self.stores) if store.is_plain]
        others = [index for index, store in enumerate(self.stores) if not store.is_plain]
        places = [
            Home(0, path) if index in plain else Home(1 + others.index(index), "")
            for index, path in enumerate(self.paths)
        ]
        first = side_by_side([(self.paths[index], self.stores[index]) for index in plain])
        return self._replace(
            stores=[first, *(self.stores[index].empty() for index in others)],
            paths=["", *(self.paths[index] for index in others)],
            entries=[entry.moved(places)._replace(likeness=None) for entry in self.entries],
            versions=[],
        )

    def as_one(self, spec: Spec, signature: Signature) -> Layout:
        """Give the layout of a metric that consists of this."""
        return self._replace(spec=spec, signature=signature, owners=[("", range(len(self.stores)))])


def joined(named: Mapping[str, Layout], first: Store | None = None) -> Layout:
    """Give the layout of a scope of these. `first` is a store of its own, which a metric has."""
    stores, paths = ([], []) if first is None else ([first], [""])
    starts, owners = {}, []
    for name in sorted(named):
        starts[name], part = len(stores), named[name]
        owners += [
            (join(name, path), range(len(stores) + own.start, len(stores) + own.stop))
            for path, own in part.owners
        ]
        stores += part.stores
        paths += [join(name, path) for path in part.paths]
    takers = {name: part.signature for name, part in named.items() if part.spec["kind"] != "Counter"}
    entries = []
    for name, part in named.items():
        branch, places = Branch(name, takers), [Home(starts[name] + i, "") for i in range(len(part.stores))]
        entries += [
            entry.moved(places)._replace(
                path=join(name, entry.path),
                slices_path=join(name, entry.slices_path),
                steps=(branch, *entry.steps),
            )
            for entry in part.entries
        ]
    columns = frozenset[str]().union(*(each.names for each in takers.values()))
    return Layout(
        stores,
        paths,
        entries,
        Signature(("pred", "label", "weight"), columns, frozenset()),
        {"kind": "Scope", "parts": {name: named[name].spec for name in sorted(named)}},
        owners,
        [version for part in named.values() for version in part.versions],
        tuple(part.parts for part in named.values()),
    )
