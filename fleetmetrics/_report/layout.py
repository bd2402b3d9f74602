"""What a reader is shown first, of one model or two: a few figures, each once, and the slices that matter."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from .._errors import listed
from .._figures.comparison import BETTER, UNCLEAR, UNTESTED, WORSE, Comparison, is_tested
from .._figures.differences import Difference

T = TypeVar("T")
_MOST_HEADLINES = 8


def without_repeats(
    figures: Mapping[str, Mapping[str, tuple[float, ...]]], sliced: Container[str]
) -> dict[str, list[str]]:
    """Give the metrics that say something new, each with those that only repeat it, as a `Sliced` often does."""
    texts = {
        metric: {(name, *(f"{v:.10g}" for v in values)) for name, values in own.items()}
        for metric, own in figures.items()
    }
    kept: dict[str, list[str]] = {}
    for metric in sorted(texts, key=lambda metric: (-len(texts[metric]), metric in sliced)):
        # Two counters, or two empty metrics, are equal by chance.
        is_telling = len(texts[metric]) > 1 and any(
            values[0] % 1 and math.isfinite(values[0]) for values in figures[metric].values()
        )
        first = next((other for other in kept if is_telling and texts[metric] <= texts[other]), None)
        if first is None:
            kept[metric] = []
        else:
            kept[first].append(metric)
    return {metric: kept[metric] for metric in figures if metric in kept}


def headlines(main: list[list[T]]) -> list[T]:
    """Choose among each metric's main figures, so that the page opens with only a few."""
    main = [own for own in main if own][:_MOST_HEADLINES]
    places = sorted((place, index) for index, own in enumerate(main) for place in range(len(own)))
    return [main[index][place] for index, place in sorted(each[::-1] for each in places[:_MOST_HEADLINES])]


def overall(comparison: Comparison) -> tuple[list[Difference], list[Difference]]:
    """Give the main figures of all rows, and the others."""
    metrics: dict[str, dict[str, Difference]] = defaultdict(dict)
    for each in comparison.differences:
        if each.slice is None:
            metrics[each.metric][each.figure] = each
    shown = without_repeats(
        {
            metric: {name: (e.baseline, e.candidate, e.low or 0) for name, e in own.items()}
            for metric, own in metrics.items()
        },
        {each.metric for each in comparison.differences if each.slice is not None},
    )
    main = [metrics[m][name] for m in shown for name in comparison.main.get(m, ()) if name in metrics[m]]
    return main, [each for m in shown for each in metrics[m].values() if not comparison.is_main(each)]


class Answer(NamedTuple):
    sentence: str
    #: "better", "worse", "mixed" or "unclear".
    tone: str


def answer(comparison: Comparison, main: Iterable[Difference]) -> Answer:
    names = defaultdict(list)
    for each in main:
        names[comparison.verdict(each)].append(each.name)
    found = [f"{verdict} on {listed(names[verdict], 6)}" for verdict in (BETTER, WORSE) if verdict in names]
    found += [f"{way} in {listed(names[way], 6)}" for way in ("higher", "lower") if way in names]
    if found:
        sentence = f"The candidate is {', and '.join(found)}."
    elif UNCLEAR in names:
        sentence = "There is no clear difference between the candidate and the baseline."
    elif any(each.p is not None for each in comparison.differences):
        sentence = "No verdict can be given, since no main figure has an interval."
    else:
        sentence = "No verdict can be given without error bars. Wrap both jobs' metrics in fm.ErrorBars."
    if UNTESTED in names and len(names) > 1:
        sentence += f" There is no interval for {listed(names[UNTESTED], 6)}."
    worse = {
        (each.metric, each.slice) for each in comparison.slice_tests if comparison.verdict(each) == WORSE
    }
    if worse:
        sentence += f" It is clearly worse in {len(worse):,} slice{'s' * (len(worse) > 1)}."
    is_good, is_bad = BETTER in names, WORSE in names or bool(worse)
    return Answer(
        sentence, "mixed" if is_good and is_bad else BETTER if is_good else WORSE if is_bad else "unclear"
    )


class SliceRanking(NamedTuple):
    metric: str
    figure: str
    #: The slices that changed most, and the numbers of all and of those that are flagged.
    top: list[Difference]
    slices: int
    flagged: int

    def caption(self) -> str:
        flags = f"{self.flagged:,} flagged" if any(map(is_tested, self.top)) else "none with an interval"
        return f"{len(self.top):,} of {self.slices:,}, {flags}"


def _place(comparison: Comparison, each: Difference) -> tuple[int, float]:
    """Flagged slices lead, the worse ones first. Any other may have moved far by chance, so its p ranks it."""
    verdict = comparison.verdict(each)
    if verdict == UNCLEAR:
        return 2, each.strict_p
    return {WORSE: 0, UNTESTED: 3}.get(verdict, 1), 0 if math.isnan(each.diff) else -abs(each.diff)


def slice_rankings(comparison: Comparison, most: int) -> list[SliceRanking]:
    """Rank each metric's slices by its first main figure, and by another where that has more to tell."""
    series: dict[str, dict[str, list[Difference]]] = defaultdict(lambda: defaultdict(list))
    for each in comparison.differences:
        if each.slice is not None and comparison.is_main(each):
            series[each.metric][each.figure].append(each)
    rankings = []
    for metric, own in series.items():
        told: set[tuple[str | None, str]] = set()
        for place, figure in enumerate(name for name in comparison.main[metric] if name in own):
            verdicts = ((each.slice, comparison.verdict(each)) for each in own[figure])
            flags = {flag for flag in verdicts if flag[1] not in (UNCLEAR, UNTESTED)}
            if not place or any(verdict == WORSE or not told for _, verdict in flags - told):
                top = sorted(own[figure], key=partial(_place, comparison))[:most]
                rankings.append(SliceRanking(metric, figure, top, len(own[figure]), len(flags)))
                told |= flags
    return rankings


def interval_name(confidences: Iterable[float | None]) -> str:
    levels = {each for each in confidences if each}
    return f"{100 * levels.pop():g}% interval" if len(levels) == 1 else "interval"
