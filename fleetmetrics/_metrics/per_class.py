"""Figures of each class, and their means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from .._base.types import Array
from .types import SlotFigures

#: Up to this many pairs of a slot and a class, listing them all is quicker than finding the touched ones.
_LISTED_WHOLE = 4096


def macro(values: Array) -> Array:
    """The mean over the classes that have a figure. The axes are the slots and then the classes."""
    has_one = ~np.isnan(values)
    mean: Array = np.where(has_one, values, 0).sum(axis=1) / has_one.sum(axis=1)
    return mean


def class_figures(found: Mapping[str, Callable[[], Array]], per_class: bool) -> SlotFigures:
    """Give the macro mean of each figure, and perhaps each class's own. None is found unless it is wanted."""
    means = {name: partial(lambda find: macro(find()), find) for name, find in found.items()}
    return {**means, **({f"{{}}/{name}": find for name, find in found.items()} if per_class else {})}


class TouchedClasses:
    """Sums for each pair of a slot and a class that rows have touched, so that many slices of many classes fit."""

    def __init__(self, slots: int, classes: int, *amounts: tuple[Array, Array, Array]) -> None:
        """Each of `amounts` lists slots, classes and weights, and gives one array of `sums`."""
        self._shape = slots, classes
        places = [slot * classes + each for slot, each, _ in amounts]
        if slots * classes <= _LISTED_WHOLE:
            pairs = np.arange(slots * classes)
        else:
            pairs = np.unique(np.concatenate(places))
            places = [pairs.searchsorted(each) for each in places]
        self.slot, self.class_id = np.divmod(pairs, classes)
        self.sums = [
            _summed(own, weight, len(pairs)) for own, (_, _, weight) in zip(places, amounts, strict=True)
        ]

    def total(self, values: Array) -> Array:
        """Add up a value of each pair within each slot."""
        return _summed(self.slot, values, self._shape[0])

    def mean(self, values: Array) -> Array:
        """Give each slot's mean over the classes whose value is not NaN."""
        has_one = ~np.isnan(values)
        mean: Array = self.total(np.where(has_one, values, 0)) / self.total(has_one)
        return mean

    def table(self, values: Array) -> Array:
        """Give a value for every slot and class, which is NaN where there are no rows."""
        table = np.full(self._shape, np.nan)
        table[self.slot, self.class_id] = values
        return table

    def shares(self, hits: Array, whole: Array, occurs: Array, ignored: int | None) -> Array:
        """As in scikit-learn, a class that does not occur has no figure, and one on only one side scores 0."""
        has_figure = occurs if ignored is None else occurs & (self.class_id != ignored)
        return np.where(has_figure, np.where(whole > 0, hits / whole, 0), np.nan)


def _summed(places: Array, weight: Array, length: int) -> Array:
    return np.bincount(places, weight, length).astype(np.float64, copy=False)
