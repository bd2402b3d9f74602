"""Two models side by side: each figure's difference, and the verdict on it."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from .._errors import MismatchError, listed
from .differences import PARTS, Difference, Model, differences
from .meanings import main_figures
from .pairing import caveats
from .reasons import sentences
from .selection import Selection
from .table import combine

BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "no interval"


class Compared(dict[str, "int | float"]):
    """The flat figures of a comparison."""

    #: For each main figure and any other that has an interval: "better", "worse" or "no clear difference". One
    #: with no good direction is "higher" or "lower". Those of slices allow for the number of slices.
    verdicts: dict[str, str]


def with_parts(wanted: Selection) -> Selection:
    """A pattern may name a figure, or a part of its comparison."""
    return wanted.also(tuple(f"/{part}" for part in PARTS), lambda figure: True).and_always("count")


def _direction(each: Difference, level: float) -> str:
    best = each.meaning.better
    if best in ("higher", "lower"):
        return BETTER if (each.diff > 0) == (best == "higher") else WORSE
    if isinstance(best, float) and each.p_of_side < level:
        return BETTER if abs(each.candidate - best) < abs(each.baseline - best) else WORSE
    return "higher" if each.diff > 0 else "lower"


def _level(each: Difference) -> float:
    return 1 - (each.confidence or 1)


def is_tested(each: Difference) -> bool:
    return each.p is not None and not math.isnan(each.p)


class Comparison:
    def __init__(self, baseline: Model, candidate: Model, wanted: Selection, more_caveats: list[str]) -> None:
        self._wanted = wanted
        shared = [(baseline[place], new) for place, new in candidate.items() if place in baseline]
        if not shared and not wanted.patterns:
            names = [listed((s.name(None) for s in own.values()), 6) for own in (baseline, candidate)]
            raise MismatchError(
                f"The two have no figure in common. The baseline has {names[0] or 'none'}, and the candidate "
                f"has {names[1] or 'none'}. Give their metrics the same names."
            )
        with np.errstate(all="ignore"):
            found = [each for pair in shared for each in differences(*pair)]
            self.caveats = [*caveats(baseline, candidate), *more_caveats]
        #: The candidate's rows, by metric and slice.
        self.rows = {(each.metric, each.slice): each.candidate for each in found if each.figure == "count"}
        self.differences = [each for each in found if not wanted.patterns or self._parts(each)]

    def _parts(self, each: Difference) -> dict[str, int | float]:
        if self._wanted.matches(each.name):
            return each.parts()
        return {name: value for name, value in each.parts().items() if self._wanted.matches(name)}

    def flat(self) -> Compared:
        figures = Compared(combine(*map(self._parts, self.differences)))
        figures.verdicts = {
            each.name: self.verdict(each) for each in self.differences if self.is_judged(each)
        }
        return figures

    @cached_property
    def main(self) -> dict[str, list[str]]:
        """The main figures of each metric."""
        estimates: dict[str, dict[str, Difference]] = defaultdict(dict)
        for each in self.differences:
            if each.is_estimate:
                estimates[each.metric][each.figure] = each
        return {
            metric: main_figures({figure: each.meaning for figure, each in own.items()})
            for metric, own in estimates.items()
        }

    def is_main(self, each: Difference) -> bool:
        return each.figure in self.main.get(each.metric, ())

    def is_judged(self, each: Difference) -> bool:
        return is_tested(each) and (each.slice is None or self.is_main(each))

    @cached_property
    def slice_tests(self) -> list[Difference]:
        """The main figures of all slices that have an interval, the clearest change first."""
        tests = (each for each in self.differences if each.slice is not None and self.is_judged(each))
        return sorted(tests, key=lambda each: each.strict_p)

    @cached_property
    def _flagged(self) -> dict[str, float]:
        """Holm's method. Gives the level that each flagged figure met."""
        flagged = {}
        for place, each in enumerate(self.slice_tests):
            level = _level(each) / (len(self.slice_tests) - place)
            if each.strict_p >= level:
                break
            flagged[each.name] = level
        return flagged

    def verdict(self, each: Difference) -> str:
        if not self.is_judged(each):
            return UNTESTED
        level = _level(each) if each.slice is None else self._flagged.get(each.name, 0)
        return _direction(each, level) if (each.p or 0) < level else UNCLEAR

    def notes(self) -> list[str]:
        """Say why figures, or their intervals, are NaN."""
        return sentences(
            (each.metric, each.slice, each.figure + ("" if math.isnan(each.diff) else "/p"), each.reason)
            for each in self.differences
            if each.reason and (each.slice is None or self.is_main(each))
        )
