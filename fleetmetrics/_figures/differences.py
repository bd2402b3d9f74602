"""The differences between the figures of two models, with their errors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._state.packing import join
from .._types import Array
from .jackknife import ENDINGS, TOO_FEW_UNITS, Jackknife, error_of_difference, for_far_tails
from .meanings import Meaning, is_estimate, meaning_of
from .reasons import first_reasons
from .table import Block, key_text

#: What follows a figure's name in a comparison. The last three need error bars.
PARTS = ("baseline", "candidate", "diff", "low", "high", "p")


class Difference(NamedTuple):
    #: The figure's flat name, and then what it is made of.
    name: str
    metric: str
    slice: str | None
    figure: str
    meaning: Meaning
    is_estimate: bool
    baseline: int | float
    candidate: int | float
    diff: int | float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    #: The p that is weighed against those of all the other slices. It is never less than `p`.
    strict_p: float = math.nan
    #: Where some value is best: the p of the two figures' midpoint being that value. If it is, neither is nearer.
    p_of_side: float = 0.0
    confidence: float | None = None
    #: Why there is a NaN, if that is known.
    reason: str = ""

    def parts(self) -> dict[str, int | float]:
        values = (self.baseline, self.candidate, self.diff, self.low, self.high, self.p)
        return {join(self.name, part): v for part, v in zip(PARTS, values, strict=True) if v is not None}


class Series(NamedTuple):
    """One figure of one model: over all rows, or in each slice."""

    block: Block
    figure: str
    meaning: Meaning
    #: The slot of each slice that has the figure, or of None.
    slots: dict[str | None, int]

    @property
    def metric(self) -> str:
        return join(self.block.path, self.block.inner)

    def name(self, key: str | None) -> str:
        end = join(self.block.inner, self.figure)
        return join(self.block.path, end if key is None else f"{key}/{end}")

    def values(self, slots: list[int]) -> list[Any]:
        return list(map(self.block.columns[self.figure].__getitem__, slots))

    def jackknife(self) -> Jackknife | None:
        find = (self.block.jackknives or {}).get(self.figure)
        return find() if find else None

    def reasons(self) -> list[str]:
        return first_reasons(self.block.why(self.figure), len(self.block.columns[self.figure]))


#: A model's series, by their path, their path within a slice, whether they are sliced, and their figure.
Model = dict[tuple[str, str, bool, str], Series]


def model_of(blocks: list[Block], declared: Mapping[str, Mapping[str, Meaning]]) -> Model:
    """The bounds of a figure are not compared as figures themselves."""
    model: Model = {}
    for block in blocks:
        keys: list[str | None] = [None] if block.keys is None else list(map(key_text, block.keys))
        bounds = {name + ending for name in block.jackknives or () for ending in ENDINGS}
        every = {key: slot for slot, key in enumerate(keys)}
        for figure, values in block.columns.items():
            slots = {k: s for k, s in every.items() if values[s] is not None} if None in values else every
            if figure not in bounds and slots:
                meaning = meaning_of(figure, declared.get(join(block.path, block.inner)))
                place = (block.path, block.inner, block.keys is not None, figure)
                model[place] = Series(block, figure, meaning, slots)
    return model


def _p_of_side(a: Jackknife, b: Jackknife, past_best: Array) -> Array:
    return error_of_difference(a._replace(shifts=-a.shifts), b).p(past_best)


def differences(old: Series, new: Series) -> Iterator[Difference]:
    keys = [key for key in new.slots if key in old.slots]
    at_old, at_new = [old.slots[key] for key in keys], [new.slots[key] for key in keys]
    before, after = old.values(at_old), new.values(at_new)
    diff = [b - a for a, b in zip(before, after, strict=True)]
    reasons = [""] * len(keys)
    if any(map(math.isnan, diff)):
        why_old, why_new = old.reasons(), new.reasons()
        reasons = [
            (why_old[i] if math.isnan(a) else "") or (why_new[j] if math.isnan(b) else "")
            for a, b, i, j in zip(before, after, at_old, at_new, strict=True)
        ]
    common = new.meaning, is_estimate(new.meaning, after)
    plain = (
        Difference(new.name(key), new.metric, key, new.figure, *common, a, b, d, reason=reason)
        for key, a, b, d, reason in zip(keys, before, after, diff, reasons, strict=True)
    )
    if not keys or (first := old.jackknife()) is None or (second := new.jackknife()) is None:
        yield from plain
        return
    first, second, change = first.of_slots(at_old), second.of_slots(at_new), np.array(diff, float)
    error, confidence = error_of_difference(first, second), max(first.confidence, second.confidence)
    margin, best, side = error.margin(confidence), new.meaning.better, np.zeros(len(keys))
    if isinstance(best, float):
        side = _p_of_side(first, second, np.add(before, after) - 2 * best)
    too_few = (first.has_too_few() | second.has_too_few()) & ~np.isnan(change)
    p = error.p(change)
    strict = p if new.block.keys is None else for_far_tails(error, first, second).p(change)
    columns = (change - margin, change + margin, p, strict, side)
    for each, is_few, *values in zip(plain, too_few.tolist(), *(c.tolist() for c in columns), strict=True):
        tested = dict(zip(("low", "high", "p", "strict_p", "p_of_side"), values, strict=True))
        yield each._replace(**tested, confidence=confidence, reason=TOO_FEW_UNITS if is_few else each.reason)
