"""The figures of one entry, over all rows or in its slices. Like entries share one output, as its slots."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import count, repeat
from typing import Any

import numpy as np

from .._base.paths import join
from .._figures.reasons import of_slots
from .._figures.selection import Selection
from .._figures.table import Block, key_text
from .._reduce.stores import SummaryRequest, summarised
from .._storage.addition import SLICE_ROWS
from .._storage.by_unit import BY_UNIT
from .._storage.store import Store
from .._transport.single import ALONE
from . import declared_figures, own_figures
from .declared_figures import Totals, Wants
from .fields import Field
from .layout import Entry, Home
from .row_fields import RowField, RowsBy

#: It spares a call of Python for each of many like metrics.
_new_block = partial(tuple.__new__, Block)


def requests_of(entry: Entry, home: Home) -> list[SummaryRequest]:
    """Say how the ranks are to work out each field of this entry that keeps rows."""
    declared = entry.declaration
    return [
        SummaryRequest(
            home.store,
            tuple(join(home.prefix, each) for each in declared.names_of[name]),
            entry.metric if isinstance(field, RowsBy) else None,
            field.order if isinstance(field, RowsBy) else None,
            join(home.prefix, BY_UNIT),
        )
        for name, field in (declared.fields.items() if declared else ())
        if declared and isinstance(field, RowField)
    ]


class Output:
    def __init__(self, entry: Entry, is_sliced: bool, wanted: Selection, is_macro: bool = False) -> None:
        """With `is_macro` it gives the means over the slices, in which every slice counts."""
        self.entry, self.is_sliced, self._is_macro = entry, is_sliced, is_macro
        self._min_count = 0 if is_macro else wanted.min_count
        #: The stores are those of the layout until the query has put like ones together.
        homes = entry.slice_homes if is_sliced else entry.homes
        self.homes = homes if entry.own_calculate else homes[:1]
        self.tally_home = entry.tally_home
        #: The path of each entry that this one stands for, and its place among the figures.
        self.paths, self.places = [entry.path], list[tuple[int, int]]()
        prefix = join(join(entry.slices_path, "{}"), entry.inner_path) if is_sliced else entry.path
        prefix = entry.path if is_macro else prefix
        self._is_shown: Wants = cache(partial(wanted.wants, prefix))
        self._wants: Wants = self._is_shown
        if entry.folding:
            from .._figures.estimates import with_estimates

            self._wants = cache(partial(with_estimates(wanted).wants, prefix))
        if is_macro:
            from .._figures.macro import wants_of_slices

            self._wants = partial(wants_of_slices, self._wants)
        #: The fields whose cells or rows the wanted figures read, or None if no figure is wanted.
        self.read: frozenset[str] | None = frozenset(entry.declaration.fields if entry.declaration else ())
        #: What `figures` was told of each figure. Entries that differ in this are not computed together.
        self.answers: tuple[bool, ...] = ()
        if entry.own_calculate:
            self.read = self.read if wanted.wants_any(prefix) else None
        elif wanted.patterns:
            self._try_on_no_rows()
        self._names = [self._names_in(index) for index in range(len(self.homes))]

    def _names_in(self, index: int) -> list[tuple[str, str]]:
        """Pair the metric's name for each accumulator with the name that it has in its store."""
        entry = self.entry
        if entry.declaration and not entry.own_calculate:
            names: Sequence[str] = entry.declaration.names
        else:
            names = list(own_figures.template_of(entry.stores[index]).accumulators)
        return [(name, join(self.homes[index].prefix, name)) for name in names]

    def _try_on_no_rows(self) -> None:
        entry, answers = self.entry, []
        assert entry.declaration is not None

        def wants(name: str) -> bool:
            answers.append(self._wants(name))
            return answers[-1]

        empty = Store(entry.declaration.accumulators())
        (empty,) = summarised([empty], requests_of(entry, Home(0, "")), ALONE)
        totals = Totals(entry.declaration, empty.accumulators)
        found = declared_figures.columns(entry.metric(), totals, entry.declaration.counts, 1, wants)
        self.read, self.answers = frozenset(totals.read) if found else None, tuple(answers)

    def needs(self) -> list[tuple[int, str, Field | None]]:
        """Give the store and the name of each accumulator that it needs, with its field if that may shrink it."""
        declared = None if self.entry.own_calculate else self.entry.declaration
        unread = {
            each: field
            for name, field in (declared.fields.items() if declared else ())
            for each in (declared.names_of[name] if declared else ())
            if name not in (self.read or ()) or getattr(field, "is_only_counted", False)
        }
        found = [
            (home.store, full_name, unread.get(name))
            for home, names in zip(self.homes, self._names, strict=True)
            for name, full_name in names
        ]
        return found

    def blocks(self, stores: list[Store]) -> list[Block]:
        """Give a block for each of `paths`, from reduced stores."""
        entry, first = self.entry, stores[self.homes[0].store]
        keys = numbers = None
        if self.is_sliced:
            keys, numbers = self._slices(first)
            if not first.slots:
                return []
        parts = []
        for (index, _), names in zip(self.homes, self._names, strict=True):
            store = stores[index]
            own = {name: store.accumulators[full_name] for name, full_name in names}
            parts.append(
                Store(own, store.slots)
                if self.is_sliced
                else Store(own, store.width, store.keys, store.limits)
            )
        if entry.folding and self.tally_home:
            from .bounds import Bounds

            tally = stores[self.tally_home.store]
            by_unit = first.accumulators.get(join(self.homes[0].prefix, BY_UNIT))
            block_of, of_every_slot = partial(self._block, keys, numbers), partial(self._block, None, None)
            bounds = Bounds(block_of, of_every_slot, parts, by_unit, numbers, entry)
            block = (bounds.macro_block if self._is_macro else bounds.block)(tally, self._is_shown)
        else:
            block = self._block(keys, numbers, parts)
            if self._is_macro:
                from .._figures.macro import Macro

                macro = Macro(block, entry.path, getattr(entry.metric(), "figure_meanings", None))
                block = macro.named(macro.block)
        if len(self.paths) == 1:
            return [block]
        return [
            _new_block((dict(zip(block.columns, values, strict=True)), path, None, "", why, None))
            for path, values, why in zip(
                self.paths,
                zip(*map(zip, block.columns.values()), strict=True),
                map(partial, repeat(_why_of_slot), repeat(block), count()),
                strict=False,
            )
        ]

    def _slices(self, store: Store) -> tuple[list[Any], list[int]]:
        assert store.keys is not None
        keys, numbers = store.keys.in_order()
        if keys and type(keys[0]) is tuple:
            keys = _told_apart(keys)
        if self._min_count:
            counts = store.accumulators.get(SLICE_ROWS) or store.accumulators["count"]
            rows = counts.array.reshape(-1, store.width).sum(axis=1)
            large = np.flatnonzero(rows[numbers] >= self._min_count).tolist()
            keys, numbers = [keys[i] for i in large], [numbers[i] for i in large]
        return keys, numbers

    def _block(self, keys: list[Any] | None, numbers: list[int] | None, parts: list[Store]) -> Block:
        entry = self.entry
        if entry.own_calculate:
            columns, why = own_figures.columns(entry, parts), partial(own_figures.why_nan, entry, parts)
        else:
            metric, declared, accumulators = entry.metric(), entry.declaration, parts[0].accumulators
            assert declared is not None
            declared_figures.refuse_overflow(metric, declared, accumulators)
            totals = Totals(declared, accumulators)
            columns = declared_figures.columns(metric, totals, declared.counts, parts[0].width, self._wants)
            why = partial(declared_figures.why_nan, metric, totals)
        if numbers is None:
            block = Block(columns, self.paths[0], None, "", why)
        else:
            columns = {name: list(map(values.__getitem__, numbers)) for name, values in columns.items()}
            block = Block(columns, entry.slices_path, keys, entry.inner_path, of_slots(why, numbers))
        return entry.rewrite(block) if entry.rewrite else block


def _why_of_slot(block: Block, slot: int, figure: str) -> Mapping[str, object]:
    return of_slots(block.why, [slot])(figure)


def _told_apart(keys: list[tuple[str | int, ...]]) -> list[tuple[str | int, ...]]:
    """("a/b", "c") and ("a", "b/c") would have one name. In such keys, a slash is written as in a URL."""
    texts = list(map(key_text, keys))
    if len(set(texts)) == len(texts):
        return keys
    uses = Counter(texts)
    return [
        key if uses[text] == 1 else tuple(str(part).replace("%", "%25").replace("/", "%2F") for part in key)
        for key, text in zip(keys, texts, strict=True)
    ]
