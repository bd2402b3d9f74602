"""Gives each estimate of a block its standard error and its bounds, from what is known of the block's folds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._base.types import Array, Arrays
from .intervals import Estimate, Interval, bounds, trials_of
from .jackknife import ENDINGS, Jackknife, Tally, equal_units, units_to_fill
from .meanings import Meaning, is_estimate, is_mean, is_share, level_of, meaning_of, range_of
from .quantile_bounds import Histograms
from .reasons import Reasons
from .selection import Selection
from .student import critical
from .table import Block

TOO_FEW_UNITS = "there are too few units"
_TOO_FEW_BEYOND = "too few rows lie beyond the quantile"
_TOO_RARE = "too few rows have the rarer label"
_NO_VARIATION = "all units give the same value, so nothing shows how far it could move"
_RESTS_ON_ONE_FOLD = "the figure has no finite value without some of the units"
#: With fewer rows of one label than this, the other label's rows make a loss look surer than it is.
_ENOUGH_OF_A_LABEL = 5
#: The figures that show which folds have rows, and what range the values have.
NEEDED = ("count", "groups", "min", "max", "actual_ctr")


def with_estimates(wanted: Selection) -> Selection:
    """A bound needs its figure, and a few others."""
    return wanted.also(ENDINGS, lambda figure: meaning_of(figure).interval).and_always(*NEEDED)


class BlockFolds(NamedTuple):
    """What is known of one block's folds. The functions are called only if needed, and at most once."""

    #: For each figure, how far it moves as each fold is left out: a row for each fold, and a column for each slot.
    shifts: Callable[[], Arrays]
    #: The same for each fold alone, or None if that cannot be worked out.
    alone: Callable[[], Arrays | None]
    #: Those of a `Quantiles`, with the block's slots.
    histograms: Callable[[], Histograms | None]
    tally: Tally
    confidence: float
    #: The rows of the rarer label in each slot, if they were counted.
    rarer_rows: Array | None = None
    #: How far a share could move by one failure that has not been seen, where some rows count for more than others.
    unseen: float = 0.0
    #: Where each fold is one unit, and not a hash's share of them: the unit's number at each place of the shifts.
    units: Callable[[], Array] | None = None
    #: The hash's folds of the same rows, which another model may have to be paired with.
    hashed: BlockFolds | None = None
    #: Where each fold is one unit: the weight at each place of the shifts, if the metric has the field `total`.
    weights: Callable[[], Array | None] = lambda: None

    @property
    def are_units(self) -> bool:
        return self.units is not None


