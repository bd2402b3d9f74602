"""The report on two models."""

from __future__ import annotations

from itertools import groupby

from .._engine.tree import Tree
from .._figures.comparison import Comparison
from .._figures.differences import Difference
from . import curves, layout
from .rendering import Drawn, Heading, is_worse_than_no_model, on_one_scale, render

_MOST_SLICES = 20


def _bars(differences: list[Difference]) -> list[Drawn | None]:
    return on_one_scale([(each.diff, each.low, each.high) for each in differences], guide=0)


def as_page(comparison: Comparison, baseline: Tree, candidate: Tree, heading: Heading) -> str:
    main, others = layout.overall(comparison)
    cards = layout.headlines([list(own) for _, own in groupby(main, lambda each: each.metric)])
    # What went wrong is never left to the table at the end.
    cards += [
        each
        for each in main
        if each not in cards
        and (comparison.verdict(each) == "worse" or is_worse_than_no_model(each.figure, each.candidate))
    ]
    return render(
        "comparison.html",
        heading,
        comparison.caveats,
        answer=layout.answer(comparison, main),
        cards=[(each, None if each.low is None else _bars([each])[0]) for each in cards],
        every=main + others,
        verdict=comparison.verdict,
        is_flagged=is_worse_than_no_model,
        has_bounds=any(each.p is not None for each in main + others),
        interval=layout.interval_name(each.confidence for each in comparison.differences),
        notes=comparison.notes(),
        curves=curves.sections({"baseline": baseline, "candidate": candidate}),
        slices=[(each, _bars(each.top)) for each in layout.slice_rankings(comparison, _MOST_SLICES)],
        tests=len(comparison.slice_tests),
        rows=comparison.rows,
        poor={
            (e.metric, e.slice)
            for e in comparison.differences
            if is_worse_than_no_model(e.figure, e.candidate)
        },
    )
