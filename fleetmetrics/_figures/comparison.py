"""Two models side by side: each figure's difference, and the verdict on it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.errors import MismatchError, listed
from .._base.paths import join
from .._base.types import Figures, Spec
from .differences import PARTS, Difference, Model, Series, differences
from .meanings import family, main_figures
from .pairing import Totals, only_in, other_rows, weakness
from .reasons import sentences
from .selection import Selection
from .table import combine

BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "no interval"

#: Options that say how rows are read, or which figures are given, and not what a figure means.
_HARMLESS = {"nan_policy", "from_logits", "class_axis", "grouped", "q", "per_class"}
#: Options of the built-in metrics under which the same predictions get another figure of the same name.
_YARDSTICKS = {
    "k",
    "gain",
    "min_grade",
    "ignore_index",
    "bins",
    "num_thresholds",
    "relative_error",
}


class Compared(dict[str, "int | float"]):
    """The flat figures of a comparison."""

    #: For each main figure and any other that has an interval: "better", "worse" or "no clear difference". One
    #: with no good direction is "higher" or "lower". Those of slices allow for the number of slices.
    verdicts: dict[str, str]


class ComparedSide(NamedTuple):
    """The baseline or the candidate."""

    model: Model
    #: These two are by the path of each metric.
    totals: Mapping[str, Totals]
    specs: Mapping[str, Spec]
    #: The classes of users' metrics that came from a dump.
    without_code: list[str]


class RowsClaim(NamedTuple):
    """What the caller says of the two sides' rows."""

    may_differ: bool = False
    #: How the caller would say that they may differ.
    argument: str = "different_rows=True"
    #: How the caller would give them units, if it still can.
    unit_flag: str = ""


def _definition(spec: Spec, figure: str) -> str:
    """Say which one a figure is, where built-in metrics give several under one name."""
    if figure == "acc":
        return f"the top-{spec['options']['k'] if spec['kind'] == 'Accuracy' else 1} accuracy"
    is_binary = spec["kind"] == "PrecisionRecall" and spec["options"]["num_classes"] is None
    return "that of class 1" if is_binary else "the mean over the classes"


def _refuse_other_definitions(old: Spec, new: Spec, path: str, figures: set[str]) -> None:
    if "Custom" in (old["kind"], new["kind"]):
        return
    for figure in sorted(figures & {"acc", "precision", "recall", "f1"}):
        if (a := _definition(old, figure)) != (b := _definition(new, figure)):
            raise MismatchError(
                f"The baseline's {join(path, figure)} is {a} and the candidate's {b}, so they do not mean the "
                "same. Build both metrics alike, or leave the figure out with only."
            )


def _other_options(old: Spec, new: Spec, path: str) -> Iterator[str]:
    a, b = ({**spec.get("options", {}), **spec.get("arguments", {})} for spec in (old, new))
    names = (a.keys() | b.keys()) - _HARMLESS
    if old["kind"] != new["kind"]:  # Such as AUC and CTR, which share their buckets.
        names = set() if "Custom" in (old["kind"], new["kind"]) else a.keys() & b.keys() & _YARDSTICKS
    for name in sorted(names):
        if a.get(name) == b.get(name) or (
            name == "k" and new["kind"] in ("Ranking", "PassAtK", "RunEvaluation", "PassEvaluation")
        ):
            continue
        found = f"The baseline has {name}={a.get(name)!r} and the candidate {name}={b.get(name)!r}"
        found = f"{path}: {found}" if path else found
        if name in _YARDSTICKS and new["kind"] != "Custom":
            raise MismatchError(f"{found}, so their figures do not mean the same. Give both the same {name}.")
        yield f"{found}, so a difference may come from that."


def readers_names(
    figures: Mapping[str, Iterable[tuple[str, float]]], sliced: Collection[str]
) -> dict[str, str]:
    """Name each metric. Where a scope only slices one in several ways, the figures of all rows are the scope's."""
    scopes: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for path, own in figures.items():
        scopes[path.rpartition("/")[0]][path] = tuple(f"{name} {value:.9g}" for name, value in own)
    return {
        path: parent if len(own) > 1 and own.keys() <= set(sliced) and len(set(own.values())) == 1 else path
        for parent, own in scopes.items()
        for path in own
    }


