"""Lists of cells. A cell is a flat index into an array of shape (slots, size), and has a count."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._base.errors import MismatchError
from .._base.types import Array
from .._kernels.sorting import sort_in_place
from .change import Change
from .packing import Stack, take_stacked


class Cells(NamedTuple):
    """Sorted cells, each once."""

    at: Array
    counts: Array


#: Cells in any order, which may repeat. With no counts, each counts 1.
Loose = tuple[Array, "Array | None"]

NO_CELLS = Cells(np.empty(0, np.int64), np.empty(0))


def loose_cells(
    size: int, cell: Array, amount: Array | None, weight: Array | None, slot: Array | None
) -> Loose:
    """Give the cells of rows that each add `amount` to one cell, or to a row of them."""
    if cell.ndim > 1:
        weight, slot = (None if each is None else np.repeat(each, cell.shape[1]) for each in (weight, slot))
        cell, amount = cell.reshape(-1), None if amount is None else amount.reshape(-1)
    if amount is not None and amount.dtype != bool:
        weight, amount = amount if weight is None else amount * weight, amount != 0
    at, counts = np.empty(len(cell), np.int64), None if weight is None else np.empty(len(cell))
    kept = _kernels.active.pack_cells(slot, size, cell, amount, weight, at, counts)
    at.resize(kept, refcheck=False)
    if counts is not None:
        counts.resize(kept, refcheck=False)
    return at, counts


def moved(cells: Cells, size: int, into: Array | None) -> Loose:
    """Give the cells with those of slot i in slot `into[i]`, or dropped if that is -1."""
    if into is None:
        return cells
    lengths = np.diff(bounds(cells, size, len(into)))
    end = int(lengths.sum())
    at = cells.at[:end] + np.repeat((into - np.arange(len(into))) * size, lengths)
    if (into >= 0).all():
        return at, cells.counts[:end]
    return at[at >= 0], cells.counts[:end][at >= 0]


def bounds(cells: Cells, size: int, slots: int) -> Array:
    """Give where the cells of each slot start, and where the last end."""
    return cells.at.searchsorted(np.arange(slots + 1) * size)


def merged(cells: Cells, at: Array, counts: Array | None) -> Cells:
    """Add cells that are sorted, and may repeat."""
    room = len(cells.at) + len(at)
    out = Cells(np.empty(room, np.int64), np.empty(room))
    length = _kernels.active.merge_cells(*cells, at, counts, *out)
    for array in out:
        array.resize(length, refcheck=False)
    return out


def with_loose(cells: Cells, pieces: list[Loose]) -> Cells:
    """The radix sort is as quick on every processor. numpy's own is ten times slower on some."""
    for has_counts in (False, True):
        if alike := [piece for piece in pieces if (piece[1] is not None) == has_counts]:
            at = np.concatenate([at for at, _ in alike])
            counts = np.concatenate([counts for _, counts in alike]) if has_counts else None
            sort_in_place(at, counts)
            cells = merged(cells, at, counts)
    return cells


def scatter(change: Change, totals: Array, at: Array, values: Array | None, weights: Array | None) -> None:
    """Add values times weights to the flat places `at` of an array. An absent factor is 1."""
    if _kernels.tuned and (values is None or totals.dtype.kind == "f"):
        change.do(_kernels.active.scatter_add, totals, at, values, weights)
    else:
        amounts = (1 if values is None else values) * (1 if weights is None else weights)
        change.calculates = True
        change.do(np.add.at, totals.reshape(-1), at, amounts)


def cells_to_stack(cells: Cells, size: int, slots: int, path: str) -> Stack:
    lengths = np.diff(bounds(cells, size, slots))
    return {f"{path}:at": (cells.at % max(size, 1), lengths), path: (cells.counts, lengths)}


def cells_from_stack(stack: Stack, path: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Cells:
    at, lengths = take_stacked(stack, f"{path}:at", "i")
    counts, counted = take_stacked(stack, path, "i" if dtype.kind == "i" else "fi")
    size = int(np.prod(shape))
    if (lengths != counted).any() or (lengths < 0).any() or ((at < 0) | (at >= size)).any():
        raise MismatchError(f"The state's array {path!r} has places that a shape of {shape} lacks.")
    at = at.astype(np.int64) + np.repeat(np.arange(len(lengths)) * size, lengths)
    if (at[1:] <= at[:-1]).any():
        raise MismatchError(f"The state's array {path!r} has places that are out of order.")
    return Cells(at, counts.astype(dtype))
