"""A run's figures over its steps, as one page."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._runs.curves import band_of, thinned, without_bands
from .._runs.timeline import Timeline
from . import charts
from .document import Chart, Heading, Section, Verdict, render
from .history import local_time
from .text import number

_MOST_CHARTS, _STRETCHES = 100, 200


def _chart(timeline: Timeline, name: str) -> Chart:
    entries = timeline.holding(timeline.figures[name].kind)
    table = timeline.values([name, *band_of(name, timeline.figures)], entries)
    kept = thinned(table[0], _STRETCHES)
    values, *band = np.where(np.isfinite(table), table, np.nan)[:, kept]
    return Chart(
        name, charts.by_step(timeline.steps[entries[kept]], values, band), number(float(table[0, -1]))
    )


def as_page(timeline: Timeline, names: Sequence[str], source: str) -> str:
    charted, facts, cautions = without_bands(names), [("From", source)], list(timeline.problems)
    if len(timeline):
        first, last = (local_time(pick(timeline.times)) for pick in (np.min, np.max))
        facts.append(
            ("Steps", f"{timeline.steps[0]} to {timeline.steps[-1]}, recorded from {first} to {last}")
        )
    if len(charted) > _MOST_CHARTS:
        cautions.append(f"These are {_MOST_CHARTS} of {len(charted):,} figures. Choose others with --only.")
    section = Section("Figures by step", charts=[_chart(timeline, name) for name in charted[:_MOST_CHARTS]])
    return render(Heading("fleetmetrics history", facts), Verdict(cautions=cautions), [section])