def _named_as_overall(found: list[Difference]) -> list[Difference]:
    figures: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for each in (each for each in found if each.slice is None):
        figures[each.metric] += [(each.figure, each.baseline), (each.figure, each.candidate)]
    names = readers_names(figures, {each.metric for each in found if each.slice is not None})
    return [
        each._replace(name=join(names[each.metric], each.figure))
        if each.slice is None and names[each.metric] != each.metric
        else each
        for each in found
    ]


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
    def __init__(self, old: ComparedSide, new: ComparedSide, wanted: Selection, rows: RowsClaim) -> None:
        self._wanted, self._old, self._new = wanted, old, new
        shared = [(old.model[place], series) for place, series in new.model.items() if place in old.model]
        if not shared and not wanted.patterns:
            names = [listed((s.name(None) for s in own.model.values()), 6) for own in (old, new)]
            raise MismatchError(
                f"The two have no figure in common. The baseline has {names[0] or 'none'}, and the candidate "
                f"has {names[1] or 'none'}. Give their metrics the same names."
            )
        totals = {path: (old.totals[path], own) for path, own in new.totals.items() if path in old.totals}
        with np.errstate(all="ignore"):
            others = other_rows(old.model, new.model, totals, rows.unit_flag)
            found = [each for pair in shared for each in differences(*pair, pair[1].metric not in others)]
        #: The candidate's rows, by metric and slice.
        self.rows = {(each.metric, each.slice): each.candidate for each in found if each.figure == "count"}
        self.differences = [
            each for each in _named_as_overall(found) if not wanted.patterns or self._parts(each)
        ]
        shown = dict.fromkeys(each.metric for each in self.differences)
        for metric in (metric for metric in shown if metric in others and not rows.may_differ):
            raise MismatchError(
                f"{metric}{': ' * bool(metric)}The two are not of the same rows. {others[metric]} "
                f"If they are separate samples of one traffic, as in an A/B test, say so with {rows.argument}."
            )
        #: What a reader should know, though the figures are right.
        self.caveats = [*self._lone_figures(), *self._weaknesses([p for p in shared if p[1].metric in shown])]
        for path in (path for path in shown if path in old.specs and path in new.specs):
            self.caveats += _other_options(old.specs[path], new.specs[path], path)
            figures = {family(each.figure) for each in self.differences if each.metric == path}
            _refuse_other_definitions(old.specs[path], new.specs[path], path, figures)
        self.caveats += filter(None, [self._lack_of_code()])
        if not self.differences:
            self.caveats.append("only matches no figure that both have.")

    def _alone(self) -> Iterator[tuple[str, str, str]]:
        """Yield each figure that one side lacks: the side that has it, its name, and words for it."""
        for role, own, other in (("baseline", self._old, self._new), ("candidate", self._new, self._old)):
            yield from ((role, *each) for each in only_in(own.model, other.model))

    def _lone_figures(self) -> Iterator[str]:
        alone: dict[str, dict[str, None]] = defaultdict(dict)
        for role, name, words in self._alone():
            if any(self._wanted.matches(join(name, part)) for part in ("", *PARTS)):
                alone[role][words] = None
        return (f"Only the {role} has {listed(words)}." for role, words in alone.items())

    def _weaknesses(self, shared: list[tuple[Series, Series]]) -> Iterator[str]:
        metrics: dict[str, dict[str, None]] = defaultdict(dict)
        for old, new in shared:
            if new.block.keys is None and (found := weakness(old, new)):
                metrics[found][new.metric] = None
        return (f"{listed(names, 5)}: {found}" if any(names) else found for found, names in metrics.items())

    def _lack_of_code(self) -> str:
        names = dict.fromkeys([*self._old.without_code, *self._new.without_code])
        return bool(names) * (
            f"A dump does not hold the code of {listed(names)}, so the figures that this code gives are not compared. "
            "Load both dumps with fleet.restore, and call fleet.compare."
        )

    def why_no_verdict(self) -> str:
        if any(each.p is not None for each in self.differences):
            return "No verdict can be given, since no main figure has an interval."
        if lack := self._lack_of_code():
            return f"No verdict can be given. {lack}"
        return "No verdict can be given without error bars. Wrap both jobs' metrics in fm.ErrorBars."

    def lacking(self) -> dict[str, str]:
        """Give the parts that cannot be worked out since one side lacks something, each with the reason."""
        found = {
            join(name, part): f"only the {role} has {words}"
            for role, name, words in self._alone()
            for part in PARTS
        }
        for place, new in self._new.model.items():
            old = self._old.model.get(place)
            if old is not None and old.has_error_bars != new.has_error_bars:
                reason = f"only the {'baseline' if old.has_error_bars else 'candidate'} has error bars"
                found.update({join(new.name(key), part): reason for key in new.slots for part in PARTS[3:]})
        return found

    def for_gates(self) -> Figures:
        """Give the flat figures, also under the names that a reader sees."""
        renamed = (
            each._replace(flat_name=each.name) for each in self.differences if each.name != each.flat_name
        )
        return {**{name: v for each in renamed for name, v in each.parts().items()}, **self.flat()}

    def _parts(self, each: Difference) -> dict[str, int | float]:
        if self._wanted.matches(each.flat_name):
            return each.parts()
        return {name: value for name, value in each.parts().items() if self._wanted.matches(name)}

    def flat(self) -> Compared:
        figures = Compared(combine(*map(self._parts, self.differences)))
        figures.verdicts = {
            each.flat_name: self.verdict(each) for each in self.differences if self.is_judged(each)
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

    def what_could_be_seen(self, figures: Iterable[Difference]) -> str:
        """Say how large a difference would have been found, for those of the figures that have no clear one."""
        unclear = (each for each in figures if self.verdict(each) == UNCLEAR and each.detectable)
        sizes = [f"{each.detectable:.2g} in {each.name}" for each in unclear]
        return (
            bool(sizes)
            * f"These units would show a true difference of {listed(sizes, 6)} four times in five, "
            "and may miss a smaller one."
        )

    def notes(self) -> list[str]:
        """Say why figures, or their intervals, are NaN."""
        return sentences(
            (each.metric, each.slice, each.figure + ("" if math.isnan(each.diff) else "/p"), each.reason)
            for each in self.differences
            if each.reason and (each.slice is None or self.is_main(each))
        )
