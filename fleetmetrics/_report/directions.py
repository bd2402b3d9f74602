"""Which values of a figure are the bad ones, and how it stands beside a trivial model's."""

from __future__ import annotations

import math
import re

import numpy as np

from .._base.types import Array
from .._figures.meanings import meaning_of

#: "higher", "lower", the best value, or None.
Better = str | float | None


def better_of(kind: tuple[str, str]) -> Better:
    """Takes a metric's name and a figure's. A `Mean` is what its name says: "val/loss" and "train_loss" are losses."""
    metric, figure = kind
    if figure != "mean":
        return meaning_of(figure).better
    named = meaning_of(metric.lower()).better
    return meaning_of(re.split(r"[\W_]", metric.lower())[-1]).better if named is None else named


def badness(values: Array, better: Better) -> Array:
    """Greater is worse."""
    if isinstance(better, float):
        return np.abs(values - better)
    return -values if better == "higher" else values


def skill(figure: str, value: float | None, trivial: float | None) -> float:
    """Give how far a value is from a trivial model's, at 0, towards a perfect one's, at 1. It is NaN if not known."""
    better = meaning_of(figure).better
    if value is None or trivial is None or better not in ("higher", "lower"):
        return math.nan
    if figure == "pair_ratio":
        return 1 - 2 / (value + 1)
    room = (better == "higher") - trivial
    return round((value - trivial) / room, 9) if abs(room) > 1e-300 else math.nan
