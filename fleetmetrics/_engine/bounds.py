"""Gives the figures of a store in folds, each estimate with its standard error and bounds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._figures.jackknife import ENDINGS, RESTS_ON_ONE_FOLD, TOO_FEW_UNITS, Jackknife, Tally, used_folds
from .._figures.meanings import QUANTILE, Meaning, family, is_estimate, meaning_of
from .._figures.selection import Selection
from .._figures.table import Block
from .._state.leaving_out import keeping_only, leaving_out
from .._state.packing import join
from .._state.store import Store
from .._types import Arrays
from .definition import Definition


def with_estimates(wanted: Selection) -> Selection:
    """A bound needs its figure, and the count shows which folds have rows."""
    return wanted.also(ENDINGS, lambda figure: meaning_of(figure).interval).and_always("count")


class Bounds:
    def __init__(self, inner: Definition, store: Any, wanted: Selection, confidence: float) -> None:
        self._inner, self._wanted, self._confidence = inner, wanted, confidence
        self._tally = Tally(*(store.children[name].array[0] for name in Tally._fields))
        self._folded, self._folds = store.children["folds"].inner, store.children["folds"].folds
        self._without = leaving_out(self._folded, self._folds)
        self._blocks = inner.figures(self._without(None), with_estimates(wanted))

    def _moved(self, store_of: Callable[[int], Store]) -> list[Arrays]:
        """For each block and figure, how far each slot is from its own value in the store of each fold."""
        values = [{n: np.array(v, float) for n, v in block.columns.items()} for block in self._blocks]
        moved = [{n: np.full((self._folds, len(v)), np.nan) for n, v in own.items()} for own in values]
        wanted = with_estimates(self._wanted).of_any_size()
        places: dict[int, Any] = {}
        for fold in range(self._folds):
            try:
                blocks = self._inner.figures(store_of(fold), wanted)
            except ZeroDivisionError:  # In a user's code, where no rows are left.
                continue
            for index, block in enumerate(blocks):
                if index not in places:
                    places[index] = _places(self._blocks[index].keys, block.keys)
                for name in values[index].keys() & block.columns.keys():
                    found = np.array(block.columns[name], float)[places[index]]
                    moved[index][name][fold] = found - values[index][name]
        return moved

    @cached_property
    def _shifts(self) -> list[Arrays]:
        return self._moved(self._without)

    @cached_property
    def _alone(self) -> list[Arrays]:
        return self._moved(keeping_only(self._folded, self._folds))

    def _is_from_summary(self, index: int, figure: str) -> bool:
        """Kept rows give the same for a fold alone as without it."""
        return np.array_equal(self._alone[index][figure], self._shifts[index][figure])

    def _jackknife(self, index: int, figure: str) -> Jackknife:
        columns = self._blocks[index].columns
        with np.errstate(all="ignore"):
            shifts = self._shifts[index]
            telling = [shifts["count"]] if "count" in shifts else list(shifts.values())
            with_rows = np.logical_or.reduce([np.abs(each) > 0 for each in telling])
            if family(figure) == QUANTILE and "count" in shifts and not self._is_from_summary(index, figure):
                # A quantile moves in steps, and mostly not at all. So shift it as a mean of the folds' own would.
                odds = -shifts["count"] / (np.array(columns["count"]) + shifts["count"])
                own, used = np.where(with_rows, -odds * self._alone[index][figure], 0), with_rows
            else:
                own = shifts[figure]
                used = used_folds(np.array(columns[figure], float), own, with_rows)
        return Jackknife(own, used, self._confidence, self._tally)

    def blocks(self, meanings: Mapping[str, Mapping[str, Meaning]]) -> list[Block]:
        return [
            self._with_bounds(index, meanings.get(join(block.path, block.inner)))
            for index, block in enumerate(self._blocks)
        ]

    def _with_bounds(self, index: int, declared: Mapping[str, Meaning] | None) -> Block:
        block = self._blocks[index]
        estimates = {n for n, values in block.columns.items() if is_estimate(meaning_of(n, declared), values)}
        #: The estimate that each added figure belongs to. One takes the place of DeLong's auc_stderr.
        bounds = {name + ending: name for name in estimates for ending in ENDINGS}
        wanted, columns = _within(self._wanted, block), {}
        for name, values in block.columns.items():
            if name not in bounds:
                columns[name] = values
            if name in estimates and any(wanted.wants(name + ending) for ending in ENDINGS):
                columns.update(self._bounds_of(index, name))
        return block._replace(
            columns=columns,
            why=partial(self._why_nan, index, bounds),
            jackknives={name: partial(self._jackknife, index, name) for name in estimates},
        )

    def _bounds_of(self, index: int, figure: str) -> dict[str, list[Any]]:
        values, error = self._blocks[index].columns[figure], self._jackknife(index, figure).error()
        value, margin = np.array(values, float), error.margin(self._confidence)
        return {
            figure + ending: [
                None if v is None else each for v, each in zip(values, own.tolist(), strict=True)
            ]
            for ending, own in zip(ENDINGS, (error.stderr, value - margin, value + margin), strict=True)
        }

    def _why_nan(self, index: int, bounds: dict[str, str], figure: str) -> Mapping[str, Any]:
        block = self._blocks[index]
        if figure not in bounds:
            return block.why(figure)
        is_nan = np.isnan(np.array(block.columns[bounds[figure]], float))
        return {
            **{why: is_nan & np.asarray(holds, bool) for why, holds in block.why(bounds[figure]).items()},
            TOO_FEW_UNITS: ~is_nan & self._jackknife(index, bounds[figure]).has_too_few(),
            RESTS_ON_ONE_FOLD: ~is_nan,
        }


def _places(large_keys: list[Any] | None, keys: list[Any] | None) -> Any:
    """Give where the slices that `min_count` left stand among all."""
    if keys is None or large_keys is None or len(keys) == len(large_keys):
        return slice(None)
    place = {key: index for index, key in enumerate(keys)}
    return [place[key] for key in large_keys]


def _within(wanted: Selection, block: Block) -> Selection:
    wanted = wanted.inside(block.path) if block.path else wanted
    wanted = wanted if block.keys is None else wanted.inside_any_slice()
    return wanted.inside(block.inner) if block.inner else wanted
