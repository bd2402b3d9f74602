"""The report on one model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import Meaning
from .._base.errors import listed
from .._base.paths import join
from .._base.types import Figures
from .._core.wrapper import declared_meanings
from .._figures.meanings import is_estimate, main_figures, meaning_of
from . import layout
from .directions import better_of, skill
from .document import Card, Cell, Grid, Heading, Section, Verdict, bars, render, short
from .headlines import LIMITS, beside_trivial, is_worse_than_trivial
from .overview import Overview, bounds_of, without_bounds
from .slice_tables import RankedSlices, interval_of, ranked
from .tasks.choosing import Gathered, tasks_of
from .tasks.task import Task
from .text import number

#: A model that is no further than this from a trivial one towards a perfect one "barely beats" it.
_BARELY = 0.05
_MOST_SENTENCES = 3
#: A slice has labels of its own, so only a figure whose trivial value is always the same can be judged there.
_JUDGED_IN_SLICES = ("auc", "ne", "r2")


class _Reported(NamedTuple):
    """A metric, with its figures of all rows."""

    name: str
    figures: Figures
    declared: Mapping[str, Meaning] | None
    task: Task

    def meaning(self, figure: str) -> Meaning:
        return meaning_of(figure, self.declared)

    def main(self) -> list[str]:
        meanings = {name: self.meaning(name) for name in without_bounds(self.figures)}
        estimates = {name: each for name, each in meanings.items() if is_estimate(each, [self.figures[name]])}
        return [name for name in self.task.main if name in self.figures] or main_figures(estimates)

    def skill(self, figure: str, value: float | None) -> float:
        return skill(figure, value, self.task.trivial.get(figure))

    def stated(self, figure: str) -> str:
        interval = interval_of(self.figures, figure)
        return (
            f"{join(self.name, figure)} is {short(self.figures[figure])}{f' ({interval})' * bool(interval)}"
        )

    def card(self, figure: str) -> Card:
        value, bounds = self.figures[figure], interval_of(self.figures, figure)
        card = Card(join(self.name, figure), short(value), [bounds] if bounds else [])
        return beside_trivial(card, self.task, figure, value, self.meaning(figure))


def _standing(metric: _Reported, figure: str) -> tuple[str, str]:
    """Give words for how a figure stands beside a trivial model's, and their tone. Only an interval earns green."""
    own = metric.skill(figure, metric.figures[figure])
    ends = [metric.skill(figure, end) for end in bounds_of(metric.figures, figure)]
    if own <= 0:
        return ("does worse than" if own < -_BARELY else "does no better than"), "worse"
    if min(ends) <= 0:
        return "does not clearly beat", "mixed"
    if own < _BARELY:
        return "barely beats", "mixed"
    return ("clearly beats", "better") if min(ends) > 0 else ("beats", "")


def _sentence(metric: _Reported) -> tuple[str, str]:
    figures, main = metric.figures, metric.main()
    if figures.get("count") == 0:
        return f"{metric.name or 'The metric'} has no rows.", "mixed"
    counted, noun = ("groups", "list") if "mrr" in figures and "groups" in figures else ("count", "row")
    rows = (
        f"On {short(figures[counted])} {noun}{'s' * (figures[counted] != 1)}, " if counted in figures else ""
    )
    known = [n for n in (*main, *figures) if not math.isnan(metric.skill(n, figures.get(n)))]
    if not known or math.isnan(figures[main[0]]):
        return f"{rows}{metric.stated(main[0])}.", "mixed" * math.isnan(figures[main[0]])
    words, tone = _standing(metric, known[0])
    first = "" if known[0] == main[0] else f"{metric.stated(main[0])}, and "
    against = f"{metric.stated(known[0])}, against {short(metric.task.trivial[known[0]])}"
    sentence = f"{rows}{first}the model {words} {metric.task.trivial_model}: {against}."
    worse = [join(metric.name, n) for n in main if n != known[0] and metric.skill(n, figures[n]) < 0]
    if worse and tone != "worse":
        return f"{sentence} It is worse than a trivial model in {' and '.join(worse)}.", "mixed"
    return sentence, tone


