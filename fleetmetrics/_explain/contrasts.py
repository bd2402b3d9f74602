"""How far each segment stands from its siblings, and how to take one segment's part out of all the others."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._base.types import Array
from .ratios import NUMERATOR, OTHER, WEIGHT, Ratio
from .tables import Cross, Grouping, Place, Tables, divided, variance

#: One cause may be up to this much stronger in some of its rows than on average, and is still one cause.
_UNEVENNESS = 2


class Contrast(NamedTuple):
    """Each segment of a cross against its siblings in one parent."""

    #: By segment and fold left out.
    gap: Array
    #: The gap's variance would be in inverse proportion to this, if all rows were alike.
    size: Array
    #: Whether the gap is of the sort that is reported, and not the mirror image of one.
    is_telling: Array


class Gaps:
    """One kind of finding. `take_out` changes the tables."""

    kind: str

    def __init__(self, tables: Tables, ratio: Ratio) -> None:
        self.tables, self.ratio = tables, ratio
        #: For each segment, how much of a gap may be left over from the findings that were taken out.
        self.slack = {cross: np.zeros(len(table.keys)) for cross, table in tables.of.items()}
        #: A segment that was taken out is no yardstick for its siblings.
        self._is_ordinary = {cross: np.ones(len(table.keys), bool) for cross, table in tables.of.items()}

    def _of_siblings(self, cross: Cross, parents: Grouping, values: Array) -> Array:
        return parents.of_siblings((values.T * self._is_ordinary[cross]).T)

    def contrasts(self, cross: Cross) -> list[Contrast]:
        """Give one for each parent."""
        raise NotImplementedError

    def folds(self, cross: Cross) -> Array:
        """Give the number of folds that each segment's gap rests on."""
        return self.tables.of[cross].folds.min(axis=1)

    def take_out(self, place: Place) -> None:
        """Make a segment like its siblings. A second call takes out what later findings have laid bare."""
        gaps = np.nan_to_num([contrast.gap[place.cell] for contrast in self.contrasts(place.cross)])
        least = int(np.abs(gaps[:, 0]).argmin())
        if gaps[least, 0]:
            self._take_out(place, gaps[least], self.tables.parents(place.cross)[least])
        self._is_ordinary[place.cross][place.cell] = False

    def _take_out(self, place: Place, gap: Array, parents: Grouping) -> None:
        raise NotImplementedError

    def effect(self, place: Place) -> float | None:
        """Give the part of the overall figure that is due to a segment that was taken out, if it has a clear one."""
        raise NotImplementedError


class Levels(Gaps):
    """The ratio here, against that of the siblings."""

    kind = "level"

    def __init__(self, tables: Tables, ratio: Ratio, better: str | float | None) -> None:
        super().__init__(tables, ratio)
        self._better = better
        #: What has been taken off each finding's numerator, and the parents that it was judged in.
        self._taken: dict[Place, tuple[float, Grouping]] = {}

    def _measured(self, cross: Cross) -> tuple[Array, Array]:
        """Give what is compared, and its weight."""
        sums = self.tables.of[cross].sums[:, 0]
        weight = self.ratio.denominator(sums)
        return divided(sums[:, NUMERATOR], weight), weight

    def _is_telling(self, own: Array, rest: Array, is_smaller: Array) -> Array:
        if isinstance(self._better, float):
            return np.abs(own - self._better) > np.abs(rest - self._better)
        return is_smaller if self._better is None else (own > rest) == (self._better == "lower")

    def contrasts(self, cross: Cross) -> list[Contrast]:
        own, weight = self._measured(cross)
        found = []
        for parents in self.tables.parents(cross):
            # Each sibling is measured by itself, so that traffic that moves among them changes nothing.
            rest_weight = self._of_siblings(cross, parents, weight)
            rest = self._of_siblings(cross, parents, own * weight) / rest_weight
            gap = np.where((weight > 0) & (rest_weight > 1e-9 * weight), own - rest, np.nan)
            size = 1 / (1 / weight[:, 0] + 1 / rest_weight[:, 0])
            is_telling = self._is_telling(own[:, 0], rest[:, 0], weight[:, 0] <= 1.05 * rest_weight[:, 0])
            found.append(Contrast(gap, size, is_telling))
        return found

    def _take_out(self, place: Place, gap: Array, parents: Grouping) -> None:
        tables = self.tables
        masses = {cross: self.ratio.denominator(table.sums[:, -1]) for cross, table in tables.of.items()}
        wholes = {cross: mass[:, 0] for cross, mass in masses.items()}
        shifts = {}
        for cross in filter(None, tables.of):
            if joint := tables.joint(cross, place):
                grouping, inside = tables.grouping(joint, cross), tables.agreeing(joint, place)[:, None]
                own, weight = self._measured(joint)
                # Among its own siblings, only those that are left count.
                outside = ~inside & self._is_ordinary[joint][:, None]
                within, without = (
                    grouping.sums(own * weight * marks) / grouping.sums(weight * marks)
                    for marks in (inside, outside)
                )
                is_known = np.isfinite(within - without)
                share = divided(grouping.sums(masses[joint] * inside), grouping.sums(masses[joint]))
                shifts[cross] = share * np.where(is_known, within - without, gap)
                guessed = share[:, 0] * ~is_known[:, 0]
            else:
                guessed = tables.overlap(cross, place, wholes)
                shifts[cross] = guessed[:, None] * gap
            self.slack[cross] += _UNEVENNESS * abs(gap[0]) * guessed
        for cross, shift in shifts.items():
            tables.of[cross].sums[:, -1, NUMERATOR] -= shift * masses[cross]
        before, first_parents = self._taken.get(place, (0.0, parents))
        self._taken[place] = before + gap[0] * wholes[place.cross][place.cell], first_parents

    def _excess(self, place: Place) -> Array:
        """Give how much greater a finding's sums are than if it were like its siblings."""
        excess = np.zeros((3, 1))
        excess[NUMERATOR] = self._taken[place][0]
        return excess

    def effect(self, place: Place) -> float | None:
        whole = self.tables.of[()].sums[0, -1, :, :1]
        return float((self.ratio.figure(whole) - self.ratio.figure(whole - self._excess(place)))[0])


