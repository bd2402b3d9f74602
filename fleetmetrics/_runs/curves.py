"""Chooses what a chart of a run shows: which figures, which error bands, and which points."""

from __future__ import annotations

from collections.abc import Container, Iterable
from itertools import pairwise

import numpy as np

from .._base.types import Array

_BAND = ("_low", "_high")


def band_of(name: str, known: Container[str]) -> list[str]:
    """The names of a figure's lower and upper bounds, if it has them."""
    band = [name + suffix for suffix in _BAND]
    return band if all(each in known for each in band) else []


def without_bands(names: Iterable[str]) -> list[str]:
    """Leave out the figures that are drawn as another's error band."""
    known = dict.fromkeys(names)
    drawn = {name + suffix for name in known if band_of(name, known) for suffix in (*_BAND, "_stderr")}
    return [name for name in known if name not in drawn]


def thinned(values: Array, stretches: int) -> Array:
    """The places of both ends, and of each stretch's least and greatest value. So no spike is lost."""
    if len(values) <= 2 * stretches:
        return np.arange(len(values))
    is_number = np.isfinite(values)
    for_least, for_greatest = np.where(is_number, values, np.inf), np.where(is_number, values, -np.inf)
    kept = [0, len(values) - 1]
    for start, stop in pairwise(np.linspace(0, len(values), stretches + 1).astype(int).tolist()):
        kept += (start + int(for_least[start:stop].argmin()), start + int(for_greatest[start:stop].argmax()))
    return np.unique(kept)
