"""A comparison as a table that leads with the answer."""

from __future__ import annotations

import math
import textwrap

from .._figures.comparison import UNTESTED, Comparison
from .._figures.differences import Difference
from . import layout
from .text import columns, number, printable

_MOST_SLICES = 10


def signed(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return "0" if not value else f"{value:+d}" if isinstance(value, int) else f"{value:+.3g}"


def interval(each: Difference) -> str:
    return f"{signed(each.low)} to {signed(each.high)}" if signed(each.low) else ""


def p_value(p: float | None) -> str:
    return "" if p is None or math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.2g}"


def _table(comparison: Comparison, title: str, rows: list[Difference], is_of_slices: bool = False) -> str:
    verdicts = [comparison.verdict(each) for each in rows]
    table = {
        title: [(each.slice or "") if is_of_slices else each.name for each in rows],
        "verdict": ["" if verdict == UNTESTED else verdict for verdict in verdicts],
        "rows": [number(comparison.rows.get((e.metric, e.slice))) if is_of_slices else "" for e in rows],
        "baseline": [number(each.baseline) for each in rows],
        "candidate": [number(each.candidate) for each in rows],
        "diff": [signed(each.diff) for each in rows],
        layout.interval_name(each.confidence for each in rows): list(map(interval, rows)),
        "p": [p_value(each.p) for each in rows],
    }
    shown = [[head, *cells] for head, cells in table.items() if head == title or any(cells)]
    return columns(shown, left=1 + any(table["verdict"]))


def as_table(comparison: Comparison, whole: Comparison, left_out: list[str], room: int) -> str:
    """`whole` has every figure, so that the verdict is the same whichever are shown."""

    def paragraph(text: str) -> str:
        return (
            textwrap.fill(printable(text), max(room, 40), break_long_words=False, break_on_hyphens=False)
            + "\n"
        )

    main, others = layout.overall(comparison)
    verdict = layout.answer(whole, layout.overall(whole)[0]).sentence
    pieces = ["".join(map(paragraph, [verdict, *left_out]))]
    if main:
        pieces.append(_table(whole, "figure", main))
    if seen := comparison.what_could_be_seen(main):
        pieces[0] += paragraph(seen)
    for ranking in layout.slice_rankings(comparison, _MOST_SLICES):
        of = f" of {ranking.metric}" if ranking.metric else ""
        caption = paragraph(f"The slices{of} whose {ranking.figure} changed most ({ranking.caption()}):")
        pieces.append(caption + _table(whole, "slice", ranking.top, is_of_slices=True))
    if tests := len(whole.slice_tests):
        pieces.append(
            paragraph(f"A slice's verdict allows for the {tests:,} tests made. Its interval and p do not.")
        )
    if others:
        pieces.append(_table(whole, "other figures" if main else "figure", others))
    if notes := comparison.notes():
        pieces.append("".join(paragraph(f"{note}.") for note in notes))
    return "\n".join(pieces)
