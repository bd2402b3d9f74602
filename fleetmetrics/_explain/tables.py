"""The sums of every segment, on one side or two, with each fold of units left out in turn.

Along the last axis of every array, place 0 has all the rows and place f + 1 lacks fold f. Whatever is worked out
from them then carries its own jackknife.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._base.types import Array

#: The numbers of some columns, in order. With none, its one segment is all the rows.
Cross = tuple[int, ...]

_FITTING_ROUNDS, _CLOSE_ENOUGH = 20, 1e-3


class Place(NamedTuple):
    """One segment."""

    cross: Cross
    cell: int


class Grouping:
    """Puts each segment of a cross in the segment of fewer columns that holds it."""

    def __init__(self, keys: Array) -> None:
        self.keys, parent = (
            np.unique(keys, axis=0, return_inverse=True)
            if keys.shape[1]
            else (keys[:1], np.zeros(len(keys), int))
        )
        self.parent = parent.reshape(-1)
        self._order = np.argsort(self.parent, kind="stable")
        self._starts = self.parent[self._order].searchsorted(np.arange(len(self.keys)))

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values[self._order], self._starts, axis=0)

    def of_siblings(self, values: Array) -> Array:
        """Give each segment the sum of the others in its parent."""
        return self.sums(values)[self.parent] - values


class SegmentSums(NamedTuple):
    #: The number of each segment's key in each column. Segments are sorted by these.
    keys: Array
    #: By segment and side.
    rows: Array
    folds: Array
    #: By segment, side, sum and fold left out.
    sums: Array


class Tables:
    def __init__(self, deepest: Mapping[Cross, tuple[Array, Array]]) -> None:
        """Each deepest cross has its keys, and an array by segment, side, sum and fold. The first sum is the rows."""
        self.depth = len(next(iter(deepest)))
        self.of: dict[Cross, SegmentSums] = {}
        self._groupings: dict[tuple[Cross, Cross], Grouping] = {}
        for cross, (keys, in_folds) in deepest.items():
            for part in _parts(cross):
                if part not in self.of:
                    grouping = Grouping(keys[:, [cross.index(column) for column in part]])
                    own = grouping.sums(in_folds)
                    rows, whole = own[:, :, 0], own[:, :, 1:].sum(axis=-1, keepdims=True)
                    sums = np.concatenate([whole, whole - own[:, :, 1:]], axis=-1)
                    self.of[part] = SegmentSums(
                        grouping.keys, rows.sum(axis=-1), (rows > 0).sum(axis=-1), sums
                    )

    def copy(self) -> Tables:
        twin = copy.copy(self)
        twin.of = {cross: table._replace(sums=table.sums.copy()) for cross, table in self.of.items()}
        return twin

    def grouping(self, cross: Cross, part: Cross) -> Grouping:
        if (found := self._groupings.get((cross, part))) is None:
            keys = self.of[cross].keys[:, [cross.index(column) for column in part]]
            found = self._groupings[cross, part] = Grouping(keys)
        return found

    def parents(self, cross: Cross) -> list[Grouping]:
        return [self.grouping(cross, part) for part in combinations(cross, len(cross) - 1)]

    def keys_of(self, place: Place) -> dict[int, int]:
        return dict(zip(place.cross, self.of[place.cross].keys[place.cell].tolist(), strict=True))

    def agreeing(self, cross: Cross, place: Place) -> Array:
        """Mark the segments of a cross that have a segment's keys in the columns that the two share."""
        marks = np.ones(len(self.of[cross].keys), bool)
        for column, key in self.keys_of(place).items():
            if column in cross:
                marks &= self.of[cross].keys[:, cross.index(column)] == key
        return marks

    def joint(self, cross: Cross, place: Place) -> Cross | None:
        """Give the cross that shows how these segments overlap with that one, if it is kept."""
        both = tuple(sorted({*cross, *place.cross}))
        return both if both in self.of else None

    def overlap(self, cross: Cross, place: Place, masses: Mapping[Cross, Array]) -> Array:
        """Estimate the share of each segment's mass that lies in another, where their joint cross is not kept.

        It is that of the plainest distribution that agrees with the kept crosses, by iterative proportional fitting.
        """
        keys = self.keys_of(place)
        others = [column for column in place.cross if column not in cross]
        # For each pattern, whether a row has the other segment's key in each of the other columns.
        patterns = np.arange(2 ** len(others))[:, None] >> np.arange(len(others)) & 1
        margins = []
        for outer in filter(None, _parts(tuple(others))):
            powers = 2 ** np.arange(len(outer))
            for inner in combinations(cross, min(len(cross), self.depth - len(outer))):
                kept = tuple(sorted(inner + outer))
                has = self.of[kept].keys[:, [kept.index(c) for c in outer]] == [keys[c] for c in outer]
                size = len(self.of[inner].keys) << len(outer)
                known = (self.grouping(kept, inner).parent << len(outer)) + has @ powers
                own = patterns[:, [others.index(column) for column in outer]] @ powers
                at = (self.grouping(cross, inner).parent[:, None] << len(outer)) + own
                margins.append((at, np.bincount(known, masses[kept], size)))
        shares = np.full((len(masses[cross]), len(patterns)), 1 / len(patterns))
        for _ in range(_FITTING_ROUNDS):
            fitted = shares * masses[cross][:, None]
            for at, target in margins:
                fitted *= divided(target, np.bincount(at.ravel(), fitted.ravel(), len(target)))[at]
            shares, before = divided(fitted, fitted.sum(axis=1, keepdims=True)), shares
            if np.abs(shares - before).max() < _CLOSE_ENOUGH:
                break
        return shares[:, -1] * self.agreeing(cross, place)


def _parts(cross: Cross) -> Iterator[Cross]:
    return (part for size in range(len(cross) + 1) for part in combinations(cross, size))


def divided(above: Array, below: Array) -> Array:
    """Gives 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def variance(replicates: Array) -> Array:
    """The jackknife's."""
    return np.asarray(replicates[..., 1:].var(axis=-1) * (replicates.shape[-1] - 2))
