"""The differences between the figures of two models, with their errors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._base.paths import join
from .changes import for_far_tails, margins, p_of_sum
from .intervals import Estimate
from .jackknife import ENDINGS
from .meanings import Meaning, is_estimate, meaning_of
from .reasons import first_reasons
from .table import Block, key_text

#: What follows a figure's name in a comparison. The last four need error bars.
PARTS = ("baseline", "candidate", "diff", "low", "high", "p", "detectable")


class Difference(NamedTuple):
    #: The figure's name for a reader, its flat name, and then what that is made of.
    name: str
    flat_name: str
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
    #: The least true difference that these units would show four times in five.
    detectable: float | None = None
    #: The p that is weighed against those of all the other slices. It is never less than `p`.
    strict_p: float = math.nan
    #: Where some value is best: the p of the two figures' midpoint being that value. If it is, neither is nearer.
    p_of_side: float = 0.0
    confidence: float | None = None
    #: Why there is a NaN, if that is known.
    reason: str = ""

    def parts(self) -> dict[str, int | float]:
        values = (self.baseline, self.candidate, self.diff, self.low, self.high, self.p, self.detectable)
        return {join(self.flat_name, part): v for part, v in zip(PARTS, values, strict=True) if v is not None}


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

    @property
    def has_error_bars(self) -> bool:
        return self.figure in (self.block.jackknives or ())

    def name(self, key: str | None) -> str:
        end = join(self.block.inner, self.figure)
        return join(self.block.path, end if key is None else f"{key}/{end}")

    def keys(self) -> dict[str, None]:
        """All slices of the metric, whether or not they have this figure."""
        return dict.fromkeys(map(key_text, self.block.keys or ()))

    def values(self, slots: list[int]) -> list[float]:
        return list(map(self.block.columns[self.figure].__getitem__, slots))

    def estimate(self) -> Estimate | None:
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


def differences(old: Series, new: Series, same_rows: bool) -> Iterator[Difference]:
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
        Difference(new.name(key), new.name(key), new.metric, key, new.figure, *common, a, b, d, reason=reason)
        for key, a, b, d, reason in zip(keys, before, after, diff, reasons, strict=True)
    )
    if not keys or (first := old.estimate()) is None or (second := new.estimate()) is None:
        yield from plain
        return
    if not (first.from_folds and second.from_folds):  # Single units pair only with single units.
        first, second = first.in_folds(), second.in_folds()
    was, now = np.array(before, float), np.array(after, float)
    own = first.interval.of_slots(at_old), second.interval.of_slots(at_new)
    change, confidence, best = now - was, max(first.confidence, second.confidence), new.meaning.better
    found = margins(was, now, *own, confidence, same_rows)
    p, width = found.p(change), np.maximum(own[0].width, own[1].width)
    tested = {
        "low": np.maximum(change - found.below, -width),
        "high": np.minimum(change + found.above, width),
        "p": p,
        "detectable": found.detectable(confidence),
        "strict_p": p if new.block.keys is None else for_far_tails(found, *own).p(change),
        "p_of_side": p_of_sum(was + now - 2 * best, *own) if isinstance(best, float) else np.zeros(len(keys)),
    }
    if (is_untested := np.isnan(p) & ~np.isnan(change)).any():
        why_old, why_new = (
            first_reasons(first.reasons, len(first.interval.low)),
            first_reasons(second.reasons, len(second.interval.low)),
        )
        for index in np.flatnonzero(is_untested):
            reasons[index] = why_old[at_old[index]] or why_new[at_new[index]]
    for each, reason, *values in zip(plain, reasons, *(c.tolist() for c in tested.values()), strict=True):
        yield each._replace(**dict(zip(tested, values, strict=True)), confidence=confidence, reason=reason)
