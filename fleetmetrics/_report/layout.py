"""What a reader is shown first, of one model or two: a few figures, each once, and the slices that matter."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from .._base.errors import listed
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


def slice_name(metric: str, key: str | None) -> str:
    return f"{metric} {key}" if metric else str(key)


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
    #: "better", "worse", "mixed", or "" for none of these.
    tone: str
    #: The metric and the key of each slice that is clearly worse, the worst first.
    worse_slices: Sequence[tuple[str, str | None]]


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
    else:
        sentence = comparison.why_no_verdict()
    if UNTESTED in names and len(names) > 1:
        sentence += f" There is no interval for {listed(names[UNTESTED], 6)}."
    ranked = (each for ranking in slice_rankings(comparison, None) for each in ranking.top)
    flagged = (each for each in ranked if comparison.verdict(each) == WORSE)
    worse = list(dict.fromkeys((each.metric, each.slice) for each in flagged))
    if worse:
        sentence += f" It is clearly worse in {len(worse):,} slice{'s' * (len(worse) > 1)}: "
        sentence += f"{listed([slice_name(*each) for each in worse], 3)}."
    is_good, is_bad = BETTER in names, WORSE in names or bool(worse)
    tone = "mixed" if is_good and is_bad else BETTER if is_good else WORSE if is_bad else ""
    return Answer(sentence, tone, worse)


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


def slice_rankings(comparison: Comparison, most: int | None) -> list[SliceRanking]:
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


def left_out(figures: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Say which rows the figures are not of. They are given under words for each metric or model."""
    whose: dict[str, list[str]] = defaultdict(list)
    for name, own in figures.items():
        if omitted := own.get("omitted"):
            whose[f"{omitted:,} of {omitted + own.get('count', 0):,} rows were skipped as invalid"].append(
                name
            )
        if (skipped := own.get("groups_skipped")) and "mrr" in own:
            whose[f"{skipped:,} list(s) with no relevant item are in no figure"].append(name)
        elif skipped:
            whose[f"{skipped:,} group(s) with only one class are not in gauc or uauc"].append(name)
    return [
        f"{text}." if len(names) == len(figures) else f"{listed(names, 5)}: {text}."
        for text, names in whose.items()
    ]


def interval_name(confidences: Iterable[float | None]) -> str:
    levels = {each for each in confidences if each}
    return f"{100 * levels.pop():g}% interval" if len(levels) == 1 else "interval"
