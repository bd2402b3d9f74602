"""A run's figures over its steps, as one self-contained page with no script."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from .._runs.curves import band_of, thinned, without_bands
from .._runs.timeline import Timeline
from .charts import svg
from .history import local_time
from .rendering import Heading, render

_MOST_CHARTS, _STRETCHES, _COLOUR = 100, 200, "#0072b2"


def _chart(timeline: Timeline, name: str) -> tuple[str, float, str]:
    entries = timeline.holding(timeline.figures[name].kind)
    table = timeline.values([name, *band_of(name, timeline.figures)], entries)
    kept = thinned(table[0], _STRETCHES)
    steps, (values, *band) = (
        timeline.steps[entries[kept]],
        np.where(np.isfinite(table), table, np.nan)[:, kept],
    )

    def draw(axes: Any) -> None:
        if band:
            axes.fill_between(steps, *band, color=_COLOUR, alpha=0.2, linewidth=0)
        axes.plot(steps, values, ".-" if len(steps) < 50 else "-", color=_COLOUR, linewidth=1.3)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    return name, float(table[0, -1]), svg(draw, "step", "")


def as_page(timeline: Timeline, names: Sequence[str], source: str) -> str:
    charted, facts, warnings = without_bands(names), [("From", source)], list(timeline.problems)
    if len(timeline):
        first, last = (local_time(pick(timeline.times)) for pick in (np.min, np.max))
        facts.append(
            ("Steps", f"{timeline.steps[0]} to {timeline.steps[-1]}, recorded from {first} to {last}")
        )
    if len(charted) > _MOST_CHARTS:
        warnings.append(f"These are {_MOST_CHARTS} of {len(charted):,} figures. Choose others with --only.")
    charts = [_chart(timeline, name) for name in charted[:_MOST_CHARTS]]
    return render("history.html", Heading("fleetmetrics history", facts), warnings, charts=charts)
