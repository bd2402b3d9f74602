"""Reads a batch's columns of keys, and adds each row to its segment in every cross.

Only the crosses of the greatest depth are kept, since the others are sums of them. A segment's key in the store is
the number of its cross, and then its keys as `key_text` writes them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from itertools import chain, combinations, repeat
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._base.errors import InputError, listed
from .._base.types import Array
from .._core.deltas import Terms
from .._core.steps import Step
from .._inputs.batch import Batch, Demand
from .._inputs.keys import KeyColumn, Keys, key_column, numbered
from .._inputs.shapes import Shape, spread
from .._inputs.slots import Slots
from .._storage.addition import Delta
from .._storage.change import NOW, Change
from .._storage.store import Store
from .kept_sums import KeptSums

SUMS = "sums"
#: The terms of this many rows stay in the cache while every cross takes them.
_CHUNK_ROWS = 2**14

SegmentKey = tuple[Any, ...]


def key_text(key: int | str) -> str:
    """A missing key is the empty text."""
    return f"s{key}" if isinstance(key, str) else f"i{key}"


def key_of(text: str) -> int | str | None:
    return None if not text else text[1:] if text[0] == "s" else int(text[1:])


class TooManySegmentsError(InputError):
    def __init__(self, segments: int, limit: int, column: str, keys: int) -> None:
        super().__init__(segments, limit, column, keys)
        self.limit, self.column, self.keys = limit, column, keys

    def __str__(self) -> str:
        return (
            f"The columns would make at least {self.args[0]:,} segments, and the limit is {self.limit:,}. Drop "
            f"{self.column!r}, which has {self.keys:,} keys, or make it coarser. Or pass Segments a lower depth= or "
            "a higher max_segments=."
        )


class _Coded(NamedTuple):
    """A number for each row's key in one column, or for its keys in several, and each column's text for each number."""

    codes: Array
    texts: list[Array]

    @property
    def size(self) -> int:
        return len(self.texts[0])


class _Crossed(NamedTuple):
    """Row i is in the cell head[i] * stride + tail[i], of `cells`."""

    head: Array
    stride: int
    tail: Array
    cells: int
    #: The cells that have rows, and each column's text for them.
    touched: Array
    texts: list[Array]


def _coded(column: KeyColumn, shape: Shape, kept: Array | None) -> _Coded:
    present = None if column.missing is None else np.flatnonzero(~column.missing)
    places = None
    if kept is not None:  # Padding may hold anything.
        places = spread(np.arange(len(column.codes)), shape)[kept]
        present = np.unique(places) if present is None else np.intersect1d(places, present)
    codes, distinct, _ = column.checked(present)
    if distinct is None:
        codes, values = numbered(codes)
        distinct = values.tolist()
    if present is not None:
        codes, own = np.full(len(column.codes), len(distinct)), codes
        codes[present] = own
    texts = np.array([*map(key_text, distinct), *[""] * (column.missing is not None)], object)
    return _Coded(
        np.ascontiguousarray(spread(codes, shape) if places is None else codes[places], np.int64), [texts]
    )


def _joined(first: _Coded, second: _Coded) -> _Coded:
    codes, cells = numbered(first.codes * second.size + second.codes)
    return _Coded(codes, _texts_of(cells, first, second))


def _texts_of(cells: Array, first: _Coded, second: _Coded) -> list[Array]:
    own = zip((first, second), np.divmod(cells, second.size), strict=True)
    return [texts[codes] for coded, codes in own for texts in coded.texts]


def _crossed(columns: list[_Coded]) -> _Crossed:
    *firsts, last = columns
    if not firsts:
        touched = np.flatnonzero(np.bincount(last.codes))
        return _Crossed(last.codes, 0, last.codes, last.size, touched, [each[touched] for each in last.texts])
    head = firsts[0]
    for column in firsts[1:]:
        head = _joined(head, column)
    if (cells := head.size * last.size) > 4 * len(last.codes) + 4096:
        return _crossed([_joined(head, last)])
    found, rows = _Crossed(head.codes, last.size, last.codes, cells, np.arange(cells), []), np.zeros(cells)
    for start in range(0, len(last.codes), 4 * _CHUNK_ROWS):
        _scatter(NOW, rows, found.touched, found, slice(start, start + 4 * _CHUNK_ROWS), None, None)
        if rows.all():
            break
    touched = np.flatnonzero(rows)
    return found._replace(touched=touched, texts=_texts_of(touched, head, last))


def _scatter(
    change: Change,
    totals: Array,
    slots: Array,
    cross: _Crossed,
    rows: slice,
    fold: Array | None,
    terms: Array | None,
) -> None:
    """Add some rows' lines of terms to the slots of their cells and folds. With no terms, count the rows."""
    head, tail = cross.head[rows], cross.tail[rows]
    fold, terms = (None if each is None else each[rows] for each in (fold, terms))
    if _kernels.tuned:
        change.do(_kernels.active.scatter_crossed, totals, slots, head, cross.stride, tail, fold, terms)
    else:
        change.calculates = True
        at = slots[head * cross.stride + tail] + (0 if fold is None else fold)
        change.do(np.add.at, totals, at, 1 if terms is None else terms)


