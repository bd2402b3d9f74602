"""Brings the rows of each group together on one rank, and sums what a metric makes of each group.

A hash of the group only chooses the rank that gets its rows. Groups are told apart by their whole value.
"""

from __future__ import annotations

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._base.errors import MismatchError
from .._base.types import Array, Arrays
from .._inputs.keys import numbered
from .._kernels.sorting import refine
from .._storage.packing import utf8
from .._storage.rows import (
    MIXED_GROUPS,
    KeptRows,
    concatenate,
    from_parcel,
    group_numbers,
    length,
    picked,
    texts_of,
    to_parcel,
)
from .._storage.summary import RowSummary
from .._storage.texts import numbered_alike
from .._transport.link import Link

_LOT_ROWS, _MOST_LOTS, _BLOCK_ROWS = 2**16, 256, 2**18
#: Fewer rows are grouped faster in one go.
_LOTS_FROM = 2**21
_EXAMPLES = {"f": np.zeros(1), "i": np.zeros(1, np.int64), "b": np.zeros(1, bool)}


class Groups:
    """Whole groups, one after another. `groups[name]` is a column, with each group's rows in the declared order."""

    def __init__(self, columns: Arrays, starts: Array) -> None:
        self._columns = columns
        #: The first row of each group, and its number of rows.
        self.starts = starts
        self.lengths: Array = np.diff(starts, append=length(columns))
        #: Each row's weight, or None if all weigh 1.
        self.weight = columns.get("weight")

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __len__(self) -> int:
        return len(self.starts)

    def sum(self, values: Array) -> Array:
        """Add up a value of each row within each group."""
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    def spread(self, values: Array) -> Array:
        """Give each row the value of its group."""
        return np.repeat(values, self.lengths)


class GroupsRequest(NamedTuple):
    rows: KeptRows
    group_terms: Callable[[Groups], Mapping[str, Any]]
    #: The column by which each group's rows are sorted.
    order: str | None
    #: Under error bars, the number of slots in a row that are the folds of one. A group is whole across those.
    folds: int
    #: The table of all ranks' units, if they are few. The sums of each of its lines then follow those of the slots.
    lines: Arrays | None

    @property
    def places(self) -> int:
        return self.rows.slots + (0 if self.lines is None else length(self.lines))


#: Among the sums, the number of groups that have rows in several folds.
_SPLIT = ":split"
_LINE = ":line"


