"""The findings of `explain` as JSON, as CSV and as a page."""

from __future__ import annotations

import csv
import io
import json
import math

from .._explain.explanation import Explanation, Finding, percent, segment_text, signed
from .document import Cell, Grid, Heading, Section, Verdict, bars, render, short
from .text import csv_text

_KINDS = {
    "level": "A level: the figure is worse in this segment than in the others of its columns.",
    "change": "A change: the figure moved more in this segment than in the others of its columns.",
    "mix": "A mix: this segment's share of the rows moved, and its figure is unlike that of the rest.",
}


def _defined(finding: Finding) -> Finding:
    return {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in finding.items()}


def as_json(found: Explanation) -> str:
    return json.dumps(list(map(_defined, found)), indent=2) + "\n"


def as_csv(found: Explanation) -> str:
    before = [] if found.overall.baseline is None else ["baseline_share", "baseline"]
    text = io.StringIO()
    names = ["segment", "kind", "effect", "rows", "share", "value", *before, "rest", "p"]
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({**_defined(each), "segment": csv_text(segment_text(each["segment"]))} for each in found)
    return text.getvalue()


def title(found: Explanation) -> str:
    figure, better = found.overall[:2]
    if found.overall.baseline is not None:
        return f"Why {figure} moved"
    return f"Where {figure} {'stands out' if better is None else 'is bad'}"


def _effects(found: Explanation) -> Grid:
    """The bars show how the findings add up to the change."""
    overall = found.overall
    rows = [(found.sentence(each), each["kind"], each["effect"], each["p"]) for each in found]
    if overall.baseline is not None:
        rows.append(("Left unexplained", "", found.unexplained, None))
        rows.append(("The whole change", "", overall.value - overall.baseline, None))
    placed = bars([(effect, None, None) for _, _, effect, _ in rows], 0, filled=True)
    cells: list[list[str | Cell]] = [
        [
            Cell(text, badge=kind, is_words=True),
            Cell(signed(effect), under=found.part(effect)),
            Cell(bar=bar, tone=kind and (overall.judged(overall.value - effect, overall.value) or "moved")),
            "" if p is None else "< 0.0001" if p < 1e-4 else f"{p:.2g}",
        ]
        for (text, kind, effect, p), bar in zip(rows, placed, strict=True)
    ]
    return Grid(["finding", f"effect on {overall.figure}", "", "p"], cells)


def _segments(found: Explanation) -> Grid:
    figure, has_two = found.overall.figure, found.overall.baseline is not None
    heads = ["segment", "rows", *["share before"] * has_two, "share", *[f"{figure} before"] * has_two, figure]
    rows = [
        [
            segment_text(each["segment"]),
            short(each["rows"]),
            *(percent(each[key]) for key in ("baseline_share", "share") if key in each),
            *(short(each[key]) for key in ("baseline", "value") if key in each),
        ]
        for each in found
    ]
    return Grid(heads, rows)


def as_page(found: Explanation, heading: Heading) -> str:
    overall = found.overall
    tone = (
        overall.judged(overall.baseline, overall.value)
        if overall.baseline is not None and found.part(0)
        else ""
    )
    verdict = Verdict(found.headline(), tone, cautions=found.notes, remarks=[*filter(None, [found.ending()])])
    notes = [text for kind, text in _KINDS.items() if any(each["kind"] == kind for each in found)]
    notes.append(f"Each p is corrected for all the {found.tested:,} segments that were looked at.")
    sections = [
        Section("Findings", grids=[_effects(found)], notes=notes),
        Section("Segments", grids=[_segments(found)]),
    ]
    return render(heading, verdict, sections if found else [])
