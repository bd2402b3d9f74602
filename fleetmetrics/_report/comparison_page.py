"""The report on two models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby

from .._figures.comparison import BETTER, UNCLEAR, UNTESTED, WORSE, Comparison
from .._figures.differences import Difference
from . import layout
from .comparison_text import interval, p_value, signed
from .document import Bar, Card, Cell, Grid, Heading, Section, Verdict, bars, render, short
from .headlines import LIMITS, beside_trivial, is_worse_than_trivial
from .tasks.choosing import Gathered, tasks_of
from .tasks.task import Task
from .text import number

_TONES = {BETTER: "better", WORSE: "worse", "higher": "moved", "lower": "moved"}
_MOST_LINKS = 100
_EXPLAIN = (
    "To find the segments in which a figure changed, and why, run “fleetmetrics explain” on the predictions, or on "
    "dumps of fm.Segments."
)


def _bars(differences: list[Difference]) -> list[Bar | None]:
    return bars([(each.diff, each.low, each.high) for each in differences], guide=0)


def _card(comparison: Comparison, each: Difference, task: Task) -> Card:
    verdict = comparison.verdict(each)
    card = Card(
        each.name,
        f"{short(each.baseline)} → {short(each.candidate)}",
        [f"{signed(each.diff)} ({interval(each)})" if interval(each) else signed(each.diff)],
        badge="" if verdict == UNTESTED else verdict,
        tone=_TONES.get(verdict, ""),
        bar=None if each.low is None else _bars([each])[0],
    )
    return beside_trivial(card, task, each.figure, each.candidate, each.meaning)


def _headlines(
    comparison: Comparison, main: list[Difference], tasks: Mapping[str, Task], name: str
) -> Section:
    first = layout.headlines([list(own) for _, own in groupby(main, lambda each: each.metric)])
    # What went wrong is never left to the table at the end.
    first += [
        each
        for each in main
        if each not in first
        and (
            comparison.verdict(each) == WORSE
            or is_worse_than_trivial(tasks[each.metric], each.figure, each.candidate)
        )
    ]
    cards = [_card(comparison, each, tasks[each.metric]) for each in first]
    reading = (
        f"Each card gives the baseline, the candidate, and the change with its {name}. A change is clear when its "
        "interval does not cross the line of no change."
    )
    notes = [reading, LIMITS] if any(each.p is not None for each in main) else []
    return Section(
        "Headline figures", [*cards, *(c for task in tasks.values() for c in task.cards)], notes=notes
    )


def _slices(
    comparison: Comparison, ranking: layout.SliceRanking, anchors: dict[tuple[str, str | None], str]
) -> Section:
    """Each slice that is worse takes its anchor out of `anchors`, so that only its first such row has it."""
    rows: list[list[str | Cell]] = []
    for each, bar in zip(ranking.top, _bars(ranking.top), strict=True):
        verdict, place = comparison.verdict(each), (each.metric, each.slice)
        tone, badge = _TONES.get(verdict, ""), "" if verdict in (UNCLEAR, UNTESTED) else verdict
        anchor = anchors.pop(place, "") if verdict == WORSE else ""
        rows.append(
            [
                Cell(each.slice or "", tone=tone, badge=badge, anchor=anchor),
                short(comparison.rows.get(place)),
                Cell(signed(each.diff), interval(each)),
                Cell(bar=bar, tone=tone),
                short(each.baseline),
                short(each.candidate),
            ]
        )
    caption = f"{ranking.caption()}."
    if tests := len(comparison.slice_tests):
        caption += (
            " The worse ones are first, then the better, and then the clearest changes. A slice is flagged only if its "
            f"change stands out among all {tests:,} tests of slices, so a few intervals miss the line by chance alone."
        )
    title = f"Slices{f' of {ranking.metric}' * bool(ranking.metric)}, by change in {ranking.figure}"
    return Section(
        title, grids=[Grid(["slice", "rows", "change", "", "baseline", "candidate"], rows, caption)]
    )


def _all_figures(shown: Comparison, whole: Comparison) -> Section:
    rows: list[list[str | Cell]] = []
    for each in (each for some in layout.overall(shown) for each in some):
        verdict = whole.verdict(each)
        judged = Cell(badge="" if verdict == UNTESTED else verdict, tone=_TONES.get(verdict, ""))
        change = Cell(signed(each.diff), interval(each))
        rows.append(
            [each.name, number(each.baseline), number(each.candidate), change, p_value(each.p), judged]
        )
    grids = [Grid(["figure", "baseline", "candidate", "change", "p", ""], rows)] if rows else []
    return Section("All figures", grids=grids, notes=[f"{note}." for note in shown.notes()])


def _tasks(figures: list[Difference], models: Mapping[str, Gathered]) -> dict[str, Task]:
    names = {each.metric: each.name.removesuffix(each.figure).removesuffix("/") for each in figures}
    values: dict[str, dict[str, dict[str, float]]] = {model: {path: {} for path in names} for model in models}
    for each in figures:
        values["baseline"][each.metric][each.figure] = each.baseline
        values["candidate"][each.metric][each.figure] = each.candidate
    return tasks_of(models, names, values)


def as_page(
    shown: Comparison, whole: Comparison, sides: Sequence[Gathered], heading: Heading, left_out: Sequence[str]
) -> str:
    """`whole` has every figure, so that the verdict is the same whichever are `shown`."""
    main, others = layout.overall(whole)
    tasks = _tasks(main + others, dict(zip(("baseline", "candidate"), sides, strict=True)))
    answer = layout.answer(whole, main)
    anchors = {each: f"worse-{place}" for place, each in enumerate(answer.worse_slices)}
    links = [(layout.slice_name(*each), anchor) for each, anchor in anchors.items()]
    if links[_MOST_LINKS:]:
        links[_MOST_LINKS:] = [(f"and {len(links) - _MOST_LINKS:,} more", links[_MOST_LINKS][1])]
    alarming = [task for task in tasks.values() if task.is_alarming]
    links += [(task.sections[0].title, task.sections[0].anchor) for task in alarming]
    poor = [e.name for e in main if is_worse_than_trivial(tasks[e.metric], e.figure, e.candidate)]
    findings = [task.finding for task in alarming]
    findings += [f"The candidate is worse than a trivial model in {', '.join(poor)}."] if poor else []
    is_doubtful = alarming or poor or (answer.tone == BETTER and heading.failures)
    remarks = [
        whole.what_could_be_seen(main),
        *(t.finding for t in tasks.values() if not t.is_alarming),
        _EXPLAIN,
    ]
    verdict = Verdict(
        answer.sentence,
        "mixed" if is_doubtful and answer.tone != WORSE else answer.tone,
        links,
        [*left_out, *whole.caveats],
        list(filter(None, remarks)),
        findings,
    )
    sections = [
        _headlines(whole, main, tasks, layout.interval_name(each.confidence for each in main)),
        *(_slices(whole, each, anchors) for each in layout.slice_rankings(whole, None)),
        *(section for task in tasks.values() for section in task.sections),
        _all_figures(shown, whole),
    ]
    return render(heading, verdict, sections)