def _owners(rows: Arrays, size: int) -> Array:
    if "text" in rows:
        codes, names = texts_of(rows).codes, texts_of(rows).distinct
        bits = np.fromiter(map(zlib.crc32, utf8(names)), np.uint64, len(names))[codes]
    else:
        bits = rows["id"].view(np.uint64)
    # Ids often share their low bits or their high ones, so mix them before dividing.
    mixed = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (((mixed >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)).view(np.int64)


def _shares(rows: Arrays, size: int) -> Iterator[tuple[int, Arrays]]:
    order = np.arange(length(rows))
    bounds = np.searchsorted(refine(order, _owners(rows, size)), np.arange(size + 1))
    for rank in np.flatnonzero(np.diff(bounds)).tolist():
        yield rank, picked(rows, order[bounds[rank] : bounds[rank + 1]])


def _exchange(stores: list[KeptRows], link: Link) -> list[list[Arrays]]:
    """Give, for each store, the pieces that this rank owns."""
    if link.size == 1:
        return [store.chunks for store in stores]
    parcels: list[Arrays] = [{} for _ in range(link.size)]
    for index, store in enumerate(stores):
        for rank, share in _shares(store.table(), link.size) if store.chunks else ():
            parcels[rank].update(to_parcel(share, str(index)))
    received = link.all_to_all(parcels)
    return [
        [piece for parcel in received if (piece := from_parcel(parcel, str(i)))] for i in range(len(stores))
    ]


def _grouped(rows: Arrays, order_by: str | None, folds: int) -> tuple[Groups, Array | None]:
    """Give the groups, and the slot of each row. A key with rows in two slices is a group in each."""
    if order_by:
        order = np.arange(length(rows))
        refine(order, rows[order_by] if rows[order_by].dtype.kind == "f" else rows[order_by].astype(np.int64))
        rows = picked(rows, order)
    place, distinct = numbered(rows.pop("id"))
    for name in ("unsigned", "slot"):
        if name in rows:
            apart = (
                rows[name] // folds
                if name == "slot" and folds > 1
                else rows[name].astype(np.int64, copy=False)
            )
            place, distinct = numbered(place + apart * len(distinct))
    starts, columns = (
        np.empty(len(distinct), np.int64),
        {name: np.empty_like(values) for name, values in rows.items()},
    )
    _kernels.active.place_by_code(place, starts)
    for name, values in rows.items():
        columns[name][place] = values
    slot = columns.pop("slot", None)
    return Groups(columns, starts), slot


def _with_ids(pieces: list[Arrays]) -> list[Arrays]:
    """Number the groups that are named by text. The numbers hold only on this rank, and for this call."""
    if "text" not in pieces[0]:
        return pieces
    columns = numbered_alike(list(map(texts_of, pieces)))
    return [
        {"id": column.codes, **{name: values for name, values in piece.items() if name != "text"}}
        for piece, column in zip(pieces, columns, strict=True)
    ]


def _lots(pieces: list[Arrays], ranks: int) -> Iterator[Arrays]:
    """Give the rows as lots of whole groups, each small enough to be sorted and summed within the cache."""
    total = sum(map(length, pieces))
    count = min(total // _LOT_ROWS, _MOST_LOTS)
    if total < _LOTS_FROM:
        yield dict(pieces[0]) if len(pieces) == 1 else concatenate(pieces)
        return
    lots: list[list[Arrays]] = [[] for _ in range(count)]
    for rows in _blocks(pieces):
        # The leading part of this number is the rank, which is the same for all these rows.
        lot = (_owners(rows, count * ranks) % count).astype(np.uint8)
        rows, ends = picked(rows, lot.argsort(kind="stable")), np.bincount(lot, minlength=count).cumsum()
        for held, (start, end) in zip(lots, itertools.pairwise([0, *ends.tolist()]), strict=True):
            if end > start:
                held.append(picked(rows, slice(start, end)))
    yield from map(concatenate, filter(None, lots))


def _blocks(pieces: list[Arrays]) -> Iterator[Arrays]:
    """Give the same rows in blocks of about one size, whatever the size of the batches was."""
    pending, rows = [], 0
    for piece in pieces:
        for start in range(0, length(piece), _BLOCK_ROWS):
            pending.append(picked(piece, slice(start, start + _BLOCK_ROWS)))
            if (rows := rows + length(pending[-1])) >= _BLOCK_ROWS:
                yield concatenate(pending)
                pending, rows = [], 0
    if pending:
        yield concatenate(pending)


def _line_of(rows: Arrays, lines: Arrays) -> Array:
    groups = np.unique(lines["group"])
    keys = lines["slot"] * len(groups) + groups.searchsorted(lines["group"])
    order = np.argsort(keys)
    return order[
        keys[order].searchsorted(rows["slot"] * len(groups) + groups.searchsorted(group_numbers(rows)))
    ]


def _sums(request: GroupsRequest, pieces: list[Arrays], ranks: int) -> dict[str, Array]:
    slots = request.places
    if request.lines is not None:
        pieces = [{**each, _LINE: request.rows.slots + _line_of(each, request.lines)} for each in pieces]
    if len({"text" in piece for piece in pieces}) != 1:  # A made-up group shows what the sums are named.
        example = {name: _EXAMPLES[kind] for name, kind in request.rows.columns.items()}
        return dict.fromkeys([*request.group_terms(Groups(example, _EXAMPLES["i"])), _SPLIT], np.zeros(slots))
    sums: dict[str, Array] = defaultdict(lambda: np.zeros(slots), {_SPLIT: np.zeros(slots)})
    for rows in _lots(_with_ids(pieces), ranks):
        groups, of_rows = _grouped(rows, request.order, request.folds)
        slot = None if of_rows is None else of_rows[groups.starts]
        if slot is not None and of_rows is not None and request.folds > 1:
            sums[_SPLIT][0] += np.count_nonzero(groups.sum(np.not_equal(of_rows, groups.spread(slot))))
        for name, given in request.group_terms(groups).items():
            terms = np.broadcast_to(given, len(groups)).astype(np.float64, copy=False)
            if slot is None:
                sums[name][0] += terms.sum()
            else:
                sums[name] += np.bincount(slot, terms, slots)
            if request.lines is not None:
                sums[name] += np.bincount(groups[_LINE][groups.starts], terms, slots)
    return sums


def group_sums(requests: list[GroupsRequest], link: Link) -> list[RowSummary]:
    held = [request.rows for request in requests]
    try:
        with np.errstate(all="ignore"):
            sums = [_sums(*each, link.size) for each in zip(requests, _exchange(held, link), strict=True)]
    except ValueError as error:
        if link.size == 1:
            raise
        # Only this rank has these groups. As one of our own errors, it would pass for one that all have raised.
        raise RuntimeError(f"group_terms failed on rank {link.rank}: {error}") from error
    kinds = [[rows.has_text is True, rows.has_text is False] for rows in held]
    flat = np.concatenate(
        [np.ravel(kinds), *(each[name] for each in sums for name in sorted(each))], dtype=np.float64
    )
    link.all_reduce(flat, "sum")
    if flat[: 2 * len(held)].reshape(-1, 2).all(axis=1).any():
        raise MismatchError(MIXED_GROUPS)
    summaries, start = [], 2 * len(held)
    for request, each in zip(requests, sums, strict=True):
        table = flat[start : (start := start + len(each) * request.places)].reshape(len(each), request.places)
        slots = request.rows.slots
        summary = RowSummary(dict(zip(sorted(each), table[:, :slots], strict=True)), slots)
        summary.by_line = dict(zip(sorted(each), table[:, slots:], strict=True))
        summary.split_groups = int(summary.numbers.pop(_SPLIT).sum())
        summaries.append(summary)
    return summaries