def _flags(metric: _Reported, slices: RankedSlices) -> dict[str, str]:
    names = [name for name in _JUDGED_IN_SLICES if name in metric.task.trivial]
    found = {
        key: [name for name in names if is_worse_than_trivial(metric.task, name, own.get(name))]
        for key, own in slices.slices.items()
    }
    return {key: f"{', '.join(own)} worse than trivial" for key, own in found.items() if own}


def _weak_spots(metric: _Reported, slices: RankedSlices) -> str:
    """Name the slices that are worse than a trivial model: the worst one, and any whose whole interval is."""
    found = []
    for key in slices.leading:
        own, names = slices.slices[key], []
        for name in _JUDGED_IN_SLICES:
            values = [own.get(name)] if key == slices.leading[0] else bounds_of(own, name)
            names += [name] * all(is_worse_than_trivial(metric.task, name, each) for each in values)
        found += [f"{slices.metric or 'the slice'} {key} ({', '.join(names)})"] * bool(names)
    return f"It is worse than a trivial model in {listed(found, 3)}." if found else ""


def _ranked(path: str, metric: _Reported, slices: dict[str, Figures]) -> RankedSlices:
    others = [name for name in without_bounds(next(iter(slices.values()))) if name != "count"]
    # A macro average is a figure of all the slices, and of no one of them.
    main = [name for name in metric.main() if any(name in own for own in slices.values())] or others[:4]
    lead = main[0] if main else ""
    better = metric.meaning(lead).better or better_of((metric.name, lead))
    return ranked(path, slices, main, better, metric.figures.get(lead) if metric.main() else None)


def _all_figures(
    metrics: Mapping[str, _Reported], repeats: Mapping[str, list[str]], shown: Overview, notes: list[str]
) -> Section:
    wanted = shown.by_metric()
    listed = [
        (metrics[path], name)
        for path, others in repeats.items()
        for name in without_bounds(metrics[path].figures)
        if any(name in wanted.get(each, ()) for each in (path, *others))
    ]
    rows: list[list[str | Cell]] = [
        [
            join(metric.name, name),
            Cell(number(metric.figures[name]), interval_of(metric.figures, name)),
            short(metric.task.trivial.get(name)),
            Cell(metric.meaning(name).text, is_words=True),
        ]
        for metric, name in listed
    ]
    grids = [Grid(["figure", "value", "trivial model", ""], rows)] if rows else []
    return Section("All figures", grids=grids, notes=notes)


def _ranks(overview: Overview) -> Section:
    ranks = [rank for rank in overview.rows_by_rank() if rank.rows is not None]
    drawn = bars([(rank.rows, None, None) for rank in ranks], 0, filled=True)
    rows: list[list[str | Cell]] = [
        [str(rank.rank), short(rank.rows), Cell(bar=bar, tone="moved"), Cell(rank.note, tone="worse")]
        for rank, bar in zip(ranks, drawn, strict=True)
    ]
    return Section("Rows by rank", grids=[Grid(["rank", "rows", "", ""], rows)] if rows else [])


def _tone(tones: set[str], has_weak_spot: bool) -> str:
    if "worse" in tones:
        return "mixed" if "better" in tones else "worse"
    return "mixed" if "mixed" in tones or has_weak_spot else "better" * ("better" in tones)


def _verdict(metrics: list[_Reported], slicings: list[RankedSlices], has_weak_spot: bool) -> Verdict:
    def place(metric: _Reported) -> tuple[bool, bool, bool]:
        """Bad news is first, and then what can be set beside a trivial model."""
        has_trivial = any(name in metric.task.trivial for name in metric.figures)
        return _sentence(metric)[1] != "worse", not metric.figures.get("count"), not has_trivial

    judged = sorted((each for each in metrics if each.main()), key=place)
    said = judged[:_MOST_SENTENCES]
    first, *findings = [text for each in said for text in (_sentence(each)[0], each.task.finding)] or [""]
    findings += [text for each in slicings if (text := each.finding())][:_MOST_SENTENCES]
    has_weak_spot = has_weak_spot or any(each.task.is_alarming for each in metrics)
    links = [
        (each.task.sections[0].title, each.task.sections[0].anchor) for each in said if each.task.finding
    ]
    return Verdict(
        first, _tone({_sentence(each)[1] for each in judged}, has_weak_spot), links, findings=findings
    )


