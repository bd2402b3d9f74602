"""The report on one model."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._engine.error_bars import declared_meanings
from .._engine.tree import Tree
from .._figures.meanings import Meaning, is_estimate, main_figures, meaning_of
from .._state.packing import join
from .._types import Figures
from . import curves, layout
from .rendering import Drawn, Heading, is_worse_than_no_model, on_one_scale, render, short
from .summary import Summary, bounds_of, without_bounds
from .text import number

_MOST_SLICES = 2000


class _Estimate(NamedTuple):
    name: str
    value: float
    bounds: str
    meaning: Meaning
    is_flagged: bool


class _SliceRow(NamedTuple):
    key: str
    rows: float | None
    figures: Figures
    main: list[float | None]
    bounds: str
    drawn: Drawn | None
    is_flagged: bool


class _SliceTable(NamedTuple):
    metric: str
    slices: int
    #: The names of the main figures, of which the first is drawn, and of all if there are more.
    figures: list[str]
    others: list[str]
    rows: list[_SliceRow]
    has_bounds: bool
    has_guide: bool


def _bounds(figures: Figures, name: str) -> str:
    low, high = bounds_of(figures, name)
    return "" if low is None or math.isnan(low) else f"{short(low)} to {short(high)}"


def _main(figures: Figures, declared: Mapping[str, Meaning] | None) -> list[str]:
    meanings = {name: meaning_of(name, declared) for name in without_bounds(figures)}
    return main_figures({name: each for name, each in meanings.items() if is_estimate(each, [figures[name]])})


def _estimates(metric: str, figures: Figures, declared: Mapping[str, Meaning] | None) -> dict[str, _Estimate]:
    return {
        name: _Estimate(
            join(metric, name),
            figures[name],
            _bounds(figures, name),
            meaning_of(name, declared),
            is_worse_than_no_model(name, figures[name]),
        )
        for name in without_bounds(figures)
    }


def _slice_table(
    metric: str, slices: dict[str, Figures], overall: Figures, declared: Mapping[str, Meaning] | None
) -> _SliceTable:
    keys = sorted(slices, key=lambda key: -slices[key].get("count", 0))[:_MOST_SLICES]
    example = slices[keys[0]]
    names = [name for name in without_bounds(example) if name != "count"]
    main = _main(example, declared) or names[:4]
    lead = main[0] if main else ""
    points = [(slices[key].get(lead), *bounds_of(slices[key], lead)) for key in keys]
    guide = overall.get(lead) if _main(example, declared) else None
    # The small slices have the widest intervals, which would squeeze those of the large ones.
    drawn = [*on_one_scale(points[:20], guide), *on_one_scale(points[20:], guide)]
    rows = [
        _SliceRow(
            key,
            own.get("count"),
            own,
            [own.get(name) for name in main],
            _bounds(own, lead),
            bar,
            is_worse_than_no_model("ne", own.get("ne", 0)),
        )
        for key, own, bar in zip(keys, map(slices.__getitem__, keys), drawn, strict=True)
    ]
    others = names if len(names) > 1 else []
    return _SliceTable(
        metric, len(slices), main, others, rows, any(r.bounds for r in rows), guide is not None
    )


def _warnings(summary: Summary) -> Iterator[str]:
    if missing := summary.figures.get("missing_ranks"):
        yield f"These figures are partial: {number(missing)} rank(s) are missing."


def as_page(summary: Summary, state: Tree, heading: Heading) -> str:
    declared, metrics = declared_meanings(state), defaultdict[str, Figures](dict)
    for figure in summary.table:
        if figure.slice is None:
            metrics[figure.metric][figure.figure] = figure.value
    repeats = layout.without_repeats(
        {m: {n: (v,) for n, v in own.items()} for m, own in metrics.items()}, summary.slices
    )
    estimates = {metric: _estimates(metric, metrics[metric], declared.get(metric)) for metric in repeats}
    main = [[estimates[m][name] for name in _main(metrics[m], declared.get(m))] for m in repeats]
    every = [each for own in estimates.values() for each in own.values()]
    cards = layout.headlines(main)
    ranks = [rank for rank in summary.rows_by_rank() if rank.rows is not None]
    return render(
        "report.html",
        heading,
        list(_warnings(summary)),
        cards=cards + [each for each in every if each.is_flagged and each not in cards],
        estimates=every,
        repeats=repeats,
        has_bounds=any(each.bounds for each in every),
        interval=summary.interval_name(),
        notes=summary.table.notes(),
        curves=curves.sections({"": state}),
        slices=[_slice_table(m, own, metrics[m], declared.get(m)) for m, own in summary.slices.items()],
        ranks=ranks,
        most_rows=max((rank.rows or 1 for rank in ranks), default=1),
    )