class Estimates:
    def __init__(self, block: Block, folds: BlockFolds, declared: Mapping[str, Meaning] | None) -> None:
        self._block, self._folds, self._declared = block, folds, declared
        self._found: dict[str, Estimate] = {}
        self._hashed = Estimates(block, folds.hashed, declared) if folds.hashed else None
        names = [
            name for name, values in block.columns.items() if is_estimate(meaning_of(name, declared), values)
        ]
        #: The estimate that each added figure belongs to. One takes the place of DeLong's auc_stderr.
        self._names, self._added = names, {name + ending: name for name in names for ending in ENDINGS}

    def block(self, is_shown: Callable[[str], bool]) -> Block:
        """Give the block with those of its bounds that are shown."""
        columns, finders = {}, {name: partial(self.estimate, name) for name in self._names}
        for name, values in self._block.columns.items():
            if name not in self._added:
                columns[name] = values
            if name in finders and any(is_shown(name + ending) for ending in ENDINGS):
                found = self.estimate(name).interval
                for ending, own in zip(ENDINGS, (found.stderr, found.low, found.high), strict=True):
                    pairs = zip(values, own.tolist(), strict=True)
                    columns[name + ending] = [None if value is None else each for value, each in pairs]
        return self._block._replace(columns=columns, why=self._why_nan, jackknives={**finders})

    def _why_nan(self, figure: str) -> Reasons:
        if (name := self._added.get(figure)) is None:
            return self._block.why(figure)
        is_nan = np.isnan(self._column(name))
        return {
            **{why: is_nan & np.asarray(holds, bool) for why, holds in self._block.why(name).items()},
            **{why: ~is_nan & holds for why, holds in self.estimate(name).reasons.items()},
        }

    def _column(self, name: str) -> Array:
        """It is NaN if the block has no such figure."""
        columns = self._block.columns
        return np.array(columns.get(name) or [None] * len(next(iter(columns.values()))), float)

    @cached_property
    def _shifts(self) -> Arrays:
        return self._folds.shifts()

    @cached_property
    def _units(self) -> Array | None:
        return self._folds.units() if self._folds.units else None

    @cached_property
    def _alone(self) -> Arrays | None:
        return self._folds.alone()

    @cached_property
    def _histograms(self) -> Histograms | None:
        return self._folds.histograms()

    @cached_property
    def _rows(self) -> Array | None:
        return -self._shifts["count"] if "count" in self._shifts else None

    @cached_property
    def _with_rows(self) -> Array:
        if self._folds.are_units and "groups" in self._shifts:
            return self._shifts["groups"] < 0
        telling = self._shifts.values() if self._rows is None else [self._rows]
        return np.asarray(np.logical_or.reduce([np.abs(each) > 0 for each in telling]))

    def _has_rare_label(self, figure: str, degrees: Array) -> Array:
        count = self._column("count")
        if figure == "auc" and self._folds.rarer_rows is not None:
            return self._folds.rarer_rows < _ENOUGH_OF_A_LABEL
        if "actual_ctr" in self._shifts and figure not in ("actual_ctr", "predicted_ctr"):
            # Weights can make a label only seem rare. Then it still tips the rate of many folds.
            rate = self._column("actual_ctr")
            tipped = (self._shifts["actual_ctr"] * (0.5 - rate) < 0).sum(axis=0)
            return np.asarray(
                np.maximum(np.minimum(rate, 1 - rate) * count, tipped) < _ENOUGH_OF_A_LABEL - 1e-9
            )
        # A fold of several rows has an AUC of its own only if it has the rarer label.
        may_be = (figure == "auc") & (degrees < 3 * _ENOUGH_OF_A_LABEL) & (count >= 4 * len(self._with_rows))
        if not may_be.any() or self._alone is None:
            return np.zeros(len(count), bool)
        enough = min(_ENOUGH_OF_A_LABEL, len(self._with_rows))
        return np.asarray(may_be & (np.isfinite(self._alone[figure]).sum(axis=0) < enough))

    def estimate(self, figure: str) -> Estimate:
        if figure not in self._found:
            with np.errstate(all="ignore"):
                interval, reasons = self._of_quantile(figure) or self._of_jackknife(figure)
            reasons = {
                TOO_FEW_UNITS: interval.jackknife.has_too_few(),
                **reasons,
                _RESTS_ON_ONE_FOLD: np.isnan(interval.low),
            }
            from_folds = partial(self._hashed.estimate, figure) if self._hashed else None
            self._found[figure] = Estimate(
                interval, self._folds.confidence, self._folds.tally, self._rows, reasons, from_folds
            )
        return self._found[figure]

    def _of_quantile(self, figure: str) -> tuple[Interval, Arrays] | None:
        if (q := level_of(figure)) is None or self._rows is None or self._histograms is None:
            return None
        found = self._histograms.interval(q, self._rows, self._folds.are_units, self._folds.confidence)
        value, least, most = map(self._column, (figure, "min", "max"))
        low, high = np.minimum(found.low.clip(least), value), np.maximum(found.high.clip(None, most), value)
        return found._replace(low=low, high=high), {_TOO_FEW_BEYOND: np.isnan(low)}

    def _units_behind(self, figure: str) -> Array:
        """Give the number of units that could have moved a figure, though none did."""
        are_units = self._folds.are_units
        sizes = -self._shifts["groups"] if "groups" in self._shifts else self._rows
        units = (
            units_to_fill(self._with_rows, are_units)
            if sizes is None
            else equal_units(sizes, sizes, are_units)
        )
        if is_mean(figure) or "groups" in self._shifts:
            return units
        if self._alone is None:
            return np.zeros(len(units))
        # Only a fold with a positive has a recall of its own.
        return np.asarray(np.minimum(units, units_to_fill(np.abs(self._alone[figure]) < 1e-12, are_units)))

    @cached_property
    def _evenness(self) -> Array:
        """The share of their number that rows of such uneven weights are worth (Kish). It is 1 if that is not known."""
        if self._rows is None or (weights := self._folds.weights()) is None:
            return np.ones(self._with_rows.shape[1])
        by_weight, by_rows = (equal_units(each, self._rows, are_units=True) for each in (weights, self._rows))
        ratio = by_weight / by_rows
        return np.where(ratio < 1 - 1e-9, ratio, 1)

    def _most_degrees(self) -> Array:
        if not self._folds.are_units:
            return np.full(self._with_rows.shape[1], np.inf)
        sizes = -self._shifts["groups" if "groups" in self._shifts else "count"]
        return np.asarray(
            np.fmax((equal_units(sizes, sizes, are_units=True) * self._evenness).round() - 1, 1)
        )

    def _of_jackknife(self, figure: str) -> tuple[Interval, Arrays]:
        value, meaning = self._column(figure), meaning_of(figure, self._declared)
        rests_on_all = self._folds.are_units or (is_mean(figure) and "groups" not in self._shifts)
        jackknife = Jackknife.of(value, self._shifts[figure], self._with_rows, rests_on_all, self._units)
        least, most = range_of(figure, meaning, value, self._column("min"), self._column("max"))
        stderr, counts_successes = (
            jackknife.stderr(),
            is_share(figure, self._column("min"), self._column("max")),
        )
        trials = trials_of(value, np.hypot(stderr, counts_successes * self._folds.unseen), least, most)
        is_at_edge = (
            (stderr == 0)
            & np.isfinite(most - least)
            & np.isclose((value - least) * (most - value), 0, atol=1e-12)
        )
        if is_at_edge.any():
            trials = np.where(is_at_edge, self._units_behind(figure) * self._evenness, trials)
        # The few heavy rows may all have been right by chance, and then the error does not show their weight.
        is_uneven = counts_successes & (self._evenness < 1)
        trials = np.where(is_uneven, np.minimum(trials, self._column("count") * self._evenness), trials)
        # Wilson's interval knows how few successes spread. Of other figures, only the folds can show it.
        degrees = np.where(counts_successes, jackknife.degrees(), jackknife.effective_degrees().round())
        degrees = np.minimum(degrees, most_degrees := self._most_degrees())
        low, high = bounds(value, stderr, critical(self._folds.confidence, degrees), least, most, trials)
        low = np.maximum(low - meaning.bias * stderr, least)
        reasons = {
            _TOO_RARE: self._has_rare_label(figure, degrees),
            _NO_VARIATION: (stderr == 0) & ~(is_at_edge & (trials > 0)),
        }
        is_unknown = np.logical_or.reduce([*reasons.values(), ~np.isfinite(low + high + stderr)])
        low, high = np.where(is_unknown, np.nan, [low, high])
        trials = np.where(counts_successes & (trials > 0), trials, np.inf)
        return Interval(
            jackknife, stderr, low, high, degrees, trials, np.ones(len(value)), most - least, most_degrees
        ), reasons