class Crossing(Step):
    def __init__(self, by: tuple[str, ...], depth: int, limit: int) -> None:
        self.by, self._limit = by, limit
        self.crosses = list(combinations(range(len(by)), depth))

    def _columns(self, batch: Batch) -> list[KeyColumn]:
        by = batch.given.get("by")
        if by is not None and not isinstance(by, Mapping):
            by = {self.by[0]: by} if len(self.by) == 1 else {}
        given = {**batch.given, **(by or {})}
        if lacking := [name for name in self.by if given.get(name) is None]:
            raise InputError(f"Segments needs its keys in the column {listed(lacking)}, which was not given.")
        return [batch.once((self, name), key_column, given[name], name) for name in self.by]

    def passed_on(self, batch: Batch) -> Batch:
        return batch.demanding(
            [Demand(each.name, each.shape, None, each.shown) for each in self._columns(batch)]
        )

    def delta(self, kept: KeptSums, terms: Terms, batch: Batch) -> Delta:
        if not len(terms):
            return _InSegments(self, terms, np.empty(0), [], [])
        lines = np.empty((len(terms), len(kept.sums)))
        lines[:, 0] = 1
        each = [np.broadcast_to(term_of(terms), len(terms)) for term_of in kept.terms.values()]
        for start in range(0, len(terms), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            for place, values in enumerate(each, 1):
                lines[rows, place] = values[rows]
            if terms.weight is not None:
                with np.errstate(all="ignore"):
                    lines[rows, 1:] *= terms.weight[rows, None]
        columns = [_coded(column, terms.shape, terms.kept_rows) for column in self._columns(batch)]
        crossed, count = [], 0
        for cross in self.crosses:
            crossed.append(_crossed([columns[column] for column in cross]))
            if (count := count + len(crossed[-1].touched)) > self._limit:
                raise self._refusal(
                    count, Counter({column: each.size for column, each in enumerate(columns)})
                )
        keys = [
            zip(repeat(number), *map(np.ndarray.tolist, each.texts)) for number, each in enumerate(crossed)
        ]
        return _InSegments(self, terms, lines, crossed, list(chain.from_iterable(keys)))

    def require_room(self, held: Mapping[SegmentKey, int], keys: list[SegmentKey]) -> None:
        if len(held) + len(keys) <= self._limit:
            return
        if (new := [key for key in keys if key not in held]) and len(every := [*held, *new]) > self._limit:
            pairs = {pair for number, *own in every for pair in zip(self.crosses[number], own, strict=True)}
            raise self._refusal(len(every), Counter(column for column, _ in pairs))

    def _refusal(self, segments: int, keys_by_column: Counter[int]) -> InputError:
        ((column, keys),) = keys_by_column.most_common(1)
        return TooManySegmentsError(segments, self._limit, self.by[column], keys)


class _InSegments(Delta):
    def __init__(
        self, crossing: Crossing, terms: Terms, lines: Array, crossed: list[_Crossed], keys: list[SegmentKey]
    ) -> None:
        self._crossing, self._terms, self._lines, self._crossed, self._keys = (
            crossing,
            terms,
            lines,
            crossed,
            keys,
        )

    def stage(self, store: Store, prefix: str, slots: Slots | None, change: Change) -> None:
        if not self._keys:
            return
        assert slots is not None and store.keys is not None
        self._crossing.require_room(store.keys.slots, self._keys)
        numbers = store.admit(Keys(np.arange(len(self._keys)), self._keys), change)
        fold = slots.of(self._terms.shape, self._terms.kept_rows)[1]
        first_slots, end = [], 0
        for cross in self._crossed:
            first_slots.append(np.zeros(cross.cells, np.int64))
            first_slots[-1][cross.touched] = numbers[end : (end := end + len(cross.touched))] * store.width
        totals = store.accumulators[SUMS].array
        for start in range(0, len(fold), _CHUNK_ROWS):
            for cross, own in zip(self._crossed, first_slots, strict=True):
                _scatter(change, totals, own, cross, slice(start, start + _CHUNK_ROWS), fold, self._lines)

    def touched(self, shape: Shape) -> Array | None:
        return self._terms.touched(shape)

    def sample(self) -> list[object]:
        return self._terms.sample()
