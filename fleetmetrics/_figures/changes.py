"""The interval and the p of the change in a figure, from the two models' intervals, for each slot."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .intervals import Interval, wilson
from .student import critical, two_sided_p

#: The chance with which a difference of the size called detectable gets a verdict.
POWER = 0.8


class Margins(NamedTuple):
    """How far the interval of a change reaches below and above it."""

    below: Array
    above: Array
    #: The standard error on the side toward no change, which is the side that a test looks at.
    stderr: Array
    degrees: Array

    def p(self, change: Array) -> Array:
        """The two-sided chance of such a change where there is none."""
        return two_sided_p(
            np.where((change == 0) & (self.stderr == 0), 0, change / self.stderr), self.degrees
        )

    def detectable(self, confidence: float) -> Array:
        """The least true change that would get a verdict with the chance `POWER`."""
        more = critical(2 * POWER - 1, self.degrees) / critical(confidence, self.degrees)
        return np.asarray((self.below + self.above) / 2 * (1 + more))


def _paired(change: Array, a: Interval, b: Interval, confidence: float) -> Margins:
    """Student's paired interval. That of a share also reaches as far as a few unseen disagreements would move it."""
    both = a.jackknife.until(b.jackknife)
    stderr, degrees = both.stderr(), np.minimum(both.degrees(), np.minimum(a.most_degrees, b.most_degrees))
    t, size, trials = critical(confidence, degrees), np.abs(change), (a.trials + b.trials) / 2
    # Two shares that differ by d disagree on at least that share of the trials, which sets a least variance.
    away = np.fmax(t * stderr, wilson(size, trials, t, 1) - size)
    reach = t * t / (trials + t * t)
    back = np.where(size <= t * stderr, (reach + np.sqrt(reach * (reach - 4 * size))) / 2, 0)
    # Where nearly all trials disagree, a few agreements may be as yet unseen.
    toward = np.fmax(
        t * stderr, np.where(size > 0.5, np.fmax(back, size - wilson(size, trials, t, -1)), back)
    )
    return Margins(np.where(change > 0, toward, away), np.where(change > 0, away, toward), stderr, degrees)


def _combined(before: Array, after: Array, a: Interval, b: Interval, confidence: float) -> Margins:
    """Newcombe's: each end of the change comes from the end of each model's own interval that leads there."""
    correlation = np.minimum(
        a.jackknife.correlation(b.jackknife), np.minimum(a.most_correlation, b.most_correlation)
    )

    def joined(x: Array, y: Array) -> Array:
        return np.asarray(np.sqrt((x - y) ** 2 + 2 * (1 - correlation) * x * y))

    below, above = joined(after - b.low, a.high - before), joined(b.high - after, before - a.low)
    degrees = np.minimum(a.degrees, b.degrees)
    return Margins(
        below, above, np.where(after > before, below, above) / critical(confidence, degrees), degrees
    )


def margins(
    before: Array, after: Array, a: Interval, b: Interval, confidence: float, same_rows: bool
) -> Margins:
    """They are NaN where the change has no interval."""
    is_paired = same_rows and a.jackknife.pairs_with(b.jackknife)
    if not is_paired or (np.minimum(a.most_correlation, b.most_correlation) < 1).any():
        return _combined(before, after, a, b, confidence)
    found = _paired(after - before, a, b, confidence)
    # A model that gives all units one value has no interval of its own. It may still differ clearly from another.
    lacks_a, lacks_b = (np.isnan(each.low) & (each.stderr != 0) for each in (a, b))
    is_unknown = lacks_a | lacks_b | (np.isnan(a.low + b.low) & (found.below == 0) & (before == after))
    below, above, stderr = np.where(is_unknown, np.nan, found[:3])
    return Margins(below, above, stderr, found.degrees)


def for_far_tails(found: Margins, a: Interval, b: Interval) -> Margins:
    """Give them fewer degrees of freedom, if a few folds dominate either figure or their difference.

    Student's t is good near 95%. Among hundreds of slices the test is at 99.99%, where a slice with one huge user or
    a few positives passes it far too often.
    """
    parts = [a.jackknife, b.jackknife]
    if parts[0].pairs_with(parts[1]):
        parts.append(parts[0].until(parts[1]))
    return found._replace(
        degrees=np.fmin.reduce([found.degrees, *(each.effective_degrees() for each in parts)])
    )


def p_of_sum(past_best: Array, a: Interval, b: Interval) -> Array:
    """The p of the two figures' sum being where it is, if it truly lay `past_best` from there."""
    variance = a.stderr**2 + b.stderr**2 + 2 * a.jackknife.correlation(b.jackknife) * a.stderr * b.stderr
    return two_sided_p(past_best / np.sqrt(variance), np.minimum(a.degrees, b.degrees))