class Moves(Levels):
    """The change of the ratio here, against the changes of the siblings."""

    kind = "change"

    def __init__(self, tables: Tables, ratio: Ratio) -> None:
        super().__init__(tables, ratio, 0.0)

    def _measured(self, cross: Cross) -> tuple[Array, Array]:
        sums = self.tables.of[cross].sums
        weights = self.ratio.denominator(sums)
        ratios = divided(sums[:, :, NUMERATOR], weights)
        return ratios[:, 1] - ratios[:, 0], _harmonic(weights)

    def _excess(self, place: Place) -> Array:
        """The denominator may have moved too, as that of NE does with the rate of positives."""
        excess, sums = super()._excess(place), self.tables.of[place.cross].sums[..., :1]
        parents, weight = self._taken[place][1], _harmonic(sums[:, :, WEIGHT])
        rates = divided(sums[:, :, OTHER], sums[:, :, WEIGHT])
        moved = rates[:, 1] - rates[:, 0]
        moved -= divided(
            *(self._of_siblings(place.cross, parents, each) for each in (moved * weight, weight))
        )
        own = sums[place.cell, 1]
        excess[OTHER] = moved[place.cell] * own[WEIGHT]
        before = self.ratio.denominator(own - excess) / self.ratio.denominator(own)
        excess[NUMERATOR] += own[NUMERATOR] * (1 - before)
        return excess


class Mixes(Gaps):
    """The change of a segment's share of its parent's weight."""

    kind = "mix"

    def __init__(self, tables: Tables, ratio: Ratio) -> None:
        super().__init__(tables, ratio)
        self._effects: dict[Place, Array] = {}

    def folds(self, cross: Cross) -> Array:
        return self.tables.of[cross].folds.max(axis=1)

    def contrasts(self, cross: Cross) -> list[Contrast]:
        weight, found = self.tables.of[cross].sums[:, :, WEIGHT], []
        for parents in self.tables.parents(cross):
            whole = weight + self._of_siblings(cross, parents, weight)
            share = weight / whole
            gap, mean = share[:, 1] - share[:, 0], share[:, :, 0].mean(axis=1)
            # A segment that is all of its parent cannot be scaled to the other side's share. Its siblings can.
            gap[share[:, :, 0].max(axis=1) > 1 - 1e-9] = np.nan
            is_one_of_two = np.bincount(parents.parent)[parents.parent] == 2
            is_telling = ~is_one_of_two | (gap[:, 0] > 0) | (share[:, 1, 0] <= 0)
            found.append(Contrast(gap, _harmonic(whole)[:, 0] / (mean * (1 - mean)), is_telling))
        return found

    def _take_out(self, place: Place, gap: Array, parents: Grouping) -> None:
        """Thin the segment out, on the side where its share is greater."""
        tables = self.tables
        side, own = int(gap[0] > 0), tables.of[place.cross].sums[place.cell]
        rest = self._of_siblings(place.cross, parents, tables.of[place.cross].sums)[place.cell]
        odds = divided(own[:, WEIGHT], rest[:, WEIGHT])
        dropped = 1 - divided(odds[1 - side], odds[side])
        whole = tables.of[()].sums[0, side]
        rest = whole - own[side]
        unlike = divided(own[side], own[side, WEIGHT]) - divided(rest, rest[WEIGHT])
        masses = {cross: table.sums[:, side, WEIGHT, 0] for cross, table in tables.of.items()}
        inside = {}
        for cross, table in tables.of.items():
            if joint := tables.joint(cross, place):
                marks = tables.agreeing(joint, place)[:, None, None]
                inside[cross] = tables.grouping(joint, cross).sums(tables.of[joint].sums[:, side] * marks)
            else:
                share, sums = tables.overlap(cross, place, masses)[:, None, None], table.sums[:, side]
                inside[cross] = share * (sums + (1 - share) * sums[:, WEIGHT, None] * unlike)
        effect = self.ratio.figure(whole) - self.ratio.figure(whole - dropped * inside[()][0])
        self._effects[place] = self._effects.get(place, 0) + (effect if side else -effect)
        for cross, sums in inside.items():
            tables.of[cross].sums[:, side] -= dropped * sums

    def effect(self, place: Place) -> float | None:
        """Traffic that moves among segments with the same figure explains nothing."""
        effect = self._effects[place]
        noise = (
            2 * np.sqrt(variance(effect)) + 1e-9 * np.abs(self.ratio.figure(self.tables.of[()].sums)).max()
        )
        return float(effect[0]) if abs(effect[0]) > noise else None


def _harmonic(by_side: Array) -> Array:
    """The weight of a difference between the two sides."""
    old, new = np.maximum(by_side[:, 0], 0), np.maximum(by_side[:, 1], 0)
    return divided(old * new, old + new)
