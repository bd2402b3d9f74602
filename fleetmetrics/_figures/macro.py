"""The mean of each estimate over the slices that have it, each counting equally."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from .._base.types import Arrays
from .estimates import NEEDED
from .jackknife import ENDINGS
from .meanings import MACRO, Meaning, is_estimate, level_of, meaning_of
from .reasons import Reasons
from .table import Block

#: How the figures that intervals need beside the estimates follow from those of the slices.
_OF_ALL: dict[str, np.ufunc] = {"count": np.add, "groups": np.add, "min": np.fmin, "max": np.fmax}


def wants_of_slices(wants: Callable[[str], bool], figure: str) -> bool:
    """Whether the slices' figure is needed, given which figures of all rows are wanted."""
    return ("/" not in figure and meaning_of(figure).interval and wants(MACRO + figure)) or figure in NEEDED


class Macro:
    def __init__(self, slices: Block, path: str, declared: Mapping[str, Meaning] | None) -> None:
        self._declared, columns = declared, {}
        #: The part of each slice in each figure.
        self.weights: Arrays = {}
        for name, given in slices.columns.items():
            values = np.array(given, float)
            if "/" not in name and is_estimate(meaning_of(name, declared), given):
                has_it = ~np.isnan(values)
                self.weights[name] = has_it / max(has_it.sum(), 1)
                columns[name] = [float(values[has_it].sum() / has_it.sum())]
        self._names = list(columns)
        for name in _OF_ALL.keys() & slices.columns.keys() - columns.keys():
            values = np.array(slices.columns[name], float)
            columns[name] = [float(_OF_ALL[name].reduce(values))]
            if _OF_ALL[name] is np.add:  # A row of a small slice counts for more.
                self.weights[name] = np.where(values > 0, values.mean() / values, 0)
        sizes = np.array(slices.columns.get("groups") or slices.columns.get("count") or [], float)
        #: What one row of the smallest slice is worth. A slice with no failure yet shows no error of its own.
        self.greatest_step = float((1 / sizes[sizes > 0]).max(initial=0) / max(len(sizes), 1))
        #: It has the figures under the names that they have in a slice.
        self.block = Block(columns, path, why=lambda figure: {"no slice has the figure": True})

    def meanings(self) -> dict[str, Meaning]:
        """A mean of many slices has a smaller error than each, but the same bias."""
        found = {name: copy.copy(meaning_of(name, self._declared)) for name in self._names}
        for name, meaning in found.items():
            meaning.bias *= math.sqrt(np.count_nonzero(self.weights[name]))
            # A quantile's interval needs its histogram, and a mean of quantiles has none.
            meaning.interval = meaning.interval and level_of(name) is None
        return found

    def shifts(self, of_slices: Arrays) -> Arrays:
        return {
            name: np.where(weight > 0, of_slices[name] * weight, 0).sum(axis=1, keepdims=True)
            for name, weight in self.weights.items()
        }

    def named(self, block: Block) -> Block:
        """Give the estimates of `self.block`, with any bounds that it has gained, under their own names."""
        names = {name + ending for name in self._names for ending in ("", *ENDINGS)}
        finders = block.jackknives
        return block._replace(
            columns={MACRO + name: values for name, values in block.columns.items() if name in names},
            why=partial(_why_nan, block),
            jackknives=finders and {MACRO + name: find for name, find in finders.items()},
        )


def _why_nan(block: Block, figure: str) -> Reasons:
    return block.why(figure.removeprefix(MACRO))