def _slice_sections(
    whole: Overview, metrics: Mapping[str, _Reported]
) -> tuple[list[RankedSlices], list[Section], list[str]]:
    """Also gives a sentence for each metric that is worse than a trivial model in some slices."""
    slicings, sections, weak_spots = [], [], list[str]()
    for place, (path, slices) in enumerate(whole.slices.items()):
        slicings.append(each := _ranked(path, metrics[path], slices))
        flags, title = _flags(metrics[path], each), f"Slices of {path}" if path else "Slices"
        weak_spots += filter(None, [_weak_spots(metrics[path], each)])
        sections.append(
            Section(title, grids=each.grids(whole.interval_name(), flags), anchor=f"slices-{place}")
        )
    return slicings, sections, weak_spots


def _headlines(metrics: list[_Reported], interval: str) -> Section:
    cards = [[*map(each.card, each.main()), *each.task.cards] for each in metrics]
    first = layout.headlines(cards)
    first += [card for own in cards for card in own if card.flag and card not in first]
    has_bounds = any(interval_of(each.figures, name) for each in metrics for name in each.main())
    return Section(
        "Headline figures", first, notes=[f"Under each figure is its {interval}. {LIMITS}"] * has_bounds
    )


def _metrics(whole: Overview, model: Gathered) -> tuple[dict[str, _Reported], dict[str, list[str]]]:
    """Give every metric by its path, and the paths of those to show, each with those that only repeat it."""
    declared, figures = declared_meanings(model.state), whole.by_metric()
    names = whole.readers_names()
    values = {path: {name: (value,) for name, value in own.items()} for path, own in figures.items()}
    shown: dict[str, list[str]] = {}
    for path, others in layout.without_repeats(values, whole.slices).items():
        first = next((each for each in shown if names[each] == names[path]), path)
        shown.setdefault(first, []).extend(others if first == path else [path, *others])
    tasks = tasks_of({"": model}, {path: names[path] for path in shown}, {"": figures})
    tasks.update({other: tasks[path] for path, others in shown.items() for other in others})
    metrics = {
        path: _Reported(
            names.get(path, path), figures.get(path, {}), declared.get(path), tasks.get(path, Task())
        )
        for path in (*figures, *whole.slices)
    }
    return metrics, shown


def as_page(
    shown: Overview, whole: Overview, model: Gathered, heading: Heading, left_out: Sequence[str]
) -> str:
    """`whole` has every figure, so that the verdict is the same whichever are `shown`."""
    every, repeats = _metrics(whole, model)
    metrics = [every[path] for path in repeats]
    slicings, slice_sections, weak_spots = _slice_sections(whole, every)
    cautions = [*layout.left_out({each.name: each.figures for each in metrics}), *left_out]
    if missing := whole.figures.get("missing_ranks"):
        cautions.insert(0, f"These figures are partial: {number(missing)} rank(s) are missing.")
    if any(math.isnan(each.figures[name]) for each in metrics for name in each.main()[:1]):
        cautions += [f"{note}." for note in whole.table.notes()[:_MOST_SENTENCES]]
    verdict = _verdict(metrics, slicings, bool(weak_spots or missing or heading.failures))
    findings = [*verdict.findings, *weak_spots[:_MOST_SENTENCES]]
    links = [*verdict.links, *((each.title, each.anchor) for each in slice_sections)]
    notes = [f"{note}." for note in shown.table.notes()]
    for path, others in repeats.items():
        if others := [other for other in others if every[other].name != every[path].name]:
            notes.append(f"Over all rows, the figures of {', '.join(others)} are those of {path}.")
    sections = [
        _headlines(metrics, whole.interval_name()),
        *(section for each in metrics for section in each.task.sections),
        *slice_sections,
        _all_figures(every, repeats, shown, notes),
        _ranks(shown),
    ]
    return render(heading, verdict._replace(links=links, findings=findings, cautions=cautions), sections)
