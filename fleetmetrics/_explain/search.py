"""Takes the segment that stands out most, takes its part out of all the others, and looks again."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .._figures.student import two_sided_p
from .contrasts import Contrast, Gaps, Levels, Mixes, Moves
from .ratios import NUMERATOR, WEIGHT, Ratio
from .tables import Cross, Place, Tables, divided, variance

#: The chance of any finding where there is nothing to find.
FALSE_ALARMS = 0.05
#: A segment whose units fall in fewer folds says too little about its own noise.
_LEAST_FOLDS = 5
#: Of each kind.
_MOST_FINDINGS = 8
#: The share of the rows that good exceptions may hold. With more, it is the others that are bad.
_MOST_EXCEPTIONS = 1 / 3
#: Taking a finding out of a cross is an estimate, which may be off by this part of what it takes.
_INEXACTNESS = 0.5
#: An effect below this part of the change, or of the greatest effect, is not worth a line.
_NEGLIGIBLE = 0.025
#: Gaps below this part of the figure are rounding.
_ROUNDING = 1e-9


class Found(NamedTuple):
    kind: str
    place: Place
    effect: float
    p: float


class _Candidate(NamedTuple):
    #: The sum of squares that it accounts for.
    strength: float
    place: Place
    p: float
    is_telling: bool


class _Search:
    """The findings of one kind."""

    def __init__(self, gaps: Gaps, crosses: list[Cross], kinds: int, scale: float) -> None:
        self._gaps, self._crosses, self._rounding = gaps, crosses, _ROUNDING * scale
        self._spare_rows = _MOST_EXCEPTIONS * gaps.tables.of[()].rows.sum()
        self._first_gaps: dict[Cross, Array] = {}
        self._is_tested: dict[Cross, Array] = {}
        tests = dict.fromkeys(map(len, crosses), 0)
        self._untouched = {cross: gaps.contrasts(cross) for cross in crosses}
        for cross, contrasts in self._untouched.items():
            each = np.array([contrast.gap for contrast in contrasts])
            self._first_gaps[cross] = each[..., 0]
            self._is_tested[cross] = np.isfinite(each).all(axis=(0, 2)) & (gaps.folds(cross) >= _LEAST_FOLDS)
            tests[len(cross)] += int(self._is_tested[cross].sum())
        self.tested = sum(tests.values())
        # Bonferroni's correction. Each kind and each depth has an equal part of the false alarms.
        self._correction = {depth: count * len(tests) * kinds for depth, count in tests.items()}

    def findings(self) -> Iterator[Found]:
        taken: dict[Place, _Candidate] = {}
        while len(taken) < 2 * _MOST_FINDINGS and sum(c.is_telling for c in taken.values()) < _MOST_FINDINGS:
            found = [each for cross in self._crosses for each in self._candidates(cross)]
            if not (best := max((each for each in found if each.place not in taken), default=None)):
                break
            self._gaps.take_out(best.place)
            taken[best.place] = best
            if not best.is_telling:
                self._spare_rows -= self._gaps.tables.of[best.place.cross].rows[best.place.cell].sum()
        for index, place in enumerate(places := list(taken)):
            if any(
                later.cross == place.cross for later in places[index + 1 :]
            ):  # It hid some of this one's gap.
                self._gaps.take_out(place)
        for place, each in taken.items():
            if each.is_telling and (effect := self._gaps.effect(place)) is not None:
                yield Found(self._gaps.kind, place, effect, each.p)

    def _candidates(self, cross: Cross) -> Iterator[_Candidate]:
        """A cross must stand out within each of its parents, and the same way."""
        contrasts = self._untouched.pop(cross, None) or self._gaps.contrasts(cross)
        gaps = np.array([contrast.gap[:, 0] for contrast in contrasts])
        slack = self._gaps.slack[cross] + _INEXACTNESS * np.abs(gaps - self._first_gaps[cross])
        t = ((np.abs(gaps) - slack) / [self._stderr(cross, each) for each in contrasts]).min(axis=0)
        is_one_way = np.abs(np.sign(gaps).sum(axis=0)) == len(gaps)
        if isinstance(
            self._gaps, Mixes
        ):  # Thinning one segment out must not make a shift where there was none.
            is_one_way &= (self._first_gaps[cross] / gaps > 0.5).all(axis=0)
        is_telling = np.all([contrast.is_telling for contrast in contrasts], axis=0)
        is_wanted = self._is_tested[cross] & is_one_way & (is_telling | self._is_exception(cross))
        # Student's t has heavier tails than the normal distribution, whose bound is quicker to find.
        least = -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(self._correction[len(cross)], 1))
        if not len(cells := np.flatnonzero(is_wanted & (t > least))):
            return
        p = two_sided_p(t[cells], self._gaps.folds(cross)[cells] - 1.0) * self._correction[len(cross)]
        strength = (gaps**2 * [contrast.size for contrast in contrasts]).min(axis=0)
        for cell, own in zip(cells[p < FALSE_ALARMS].tolist(), p[p < FALSE_ALARMS].tolist(), strict=True):
            yield _Candidate(strength[cell], Place(cross, cell), own, bool(is_telling[cell]))

    def _stderr(self, cross: Cross, contrast: Contrast) -> Array:
        """A small segment that happens to have no rare event looks steady. None counts as steadier than is usual."""
        own, weight = variance(contrast.gap), self._gaps.tables.of[cross].rows.sum(axis=1)
        is_known = self._is_tested[cross] & np.isfinite(own * contrast.size)
        usual = divided((own * contrast.size * weight)[is_known].sum(), weight[is_known].sum())
        return np.sqrt(np.maximum(own, usual / contrast.size)) + self._rounding

    def _is_exception(self, cross: Cross) -> Array:
        """One good segment among many is taken out unreported, or each of the others would look bad beside it."""
        tables = self._gaps.tables
        rows = tables.of[cross].rows.sum(axis=1)
        marks = [
            (np.bincount(parents.parent)[parents.parent] > 3) & (rows < parents.of_siblings(rows))
            for parents in tables.parents(cross)
        ]
        return np.asarray(np.all(marks, axis=0) & (rows <= self._spare_rows))


def search(
    tables: Tables, ratio: Ratio, better: str | float | None, columns: list[int]
) -> tuple[list[Found], int]:
    """Give the findings in these columns, greatest first, and how many segments could be tested."""
    tables = tables.copy()
    crosses = [cross for cross in tables.of if cross and set(cross) <= set(columns)]
    whole = tables.of[()].sums[0].copy()
    scale = float(np.abs(divided(whole[:, NUMERATOR], ratio.denominator(whole))).max())
    # Shifts of traffic come first, since they move the figure of every segment that they touch.
    kinds = (
        [Levels(tables, ratio, better)] if len(whole) == 1 else [Mixes(tables, ratio), Moves(tables, ratio)]
    )
    found, tested = list[Found](), 0
    for gaps in kinds:
        own = _Search(gaps, crosses, len(kinds), 1 if isinstance(gaps, Mixes) else scale)
        found += own.findings()
        tested = max(tested, own.tested)
    figures = ratio.figure(whole)[:, 0]
    least = _NEGLIGIBLE * max([abs(figures[-1] - figures[0]), *(abs(each.effect) for each in found)])
    found = [each for each in found if abs(each.effect) >= least]
    return sorted(found, key=lambda each: -abs(each.effect)), tested


def comparable_columns(tables: Tables) -> list[int]:
    """Leave out a column such as the date, whose keys on one side are hardly ever those of the other."""
    found = []
    for column in sorted(cross[0] for cross in tables.of if len(cross) == 1):
        weight = tables.of[column,].sums[:, :, WEIGHT, 0]
        if (weight / weight.sum(axis=0))[(weight > 0).all(axis=1)].sum(axis=0).min() > 0.05:
            found.append(column)
    return found
