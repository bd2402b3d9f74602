"""Finds the slices that have lost their rows, and the figures that have lost their value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from .series import FEWEST_ROWS, FigureSeries

#: The chance of a false alarm that a run's gaps share.
_CHANCE = 0.002
#: So many rows do not stay away by chance.
_MISSED_ROWS = 25
_FEWEST_BEFORE = 3


class Gap(NamedTuple):
    row: int
    entry: int
    #: Rows an entry, or the value.
    was: float


class _Absence(NamedTuple):
    """Places of entries: since it was last there, and when it was."""

    since: Array
    there: Array
    #: Entries that lacked it in between.
    lapses: int

    def is_unheard_of(self, others: int) -> bool:
        """Whether so long a gap is too rare after so many lapses, by the beta-binomial law."""
        lapses, gap, seen = self.lapses + 1, len(self.since), len(self.there) + self.lapses + 2
        log_chance = (
            math.lgamma(lapses + gap) - math.lgamma(lapses) + math.lgamma(seen) - math.lgamma(seen + gap)
        )
        return log_chance < math.log(_CHANCE / lapses**2 / others)


def _absences(is_there: Array, is_due: Array) -> dict[int, _Absence]:
    """For each figure that was there once, and was not when it was last due."""
    size = is_due.shape[1]
    last_due = size - 1 - is_due[:, ::-1].argmax(axis=1)
    found = {}
    for row in np.flatnonzero(~is_there[np.arange(len(is_due)), last_due] & is_there.any(axis=1)).tolist():
        due, there = np.flatnonzero(is_due[row]), np.flatnonzero(is_there[row])
        if len(since := due[due > there[-1]]):
            found[row] = _Absence(since, there, int((due >= there[0]).sum()) - len(since) - len(there))
    return found


def _fickle(is_there: Array, is_due: Array) -> int:
    """How many figures come and go, each of which could raise a false alarm."""
    return 1 + int((is_there[:, 1:] & (is_due & ~is_there)[:, :-1]).any(axis=1).sum())


def lost_rows(series: FigureSeries) -> Iterator[Gap]:
    is_whole = np.array([[each.slice is None] for each in series.figures])
    is_there = series.rows > 0
    # A slice has no rows to lose in an entry that has none. With no count, its value stands for them.
    is_there &= series.is_counted[:, None] | is_whole | np.isfinite(series.recorded)
    is_due = is_whole | (series.offered > 0)
    others = _fickle(is_there, is_due)
    for row, absence in _absences(is_there, is_due).items():
        span = np.arange(max(absence.there[0], absence.there[-1] - 20), absence.there[-1] + 1)
        usual = series.rows[row, span].mean()
        due = np.full(len(absence.since), usual)
        if not is_whole[row, 0]:
            due = series.offered[row, absence.since] * usual / series.offered[row, span].mean()
        is_steady = not absence.lapses and len(absence.there) >= _FEWEST_BEFORE and len(due) >= 2
        is_plain = is_steady and due.mean() - series.fewest_rows[row] > 6 * math.sqrt(due.mean())
        is_plain |= is_steady and is_whole[row, 0]
        if (due.sum() >= _MISSED_ROWS or is_whole[row, 0]) and (is_plain or absence.is_unheard_of(others)):
            yield Gap(row, int(absence.since[0]), round(usual) if series.is_counted[row] else math.nan)


def lost_values(series: FigureSeries) -> Iterator[Gap]:
    is_due = (series.rows > 0) & series.is_counted[:, None]
    is_due |= np.array([[each.slice is None] for each in series.figures]) & ~series.is_counted[:, None]
    is_there = is_due & np.isfinite(series.recorded)
    others = _fickle(is_there, is_due)
    for row, absence in _absences(is_there, is_due).items():
        recent = absence.there[-20:]
        values = series.recorded[row, recent]
        # An AUC with few positives is NaN now and then. It is also noisy.
        is_precise = len(recent) >= _FEWEST_BEFORE and series.rows[row, recent].min() >= 100
        is_precise = is_precise and np.median(np.abs(np.diff(values))) <= 0.05 * abs(values[-1])
        is_precise = (
            is_precise and series.rows[row, absence.since].sum() >= series.rows[row, recent].mean() / 2
        )
        is_whole = series.figures[row].slice is None and len(absence.since) >= 2
        is_spoilt = series.is_pooled[row, absence.there[-1] + 1 : absence.since[0] + 1].all()
        is_plain = is_spoilt or (not absence.lapses and (is_precise or is_whole))
        is_enough = is_whole or series.rows[row, absence.since].sum() >= FEWEST_ROWS
        if is_plain or (is_enough and absence.is_unheard_of(others)):
            yield Gap(row, int(absence.since[0]), float(values[-1]))
