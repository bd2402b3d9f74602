"""One metric's sums for each unit, which error bars keep beside the folds for as long as the units are few.

They are lines of a table. A line has a slot, a unit, perhaps a group, and what its rows add to each field.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from .._base.errors import MismatchError
from .._base.paths import join
from .._base.types import Array, Arrays
from .._inputs.keys import numbered
from .._inputs.units import FIRST_UNNAMED
from .accumulator import Accumulator
from .change import NOW, Change
from .moments import pooled_records
from .packing import Stack, take_stacked
from .rows import length, picked

#: Its name in a store, after its metric's prefix.
BY_UNIT = ":units"
MOST_UNITS = 10_000
#: Few units can still make many lines, if each has rows in many slices or groups.
_MOST_NUMBERS = 2**22
#: Holding one more chunk costs about as much as this many lines.
_CHUNK_LINES = 64


def are_too_many(units: Array) -> bool:
    """A quick look at the first rows, which spares a large batch all other work."""
    return len(units) > MOST_UNITS and len(numbered(units[: 2 * MOST_UNITS])[1]) > MOST_UNITS


def _is_unnamed(unit: Array) -> Array:
    return np.asarray(unit >> 32 == FIRST_UNNAMED >> 32)


def _ranks(values: Array) -> Array:
    """Number values that are not negative in their order, with no gaps."""
    if values.max() > 8 * len(values):
        return np.unique(values, return_inverse=True)[1]
    occurs = np.zeros(values.max() + 1, bool)
    occurs[values] = True
    return np.asarray((occurs.cumsum() - 1)[values])


def pooled(lines: Arrays, keys: tuple[str, ...], moments: Mapping[str, int]) -> Arrays:
    """Add up the lines that agree in `keys`, of which the slot is the first, and sort them by those."""
    if not length(lines):
        return lines
    place = lines["slot"]
    for key in keys[1:]:
        codes, distinct = numbered(lines[key])
        place = _ranks(place * len(distinct) + distinct.argsort().argsort()[codes])
    first = np.empty(place.max() + 1, np.int64)
    first[place] = np.arange(len(place))
    total = {key: lines[key][first] for key in keys}
    for name in (name for name in lines if name not in keys):
        if name in moments:
            total[name] = pooled_records(lines[name], moments[name], place)
        else:
            sums = [np.bincount(place, each) for each in lines[name].reshape(len(place), -1).T]
            total[name] = np.stack(sums, 1).reshape(len(first), *lines[name].shape[1:])
    return total


class ByUnit(Accumulator):
    def __init__(
        self, shapes: dict[str, tuple[int, ...]], moments: dict[str, int], has_groups: bool, slots: int
    ) -> None:
        """`shapes` gives that of each field in one line, and `moments` the variables of those that are moments."""
        self.shapes, self.moments, self.has_groups, self.slots = shapes, moments, has_groups, slots
        self.keys = ("slot", "unit", "group")[: 2 + has_groups]
        self.most_lines = _MOST_NUMBERS // (len(self.keys) + sum(map(math.prod, shapes.values())))
        #: None once the sums are given up. Neither the tuple nor its arrays ever change, so copies share them.
        self.chunks: tuple[Arrays, ...] | None = ()
        #: How many numbers have gone to rows with no unit.
        self.unnamed = 0
        #: The lines that came since the chunks were last pooled.
        self._loose = 0
        self.version = [0]

    def _hold(self, chunks: tuple[Arrays, ...] | None, unnamed: int, loose: int, change: Change) -> None:
        change.do(self.__dict__.update, {"chunks": chunks, "unnamed": unnamed, "_loose": loose})
        change.writes(self.version)

    def _joined(self, chunks: tuple[Arrays, ...]) -> Arrays:
        none: Arrays = {key: np.empty(0, np.int64) for key in self.keys}
        none.update({name: np.empty((0, *shape)) for name, shape in self.shapes.items()})
        return {name: np.concatenate([each[name] for each in (none, *chunks)]) for name in none}

    def _pooled(self, chunks: tuple[Arrays, ...]) -> tuple[Arrays] | None:
        with np.errstate(all="ignore"):
            lines = pooled(self._joined(chunks), self.keys, self.moments)
        if length(lines) > self.most_lines or len(numbered(lines["unit"])[1]) > MOST_UNITS:
            return None
        # With no gaps in their numbers, the same rows are the same units however they were batched.
        is_unnamed = _is_unnamed(lines["unit"])
        lines["unit"][is_unnamed] = (
            FIRST_UNNAMED + np.unique(lines["unit"][is_unnamed], return_inverse=True)[1]
        )
        return (lines,)

    def table(self) -> Arrays | None:
        """Give the sorted lines, each key once, or None if they are given up. It is only for private stores."""
        if self.chunks is not None and (self._loose or not self.chunks):
            self._hold(self._pooled(self.chunks), self.unnamed, 0, NOW)
        return None if self.chunks is None else self.chunks[0]

    def covers(self, rows: int) -> bool:
        """Whether it holds as many rows as its metric has counted."""
        return (lines := self.table()) is not None and lines["count"].sum() == rows

    def append(self, lines: Arrays | None, change: Change) -> None:
        """Take lines whose arrays no one will change. None stands for rows whose units are not known."""
        change.reads(self.version)
        if lines is None:
            self._hold(None, 0, 0, change)
        if lines is None or self.chunks is None or not length(lines):
            return
        unnamed, is_unnamed = self.unnamed, _is_unnamed(lines["unit"])
        if len(own := lines["unit"][is_unnamed]):  # Every state counts such rows from 0, and each is a unit.
            moved = lines["unit"] + is_unnamed * (FIRST_UNNAMED + unnamed - int(own.min()))
            lines, unnamed = {**lines, "unit": moved}, unnamed + int(own.max() - own.min()) + 1
        chunks, loose = (*self.chunks, lines), self._loose + length(lines) + _CHUNK_LINES
        if loose > max(MOST_UNITS, length(chunks[0]) * (len(chunks) > 1)):
            self._hold(self._pooled(chunks), unnamed, 0, change)
        else:
            self._hold(chunks, unnamed, loose, change)

    def add(self, other: ByUnit, into: Array | None, change: Change) -> None:
        if self.chunks is None or other.chunks is None:
            return self.append(None, change)
        lines = self._joined(other.chunks)
        if into is not None:
            lines["slot"] = into[lines["slot"]]
            lines = picked(lines, lines["slot"] >= 0)
        return self.append(lines, change)

    def copy(self, change: Change = NOW, slots: int | None = None) -> ByUnit:
        change.reads(self.version)
        twin = self.empty()
        twin.become(self, NOW)
        twin.slots = self.slots if slots is None else slots
        return twin

    def empty(self, slots: int | None = None) -> ByUnit:
        return ByUnit(self.shapes, self.moments, self.has_groups, 1 if slots is None else slots)

    def become(self, other: ByUnit, change: Change) -> None:
        self._hold(other.chunks, other.unnamed, other._loose, change)
        change.do(setattr, self, "slots", other.slots)

    def is_empty(self) -> bool:
        return not any(map(length, self.chunks or ()))

    def nbytes(self) -> int:
        return sum(values.nbytes for chunk in self.chunks or () for values in chunk.values())

    def to_stack(self, path: str) -> Stack:
        if (lines := self.copy().table()) is None:
            return {}
        lengths = np.bincount(lines["slot"], minlength=self.slots)
        return {
            join(path, name): (values.reshape(-1), lengths * math.prod(values.shape[1:]))
            for name, values in lines.items()
            if name != "slot"
        }

    def from_stack(self, stack: Stack, path: str, slots: int) -> ByUnit:
        loaded, shapes = self.empty(slots), {**dict.fromkeys(self.keys[1:], ()), **self.shapes}
        if not all(join(path, name) in stack for name in shapes):
            loaded.append(None, NOW)
            return loaded
        lengths = np.maximum(stack[join(path, "unit")][1], 0)
        lines: Arrays = {"slot": np.repeat(np.arange(slots), lengths)}
        for name, shape in shapes.items():
            values, own = take_stacked(stack, join(path, name), "i" if name in self.keys else "f")
            if (own != lengths * math.prod(shape)).any():
                raise MismatchError(f"The state's column {join(path, name)!r} is not as long as the others.")
            lines[name] = values.astype(np.int64 if name in self.keys else np.float64).reshape(-1, *shape)
        loaded.append(lines, NOW)
        return loaded
