"""Means and covariances that stay accurate however far the values are from 0.

A record holds a weight, the mean of each of k variables, and the k * k weighted sums of products of their
distances from those means. A row is a record too, whose products are 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from .._base.errors import MismatchError
from .._base.types import Array
from .accumulator import Accumulator
from .change import NOW, Change
from .packing import Stack, take_stacked


def _sums(values: Array, place: Array, places: int) -> Array:
    if places == 1:
        return values.sum(axis=0, keepdims=True)
    columns = values.reshape(len(values), -1).T
    return np.stack([np.bincount(place, each, places) for each in columns], 1).reshape(
        places, *values.shape[1:]
    )


def _pooled(weight: Array, mean: Array, products: Array | float, slot: Array) -> tuple[Array, Array]:
    """Give the slots that occur, and one record for each. Every weight is above 0."""
    if slot.min() == slot.max():
        slots, first, place = slot[:1], np.zeros(1, np.int64), np.zeros(1, np.int64)
    else:
        slots, first, place = np.unique(slot, return_index=True, return_inverse=True)
    total = _sums(weight, place, len(slots))
    centre = mean[first] + _sums(weight * (mean - mean[first][place]), place, len(slots)) / total
    gap = mean - centre[place]
    spread = ((weight * gap)[..., None] * gap[..., None, :]).reshape(*gap.shape[:-1], -1) + products
    return slots, np.concatenate([total, centre, _sums(spread, place, len(slots))], axis=-1)


def pooled_records(records: Array, k: int, place: Array) -> Array:
    """Give one record for each place, from 0 up. Every place occurs."""
    return _pooled(records[..., :1], records[..., 1 : 1 + k], records[..., 1 + k :], place)[1]


def without_records(total: Array, records: Array, k: int, part: Array) -> Array:
    """Take a part of each record out of the total that holds it."""
    part = part.reshape(-1, *[1] * (records.ndim - 1))
    weight, gap = part * records[..., :1], records[..., 1 : 1 + k] - total[..., 1 : 1 + k]
    left = total[..., :1] - weight
    between = (
        (gap[..., None] * gap[..., None, :]).reshape(*gap.shape[:-1], -1) * weight * total[..., :1] / left
    )
    products = total[..., 1 + k :] - part * records[..., 1 + k :] - between
    return np.concatenate([left, total[..., 1 : 1 + k] - gap * weight / left, products], axis=-1)


class MomentRecords(Accumulator):
    def __init__(self, records: Array, variables: int) -> None:
        self.records, self.variables, self.slots = records, variables, len(records)
        self.version = [0]

    @classmethod
    def untouched(cls, shape: tuple[int, ...], variables: int) -> MomentRecords:
        return cls(np.zeros((*shape, 1 + variables + variables**2)), variables)

    def used_slots(self) -> Array:
        return np.flatnonzero(self.records[..., 0].any(axis=tuple(range(1, self.records.ndim - 1))))

    def add_rows(self, values: Array, weight: Array | None, slot: Array | None, change: Change) -> None:
        if len(values):
            column = (np.ones(len(values)) if weight is None else weight).reshape(
                -1, *[1] * (values.ndim - 1)
            )
            weights = np.broadcast_to(column, (*values.shape[:-1], 1))
            self.add_records(
                *_pooled(weights, values, 0.0, np.zeros(1, np.int64) if slot is None else slot), change
            )

    def add_records(self, slot: Array, records: Array, change: Change) -> None:
        if not len(slot):
            return
        change.reads(self.version)
        held = np.unique(slot)
        held = held[self.records[held].reshape(len(held), -1)[:, 0] > 0]
        both, k = np.concatenate([self.records[held], records]), self.variables
        slots, pooled = _pooled(both[..., :1], both[..., 1 : 1 + k], both[..., 1 + k :], np.r_[held, slot])
        change.do(self.records.__setitem__, slots, pooled)
        change.writes(self.version)

    def copy(self, change: Change = NOW, slots: int | None = None) -> MomentRecords:
        change.reads(self.version)
        twin = self.empty(self.slots if slots is None else slots)
        change.do(twin.records.__setitem__, slice(min(twin.slots, self.slots)), self.records[: twin.slots])
        return twin

    def empty(self, slots: int | None = None) -> MomentRecords:
        return MomentRecords.untouched(
            (1 if slots is None else slots, *self.records.shape[1:-1]), self.variables
        )

    def add(self, other: MomentRecords, into: Array | None, change: Change) -> None:
        used = other.used_slots()
        if into is not None:
            used = used[into[used] >= 0]
        self.add_records(used if into is None else into[used], other.records[used], change)

    def become(self, other: MomentRecords, change: Change) -> None:
        change.do(self.__dict__.update, {"records": other.records, "slots": other.slots})
        change.writes(self.version)

    def is_empty(self) -> bool:
        return not self.records.any()

    def nbytes(self) -> int:
        return self.records.nbytes

    def split(self) -> Iterator[MomentRecords]:
        return (MomentRecords(record[None].copy(), self.variables) for record in self.records)

    def to_stack(self, path: str) -> Stack:
        return {path: (self.records.reshape(-1), np.full(self.slots, math.prod(self.records.shape[1:])))}

    def from_stack(self, stack: Stack, path: str, slots: int) -> MomentRecords:
        numbers, lengths = take_stacked(stack, path, "f")
        if (lengths != math.prod(self.records.shape[1:])).any():
            raise MismatchError(f"The state's array {path!r} holds the moments of another shape.")
        return MomentRecords(
            numbers.astype(np.float64).reshape(slots, *self.records.shape[1:]), self.variables
        )
